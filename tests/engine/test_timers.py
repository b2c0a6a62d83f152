import asyncio
import time
from dataclasses import replace

import pytest

import axon
from axon import BudgetExhausted, Conversation, OutputError
from axon.engine.timers import PendingTimers
from axon.events import Checked, Returned
from axon.testing import answer, look

HOUR = 3_600_000


@pytest.fixture
def fired(monkeypatch):
    """The event of each timer that the host has waited for, as opposed to replayed."""
    events = []
    fire_next = PendingTimers.fire_next

    def spy(self, **options):
        events.append(fire_next(self, **options))
        return events[-1]

    monkeypatch.setattr(PendingTimers, "fire_next", spy)
    return events


@pytest.mark.parametrize(
    "wait",
    [
        "await sleep(50)",
        "await new Promise((go) => setTimeout(go, 50))",
        "await new Promise<void>((go) => setTimeout(go, 50))",
        "await new Promise<string>((go) => setTimeout(go, 50, 'late'))",
        "const sleep = (ms: number) => new Promise(r => setTimeout(r, ms))\nawait sleep(50)",
        "const sleep = (ms) => new Promise(r => setTimeout(r, ms))\nawait sleep(50)",
        "const pause = async seconds => new Promise(r => setTimeout(r, seconds * 1000))\nawait pause(0.05)",
        "function delay(ms) { return new Promise(r => setTimeout(r, ms)) }\nawait delay(50)",
        "await Promise.all([20, 50].map(ms => new Promise(r => setTimeout(r, ms))))",
        "let n = 0\nawait new Promise<void>((go) => { const id = setInterval(() => {"
        " if (++n == 5) { clearInterval(id); go() } }, 10) })",
    ],
)
async def test_a_script_waits_and_its_clock_moves_on(sample, wait):
    app = sample.app(answer(f"const start = Date.now()\n{wait}\nconst result = Date.now() - start"))
    began = time.monotonic()
    assert await app.request("go", output=int) == 50
    assert time.monotonic() - began >= 0.05


async def test_timers_fire_in_the_order_of_their_ends(sample):
    script = """const result: string[] = []
        clearTimeout(setTimeout(() => result.push("cleared"), 1))
        setTimeout(() => result.push("3"), 3)
        setTimeout((name: string) => result.push(name), 3, "3 too")
        sleep(1).then(() => sleep(1)).then(() => result.push("1 + 1"))
        await sleep(4)"""
    assert await sample.app(answer(script)).request("go", output=list[str]) == ["1 + 1", "3", "3 too"]


async def test_a_script_polls_a_tool(sample):
    states = iter(["queued", "running", "done"])

    @axon.read_only
    def status() -> str:
        return next(states)

    script = "let result = 1\nwhile (await status() !== 'done') { await sleep(1); result++ }"
    assert await sample.app(answer(script), tools=[status]).request("go", output=int) == 3


@pytest.mark.parametrize(
    "script",
    [
        f"const result = await Promise.race([charge(5), sleep({HOUR}).then(() => 0)])",
        f"setTimeout(() => console.log('late'), {HOUR})\nconst result = await charge(5)",
        "const id = setTimeout(() => charge(9), 5000)\nsetTimeout(() => clearTimeout(id), 4000)\n"
        "charge(5)\nconst result = 1",
        "setTimeout(() => { throw new Error('late') }, 1)\ncharge(5)\nconst result = 1",
        f"const id = setTimeout(() => 0, {HOUR})\ncharge(5).finally(() => clearTimeout(id))\nconst result = 1",
    ],
)
async def test_a_pending_timer_does_not_hold_up_a_script_that_has_ended(sample, script):
    assert await sample.app(answer(script)).request("go", output=int) == 1
    assert sample.effects == ["charge 5"]


