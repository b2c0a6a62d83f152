"""Runs one checked script in a capsule: first against the results on record, in their order, and then for real."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from axon.capsule import Call, Capsule, Code, Outcome, Progress, Settled, Threw
from axon.engine.catalogue import Action
from axon.engine.gate import Gate, Permit
from axon.engine.stops import Diverged, Parked
from axon.events import Checked, Event, Returned

MAX_PARALLEL_CALLS = 32
"""For one script. Further calls wait their turn."""

_PARTING_SECONDS = 1.0


@dataclass(frozen=True)
class Ran:
    outcome: Outcome
    logs: str


class _Script:
    """A script in mid-run: the calls that it waits for, and what it has logged."""

    def __init__(self, capsule: Capsule, actions: Mapping[str, Action]) -> None:
        self._capsule, self._actions = capsule, actions
        self.open: dict[int, Call] = {}
        self.logs: list[str] = []
        self.outcome: Outcome | None = None

    def _took(self, progress: Progress) -> Sequence[Call]:
        self.open.update((call.id, call) for call in progress.calls)
        self.logs += progress.logs
        self.outcome = progress.outcome
        return progress.calls

    async def start(self, script: Checked, shape: str | None) -> None:
        self._took(await self._capsule.run(Code(script.js, script.variables, script.lines), shape, script.clock))

    async def deliver(self, results: Iterable[Returned]) -> Sequence[Call]:
        """Gives the calls that the script makes next."""
        settled = []
        for result in results:
            del self.open[_id(result)]
            action = self._actions.get(result.tool)
            undefined = result.value is None and action is not None and action.tool.null_is_undefined
            settled.append(Settled(_id(result), result.clock, result.value, result.error, undefined))
        return self._took(await self._capsule.settle(settled))

    async def replay(self, script: Checked, events: Iterable[Event], seen: Callable[[Call], None]) -> bool:
        """Says whether the script asked for every result on record."""
        recorded = deque(e for e in events if isinstance(e, Returned) and e.at.rpartition("/")[0] == script.at)
        for call in self.open.values():
            seen(call)
        while recorded and not self.outcome:
            due = []
            while recorded and _id(recorded[0]) in self.open:
                due.append(recorded.popleft())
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

    def confirm(call: Call) -> None:
        if record.find(Returned, at := f"{script.at}/{call.id}"):
            gate.replay(at, call.tool, call.arguments, again=call.again)

    await running.start(script, shape)
    if not await running.replay(script, record.under(script.at), confirm):
        raise gate.lane.latch.trip(Diverged(f"The script at {script.at} no longer makes the calls on record."))
    if not running.outcome:
        await _Calls(gate, script.at).serve(running)
    assert running.outcome
    return Ran(running.outcome, "\n".join(running.logs))


class _Calls:
    """Admits a script's calls one by one, makes them side by side, and hands back results as they are recorded."""

    def __init__(self, gate: Gate, at: str) -> None:
        self._gate, self._at = gate, at
        self._turns = asyncio.Semaphore(MAX_PARALLEL_CALLS)
        self._tasks: set[asyncio.Task[None]] = set()
        self._results: list[Returned] = []
        self._parked: dict[int, Parked] = {}
        self._failure: BaseException | None = None
        self._changed = asyncio.Event()

    async def serve(self, script: _Script) -> None:
        try:
            calls: Iterable[Call] = list(script.open.values())
            while not script.outcome:
                for call in calls:
                    await self._admit(call)
                while self._tasks and (not self._results or self._parked or self._failure):
                    await self._change()
                if self._parked or self._failure:
                    break
                results, self._results = self._results, []
                calls = await script.deliver(results)
            # A call that has begun is seen to its end, so that its result is on record.
            while self._tasks:
                await self._change()
        finally:
            if self._tasks:
                for task in self._tasks:
                    task.cancel()
                await asyncio.wait(self._tasks, timeout=_PARTING_SECONDS)
        if self._failure:
            raise self._failure
        if self._parked:
            raise Parked.together([parked for _, parked in sorted(self._parked.items())])

    async def _change(self) -> None:
        await self._changed.wait()
        self._changed.clear()

    async def _admit(self, call: Call) -> None:
        try:
            admitted = await self._gate.admit(f"{self._at}/{call.id}", call.tool, call.arguments, again=call.again)
        except BaseException as stop:
            self._stopped(call, stop)
            return
        if isinstance(admitted, Returned):
            self._results.append(admitted)
            return
        self._tasks.add(task := asyncio.create_task(self._make(call, admitted)))
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: self._changed.set())

    async def _make(self, call: Call, permit: Permit) -> None:
        try:
            async with self._turns:
                result = await permit()
                self._results.append(result)
        except BaseException as stop:
            self._stopped(call, stop)

    def _stopped(self, call: Call, stop: BaseException) -> None:
        if isinstance(stop, asyncio.CancelledError | KeyboardInterrupt):
            raise stop
        if isinstance(stop, Parked):
            self._parked[call.id] = stop
        else:
            self._failure = self._failure or self._gate.lane.latch.trip(stop)
