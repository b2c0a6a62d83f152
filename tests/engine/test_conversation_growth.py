"""A conversation replays only the scripts that a new one can need, and gives the answers of replaying them all."""

import random
from collections import Counter

import pytest

from axon import Conversation
from axon.capsule import Capsule, ScriptCode, ScriptValue, Settled, may_change_globals, outer_names
from axon.capsule.process import SandboxProcess
from axon.engine import idle_capsules
from axon.engine.conversation import Turn, is_undone, main_thread
from axon.engine.timers import deliveries_to
from axon.journal.journal import Journal
from axon.testing import answer, look

TURNS = 12


@pytest.fixture
def started(monkeypatch):
    """An entry for each time that a script is started, anew or in a replay."""
    scripts = []
    run = Capsule.run

    async def spy(self, code, shape, now):
        if code.js != "__answer(value)":
            scripts.append(code.js)
        return await run(self, code, shape, now)

    monkeypatch.setattr(Capsule, "run", spy)
    return scripts


async def chat_of_requests(sample, replies, turns):
    app, chat = sample.app(*replies), Conversation()
    return [await app.request("go", output=int, conversation=chat, retries=0) for _ in range(turns)]


async def chat_of_runs(sample, replies, turns):
    sample.declare('agent A { goal: "Go."  tools: [charge]  return: Int }')
    app, runs = sample.app(*replies), []
    for _ in range(turns):
        runs.append(await app.run("A", "go", after=runs[-1].id if runs else None))
    return [run.output for run in runs]


@pytest.mark.parametrize("chat", [chat_of_requests, chat_of_runs])
async def test_a_script_that_names_no_earlier_variable_replays_none(sample, started, chat):
    replies = [look("const rows = [await charge(1)]\nconsole.log(rows)"), answer("const result = rows[0]")]
    assert await chat(sample, replies * TURNS, TURNS) == list(range(1, TURNS + 1))
    assert len(started) == 2 * TURNS