@pytest.mark.parametrize(
    "delayed",
    [
        "setTimeout(() => charge(5), 1)",
        "const id = setInterval(async () => { await charge(5) }, 1)",
        "setTimeout(charge, 1, 5)",
        "function pay() { return charge(5) }\nconst later = () => pay()\nsetTimeout(later, 1)",
        "new Promise((go) => setTimeout(() => go(charge(5)), 1))",
        "sleep(1).then(() => charge(5))",
        "[5].forEach(async (n) => { await sleep(1); await charge(n) })",
        "async function main() { await new Promise((go) => setTimeout(go, 1)); await charge(5) }\nmain()",
        "(async () => { await sleep(1); await charge(5) })()",
        "const till = { async pay() { await sleep(1); await charge(5) } }\ntill.pay()",
        "class Till { async pay() { await sleep(1); await charge(5) } }\nnew Till().pay()",
        f"const never = sleep({HOUR}).then(() => charge(5))",
        "const end = Date.now() + 500\nconst poll = async () => { while (Date.now() < end) await sleep(10) }\n"
        "poll().then(() => charge(5))",
    ],
)
async def test_a_script_that_ends_before_a_delayed_call_fails(sample, delayed):
    app = sample.app(answer(f"{delayed}\nconst result = 0"), answer("await sleep(1)\nconst result = await charge(5)"))
    assert await app.request("go", output=int) == 1
    assert "a call of `charge` still waited for a timer" in sample.last_told
    assert sample.effects == ["charge 5"]


async def test_more_delayed_calls_than_a_script_may_make_are_not_lost_in_silence(sample):
    app = sample.app(answer("sleep(1).then(() => { for (;;) charge(5) })\nconst result = 0"))
    with pytest.raises(OutputError, match="A timer was left pending"):
        await app.request("go", output=int, retries=0)
    assert sample.effects == []


async def test_a_call_that_an_earlier_scripts_function_delays_is_not_lost(sample):
    app = sample.app(
        look("async function payLater() { await sleep(1); await charge(5) }\nconsole.log('ready')"),
        answer("await send('paying')\npayLater()\nconst result = 0"),
        answer("await send('paying')\nawait payLater()\nconst result = 1"),
    )
    assert await app.request("go", output=int) == 1
    assert sample.effects == ["send paying", "charge 5"]


@pytest.mark.parametrize("timer", ["setTimeout", "setInterval"])
async def test_a_timer_that_is_left_changes_no_variable(sample, timer):
    app = sample.app(
        look(f"let ticks = 0\n{timer}(() => ticks++, 5)\nconsole.log('set')"), answer("const result = ticks")
    )
    assert await app.request("go", output=int, retries=0) == 0


@pytest.mark.parametrize(
    "delayed",
    [
        "await new Promise((go) => setTimeout(() => go(charge(5)), 1))",
        "await sleep(1).then(() => charge(5))",
        "const jobs: Promise<number>[] = []\nconst pay = async () => { await sleep(1); return charge(5) };\n"
        "[5].forEach(() => jobs.push(pay()))\nawait Promise.all(jobs)",
        "const due = { charge: 0 }\nsetTimeout(() => { due.charge = 5 }, 1)\nawait sleep(2)\nawait charge(due.charge)",
    ],
)
async def test_a_delayed_call_that_is_awaited_is_made(sample, delayed):
    assert await sample.app(answer(f"{delayed}\nconst result = 0")).request("go", output=int, retries=0) == 0
    assert sample.effects == ["charge 5"]


async def test_a_look_is_told_of_timers_that_never_fired(sample):
    await sample.app(look("setTimeout(() => console.log('x'), 5)"), "Done.").request("go")
    assert "ended before all its timers had fired" in sample.last_told


async def test_what_a_timers_callback_throws_fails_the_script(sample):
    script = "const result = await new Promise<number>(() => setTimeout(() => { throw new Error('late') }))"
    with pytest.raises(OutputError, match="line 1: late"):
        await sample.app(answer(script)).request("go", output=int, retries=0)


