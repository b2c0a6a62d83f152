"""Takes one script's calls through the gate, makes them side by side, and gathers their results and its timers."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Self

from axon.background import sleep_unless
from axon.capsule import ScriptCall
from axon.engine.admission import HoldBack, Reuse, ReuseKeyed
from axon.engine.gate import Gate
from axon.engine.proposal import CallWork, Proposal
from axon.engine.script_clock import ScriptClock
from axon.engine.stops import Hold, Parked
from axon.engine.timers import PendingTimers
from axon.events import Called, Checked, Escalated, Returned

MAX_PARALLEL_CALLS = 32
"""The most calls of one script that run at once. Further calls wait their turn."""

MATCHING_SECONDS = 2.0
"""How long a rewrite's new effects wait for its reads to lead to a further call that can be reused."""

_CANCELLING_SECONDS = 1.0
_STOP_CHECK_SECONDS = 0.1


class CallScheduler:
    """The calls of one script. Leaving its `async with` block cancels those that are under way.

    In a rewrite, new effects go last among the calls that are open together. So the calls of the failed script are
    matched in whatever order they come, before a new effect makes their results too old to reuse.
    """

    def __init__(self, gate: Gate, script: Checked, timers: PendingTimers) -> None:
        self._ctx = gate.ctx
        self._stages = gate.calls
        self._script = script.at
        self._clock = ScriptClock(gate.ctx.log, script)
        self._timers = timers
        self._slots = asyncio.Semaphore(MAX_PARALLEL_CALLS)
        self._undecided: dict[int, Proposal] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._tasks_with_no_effect: set[asyncio.Task[None]] = set()
        self._matching_until = 0.0
        self._results: list[Returned] = []
        self._task_ended = asyncio.Event()
        self._hold: Hold | None = None
        self._parked: dict[int, Parked] = {}
        self._failure: BaseException | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks, timeout=_CANCELLING_SECONDS)

    async def results_after(self, calls: Sequence[ScriptCall]) -> list[Returned]:
        """Takes the script's new calls, and gives the next results. It gives none once the script must stop."""
        if not self._undecided:
            self._matching_until = time.monotonic() + MATCHING_SECONDS
        for call in calls:
            await self._examine(call)
        while self._may_match_more() and not self._results:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._next_ending(), self._matching_until - time.monotonic())
        if not self._may_match_more():
            self._admit_undecided()
        await self._wait_for_a_result()
        if self._is_stopped:
            return []
        results, self._results = self._results, []
        return results

    async def finish(self) -> Hold | None:
        """Waits for each call that has begun, so that its result is on record. Raises what stopped the script."""
        while self._tasks:
            await self._next_ending()
        if self._failure:
            raise self._failure
        if self._parked:
            raise Parked.together([self._parked[number] for number in sorted(self._parked)])
        return self._hold

    @property
    def _is_stopped(self) -> bool:
        return bool(self._hold or self._parked or self._failure)

    def _may_match_more(self) -> bool:
        """Whether effects are waiting, and the script can get further without them."""
        if not self._undecided or self._is_stopped or time.monotonic() >= self._matching_until:
            return False
        return bool(self._results or self._tasks_with_no_effect) and self._stages.is_rewriting

    async def _wait_for_a_result(self) -> None:
        """A timer fires only while no result waits to be handed over, since that result may clear it."""
        while not (self._results or self._is_stopped):
            seconds = self._timers.seconds_to_next(has_open_calls=bool(self._tasks))
            if seconds is not None:
                await self._wait_for_timer(seconds)
            elif self._tasks:
                await self._next_ending()
            else:
                return

    async def _wait_for_timer(self, seconds: float) -> None:
        """Fires the next timer if it is due. If not, waits for it or for a call, and briefly, to notice a stop."""
        try:
            self._ctx.raise_if_stopped()
        except BaseException as stop:
            self._note_failure(stop)
            return
        if seconds == 0:
            self._results.append(self._ctx.record(self._timers.fire_next(has_open_calls=bool(self._tasks))))
            return
        await sleep_unless(self._task_ended, min(seconds, _STOP_CHECK_SECONDS))
        self._task_ended.clear()

    async def _next_ending(self) -> None:
        await self._task_ended.wait()
        self._task_ended.clear()

    async def _examine(self, call: ScriptCall) -> None:
        """Takes in a new call. One that is reused starts at once, and so does a rewrite's read. Any other waits."""
        with self._catching_stops(call.id):
            at = self._script / call.id
            examined = await self._stages.examine(at, call.tool, call.arguments, mode=call.mode, clock=self._clock)
            if not isinstance(examined, Proposal):
                self._start(call.id, examined, has_effect=False)
                return
            decision = self._stages.decide(examined)
            if isinstance(decision, Reuse | ReuseKeyed):
                self._matching_until = time.monotonic() + MATCHING_SECONDS
            elif not (examined.call.action.tool.read_only and self._stages.is_rewriting):
                self._undecided[call.id] = examined
                return
            self._start(call.id, self._stages.admit(examined, decision), has_effect=False)

    def _admit_undecided(self) -> None:
        """Admits the waiting calls together. If one is held back, only those that are already under way go on."""
        proposals, self._undecided = self._undecided, {}
        decisions = {number: self._stages.decide(proposal) for number, proposal in proposals.items()}
        held_back = {number for number, decision in decisions.items() if isinstance(decision, HoldBack)}
        admitted = list(proposals)
        if held_back:
            others = [number for number in proposals if number not in held_back]
            under_way = [number for number in others if self._is_under_way(proposals[number])]
            admitted = [min(held_back), *under_way]
        for number in admitted:
            proposal = proposals[number]
            with self._catching_stops(number):
                admission = self._stages.admit(proposal, decisions[number])
                self._start(number, admission, has_effect=not proposal.call.action.tool.read_only)

    def _is_under_way(self, proposal: Proposal) -> bool:
        """Whether an earlier process began the call, or asked a reviewer about it."""
        events = self._ctx.log.within(proposal.call.at)
        return any(isinstance(event, Called | Escalated) for event in events)

    def _start(self, number: int, admission: Returned | CallWork, *, has_effect: bool) -> None:
        if isinstance(admission, Returned):
            self._results.append(self._ctx.record_once(admission))
            return
        task = asyncio.create_task(self._make(number, admission))
        self._tasks.add(task)
        if not has_effect:
            self._tasks_with_no_effect.add(task)
        task.add_done_callback(self._on_task_ended)

    async def _make(self, number: int, work: CallWork) -> None:
        with self._catching_stops(number):
            async with self._slots:
                result = await self._ctx.step(Returned, self._script / number, work)
                # Nothing is awaited in between, so the script gets its results in the journal's order.
                self._results.append(result)

    def _on_task_ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        self._tasks_with_no_effect.discard(task)
        self._task_ended.set()

    @contextmanager
    def _catching_stops(self, number: int) -> Iterator[None]:
        """Keeps what stops one call for `finish`, so that the calls beside it can end first."""
        try:
            yield
        except (asyncio.CancelledError, KeyboardInterrupt, GeneratorExit):
            raise
        except Hold as hold:
            if self._hold is None:
                self._hold = hold
        except Parked as parked:
            self._parked[number] = parked
        except BaseException as stop:
            self._note_failure(stop)

    def _note_failure(self, stop: BaseException) -> None:
        if self._failure is None:
            self._failure = self._ctx.latch.trip(stop)
