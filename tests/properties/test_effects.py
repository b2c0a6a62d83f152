"""Rewrites that reword, reorder, skip and add calls, held against the record of a lock, a counter and payments.

The model works through a job in steps. A step's scripts fail at random, and each rewrite is a new variation on it.
"""

import json
import random
import re
from collections import Counter
from dataclasses import dataclass, field, replace

import pytest

import axon
from axon.testing import ScriptedModel, answer, look

STEPS = 5


@dataclass(frozen=True)
class Call:
    """A call in a script, inside `again` or `earlier` if that is its `mode`."""

    tool: str
    subject: object
    memo: str = ""
    """The part that a model rewords."""
    mode: str = ""

    @property
    def effect(self):
        return self.tool, self.subject

    @property
    def plain(self):
        return f"{self.tool}({json.dumps(self.subject)}, {json.dumps(self.memo)})"

    def __str__(self):
        return f"{self.mode}(() => {self.plain})" if self.mode else self.plain


@dataclass
class Script:
    """A script that the model wrote, and what came of it."""

    calls: list
    made: list = field(default_factory=list)
    """The serial numbers of the effects that it made."""
    results: dict = field(default_factory=dict)
    """The serial number that each of its calls gave, by the call's index."""
    failed: bool = False
    feedback: str = ""


class NumberedTools:
    """Tools whose effects give their serial number, so a result tells which effect it came from."""

    def __init__(self):
        self.effects = []
        self.scripts = []

    def _act(self, *call):
        self.effects.append(Call(*call))
        self.scripts[-1].made.append(len(self.effects) - 1)
        return len(self.effects) - 1

    @property
    def functions(self):
        async def lock(locked: bool, memo: str) -> int:
            return self._act("lock", locked, memo)

        async def add(amount: int, memo: str) -> int:
            return self._act("add", amount, memo)

        async def pay(invoice: str, memo: str) -> int:
            return self._act("pay", invoice, memo)

        @axon.once("invoice")
        async def settle(invoice: str, memo: str) -> int:
            return self._act("settle", invoice, memo)

        @axon.read_only
        async def saw(index: int, result: int) -> None:
            self.scripts[-1].results[index] = result

        return [lock, add, pay, settle, saw]


class RewritingModel:
    """A careless model: it answers a held-back call with `again` or `earlier`, or just tries something else."""

    def __init__(self, seed, tools):
        self.rng = random.Random(seed)
        self.tools = tools
        self.step = 0
        self.invoices = 0
        self.may_reword = True

    def __call__(self, messages):
        scripts = self.tools.scripts
        if scripts:
            scripts[-1].feedback = messages[-1].text
            scripts[-1].failed = "ran to its end" not in messages[-1].text
        if scripts and scripts[-1].failed:
            calls = self._rewritten(scripts[-1])
        elif self.step == STEPS:
            return answer("const result = 1")
        else:
            self.step += 1
            self.may_reword = True
            calls = [self._new_call() for _ in range(self.rng.randint(1, 4))]
        scripts.append(Script(calls))
        return look(self._source(calls))

    def _new_call(self):
        self.invoices += 1
        return self.rng.choice(
            [
                Call("lock", self.rng.random() < 0.5),
                Call("add", self.rng.randint(1, 2)),
                Call("pay", f"I-{self.invoices}", "Fee for May"),
                Call("settle", f"K-{self.rng.randint(1, 3)}", "Fee for May"),
            ]
        )

    def _rewritten(self, failed):
        rng = self.rng
        calls = [replace(call, mode="") if call.mode == "again" else call for call in failed.calls]
        if (held := re.search(r"stopped at (.*), which was held", failed.feedback)) and rng.random() < 0.9:
            index = next(n for n, call in enumerate(calls) if call.plain == held[1] and n not in failed.results)
            calls[index] = replace(calls[index], mode=rng.choice(["again", "earlier"]))
            # Once it has said `again` for a tool, its word is taken that the other calls are new.
            self.may_reword &= calls[index].effect[0] != "pay" or calls[index].mode != "again"
            return calls
        change = rng.choice(["nothing", "reword", "reorder", "skip", "add"])
        if change == "reword" and self.may_reword:
            calls = [replace(call, memo=f"{call.memo}.") if call.memo else call for call in calls]
        elif change == "reorder":
            rng.shuffle(calls)
        elif change == "skip" and len(calls) > 1:
            calls.pop(rng.randrange(len(calls)))
        elif change == "add":
            calls.insert(rng.randint(0, len(calls)), self._new_call())
        return calls

    def _source(self, calls):
        each = [f"{call}.then((result) => saw({n}, result), () => null)" for n, call in enumerate(calls)]
        together = self.rng.random() < 0.3
        lines = [f"await Promise.all([{', '.join(each)}])"] if together else [f"await {one}" for one in each]
        if self.rng.random() < 0.4:
            lines.insert(self.rng.randint(1, len(lines)), 'JSON.parse("{")')
        return "\n".join([*lines, 'console.log("ran to", "its end")'])


