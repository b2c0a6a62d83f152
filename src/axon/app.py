"""The Python API. `axon.request` and the rest are the methods of `here`, the project in the current folder."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import EllipsisType
from typing import Any, Self, TypeVar, Unpack, overload

from axon.background import Background
from axon.engine.conversation import Conversation
from axon.engine.log import EventLog, Watch
from axon.engine.stall_detector import DEFAULT_RETRIES
from axon.errors import ProjectError
from axon.events import Event, Status, Verdict
from axon.journal.chain import Row
from axon.journal.runs import Run
from axon.models.model import Model
from axon.project import requests
from axon.project.outputs import Output
from axon.project.project import CurrentProject, Project
from axon.project.requests import Paths, read_attachments
from axon.runs.execution import Validator
from axon.runs.runner import Runner
from axon.runs.submission import DEFAULT_TENANT, RunRequest
from axon.usage import BudgetKeywords, Budgets, count, seconds
from axon.values import Json

T = TypeVar("T")

_blocking = Background("axon-requests")


class RequestKeywords(BudgetKeywords, total=False):
    retries: int
    attachments: Paths
    conversation: Conversation | None
    watch: Watch | None


class Axon:
    """A project, with its settings and tools read once. `model` overrides `AXON_MODEL` and `axon.toml`.

    Wherever a call takes `watch`, that function is given each event as it happens.
    """

    def __init__(
        self,
        root: str | os.PathLike[str] = ".",
        *,
        model: str | Model | None = None,
        tools: Sequence[Callable[..., object]] = (),
    ) -> None:
        self._project = Project(Path(root), model, tuple(tools))

    @property
    def project(self) -> Project:
        return self._project

    def _in_use(self) -> AbstractContextManager[Project]:
        """The project for the whole of one call."""
        return self._project.in_use()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        """Ends the project's tool processes, MCP servers and connections, which otherwise end with the program."""
        await self.project.close()

    @overload
    async def request(self, prompt: str, *, output: None = None, **options: Unpack[RequestKeywords]) -> str: ...
    @overload
    async def request(self, prompt: str, *, output: type[T], **options: Unpack[RequestKeywords]) -> T: ...
    @overload
    async def request(self, prompt: str, *, output: object, **options: Unpack[RequestKeywords]) -> Any: ...
    async def request(self, prompt: str, *, output: object = None, **options: Unpack[RequestKeywords]) -> Any:
        """A value of the type `output`, which is TypeScript or a Python type, or an error. With no type, prose."""
        return await self._request(prompt, Output.of(output), streams=False, **options)

    @overload
    def request_sync(self, prompt: str, *, output: None = None, **options: Unpack[RequestKeywords]) -> str: ...
    @overload
    def request_sync(self, prompt: str, *, output: type[T], **options: Unpack[RequestKeywords]) -> T: ...
    @overload
    def request_sync(self, prompt: str, *, output: object, **options: Unpack[RequestKeywords]) -> Any: ...
    def request_sync(self, prompt: str, *, output: object = None, **options: Unpack[RequestKeywords]) -> Any:
        """`request`, for code that cannot await. It works inside a running event loop too."""
        return _blocking.wait(self.request(prompt, output=output, **options))

    async def stream(self, prompt: str, **options: Unpack[RequestKeywords]) -> AsyncIterator[Event]:
        """The events of a request for prose, as they happen. To leave the loop stops the request."""
        if "output" in options:
            raise TypeError("A stream would show a value before it is checked, so it takes no output. Use request().")
        events: asyncio.Queue[Event | None] = asyncio.Queue()
        watch = options.get("watch")

        def pass_on(event: Event) -> None:
            events.put_nowait(event)
            if watch:
                watch(event)

        options["watch"] = pass_on
        work = asyncio.create_task(self._request(prompt, Output(None), streams=True, **options))
        work.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while event := await events.get():
                yield event
            await work
        finally:
            work.cancel()
            await asyncio.gather(work, return_exceptions=True)

    async def _request(
        self,
        prompt: str,
        output: Output,
        *,
        streams: bool,
        retries: int = DEFAULT_RETRIES,
        attachments: Paths = (),
        conversation: Conversation | None = None,
        watch: Watch | None = None,
        **budgets: Unpack[BudgetKeywords],
    ) -> Any:
        limits = count("retries", retries), Budgets.read(**budgets)
        attached, record = read_attachments(attachments), EventLog(None, watch, streams=streams)
        with self._in_use() as project:
            value = await requests.request(project, prompt, output, *limits, attached, conversation, record)
        return output.build(value)

    async def run(
        self,
        name: str,
        input: object = None,
        *,
        output: object = None,
        tenant: str = DEFAULT_TENANT,
        session: str | None = None,
        after: str | None = None,
        attachments: Paths = (),
        watch: Watch | None = None,
        **budgets: Unpack[BudgetKeywords],
    ) -> Run:
        """Runs an agent, flow, ensemble or saved script until it finishes or parks. `after` continues that run."""
        with self._in_use() as project:
            wanted = Output.of(output)
            project.warm()
            attached, limits = read_attachments(attachments), Budgets.read(**budgets)
            request = RunRequest(
                name,
                _json(input),
                output=wanted.text,
                tenant=tenant,
                session=session,
                budgets=limits,
                after=after,
                attached=attached,
            )
            runner = Runner(project)
            run = await runner.submit(await project.declarations(), request)
            return _with_output(await runner.finish(run, watch, _validator(wanted)), wanted)

    async def resume(
        self, id: str, *, output: object = None, watch: Watch | None = None, **budgets: Unpack[BudgetKeywords]
    ) -> Run:
        """Continues a parked or interrupted run. `output` repeats the Python type that it was started with, if any."""
        with self._in_use() as project:
            runner, wanted = await _take_up(project, id, output)
            run = await runner.resume(id, Budgets.read(**budgets))
            return _with_output(await runner.finish(run, watch, _validator(wanted)), wanted)

    async def review(
        self,
        id: str,
        *,
        answer: object | EllipsisType = ...,
        approve: bool = False,
        deny: bool = False,
        guide: str | None = None,
        question: str | None = None,
        output: object = None,
        watch: Watch | None = None,
        **budgets: Unpack[BudgetKeywords],
    ) -> Run:
        """Decides an escalated run's first question, or the one whose `at` is `question`, and continues the run."""
        given: dict[Verdict, bool] = {
            "answer": answer is not ...,
            "approve": approve,
            "deny": deny,
            "guide": guide is not None,
        }
        if len(verdicts := [verdict for verdict in given if given[verdict]]) != 1:
            raise ProjectError("A review is exactly one of answer, approve, deny and guide.")
        with self._in_use() as project:
            runner, wanted = await _take_up(project, id, output)
            value = guide if answer is ... else _json(answer)
            run = await runner.review(id, verdicts[0], value, question=question, budgets=Budgets.read(**budgets))
            return _with_output(await runner.finish(run, watch, _validator(wanted)), wanted)

    async def cancel(self, id: str) -> Run:
        with self._in_use() as project:
            return await Runner(project).cancel(id)

    async def runs(self, *, status: Status | None = None, tenant: str | None = None) -> list[Run]:
        """Newest first."""
        with self._in_use() as project:
            return await project.journal.runs(status=status, tenant=tenant)

    async def audit(self, id: str) -> list[Row]:
        with self._in_use() as project:
            return await project.journal.rows(id)

    async def verify(self, id: str) -> list[str]:
        """Every fault in a run's audit chain; none if it is whole."""
        with self._in_use() as project:
            return await project.journal.verify(id)

    async def prune(
        self, *ids: str, tenant: str | None = None, older_than: float | str | timedelta | None = None
    ) -> Collection[str]:
        """Deletes the finished runs that pass every filter given, and says which they were.

        A run stays for as long as a kept run continues it.
        """
        if not ids and tenant is None and older_than is None:
            raise ProjectError("Say which runs to delete: by id, by tenant or by age.")
        age = timedelta(seconds=min(seconds("The age", older_than or 0), 3e10))
        before = None if older_than is None else (datetime.now(UTC) - age).isoformat(timespec="microseconds")
        with self._in_use() as project:
            return await project.journal.prune(ids, tenant, before)

    async def compile(
        self,
        prompt: str,
        *,
        input: object = None,
        output: object = None,
        name: str | None = None,
        retries: int = DEFAULT_RETRIES,
        watch: Watch | None = None,
        **budgets: Unpack[BudgetKeywords],
    ) -> "Script":
        """Has the model write a script once, as a function of `input`, and saves it as `scripts/NAME.axon.ts`."""
        types = Output.of_input(input), Output.of(output)
        limits = count("retries", retries), Budgets.read(**budgets)
        with self._in_use() as project:
            name, path = await requests.compile(project, prompt, *types, name, *limits, EventLog(None, watch))
        return Script(self, name, path, None if isinstance(output, str) else output)

    async def script(self, name: str, *, output: object = None) -> "Script":
        """A script that was saved earlier. With a Python type as `output`, a call gives an instance of it."""
        with self._in_use() as project:
            saved = (await project.declarations()).registry.scripts.get(name)
        if not saved:
            raise ProjectError(f"There is no saved script named {name!r}. `axon compile` writes one.")
        return Script(self, name, project.root / saved.path, output)


