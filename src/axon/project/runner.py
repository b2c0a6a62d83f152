"""What can be done to a run: start it, work on it, resume, review or cancel it. Every way in comes through here."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field

from axon.agents.inputs import checked_input
from axon.agents.remembering import forget_run
from axon.engine.log import Watch
from axon.engine.stops import Latch
from axon.errors import Conflict, ProjectError
from axon.events import Accepted, Attached, Ended, Event, Resumed, Reviewed, Verdict
from axon.journal.chain import Row
from axon.journal.journal import Once
from axon.journal.lease import Lease
from axon.journal.runs import Run
from axon.position import Position
from axon.project.declarations import Declarations
from axon.project.project import Project
from axon.runs import validation
from axon.runs.execution import Validator, execute_run
from axon.runs.lease_watcher import LeaseWatcher
from axon.usage import Budgets
from axon.values import Json

DEFAULT_TENANT = "default"
MAX_LABEL = 200
"""The longest name of a tenant or a session."""

_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class RunRequest:
    """`after` is the run whose conversation this one continues. `listener` picks one of a daemon's."""

    name: str
    input: Json = None
    output: str | None = None
    tenant: str = DEFAULT_TENANT
    session: str | None = None
    budgets: Budgets = field(default_factory=Budgets)
    after: str | None = None
    attached: Sequence[Attached] = ()
    listener: int | None = None


