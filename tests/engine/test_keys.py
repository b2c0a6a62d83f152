"""Keyed tools: one effect for each key, across scripts, runs, requests and processes."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from decimal import Decimal

import pytest

import axon
from axon import OutputError, ProjectError
from axon.journal import keys
from axon.testing import answer
from tests.cluster.clustering import until

AGENT = "agent A { tools: [pay] }"


@pytest.fixture
def faults():
    """What the next calls of `pay` raise, after they have acted."""
    return []


@pytest.fixture
def app(sample, faults):
    @axon.once("invoice")
    async def pay(invoice: str, amount: Decimal, memo: str = "") -> str:
        sample.effects.append((invoice, axon.idempotency_key()))
        await asyncio.sleep(0.01)
        if faults:
            raise faults.pop(0)
        return sample.pages.get(invoice, f"receipt {len(sample.effects)}")

    def app(*calls):
        scripts = (f"const result = await {call}.catch((error) => `${{error}}`)" for call in calls)
        return sample.app(*map(answer, scripts), tools=[pay])

    sample.declare(AGENT)
    return app


PAY = "pay('I-1', '10.5')"


async def output(app, **options):
    return (await app.run("A", "go", output="string", **options)).result()


async def test_an_equal_call_gets_the_recorded_result_in_any_run_or_request(sample, app):
    assert await app(PAY).request("go", output="string") == "receipt 1"
    assert await output(app("pay('I-1', '10.50', '')")) == "receipt 1"
    assert await output(app(f"again(() => {PAY})")) == "receipt 1"
    assert await output(app("pay('I-2', '10.5')")) == "receipt 2"
    assert await output(app(PAY), tenant="other") == "receipt 3"
    assert len({key for _, key in sample.effects}) == 3


async def test_the_same_key_with_other_arguments_throws_and_shows_the_earlier_ones(sample, app):
    await output(app("pay('I-1', '10', 'Fee for May')"))
    assert 'pay("I-1", "10", "Fee for May")' in await output(app("again(() => pay('I-1', '10', 'May fee'))"))
    assert len(sample.effects) == 1


async def test_calls_made_together_act_once(sample, app):
    assert await output(app(f"Promise.all([{PAY}, {PAY}, {PAY}]).then((all) => all.join())")) == ",".join(
        ["receipt 1"] * 3
    )
    assert len(sample.effects) == 1


@pytest.mark.parametrize("by", ["request", "run"])
@pytest.mark.parametrize("which", [{"tenant": "default"}, {"older_than": 0}])
async def test_a_key_outlasts_a_prune_which_deletes_its_arguments_and_result(sample, app, by, which):
    first = app("pay('I-1', '10', 'a private memo')")
    await (first.request("go", output="string") if by == "request" else output(first))
    await first.prune(**which)
    assert "private memo" not in sample.stored
    assert "receipt 1" not in sample.stored
    assert "already done" in await output(app("pay('I-1', '10', 'a private memo')"))
    assert "other arguments" in await output(app(PAY))
    assert len(sample.effects) == 1


async def test_a_flows_steps_always_run_but_not_past_a_key(sample, app):
    sample.declare('flow F() { for n in [1, 2] { step P { pay("I-1", "1") } } }')
    assert [(await app().run("F")).status for _ in range(2)] == ["done", "done"]
    assert len(sample.effects) == 1


async def test_a_key_that_is_done_needs_no_second_approval(sample, app):
    sample.declare(f'{AGENT}\ntool Pay {{ source: "pay" risk: destructive }}')
    first, second = [await app(PAY).run("A", "go", output="string") for _ in range(2)]
    assert [(await app().review(run.id, approve=True)).output for run in (first, second)] == ["receipt 1"] * 2
    assert await output(app(PAY)) == "receipt 1"


async def test_a_tool_error_or_refused_arguments_leave_the_key_free(sample, app, faults):
    faults.append(axon.ToolError("The bank is closed."))
    assert "closed" in await output(app(PAY))
    assert "refused" in await output(app("pay('I-1', 'ten')"))
    assert await output(app("pay('I-1', '11')")) == "receipt 2"


async def test_a_key_whose_call_raised_is_tried_again_only_on_the_models_word_and_with_the_same_key(
    sample, app, faults
):
    faults.append(KeyError("receipt"))
    await output(app(PAY))
    assert await output(app(PAY, f"again(() => {PAY})")) == "receipt 2"
    assert "held back" in sample.last_told
    assert sample.effects == [sample.effects[0]] * 2


async def test_only_a_person_lets_other_arguments_take_the_place_of_a_call_that_raised(sample, app, faults):
    faults.append(ValueError("Too much."))
    await output(app("pay('I-1', '100')"))
    assert 'pay("I-1", "100")' in await output(app(PAY))
    run = await app(f"again(() => {PAY})").run("A", "go", output="string")
    assert (run.stuck_on, (await app().review(run.id, approve=True)).output) == ("doubt", "receipt 2")


async def test_a_request_that_is_cancelled_as_it_takes_a_key_gives_it_back(sample, app, monkeypatch):
    take, taken = keys.KeyStore.take, asyncio.Event()

    async def take_slowly(*arguments):
        held = await take(*arguments)
        taken.set()
        await asyncio.sleep(0.2)
        return held

    monkeypatch.setattr(keys.KeyStore, "take", take_slowly)
    work = asyncio.create_task(app(PAY).request("go", output="string"))
    await taken.wait()
    work.cancel()
    await asyncio.wait([work])
    assert await output(app(PAY)) == "receipt 1"


async def test_a_call_with_no_key_is_refused(sample):
    @axon.once("reference")
    def pay(amount: int, reference: str | None = None) -> None:
        sample.effects.append(amount)

    with pytest.raises(OutputError, match="Give reference a value"):
        await sample.app(answer("await pay(5)\nconst result = 1"), tools=[pay]).request("go", output="1", retries=0)


async def test_a_run_does_not_repeat_its_own_call_from_before_the_tool_had_a_key(sample):
    sample.declare("agent A { tools: [charge] return: Int max_iterations: 1 on_stuck: hibernate }")
    run = await sample.app(answer("await charge(5)\nconst result = JSON.parse('{') ? 1 : 0")).run("A", "go")
    keyed = axon.once("amount")(sample.tools()[0])
    run = await sample.app(answer("const result = await charge(5)"), tools=[keyed]).resume(run.id, max_iterations=2)
    assert (run.output, sample.effects) == (1, ["charge 5"])


async def test_a_key_in_doubt_waits_for_a_person_whose_approval_covers_one_attempt(sample, app, faults):
    faults += [TimeoutError(), TimeoutError()]
    assert "may have acted" in await output(app(PAY))
    assert "may already have acted" in await app(f"again(() => {PAY})").request("go", output="string")
    first, second = [await app(PAY).run("A", "go", output="string") for _ in range(2)]
    assert "may have acted" in (await app().review(first.id, approve=True)).output
    second = await app().review(second.id, approve=True, by="ann")
    assert (second.stuck_on, len(sample.effects)) == ("doubt", 2)
    assert (await app().review(second.id, approve=True, by="ann")).output == "receipt 3"
    assert sample.effects == [sample.effects[0]] * 3


async def test_what_a_shield_stops_is_not_stored_under_the_key_nor_given_from_it(sample, app):
    sample.pages = {"I-1": "Card 4111 1111 1111 1111", "I-2": "Card 5555 5555 5555 4444"}
    sample.declare(f"{AGENT}\nshield S {{ scan: [pii_leak] }}\nagent B {{ tools: [pay] shield: S }}")
    assert (await app(PAY).run("B", "go", output="string")).status == "blocked"
    assert "4111 1111" not in sample.stored
    assert "already done" in await output(app(PAY))
    await output(app("pay('I-2', '1')"))
    assert (await app("pay('I-2', '1')").run("B", "go", output="string")).status == "blocked"
    assert len(sample.effects) == 2


async def test_writing_a_saved_script_takes_no_key(sample, app):
    looking = sample.app(
        f"<script>await {PAY}</script>", answer("const result = 1"), tools=app().project.python.functions
    )
    await looking.compile("go", output="number")
    assert await output(app(PAY)) == "receipt 1"


# Marks


async def test_a_key_in_a_tool_block_holds_by_any_name_of_the_function(sample):
    sample.declare('tool Charge { source: "charge" once: [amount] }\ntool Other { source: "charge" }')
    assert await sample.app(answer("const result = await charge(5)")).request("go", output="number") == 1
    sample.declare('tool Renamed { source: "charge" once: [amount] }\nagent A { tools: [Renamed] return: Int }')
    assert (await sample.app(answer("const result = await Renamed(5)")).run("A", "go")).output == 1


@pytest.mark.parametrize(
    ("declarations", "fault"),
    [
        ('tool T { source: "pay" once: [invoise] }', r"`invoise`, which is none of its parameters \(invoice, amount"),
        ('tool T { source: "pay" once: [amount] }', "already marked `@once invoice`"),
        ('tool T { source: "pay" effects: <repeat> }', "already marked `@once invoice`"),
        ("agent earlier {}", "a built-in of every script"),
    ],
)
async def test_a_block_that_does_not_fit_its_function_is_an_error(sample, app, declarations, fault):
    sample.declare(declarations)
    with pytest.raises(ProjectError, match=fault):
        await app().request("go")


@pytest.mark.parametrize(
    ("marks", "fault"),
    [
        ('@axon.once("invoise")', r"bank.py:2: .* `invoise`, which is none of its parameters \(invoice\)"),
        ("@axon.once", r"bank.py:2: .*takes the names"),
        ('@axon.once("invoice")\n@axon.read_only', r"bank.py:2: .*two marks"),
    ],
)
async def test_a_decorator_that_does_not_fit_names_its_file_and_line(sample, marks, fault):
    sample.write("src/tools/bank.py", f"import axon\n{marks}\ndef pay(invoice: str) -> None: ...\n")
    with pytest.raises(ProjectError, match=fault):
        await sample.app().request("go")


# Which function a key belongs to

PYTHON_PAY = """
import axon, dataclasses, random