@dataclass(frozen=True)
class Script:
    """A saved script. Calling it checks it against today's tools and runs it, as a run with a journal."""

    app: Axon
    name: str
    path: Path
    output: object

    async def __call__(self, input: object = None, **budgets: Unpack[BudgetKeywords]) -> Any:
        return (await self.app.run(self.name, input, output=self.output, **budgets)).result()


async def _take_up(project: Project, id: str, output: object) -> tuple[Runner, Output]:
    runner, wanted = Runner(project), Output.of(output)
    if wanted.text not in (None, (await runner.accepted(id)).output):
        raise ProjectError(f"Run {id} was started with another output type, and keeps that one.")
    project.warm()
    return runner, wanted


def _validator(output: Output) -> Validator | None:
    return output.complaints if output.text else None


def _with_output(run: Run, output: Output) -> Run:
    """Returns the run with its output, if it has one, as an instance of the caller's type."""
    if run.status not in ("done", "forged"):
        return run
    if complaints := output.complaints(run.output):  # A reviewer or another process, without the type, built it.
        raise ProjectError("\n".join([f"Run {run.id} is done, but its output fails your validators:", *complaints]))
    return replace(run, output=output.build(run.output))


def _json(value: object) -> Json:
    from axon.tools.python.types import to_json

    return to_json(value)


class _Here(Axon):
    """Follows the current folder, the environment, and edits to the tools and settings."""

    def __init__(self) -> None:
        self._current = CurrentProject()

    @property
    def project(self) -> Project:
        with self._in_use() as project:
            return project

    def _in_use(self) -> AbstractContextManager[Project]:
        return self._current.in_use()


here: Axon = _Here()
