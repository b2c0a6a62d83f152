"""The Python API. `axon.request` and the rest are the methods of `here`, the project in the current folder."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import EllipsisType
from typing import Any, Self, TypeVar, Unpack, overload

from axon.background import Background
from axon.engine.conversation import Conversation
from axon.engine.log import Watch
from axon.engine.stall_detector import DEFAULT_RETRIES
from axon.errors import InvalidInput, ProjectError, UnknownName
from axon.events import Event, Status, Verdict
from axon.journal.chain import Row
from axon.journal.runs import Run
from axon.models.model import Model
from axon.project.outputs import CallerType
from axon.project.project import CurrentProject, Project
from axon.project.requests import Paths, PlainRequest, answer_request, read_attachments, write_script
from axon.runs.decisions import ReviewDecision
from axon.runs.runner import Runner
from axon.runs.submission import DEFAULT_TENANT, RunRequest
from axon.usage import BudgetKeywords, Budgets, count, seconds
from axon.values import Json

T = TypeVar("T")

_MAX_AGE_SECONDS = 3e10
"""About a thousand years. A date cannot lie much further back."""

_blocking = Background("axon-requests")


class RequestKeywords(BudgetKeywords, total=False):
    """The options of a request, besides the four budgets."""

    model: str | None
    """The model to ask, in place of the project's default: a name from `axon.toml`, or `PROVIDER:MODEL`."""
    retries: int
    """How many rejected replies the model may repair. The default is 2."""
    attachments: Paths
    """Images and PDFs to send with the prompt."""
    conversation: Conversation | None
    """The earlier requests that this one sees. This one is added to them."""
    watch: Watch | None
    """A function that is given each event as it happens."""


