"""Takes one script's calls through the gate, makes them side by side, and gathers their results."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Self

from axon.capsule import ScriptCall
from axon.engine.admission import Decision, HoldBack, Reuse, ReuseKeyed
from axon.engine.gate import Gate, Permit, Proposal
from axon.engine.starts import ScriptClock
from axon.engine.stops import Hold, Parked
from axon.events import Called, Escalated, Returned

MAX_PARALLEL_CALLS = 32
"""For one script. Further calls wait their turn."""

MATCHING_SECONDS = 2.0
"""How long a rewrite's new effects wait for its reads to lead to a further call that can be reused."""

_PARTING_SECONDS = 1.0


class CallScheduler:
    """The calls of the script at the position `script`. Leaving its `async with` block cancels those under way.

    In a rewrite, new effects go last among the calls that are open together. So the calls of the failed script are
    matched in whatever order they come, before a new effect makes their results too old to reuse.
    """

    def __init__(self, gate: Gate, script: str) -> None:
        self._gate, self._script = gate, script
        self._clock = ScriptClock(gate.lane.record, script)
        self._turns = asyncio.Semaphore(MAX_PARALLEL_CALLS)
        self._undecided: dict[int, Proposal] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._tasks_with_no_effect: set[asyncio.Task[None]] = set()
        self._matching_until = 0.0
        self._results: list[Returned] = []
        self._changed = asyncio.Event()
        self._hold: Hold | None = None
        self._parked: dict[int, Parked] = {}
        self._failure: BaseException | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks, timeout=_PARTING_SECONDS)

    async def results_after(self, calls: Sequence[ScriptCall]) -> list[Returned]:
        """Takes the script's new calls, and gives the next results. It gives none once the script must stop."""
        if not self._undecided:
            self._matching_until = time.monotonic() + MATCHING_SECONDS
        for call in calls:
            await self._examine(call)
        while self._may_match_more() and not self._results:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._change(), self._matching_until - time.monotonic())
        if not self._may_match_more():
            self._admit_undecided()
        while self._tasks and not (self._results or self._is_stopped):
            await self._change()
        if self._is_stopped:
            return []
        results, self._results = self._results, []
        return results

    async def finish(self) -> Hold | None:
        """Sees each call that has begun to its end, so that its result is on record. Raises what stopped the script."""
        while self._tasks:
            await self._change()
        if self._failure:
            raise self._failure
        if self._parked:
            raise Parked.together([parked for _, parked in sorted(self._parked.items())])
        return self._hold

    @property
    def _is_stopped(self) -> bool:
        return bool(self._hold or self._parked or self._failure)

    @property
    def _is_rewrite(self) -> bool:
        return self._gate.history is not None and self._gate.history.has_unmatched

    def _may_match_more(self) -> bool:
        """Whether effects are waiting, and the script can get further without them."""
        if not self._undecided or self._is_stopped or time.monotonic() >= self._matching_until:
            return False
        return bool(self._results or self._tasks_with_no_effect) and self._is_rewrite

    async def _change(self) -> None:
        await self._changed.wait()
        self._changed.clear()

    async def _examine(self, call: ScriptCall) -> None:
        with self._noting_stops(call.id):
            at = f"{self._script}/{call.id}"
            examined = await self._gate.examine(at, call.tool, call.arguments, mode=call.mode, clock=self._clock)
            if not isinstance(examined, Proposal):
                self._start(call.id, examined, has_effect=False)
                return
            decision = self._gate.decide(examined)
            if isinstance(decision, Reuse | ReuseKeyed):
                self._matching_until = time.monotonic() + MATCHING_SECONDS
            elif not (examined.call.action.tool.read_only and self._is_rewrite):
                self._undecided[call.id] = examined
                return
            self._start(call.id, self._gate.admit(examined, decision), has_effect=False)

    def _admit_undecided(self) -> None:
        """If one of the calls is held back, none of them begins, unless a reviewer has been asked about it."""
        proposals, self._undecided = self._undecided, {}
        decisions: dict[int, Decision] = {id: self._gate.decide(proposal) for id, proposal in proposals.items()}
        admitted = list(proposals)
        if held := {id for id, decision in decisions.items() if isinstance(decision, HoldBack)}:
            admitted = [min(held), *(id for id in proposals if id not in held and self._is_under_way(proposals[id]))]
        for id in admitted:
            with self._noting_stops(id):
                answer = self._gate.admit(proposals[id], decisions[id])
                self._start(id, answer, has_effect=not proposals[id].call.action.tool.read_only)

    def _is_under_way(self, proposal: Proposal) -> bool:
        """Whether an earlier process began the call, or asked a reviewer about it."""
        events = self._gate.lane.record.under(proposal.call.at)
        return any(isinstance(event, Called | Escalated) for event in events)

    def _start(self, id: int, answer: Returned | Permit, *, has_effect: bool) -> None:
        if isinstance(answer, Returned):
            self._results.append(answer)
            return
        task = asyncio.create_task(self._make(id, answer))
        self._tasks.add(task)
        if not has_effect:
            self._tasks_with_no_effect.add(task)
        task.add_done_callback(self._ended)

    async def _make(self, id: int, permit: Permit) -> None:
        with self._noting_stops(id):
            async with self._turns:
                result = await permit()
                self._results.append(result)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        self._tasks_with_no_effect.discard(task)
        self._changed.set()

    @contextmanager
    def _noting_stops(self, id: int) -> Iterator[None]:
        try:
            yield
        except (asyncio.CancelledError, KeyboardInterrupt, GeneratorExit):
            raise
        except Hold as hold:
            self._hold = self._hold or hold
        except Parked as parked:
            self._parked[id] = parked
        except BaseException as stop:
            self._failure = self._failure or self._gate.lane.latch.trip(stop)