def repeats_without_again(tools):
    """Effects that an earlier script had made, which a later one made again without saying so."""
    before = set()
    for script in tools.scripts:
        said_again = {call.effect for call in script.calls if call.mode == "again" and call.tool != "settle"}
        # A script that has a call twice means it twice, though an earlier one got as far as the first.
        meant_twice = {effect for effect, times in Counter(call.effect for call in script.calls).items() if times > 1}
        made = Counter(tools.effects[serial].effect for serial in script.made)
        results = Counter(script.calls[index].effect for index in script.results)
        for effect in made.keys() & before - said_again:
            if effect[0] == "settle" or effect not in meant_twice or results[effect] <= made[effect]:
                yield effect
        before |= made.keys()
    yield from (e for e, n in Counter(call.effect for call in tools.effects).items() if e[0] == "settle" and n > 1)


def old_results_as_new(tools):
    """Results of another script's effect that were not named as reused, or were given after a later effect."""
    for number, script in enumerate(tools.scripts):
        for index, serial in script.results.items():
            call = script.calls[index]
            if tools.effects[serial].effect != call.effect:
                yield "the result of another call", call
            if serial in script.made:
                continue
            if call.mode == "again" and call.tool != "settle":
                yield "again made no call", call
            if call.plain not in script.feedback.partition("did not run")[2].partition("</calls>")[0]:
                yield "not named", call
            if call.tool != "settle" and call.mode != "earlier" and not _is_fresh(tools.scripts[:number], serial):
                yield "stale", call


def _is_fresh(earlier_scripts, serial):
    """Whether the last script to have that result failed, and no script has made an effect since."""
    for script in reversed(earlier_scripts):
        if script.failed and serial in [*script.made, *script.results.values()]:
            return True
        if script.made:
            return False
    return False


async def run_job(root, seed):
    tools = NumberedTools()
    (root / "job.axon").write_text("agent A { tools: [lock, add, pay, settle, saw] return: Int max_iterations: 300 }")
    async with axon.Axon(root, model=ScriptedModel(*[RewritingModel(seed, tools)] * 300), tools=tools.functions) as app:
        run = await app.run("A", "go")
        while run.stuck_on == "no_progress":  # Each of these is a resume, too.
            run = await app.review(run.id, approve=True, by="ann")
    assert run.status == "done", run.error
    return tools


@pytest.mark.parametrize("seeds", [range(start, start + 10) for start in (0, 10, 20)], ids=str)
async def test_no_effect_happens_twice_without_again_and_no_old_result_passes_for_new(tmp_path, seeds):
    feedback = ""
    for seed in seeds:
        (root := tmp_path / str(seed)).mkdir()
        tools = await run_job(root, seed)
        assert [*repeats_without_again(tools), *old_results_as_new(tools)] == [], seed
        feedback += "".join(script.feedback for script in tools.scripts)
    assert all(
        case in feedback for case in ("did not run", "equals this earlier", "with other arguments", "done since")
    )