class Axon:
    """A project, on which requests are made and runs are started. Its settings, keys and tools are read once.

    `root` is the project's folder. `model` is its default model, in place of `AXON_MODEL` and that of `axon.toml`.
    `models` are your own `Model` objects, by the names that agents, requests and fallbacks choose them by.
    `tools` are Python functions to offer besides the project's own.

    Wherever a method takes `watch`, that function is given each event as it happens.
    As an `async with` block ends, the project's tool processes, MCP servers and connections are closed.
    Otherwise they end with the program.
    """

    def __init__(
        self,
        root: str | os.PathLike[str] = ".",
        *,
        model: str | Model | None = None,
        models: Mapping[str, Model] | None = None,
        tools: Sequence[Callable[..., object]] = (),
    ) -> None:
        self._project = Project(Path(root), model, tuple(tools), models=models)

    @property
    def project(self) -> Project:
        return self._project

    def _in_use(self) -> AbstractContextManager[Project]:
        """The project for the whole of one call."""
        return self._project.in_use()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.project.close()

    # Requests

    @overload
    async def request(self, prompt: str, *, output: None = None, **options: Unpack[RequestKeywords]) -> str: ...
    @overload
    async def request(self, prompt: str, *, output: type[T], **options: Unpack[RequestKeywords]) -> T: ...
    @overload
    async def request(self, prompt: str, *, output: object, **options: Unpack[RequestKeywords]) -> Any: ...
    async def request(self, prompt: str, *, output: object = None, **options: Unpack[RequestKeywords]) -> Any:
        """Asks the model for a value of the type `output`, and returns that value. The model may call the tools.

        `output` is a TypeScript type as text, or a Python type. With no type, the answer is prose.
        Raises `OutputError` if no reply passes the checks, and `BudgetExhausted` if a budget runs out first.
        """
        return await self._request(prompt, CallerType.of_output(output), streams=False, **options)

    @overload
    def request_sync(self, prompt: str, *, output: None = None, **options: Unpack[RequestKeywords]) -> str: ...
    @overload
    def request_sync(self, prompt: str, *, output: type[T], **options: Unpack[RequestKeywords]) -> T: ...
    @overload
    def request_sync(self, prompt: str, *, output: object, **options: Unpack[RequestKeywords]) -> Any: ...
    def request_sync(self, prompt: str, *, output: object = None, **options: Unpack[RequestKeywords]) -> Any:
        """Does what `request` does, for code that cannot await. It works inside a running event loop too."""
        return _blocking.wait(self.request(prompt, output=output, **options))

    async def stream(self, prompt: str, **options: Unpack[RequestKeywords]) -> AsyncIterator[Event]:
        """Makes a request for prose, and yields its events as they happen. `Text` events hold the pieces of a reply.

        If you leave the loop, the request stops.
        """
        if "output" in options:
            raise TypeError("A stream would show a value before it is checked, so it takes no output. Use request().")
        events: asyncio.Queue[Event | None] = asyncio.Queue()
        watch = options.get("watch")

        def pass_on(event: Event) -> None:
            events.put_nowait(event)
            if watch:
                watch(event)

        options["watch"] = pass_on
        work = asyncio.create_task(self._request(prompt, CallerType(None), streams=True, **options))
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
        output: CallerType,
        *,
        streams: bool,
        model: str | None = None,
        retries: int = DEFAULT_RETRIES,
        attachments: Paths = (),
        conversation: Conversation | None = None,
        watch: Watch | None = None,
        **budgets: Unpack[BudgetKeywords],
    ) -> Any:
        request = PlainRequest(
            prompt=prompt,
            output=output,
            retries=count("retries", retries),
            budgets=Budgets.read(**budgets),
            watch=watch,
            attached=read_attachments(attachments),
            conversation=conversation,
            streams=streams,
            model=model,
        )
        with self._in_use() as project:
            value = await answer_request(project, request)
        return output.build(value)

    # Runs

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
        """Starts a run of an agent, flow, ensemble or saved script, and returns it once it has finished or parked.

        `output` takes the place of the declared type, and each budget that of the declared one.
        `tenant` says whose run it is, and `session` which session memories it shares.
        `after` is the id of a finished run of the same agent, whose conversation this run continues.

        Raises `UnknownName` or `InvalidInput` before anything is stored. What goes wrong later is the run's `status`.
        """
        with self._in_use() as project:
            output_type = CallerType.of_output(output)
            project.warm()
            request = RunRequest(
                name,
                _json(input),
                output=output_type.text,
                tenant=tenant,
                session=session,
                budgets=Budgets.read(**budgets),
                after=after,
                attached=read_attachments(attachments),
            )
            runner = Runner(project)
            run = await runner.submit(await project.declarations(), request)
            run = await runner.finish(run, watch, output_type.validator)
            return _with_built_output(run, output_type)

    async def resume(
        self,
        id: str,
        *,
        by: str | None = None,
        output: object = None,
        watch: Watch | None = None,
        **budgets: Unpack[BudgetKeywords],
    ) -> Run:
        """Continues a parked or interrupted run, and returns it once it has finished or parked again.

        New budgets go to the agents that stalled or, if none did, to the run itself. `by` says who gave them.
        `output` repeats the Python type that the run was started with, if any.
        Raises `UnknownRun`, or `Conflict` if the run cannot be resumed.
        """
        with self._in_use() as project:
            runner = Runner(project)
            output_type = await _same_output_type(runner, id, output)
            project.warm()
            run = await runner.resume(id, Budgets.read(**budgets), by=by)
            run = await runner.finish(run, watch, output_type.validator)
            return _with_built_output(run, output_type)

    async def review(
        self,
        id: str,
        *,
        answer: object | EllipsisType = ...,
        approve: bool = False,
        deny: bool = False,
        guide: str | None = None,
        arguments: Mapping[str, object] | None = None,
        question: str | None = None,
        by: str | None = None,
        output: object = None,
        watch: Watch | None = None,
        **budgets: Unpack[BudgetKeywords],
    ) -> Run:
        """Decides one question of an escalated run, and then continues the run as `resume` does.

        Give exactly one of `approve`, `deny`, `guide` (advice for the model) and `answer` (in place of the agent's).
        With `approve`, `arguments` changes some of the call's arguments, by name. `by` is the reviewer's name.
        `question` is the `at` of one of the run's `questions`. You may leave it out only if nothing has been decided
        yet, or if the same `by` made the run's last decision. It is then the first.
        Raises `UnknownRun`, `InvalidInput`, or `Conflict` if the question has been decided already.
        """
        is_given: dict[Verdict, bool] = {
            "answer": answer is not ...,
            "approve": approve,
            "deny": deny,
            "guide": guide is not None,
        }
        verdicts = [verdict for verdict in is_given if is_given[verdict]]
        if len(verdicts) != 1:
            raise InvalidInput("A review is exactly one of answer, approve, deny and guide.")
        with self._in_use() as project:
            runner = Runner(project)
            output_type = await _same_output_type(runner, id, output)
            project.warm()
            value = guide if answer is ... else _json(answer)
            decision = ReviewDecision(
                verdicts[0],
                value,
                question=question,
                by=by,
                arguments=_json(arguments),
                budgets=Budgets.read(**budgets),
            )
            run = await runner.review(id, decision)
            run = await runner.finish(run, watch, output_type.validator)
            return _with_built_output(run, output_type)

    async def cancel(self, id: str) -> Run:
        """Ends a running or parked run for good, whichever process works on it, and returns it."""
        with self._in_use() as project:
            return await Runner(project).cancel(id)

    # The journal

    async def runs(self, *, status: Status | None = None, tenant: str | None = None) -> list[Run]:
        """Returns the runs in the journal, newest first. `status` and `tenant` filter them."""
        with self._in_use() as project:
            return await project.journal.runs(status=status, tenant=tenant)

    async def audit(self, id: str) -> list[Row]:
        """Returns a run's audit chain: one row for each event, oldest first."""
        with self._in_use() as project:
            return await project.journal.rows(id)

    async def verify(self, id: str) -> list[str]:
        """Checks a run's audit chain, and returns its faults. A whole chain has none."""
        with self._in_use() as project:
            return await project.journal.verify(id)

    async def prune(
        self, *ids: str, tenant: str | None = None, older_than: float | str | timedelta | None = None
    ) -> Collection[str]:
        """Deletes the finished runs that pass every filter given, and returns their ids.

        A run stays for as long as a kept run continues it.
        """
        if not ids and tenant is None and older_than is None:
            raise InvalidInput("Say which runs to delete: by id, by tenant or by age.")
        before = None
        if older_than is not None:
            age = timedelta(seconds=min(seconds("The age", older_than or 0), _MAX_AGE_SECONDS))
            before = (datetime.now(UTC) - age).isoformat(timespec="microseconds")
        with self._in_use() as project:
            return await project.journal.prune(ids, tenant, before)

    # Saved scripts

    async def compile(
        self,
        prompt: str,
        *,
        input: object = None,
        output: object = None,
        name: str | None = None,
        model: str | None = None,
        retries: int = DEFAULT_RETRIES,
        watch: Watch | None = None,
        **budgets: Unpack[BudgetKeywords],
    ) -> "Script":
        """Has the model write a script once, saves it as `scripts/NAME.axon.ts`, and returns it.

        The script turns a value of the type `input` into one of the type `output`.
        With no `name`, the prompt's first words name it. No file is replaced.
        """
        input_type = CallerType.of_input(input)
        request = PlainRequest(
            prompt=prompt,
            output=CallerType.of_output(output),
            retries=count("retries", retries),
            budgets=Budgets.read(**budgets),
            watch=watch,
            model=model,
        )
        with self._in_use() as project:
            saved = await write_script(project, request, input_type, name)
        python_type = None if isinstance(output, str) else output
        return Script(self, saved.name, project.root / saved.path, python_type)

    async def script(self, name: str, *, output: object = None) -> "Script":
        """Returns a script that was saved earlier. With a Python type as `output`, a call gives an instance of it."""
        with self._in_use() as project:
            saved = (await project.declarations()).registry.scripts.get(name)
        if not saved:
            raise UnknownName(f"There is no saved script named {name!r}. `axon compile` writes one.")
        return Script(self, name, project.root / saved.path, output)


