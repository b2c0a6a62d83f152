"""Runs one checked script in a capsule: first against the results on record, in their order, and then for real."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from axon.capsule import Capsule, Fired, Outcome, Progress, ScriptCall, ScriptCode, Settled, Threw
from axon.engine.conversation import TURN_RESULTS
from axon.engine.gate import Gate
from axon.engine.scheduler import CallScheduler
from axon.engine.stops import Diverged, Hold
from axon.engine.timers import PendingTimers, deliveries_to
from axon.events import Checked, Returned


@dataclass(frozen=True)
class ScriptEnding:
    """How a script ended, and all that it logged. No shield has seen either."""

    outcome: Outcome | Hold
    logs: str


async def execute(gate: Gate, capsule: Capsule, script: Checked, shape: str | None) -> ScriptEnding:
    """Runs a script to its end. `shape` is what its answer is checked against."""
    ctx = gate.ctx

    def confirm(call: ScriptCall) -> None:
        at = script.at / call.id
        if ctx.recorded(Returned, at):
            gate.calls.confirm_replay(at, call.tool, call.arguments)

    running = _RunningScript(capsule, gate, script)
    await running.start(shape)
    if not await running.replay(deliveries_to(script.at, ctx.log.within(script.at)), on_call=confirm):
        raise ctx.latch.trip(Diverged(f"The script at {script.at} no longer makes the calls on record."))
    outcome: Outcome | Hold | None = running.outcome
    if outcome is None:
        outcome = await _make_calls(running, CallScheduler(gate, script, running.timers))
    is_judged = ctx.recorded(TURN_RESULTS, script.at) is not None  # A replay follows the result on record.
    if running.has_left_timers and not is_judged and not isinstance(outcome, Hold | Threw):
        outcome = await capsule.probe_timers() or outcome
    return ScriptEnding(outcome, "\n".join(running.logs))


async def restore(capsule: Capsule, gate: Gate, script: Checked, deliveries: Sequence[Returned]) -> bool:
    """Brings back the variables of a script that has ended, with no call and no wait. Says whether it could."""
    running = _RunningScript(capsule, gate, script)
    await running.start(shape=None)
    await running.replay(deliveries, on_call=lambda call: None)
    return running.outcome is not None and not running.is_lost


class _RunningScript:
    """A script in mid-run: the calls and the timers that it waits for, and what it has logged."""

    def __init__(self, capsule: Capsule, gate: Gate, script: Checked) -> None:
        self._capsule = capsule
        self._actions = gate.actions
        self._script = script
        self.open_calls: dict[int, ScriptCall] = {}
        self.timers = PendingTimers(script.at, gate.ctx.script_limits)
        self.logs: list[str] = []
        self.outcome: Outcome | None = None
        self.has_left_timers = False

    @property
    def is_lost(self) -> bool:
        return isinstance(self.outcome, Threw) and self.outcome.lost

    async def start(self, shape: str | None) -> None:
        script = self._script
        code = ScriptCode(script.js, script.variables, script.lines, script.seed)
        self._take(await self._capsule.run(code, shape, script.clock))

    async def deliver(self, results: Iterable[Returned]) -> Sequence[ScriptCall]:
        """Hands results to the script, and gives the calls that it makes next."""
        settled: list[Settled | Fired] = []
        for result in results:
            self.timers.note_delivery(result)
            if result.is_timer:
                settled.append(Fired(result.at.number, result.error))
            else:
                del self.open_calls[result.at.number]
                settled.append(self._settled(result))
        progress = await self._capsule.settle(settled)
        self._take(progress)
        return progress.calls

    async def replay(self, deliveries: Sequence[Returned], on_call: Callable[[ScriptCall], None]) -> bool:
        """Hands the script what is on record, and says whether it asked for all of it."""
        recorded = deque(deliveries)
        for call in self.open_calls.values():
            on_call(call)
        while recorded and not self.outcome:
            due = self._take_due(recorded)
            if not due:
                break
            for call in await self.deliver(due):
                on_call(call)
        # A script that passes a limit is gone before its last calls end.
        return not recorded or self.is_lost

    def _take_due(self, recorded: deque[Returned]) -> list[Returned]:
        """Takes from the front of `recorded` the results that the script is waiting for."""
        due = []
        while recorded and self._waits_for(recorded[0]):
            result = recorded.popleft()
            due.append(result)
            if not result.is_timer and (action := self._actions.get(result.tool)):
                action.tool.on_recorded_result()
        return due

    def _waits_for(self, result: Returned) -> bool:
        if result.is_timer:
            return result.at.number in self.timers
        return result.at.number in self.open_calls

    def _settled(self, result: Returned) -> Settled:
        action = self._actions.get(result.tool)
        undefined = result.value is None and action is not None and action.tool.null_is_undefined
        return Settled(result.at.number, result.clock, value=result.value, error=result.error, undefined=undefined)

    def _take(self, progress: Progress) -> None:
        self.open_calls.update((call.id, call) for call in progress.calls)
        self.timers.follow(progress)
        self.logs += progress.logs
        self.outcome = progress.outcome
        self.has_left_timers = progress.drops_timers


async def _make_calls(script: _RunningScript, scheduler: CallScheduler) -> Outcome | Hold:
    """Makes a script's calls and hands it their results, until it ends or one of them is held back."""
    async with scheduler:
        calls: Sequence[ScriptCall] = list(script.open_calls.values())
        while not script.outcome:
            results = await scheduler.results_after(calls)
            if not results:
                break
            calls = await script.deliver(results)
        if hold := await scheduler.finish():
            return hold
    assert script.outcome
    return script.outcome