async def test_a_resume_sees_the_same_race_and_does_not_wait_again(sample, fired):
    timer_won = asyncio.Event()

    async def slow() -> str:
        await timer_won.wait()
        return "call"

    async def release() -> None:
        timer_won.set()

    def pay(note: str) -> str:
        return note

    script = """const start = Date.now(), call = slow()
        const first = await Promise.race([call, sleep(5).then(() => `timer at ${Date.now() - start}`)])
        await release()
        const result = await pay(`${first}, ${await call}, ${crypto.randomUUID().length}`)"""
    sample.declare(
        'tool Pay { source: "pay"  risk: destructive }\nagent A { goal: "Go."  tools: [slow, release, Pay] }'
    )
    app = sample.app(answer(script.replace("pay(", "Pay(")), tools=[slow, release, pay])
    run = await app.run("A", "go")
    assert run.status == "escalated"
    run = await app.review(run.id, approve=True)
    assert (run.output, len(fired)) == ("timer at 5, call, 36", 1)
    assert (await sample.events(run, Returned))[0].tool == "timer"


async def test_a_later_request_and_an_undo_do_not_wait_again(sample, fired):
    app = sample.app(
        answer("const times = [Date.now()]\nawait sleep(5)\ntimes.push(Date.now())\nconst result = 0"),
        answer("times.pop()\nconst result = parse<number>('no')"),
        answer("const result = times[1] - times[0]"),
    )
    chat = Conversation()
    await app.request("first", output=int, conversation=chat)
    assert await app.request("second", output=int, conversation=Conversation.loads(chat.dumps())) == 5
    assert len(fired) == 1


async def test_a_rewrite_reuses_an_effect_that_took_the_time_after_a_wait(sample):
    script = "await sleep(5)\nawait send(`${Date.now()} ${crypto.randomUUID()}`)\nconst result = "
    app = sample.app(answer(script + "parse<number>('no')"), answer(script + "1"))
    assert await app.request("go", output=int) == 1
    assert len(sample.effects) == 1


async def test_a_wait_counts_against_the_time_budget(sample):
    with pytest.raises(BudgetExhausted, match="max_time"):
        await sample.app(answer("await sleep(290_000)\nconst result = 1")).request("go", output=int, max_time=0.5)


async def test_a_cancel_ends_a_wait(sample):
    sample.declare('agent A { goal: "Go."  tools: [wait] }')
    app = sample.app(answer("await wait(0)\nawait sleep(290_000)\nconst result = 'slept'"))
    running = asyncio.create_task(app.run("A", "go"))
    await sample.waiting.wait()
    (run,) = await app.runs()
    await app.cancel(run.id)
    assert (await running).status == "cancelled"
    assert len(await sample.events(run, Checked)) == 1


@pytest.mark.parametrize(
    ("script", "limits", "message"),
    [
        (f"await sleep({HOUR})", {}, "line 1: .*300 seconds of waiting"),
        ("for (;;) try { await sleep(10) } catch {}", {"waiting_seconds": 0.05}, "0.05 seconds of waiting"),
        ("for (;;) { await sleep(10); await query() }", {"waiting_seconds": 0.05}, "0.05 seconds of waiting"),
        ("for (;;) await sleep(0)", {"timers": 20}, "limit of 20 timers"),
    ],
)
async def test_waiting_is_bounded(sample, monkeypatch, script, limits, message):
    start = PendingTimers.__init__
    monkeypatch.setattr(PendingTimers, "__init__", lambda self, at, usual: start(self, at, replace(usual, **limits)))
    with pytest.raises(OutputError, match=message):
        await sample.app(answer(f"const result = 1; {script}")).request("go", output=int, retries=0)


async def test_a_tool_or_a_type_may_have_the_name_of_a_global(sample):
    def sleep(guest: str) -> str:
        return f"{guest} sleeps"

    script = "await new Promise((go) => setTimeout(go))\nconst result = { link: { to: await sleep('Ada') } }"
    output = "interface URL { to: string }\ntype Output = { link: URL }"
    assert await sample.app(answer(script), tools=[sleep]).request("go", output=output) == {
        "link": {"to": "Ada sleeps"}
    }
