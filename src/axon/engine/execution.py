"""Runs one checked script in a capsule: first against the results on record, in their order, and then for real."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from axon.capsule import Capsule, Outcome, Progress, ScriptCall, ScriptCode, Settled, Threw
from axon.engine.catalogue import Action
from axon.engine.gate import Gate
from axon.engine.scheduler import CallScheduler
from axon.engine.stops import Diverged, Hold
from axon.events import Checked, Event, Returned


@dataclass(frozen=True)
class Ran:
    outcome: Outcome | Hold
    logs: str


class _Script:
    """A script in mid-run: the calls that it waits for, and what it has logged."""

    def __init__(self, capsule: Capsule, actions: Mapping[str, Action]) -> None:
        self._capsule, self._actions = capsule, actions
        self.open: dict[int, ScriptCall] = {}
        self.logs: list[str] = []
        self.outcome: Outcome | None = None

    def _took(self, progress: Progress) -> Sequence[ScriptCall]:
        self.open.update((call.id, call) for call in progress.calls)
        self.logs += progress.logs
        self.outcome = progress.outcome
        return progress.calls

    async def start(self, script: Checked, shape: str | None) -> None:
        code = ScriptCode(script.js, script.variables, script.lines, script.seed)
        self._took(await self._capsule.run(code, shape, script.clock))

    async def deliver(self, results: Iterable[Returned]) -> Sequence[ScriptCall]:
        """Gives the calls that the script makes next."""
        settled = []
        for result in results:
            del self.open[_id(result)]
            action = self._actions.get(result.tool)
            undefined = result.value is None and action is not None and action.tool.null_is_undefined
            settled.append(Settled(_id(result), result.clock, result.value, result.error, undefined))
        return self._took(await self._capsule.settle(settled))

    async def replay(self, script: Checked, events: Iterable[Event], seen: Callable[[ScriptCall], None]) -> bool:
        """Says whether the script asked for every result on record."""
        recorded = deque(e for e in events if isinstance(e, Returned) and e.at.rpartition("/")[0] == script.at)
        for call in self.open.values():
            seen(call)
        while recorded and not self.outcome:
            due = []
            while recorded and _id(recorded[0]) in self.open:
                due.append(recorded.popleft())
                if action := self._actions.get(due[-1].tool):
                    action.tool.on_recorded_result()
            if not due:
                break
            for call in await self.deliver(due):
                seen(call)
        # A script that passes a limit is gone before its last calls end.
        return not recorded or (isinstance(self.outcome, Threw) and self.outcome.lost)


def _id(result: Returned) -> int:
    return int(result.at.rpartition("/")[2])


async def restore(capsule: Capsule, actions: Mapping[str, Action], script: Checked, events: Sequence[Event]) -> None:
    """Brings back the variables of a script from an earlier request or run. Nothing is called."""
    running = _Script(capsule, actions)
    await running.start(script, None)
    await running.replay(script, events, lambda call: None)


async def execute(gate: Gate, capsule: Capsule, script: Checked, shape: str | None) -> Ran:
    record, running = gate.lane.record, _Script(capsule, gate.actions)

    def confirm(call: ScriptCall) -> None:
        if record.find(Returned, at := f"{script.at}/{call.id}"):
            gate.replay(at, call.tool, call.arguments)

    await running.start(script, shape)
    if not await running.replay(script, record.under(script.at), confirm):
        raise gate.lane.latch.trip(Diverged(f"The script at {script.at} no longer makes the calls on record."))
    hold = None if running.outcome else await _serve(running, CallScheduler(gate, script.at))
    outcome = hold or running.outcome
    assert outcome
    return Ran(outcome, "\n".join(running.logs))


async def _serve(script: _Script, scheduler: CallScheduler) -> Hold | None:
    """Gives a script the results of its calls until it ends, or one of them is held back."""
    async with scheduler:
        calls: Sequence[ScriptCall] = list(script.open.values())
        while not script.outcome and (results := await scheduler.results_after(calls)):
            calls = await script.deliver(results)
        return await scheduler.finish()