@dataclass(frozen=True)
class Script:
    """A saved script, as `compile` and `script` return it. Call it like an async function."""

    app: Axon
    """The project that it belongs to."""
    name: str
    """The name that it is run by."""
    path: Path
    """Its file."""
    output: object
    """The Python type that a call returns, if one was given."""

    async def __call__(self, input: object = None, **budgets: Unpack[BudgetKeywords]) -> Any:
        """Checks the script against today's tools, runs it as a run with a journal, and returns its output."""
        run = await self.app.run(self.name, input, output=self.output, **budgets)
        return run.result()


async def _same_output_type(runner: Runner, id: str, output: object) -> CallerType:
    """The type that a caller gave to go on with a run. Raises `InvalidInput` if the run has another."""
    output_type = CallerType.of_output(output)
    accepted = await runner.accepted(id)
    if output_type.text not in (None, accepted.output):
        raise InvalidInput(f"Run {id} was started with another output type, and keeps that one.")
    return output_type


def _with_built_output(run: Run, output_type: CallerType) -> Run:
    """The run with its output, if it has one, as an instance of the caller's type."""
    if run.status not in ("done", "forged"):
        return run
    if faults := output_type.faults_of(run.output):  # A reviewer or another process, without the type, built it.
        raise ProjectError("\n".join([f"Run {run.id} is done, but its output fails your validators:", *faults]))
    return replace(run, output=output_type.build(run.output))


def _json(value: object) -> Json:
    from axon.tools.python.types import to_json

    return to_json(value)


class _InCurrentFolder(Axon):
    """The `Axon` behind the module's functions. It follows the current folder, the environment, and edits to files."""

    def __init__(self) -> None:
        self._current = CurrentProject()

    @property
    def project(self) -> Project:
        with self._in_use() as project:
            return project

    def _in_use(self) -> AbstractContextManager[Project]:
        return self._current.in_use()


here: Axon = _InCurrentFolder()
