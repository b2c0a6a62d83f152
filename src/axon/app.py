"""The Python API. `axon.request` and the rest are the methods of `here`, the project in the current folder."""

import os
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, aclosing
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import EllipsisType
from typing import Any, Self, TypeVar, Unpack, overload

from axon.background import Background
from axon.engine.conversation import Conversation
from axon.engine.log import Watch, both_watches
from axon.engine.stall_detector import DEFAULT_RETRIES
from axon.errors import InvalidInput, ProjectError, UnknownName
from axon.events import Event, Status, Verdict
from axon.journal.chain import Row
from axon.journal.lease import Lease
from axon.journal.runs import WITH_OUTPUT, Run
from axon.models.model import Model
from axon.project.arguments import (
    RequestKeywords,
    RunKeywords,
    declared_python_type,
    name_of,
    read_context,
    read_value,
    same_output_type,
)
from axon.project.definitions import Agent, Shield, Tool
from axon.project.outputs import CallerType
from axon.project.project import CurrentProject, Project
from axon.project.python_parts import PythonParts
from axon.project.requests import (
    Paths,
    PlainRequest,
    ToolChoice,
    answer_request,
    read_attachments,
    read_history,
    write_script,
)
from axon.project.streams import RunStream, request_stream
from axon.runs.decisions import ReviewDecision
from axon.runs.following import follow_events
from axon.runs.runner import Runner
from axon.runs.submission import DEFAULT_TENANT, RunRequest
from axon.telemetry.runs import RunTracing
from axon.usage import BudgetKeywords, Budgets, count, seconds
from axon.values import Json

T = TypeVar("T")

_MAX_AGE_SECONDS = 3e10
"""About a thousand years. A date cannot lie much further back."""

_blocking = Background("axon-requests")