@pytest.mark.parametrize("chat", [chat_of_requests, chat_of_runs])
async def test_a_running_total_replays_each_script_at_most_once(sample, started, chat):
    first = answer("let total = 0\nconst result = total")
    later = answer("total += await charge(1)\nconst result = total")
    assert await chat(sample, [first, *[later] * TURNS], TURNS + 1) == [n * (n + 1) // 2 for n in range(TURNS + 1)]
    assert len(started) == TURNS + 2


async def test_a_chat_does_not_read_its_earlier_runs_at_each_message(sample, monkeypatch):
    reads = Counter()
    rows = Journal.rows

    async def spy(self, id, *arguments, **options):
        reads[id] += 1
        return await rows(self, id, *arguments, **options)

    monkeypatch.setattr(Journal, "rows", spy)
    assert await chat_of_runs(sample, [answer("const result = 1")] * TURNS, TURNS) == [1] * TURNS
    assert max(reads.values()) < TURNS / 2


async def test_a_variable_that_is_declared_again_is_freed(sample):
    sample.write("axon.toml", "[limits]\nmegabytes = 64\n")
    first = answer("let total = 0\nconst result = 0")
    large = "const rows = new Array<number>(2e6).fill(1.5)\nconst size{0} = rows.length\ntotal++\nconst result = total"
    replies = [first, *(answer(large.format(n)) for n in range(TURNS)), answer("const result = size0 + rows.length")]
    assert await chat_of_requests(sample, replies, TURNS + 2) == [*range(TURNS + 1), 4_000_000]


async def test_a_variable_keeps_the_random_number_that_it_drew_after_another_script(sample):
    drawing = answer("const drawn = Math.random()\nconst result = drawn")
    app, chat = sample.app(look("console.log(Math.random())"), drawing, answer("const result = drawn")), Conversation()
    first, second = [await app.request("go", output=float, conversation=chat) for _ in range(2)]
    assert first == second


async def test_two_branches_of_a_conversation_keep_their_own_variables(sample):
    scripts = ["const seen = [1]", "seen.push(2)", "seen.push(3)", "seen.push(4)", "seen.push(5)"]
    app, chat = sample.app(*(answer(f"{script}\nconst result = seen") for script in scripts)), Conversation()
    for _ in range(2):
        await app.request("go", output=list[int], conversation=chat)
    branch = Conversation.loads(chat.dumps())
    answers = [await app.request("go", output=list[int], conversation=one) for one in (chat, branch, chat)]
    assert answers == [[1, 2, 3], [1, 2, 4], [1, 2, 3, 5]]


async def test_undoing_a_script_that_names_no_earlier_variable_replays_none(sample, monkeypatch):
    steps_played = []
    play = SandboxProcess.play

    async def spy(self, capsule, steps, seconds, megabytes):
        steps_played.extend(steps)
        return await play(self, capsule, steps, seconds, megabytes)

    monkeypatch.setattr(SandboxProcess, "play", spy)
    monkeypatch.setattr("axon.capsule.capsule._SHARED_SECONDS", 30)  # A busy machine would move the capsule.
    monkeypatch.setattr("axon.capsule.capsule._SHARED_MEGABYTES", 1024)
    failing = look("const kept = 2\nconsole.log(Math.random())\nthrow new Error('no')")
    app = sample.app(look("const kept = 1 // first"), failing, answer("const result = [kept, Math.random()]"))
    kept, drawn = await app.request("go", output=list[float])
    assert kept == 1
    assert str(drawn)[:8] in sample.last_told or drawn < 1e-4
    assert sum("// first" in step for step in steps_played) == 1


@pytest.mark.parametrize(
    ("js", "is_named"),
    [
        *(
            (js, True)
            for js in ("[...rows]", "`${rows}`", "({rows})", "r\\u006fws", "a\u00a0+\u00a0rows", "// a.\nrows")
        ),
        *((js, False) for js in ("page.rows", "page?.rows", "rows2", "$rows", "rowsé")),
    ],
)
def test_a_name_is_found_however_it_is_written(js, is_named):
    assert ("rows" in outer_names(js, ())) == is_named


@pytest.mark.parametrize(
    ("js", "changes"),
    [
        *((js, True) for js in ("globalThis.a = 1", "Math.random = f", "Object.assign(Math, a)", "const m = Math;")),
        *((js, True) for js in ("Array.prototype.last = f", "JSON['parse'] ??= f")),
        *((js, False) for js in ("const a = Math.PI", "Math.PI == a", "a.map(Number)", "Object.assign(a, b)")),
    ],
)
def test_a_change_of_a_built_in_is_noticed(js, changes):
    assert may_change_globals(js) == changes


class RandomScripts:
    """Writes scripts that declare, shadow, change, alias and capture lists of numbers."""

    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.lists = set()
        self.functions = set()

    def request(self):
        """The replies of one request: looks, of which some fail, and an answer."""
        replies = []
        for _ in range(self.chance.randrange(3)):
            if self.chance.random() < 0.3:
                before = set(self.lists), set(self.functions)
                replies.append(look(f"{self.statement()}\nconsole.log(Math.random())\nthrow new Error('no')"))
                self.lists, self.functions = before
            else:
                replies.append(look(f"{self.statement()}\nconsole.log(1)"))
        statement = self.statement()
        shown = self.chance.sample(sorted(self.lists), min(len(self.lists), self.chance.randrange(3)))
        return [*replies, answer(f"{statement}\nconst result: number[][] = [{', '.join(shown)}]")]

    def statement(self):
        pick = self.chance.choice
        number = pick(["Math.random()", "Date.now()", "(await read('page')).length", "Math.abs(-7)"])
        name, function = pick(["a1", "b1", "c1", "d1", "e1"]), pick(["f1", "g1"])
        options = [(f"let {name}: number[] = [{number}]", self.lists, name)] * 2
        if others := sorted(self.lists - {name}):
            old = pick(others)
            options += [
                (f"let {name}: number[] = {old}", self.lists, name),
                (f"const {function} = (n: number) => {old}.push(n, Math.random())", self.functions, function),
                (f"{old}.push({number})", self.lists, old),
                (f"{old} = [...{old}, {number}]", self.lists, old),
            ]
        if self.functions:
            called = pick(sorted(self.functions))
            options += [(f"{called}({number})", self.functions, called)] * 2
        if self.chance.random() < 0.03:
            return f"Math.abs = () => {self.chance.randrange(100)}"
        text, names, declared = pick(options)
        names.add(declared)
        return text


async def answers_of_replaying_everything(chat):
    capsule, answers = Capsule(["read"], 0), []
    turns = [item for events in chat.requests for item in main_thread(events) if isinstance(item, Turn)]
    for turn in turns:
        script = turn.script
        assert script, turn.result
        if is_undone(turn.result):
            continue
        progress = await capsule.run(ScriptCode(script.js, script.variables, seed=script.seed), None, script.clock)
        for result in deliveries_to(script.at, turn.events):
            progress = await capsule.settle([Settled(result.at.number, result.clock, result.value)])
        if isinstance(progress.outcome, ScriptValue):
            answers.append(progress.outcome.value)
    capsule.close()
    return answers


@pytest.mark.parametrize("seed", range(8))
async def test_the_answers_are_those_of_replaying_everything(sample, monkeypatch, seed):
    if seed % 2:  # As if each request were made by another process.
        monkeypatch.setattr(idle_capsules, "keep", lambda loaded: loaded.capsule.close())
    scripts, chat, answers = RandomScripts(seed), Conversation(), []
    app = sample.app(*(reply for _ in range(TURNS) for reply in scripts.request()))
    for turn in range(TURNS):
        sample.pages["page"] = "x" * turn
        answers.append(await app.request("go", output="number[][]", conversation=chat))
    assert answers == await answers_of_replaying_everything(chat)