class Runner:
    """A run whose status is `running` waits for someone to `work` on it. A `once` makes a repeated call act once."""

    def __init__(self, project: Project) -> None:
        self.project, self.journal = project, project.journal
        self.on_rows: Callable[[str, Sequence[Row]], None] = lambda run, rows: None
        """Told of the rows that work in this process adds to a run, once they are stored."""
        self.on_lease: Callable[[Lease], AbstractContextManager[object]] = nullcontext
        """Surrounds that work, which may end with no row to say so: a cancel or a drain writes none here."""
        self._tenure = LeaseWatcher(self.journal)

    async def submit(
        self, declarations: Declarations, order: RunRequest, once: Once | None = None, *, needs_model: bool = True
    ) -> Run:
        """Checks all that can be checked at no cost, and stores the run. The model may be known only to its worker."""
        registry, name = declarations.registry, order.name
        kind = validation.kind_of(registry, name)
        if kind == "daemon" and order.listener is None:
            raise ProjectError(f"{name} is a daemon. `axon serve` runs it, and `axon emit` sends it events.")
        for label in (order.tenant, order.session):
            if label is not None and not (0 < len(label) <= MAX_LABEL and label.isprintable()):
                raise ProjectError(f"A tenant or a session is named by 1 to {MAX_LABEL} printable characters.")
        if (order.after or order.attached) and kind != "agent":
            raise ProjectError(f"Only an agent takes attachments or continues a run, and {name} is not one.")
        if order.attached and registry.shielded(name):
            raise ProjectError(f"A shield cannot scan an attachment, so {name} takes none. Let a tool read the file.")
        if order.after:
            earlier = await self.journal.run(order.after)
            if (earlier.name, earlier.tenant) != (name, order.tenant) or earlier.resumable:
                raise ProjectError(f"Run {order.after} is not a finished run of {name} for this tenant.")
            await self._conversation(order.after)
        await registry.output_spec(order.output)
        input = await checked_input(registry, name, order.input)
        await validation.make_ready(registry, name, order.budgets, needs_model=needs_model)
        accepted = Accepted(
            *("", name, kind, declarations.digest, order.output, order.tenant, order.session, order.budgets),
            after=order.after,
            listener=order.listener or 0,
        )
        return await self._queue(
            lambda: self.journal.accept(accepted, order.attached, input, declarations.stored, once)
        )

    async def work(
        self,
        id: str,
        *,
        lane: str = "",
        latch: Latch | None = None,
        watch: Watch | None = None,
        complaints: Validator | None = None,
    ) -> Run:
        """Works on a run here until it finishes, parks, is taken away, or `latch` is tripped with `Drained`.

        A `lane` such as `/1` is one member of an ensemble. `Conflict` says that a living process has the run.
        """
        accepted = await self.accepted(id)
        registry = (await self.project.kept(accepted.program)).registry
        validation.require_tools(registry, accepted.name)
        earlier = await self._conversation(accepted.after)
        with self.project.in_use():
            if lease := await self.journal.lease(id, Position(lane), self.on_rows):
                work = execute_run(
                    registry, lease, earlier=earlier, latch=latch or Latch(), watch=watch, validator=complaints
                )
                try:
                    with self.on_lease(lease):
                        await self._tenure.keep(lease, work)
                except asyncio.CancelledError:  # Work that is cancelled before its first step cannot let go by itself.
                    await asyncio.shield(lease.release())
                    raise
        return await self.journal.run(id)

    async def finish(self, run: Run, watch: Watch | None = None, complaints: Validator | None = None) -> Run:
        """Sees a run through until it finishes or parks: here, or by waiting for a cluster's workers."""
        if dispatch := await self.project.dispatch():
            await dispatch.warn_if_unserved()
        else:
            with suppress(Conflict):  # A service on this machine was quicker.
                run = await self.work(run.id, watch=watch, complaints=complaints)
        rows = await self.journal.rows(run.id) if run.status == "running" and watch else ()
        seen = max((row.seq for row in rows if isinstance(row.event, Accepted | Resumed | Reviewed)), default=0)
        while run.status == "running":
            await asyncio.sleep(_POLL_SECONDS)
            run = await self.journal.run(run.id)
            for row in await self.journal.rows(run.id, seen) if watch else ():
                assert watch
                watch(row.event)
                seen = row.seq
            if run.status == "running" and not dispatch:
                with suppress(Conflict):  # Its owner may have died or let go.
                    run = await self.work(run.id, watch=watch, complaints=complaints)
        return run

    async def resume(self, id: str, budgets: Budgets, once: Once | None = None) -> Run:
        """New budgets go to the agents that stalled or, if none did, to the run itself."""
        if repeated := await self.journal.answered(once):
            return repeated
        run = await self.journal.run(id)
        if not run.resumable:
            raise Conflict(f"Run {id} is {run.status}, and cannot be resumed.")
        _, events = await self._ready(run, budgets, needs_model=True)
        stalls = [question for question in run.questions if question.reason == "stall" and budgets != Budgets()]
        said = [*_resumed(events, budgets), *(Reviewed(question.at, "resume") for question in stalls)]
        return await self._queue(lambda: self.journal.reopen(run, said, once))

    async def review(
        self,
        id: str,
        verdict: Verdict,
        value: Json = None,
        *,
        question: str | None = None,
        budgets: Budgets | None = None,
        once: Once | None = None,
    ) -> Run:
        """Decides the question whose `at` is `question`, or else the first. `value` is the answer or the guidance."""
        if repeated := await self.journal.answered(once):
            return repeated
        run = await self.journal.run(id)
        if run.status != "escalated":
            advice = f" `axon resume {id}` continues it." if run.resumable else ""
            raise Conflict(f"Run {id} is {run.status}, and waits for no review.{advice}")
        asked = next((each for each in run.questions if question in (None, each.at)), None)
        if asked is None:
            raise Conflict(f"Run {id} has no open question {question}. It may have been decided already.")
        declarations, events = await self._ready(run, budgets or Budgets(), needs_model=False)
        reviewed = await validation.checked_review(declarations.registry, events, asked, verdict, value)
        resumed = _resumed(events, budgets) if budgets and budgets != Budgets() else []
        return await self._queue(lambda: self.journal.reopen(run, [reviewed, *resumed], once))

    async def cancel(self, id: str, once: Once | None = None) -> Run:
        run = await self.journal.stop(id, "cancelled", once=once)
        await forget_run(self.project.memories, id)
        return run

    async def fail(self, id: str, error: str) -> None:
        await self.journal.stop(id, "failed", error)
        await forget_run(self.project.memories, id)

    async def park(self, id: str, reason: str) -> None:
        """For a run that cannot go on, say for a tool that is gone. It can be resumed, so nothing is lost."""
        if lease := await self.journal.lease(id):
            await lease.end(Ended("", "hibernated", error=reason), (), lease.timing.seconds, scrub=False)

    async def accepted(self, id: str) -> Accepted:
        rows = await self.journal.rows(id, limit=1)
        if not (rows and isinstance(accepted := rows[0].event, Accepted)):
            raise _damaged(id)
        return accepted

    async def _queue(self, store: Callable[[], Awaitable[Run]]) -> Run:
        """Reaches Temporal first, so that a wrong address leaves behind no run that would start some other day."""
        dispatch = await self.project.dispatch()
        run = await store()
        if dispatch and run.status == "running":
            await dispatch.wake(run.id)
        return run

    async def _ready(self, run: Run, budgets: Budgets, *, needs_model: bool) -> tuple[Declarations, list[Event]]:
        if await self.journal.verify(run.id):
            raise _damaged(run.id)
        declarations = await self.project.kept((await self.accepted(run.id)).program)
        await validation.make_ready(declarations.registry, run.name, budgets, needs_model=needs_model)
        return declarations, [row.event for row in await self.journal.rows(run.id)]

    async def _conversation(self, last: str | None) -> list[Sequence[Event]]:
        """The events of a run and of all that it continues, oldest first."""
        runs: list[Sequence[Event]] = []
        while last:
            runs.append([row.event for row in await self.journal.rows(last)])
            last = (await self.accepted(last)).after
        return runs[::-1]


def _resumed(events: Sequence[Event], budgets: Budgets) -> list[Event]:
    stalled = next((event.stalled for event in reversed(events) if isinstance(event, Ended)), ())
    return [Resumed(lane, budgets) for lane in stalled or [""]]


def _damaged(id: str) -> ProjectError:
    return ProjectError(
        f"The journal of run {id} was changed, so the run cannot go on. See `axon audit {id} --verify`."
    )
