"""The options of the Python API's methods, and how their arguments are read."""

from collections.abc import Iterable, Sequence
from typing import Any

from axon.engine.conversation import Conversation
from axon.engine.log import Watch
from axon.errors import InvalidInput, UnknownName
from axon.lang.program import TypeScript
from axon.project.definitions import Agent
from axon.project.outputs import CallerType
from axon.project.project import Project
from axon.project.requests import Paths, ToolChoice
from axon.runs.reading import read_accepted
from axon.usage import BudgetKeywords
from axon.values import Json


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
    context: object
    """What the tools are told of the caller: JSON, a dataclass or a pydantic model. The model never sees it."""
    instructions: str | None
    """What the system message adds. Unlike the prompt, it should hold no text from your users."""
    history: Iterable[tuple[str, str]]
    """The messages before the prompt, oldest first, each as `("user", text)` or `("assistant", text)`."""
    tools: Sequence[ToolChoice] | None
    """The only ones of the project's tools that may be called: functions, `Tool`s, and names of tools or namespaces."""


class RunKeywords(BudgetKeywords, total=False):
    """The options of a run, besides the four budgets. Each budget takes the place of the declared one."""

    context: object
    """What the tools are told of the caller: JSON, a dataclass or a pydantic model. The model never sees it."""
    tenant: str
    """Whose run it is."""
    session: str | None
    """Which session memories it shares."""
    after: str | None
    """The id of a finished or parked run of the same agent, whose conversation this run continues."""
    attachments: Paths
    """Images and PDFs to send with the input."""
    watch: Watch | None
    """A function that is given each event as it happens."""


async def same_output_type(project: Project, id: str, output: object) -> CallerType:
    """The type that a caller gave to go on with a run. Raises `InvalidInput` if the run has another."""
    output_type = CallerType.of_output(output)
    accepted = await read_accepted(project.journal, id)
    has_same_name = output_type.name is not None and output_type.name == accepted.python_type
    if output_type.text not in (None, accepted.output) and not has_same_name:
        raise InvalidInput(f"Run {id} was started with another output type, and keeps that one.")
    project.types_of_runs.keep(id, output_type)
    return output_type


async def declared_python_type(project: Project, id: str) -> CallerType:
    """The Python type that what runs was declared to return, unless the run was given another."""
    if project.python.output_types:
        accepted = await read_accepted(project.journal, id)
        declared = (await project.stored_declarations(accepted.program)).registry.returns(accepted.name)
        if accepted.output is None and isinstance(declared, TypeScript) and declared.python_type:
            return project.python.output_types.get(declared.python_type, CallerType(None))
    return CallerType(None)


def name_of(project: Project, runnable: Agent[Any] | str) -> str:
    """The name of what a caller wants run. Raises `UnknownName` for an `Agent` that the project was not given."""
    if not isinstance(runnable, Agent):
        return runnable
    if runnable not in project.python.agents:
        raise UnknownName(f"This Agent named {runnable.name!r} is not the project's. Give it to Axon(agents=[…]).")
    return runnable.name


def read_context(context: object) -> Json:
    """What a caller gave as `context`, as JSON."""
    if context is None:
        return None
    from axon.tools.python.context import context_as_json

    return context_as_json(context)


def read_value(value: object) -> Json:
    """An input, an answer or a call's arguments, as JSON."""
    from axon.tools.python.types import to_json

    return to_json(value)