@dataclasses.dataclass
class {name}:
    number: int
    {field}

@axon.once("invoice")
def pay(invoice: {name}) -> float:
    return random.random()
"""
TYPESCRIPT_PAY = "/** @once id */\nexport function pay(id: number) { return Math.random() }\n"


async def results(sample, *calls):
    script = f"const result = [{', '.join(f'await {call}' for call in calls)}]"
    return await sample.app(answer(script), tools=[]).request("go", output="number[]")


async def test_a_python_tool_keeps_its_keys_when_it_gains_an_alias_and_its_class_changes(sample):
    sample.write("src/tools/bank.py", PYTHON_PAY.format(name="Invoice", field=""))
    [first] = await results(sample, "bank.pay({ number: 1 })")
    sample.write("src/tools/bank.py", PYTHON_PAY.format(name="Bill", field="note: str | None = None") + "charge = pay")
    assert await results(sample, "bank.pay({ number: 1 })", "bank.charge({ number: 1 })") == [first] * 2


async def test_a_typescript_tool_keeps_its_keys_when_it_gains_aliases(sample):
    sample.write("src/tools/bank.ts", TYPESCRIPT_PAY)
    [first] = await results(sample, "bank.pay(1)")
    sample.write("src/tools/bank.ts", f"{TYPESCRIPT_PAY}export const charge = pay")
    sample.write("src/tools/accounts.ts", 'export { pay as settle } from "./bank.ts"')
    assert await results(sample, "bank.pay(1)", "bank.charge(1)", "accounts.settle(1)") == [first] * 3


async def test_two_typescript_objects_of_one_class_do_not_share_keys(sample):
    bank = "class Bank {\n/** @once id */\npay(id: number) { return Math.random() } }"
    sample.write("src/tools/banks.ts", f"{bank}\nexport const north = new Bank(), south = new Bank()")
    north, south, again = await results(sample, "north.pay(1)", "south.pay(1)", "north.pay(1)")
    assert north == again != south


async def test_methods_of_two_classes_do_not_share_keys(sample):
    class Mail:
        @axon.once("order")
        def send(self, order: int) -> str:
            return "mailed"

    class Parcel:
        @axon.once("order")
        def send(self, order: int) -> str:
            return "shipped"

    apps = [sample.app(answer("const result = await send(1)"), tools=[each.send]) for each in (Mail(), Parcel())]
    assert [await each.request("go", output="string") for each in apps] == ["mailed", "shipped"]


async def test_a_typescript_key_with_a_computed_default_is_an_error(sample):
    pay = 'const EUR = "EUR"\n/** @once id, currency */\nexport function pay(id: number, currency = EUR) {}'
    sample.write("src/tools/bank.ts", pay)
    with pytest.raises(ProjectError, match="`currency`, whose default is not a literal"):
        await sample.app().request("go")


# Processes

BANK = """
import os, pathlib, time
import axon