class Axon:
    """A project, on which requests are made and runs are started. Its settings, keys and tools are read once.

    `root` is the project's folder. `model` is its default model, in place of `AXON_MODEL` and that of `axon.toml`.
    `models` are your own `Model` objects, by the names that agents, requests and fallbacks choose them by.
    `tools` are Python functions and `Tool`s to offer besides the project's own.
    `agents` and `shields` are declarations in Python, which join those of the `.axon` files.

    Wherever a method takes `watch`, that function is given each event as it happens.
    As an `async with` block ends, the project's tool processes, MCP servers and connections are closed.
    Otherwise they end with the program.
    """

    _override: Project | None = None
    """The project that `axon.testing.override` has put in the place of its own."""

    def __init__(
        self,
        root: str | os.PathLike[str] = ".",
        *,
        model: str | Model | None = None,
        models: Mapping[str, Model] | None = None,
        tools: Sequence[Callable[..., object] | Tool] = (),
        agents: Sequence[Agent[Any]] = (),
        shields: Sequence[Shield] = (),
    ) -> None:
        parts = PythonParts.of(model=model, models=models, tools=tools, agents=agents, shields=shields)
        self._project = Project(Path(root), parts)

    @property
    def project(self) -> Project:
        return self._override or self._project

    def _in_use(self) -> AbstractContextManager[Project]:
        """The project for the whole of one call."""
        return self.project.in_use()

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

    @overload
    def stream(self, prompt: str, **options: Unpack[RequestKeywords]) -> AsyncIterator[Event]: ...
    @overload
    def stream(self, prompt: object, *, agent: Agent[T], **options: Unpack[RunKeywords]) -> RunStream[T]: ...
    @overload
    def stream(self, prompt: object, *, agent: str, **options: Unpack[RunKeywords]) -> RunStream[Any]: ...
    def stream(self, prompt: Any, *, agent: Agent[Any] | str | None = None, **options: Any) -> AsyncIterator[Event]:
        """Yields the events of a request for prose or, with `agent`, of a run. `Text` events hold the answer's pieces.

        A request takes the options of `request`, and stops if you leave the loop.
        A run takes the options of `run`, goes on if you leave the loop, and ends with the event `Ended`.
        """
        if agent is None:
            return self._stream_request(prompt, options)

        async def execute(pass_on: Watch, on_run: Callable[[Run[Json]], None]) -> Run[Any]:
            watch = both_watches(pass_on, options.pop("watch", None))
            with self._in_use() as project:
                runner = Runner(project, RunTracing())
                output_type = CallerType.of_output(options.pop("output", None))
                run, lease = await _submit(project, runner, agent, prompt, output=output_type, streams=True, **options)
                on_run(run)
                run = await runner.finish(run, watch, lease=lease)
                on_run(run)
                return await self._for_caller(project, run, output_type)

        return RunStream(execute)

    def _stream_request(self, prompt: str, options: dict[str, Any]) -> AsyncGenerator[Event]:
        async def request(pass_on: Watch) -> None:
            if "output" in options:
                raise TypeError(
                    "A stream would show a value before it is checked, so it takes no output. Use request()."
                )
            options["watch"] = both_watches(pass_on, options.get("watch"))
            await self._request(prompt, CallerType(None), streams=True, **options)

        return request_stream(request)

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
        context: object = None,
        instructions: str | None = None,
        history: Iterable[tuple[str, str]] = (),
        tools: Sequence[ToolChoice] | None = None,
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
            context=read_context(context),
            instructions=instructions,
            history=read_history(history),
            tools=tools,
        )
        with self._in_use() as project:
            value = await answer_request(project, request)
        return output.build(value)

    # Runs

    @overload
    async def run(self, name: Agent[T], input: object = None, **options: Unpack[RunKeywords]) -> Run[T]: ...
    @overload
    async def run(
        self, name: Agent[Any] | str, input: object = None, *, output: type[T], **options: Unpack[RunKeywords]
    ) -> Run[T]: ...
    @overload
    async def run(
        self, name: Agent[Any] | str, input: object = None, *, output: object = None, **options: Unpack[RunKeywords]
    ) -> Run[Any]: ...
    async def run(
        self, name: Agent[Any] | str, input: object = None, *, output: object = None, **options: Unpack[RunKeywords]
    ) -> Run[Any]:
        """Starts a run of an agent, flow, ensemble or saved script, and returns it once it has finished or parked.

        `name` may also be one of this project's `Agent` objects. `output` takes the place of the declared type.
        Raises `UnknownName` or `InvalidInput` before anything is stored. What goes wrong later is the run's `status`.
        """
        watch = options.pop("watch", None)
        with self._in_use() as project:
            runner = Runner(project, RunTracing())
            output_type = CallerType.of_output(output)
            run, lease = await _submit(project, runner, name, input, output=output_type, streams=False, **options)
            return await self._for_caller(project, await runner.finish(run, watch, lease=lease), output_type)

    async def _for_caller(self, project: Project, run: Run[Json], given: CallerType) -> Run[Any]:
        """The run with its output, if it has one, as an instance of the type that was given or declared in Python."""
        if not run.resumable:
            project.types_of_runs.forget(run.id)
        if run.status not in WITH_OUTPUT:
            return run
        output_type = given
        if given.text is None:
            output_type = await declared_python_type(project, run.id)
        try:
            return replace(run, output=output_type.build(run.output))
        except ValueError as fault:  # A run of format 1 does not record that it has a Python type.
            raise ProjectError(f"Run {run.id} is done, but its output fails your validators:\n{fault}") from None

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
        `output` repeats the Python type that the run was started with. It is needed where that cannot be imported.
        Raises `UnknownRun`, or `Conflict` if the run cannot be resumed.
        """
        with self._in_use() as project:
            runner = Runner(project, RunTracing())
            output_type = await same_output_type(project, id, output)
            project.warm()
            run = await runner.resume(id, Budgets.read(**budgets), by=by)
            return await self._for_caller(project, await runner.finish(run, watch), output_type)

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
            runner = Runner(project, RunTracing())
            output_type = await same_output_type(project, id, output)
            project.warm()
            value = guide if answer is ... else read_value(answer)
            decision = ReviewDecision(
                verdicts[0],
                value,
                question=question,
                by=by,
                arguments=read_value(arguments),
                budgets=Budgets.read(**budgets),
            )
            run = await runner.review(id, decision)
            return await self._for_caller(project, await runner.finish(run, watch), output_type)

    async def cancel(self, id: str) -> Run:
        """Ends a running or parked run for good, whichever process works on it, and returns it."""
        with self._in_use() as project:
            return await Runner(project, RunTracing()).cancel(id)

    async def follow(self, id: str, *, take_over: bool = False) -> AsyncIterator[Event]:
        """Yields the events of a run from its start, whichever process works on it, until it has finished or parked.

        `Text` events hold the answer: as it is written if the run was streamed, and otherwise once it is whole.
        With `take_over`, a run whose process has died goes on in this one, also if you leave the loop.
        The last event is `Ended`. Raises `UnknownRun`.
        """
        with self._in_use() as project:
            async with aclosing(follow_events(Runner(project, RunTracing()), id, take_over=take_over)) as events:
                async for event in events:
                    yield event

    # The journal

    async def get_run(self, id: str) -> Run:
        """Returns a run as it stands now. Raises `UnknownRun`.

        If the run's agent has a Python type as its `output`, the run's output is an instance of it.
        """
        with self._in_use() as project:
            return await self._for_caller(project, await project.journal.run(id), CallerType(None))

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


async def _submit(
    project: Project,
    runner: Runner,
    name: Agent[Any] | str,
    input: object,
    *,
    output: CallerType,
    streams: bool,
    context: object = None,
    tenant: str = DEFAULT_TENANT,
    session: str | None = None,
    after: str | None = None,
    attachments: Paths = (),
    **budgets: Any,
) -> tuple[Run[Json], Lease | None]:
    """Checks a caller's arguments, and stores the run that they ask for. Unless a cluster has it, it is leased too."""
    project.warm()
    request = RunRequest(
        name_of(project, name),
        read_value(input),
        output=output.text,
        tenant=tenant,
        session=session,
        budgets=Budgets.read(**budgets),
        after=after,
        attached=read_attachments(attachments),
        context=read_context(context),
        python_type=output.name,
        streams=streams,
    )
    run, lease = await runner.submit_leased(await project.declarations(), request)
    project.types_of_runs.keep(run.id, output)
    return run, lease


class _InCurrentFolder(Axon):
    """The `Axon` behind the module's functions. It follows the current folder, the environment, and edits to files."""

    def __init__(self) -> None:
        self._current = CurrentProject()

    @property
    def project(self) -> Project:
        with self._in_use() as project:
            return project

    def _in_use(self) -> AbstractContextManager[Project]:
        if self._override:
            return self._override.in_use()
        return self._current.in_use()


here: Axon = _InCurrentFolder()