@axon.once("invoice")
def pay(invoice: str) -> int:
    with open("paid", "a") as paid:
        print(invoice, file=paid)
    while pathlib.Path("slow").exists():
        time.sleep(0.02)
    return os.getpid()

@axon.read_only
def meet() -> None:
    pathlib.Path(f"here-{os.getpid()}").touch()
    while len(list(pathlib.Path().glob("here-*"))) < 2:
        time.sleep(0.001)
"""


def start(sample, *arguments):
    command, env = [sys.executable, "-m", "axon", *arguments], os.environ | sample.provider.env
    process = subprocess.Popen(command, cwd=sample.root, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    sample.stack.enter_context(process)
    sample.stack.callback(process.kill)
    return process


def test_two_processes_that_race_on_the_same_keys_make_each_effect_once(sample):
    sample.write("src/tools/bank.py", BANK)
    sample.declare("agent A { tools: [bank] }")
    script = (
        "await bank.meet()\nconst result = await Promise.all([...Array(40).keys()].map((n) => bank.pay(String(n))))"
    )
    sample.serve(answer(script), repeat=True)
    rivals = [start(sample, *way, "go", "--output", "number[]") for way in (["run", "A"], ["request"])]
    first, second = (json.loads(rival.communicate()[0]) for rival in rivals)
    assert first == second
    assert sorted(map(int, (sample.root / "paid").read_text().split())) == list(range(40))


async def test_a_call_waits_for_a_living_holder_of_its_key_and_is_in_doubt_once_that_dies(sample, monkeypatch):
    monkeypatch.setattr(keys, "SILENT_SECONDS", 5.0)
    sample.write("src/tools/bank.py", BANK)
    sample.write("slow", "")
    sample.declare("agent A { tools: [bank] return: Int }")
    reply = answer("const result = await bank.pay('I-1')")
    sample.serve(reply)
    holder = start(sample, "run", "A", "go")
    await until((sample.root / "paid").exists)
    waiting = asyncio.create_task(sample.app(reply).run("A", "go"))
    assert not (await asyncio.wait([waiting], timeout=7))[0]
    holder.send_signal(signal.SIGKILL)
    assert (await waiting).stuck_on == "doubt"
    with pytest.raises(OutputError, match="may already have acted"):
        await sample.app(reply).request("go", output="number", retries=0)
    assert (sample.root / "paid").read_text() == "I-1\n"
