"""The work that leaves no journal: a plain request, and the writing of a saved script."""

import os
import re
from base64 import b64encode
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from axon.agents import scripts
from axon.agents.registry import Registry
from axon.agents.saved import SUFFIX, SavedScript, declared_as
from axon.engine import prompts, requests
from axon.engine.catalogue import require_context
from axon.engine.context import RequestMode, RunContext
from axon.engine.conversation import Conversation
from axon.engine.log import EventLog, Watch
from axon.engine.output import Task
from axon.engine.reader import ReaderText
from axon.errors import InvalidInput, ProjectError, UnknownName
from axon.events import Attached, Ended
from axon.journal.keys import KeyStore
from axon.journal.spending import SpendingStore
from axon.models import attach
from axon.models.model import Message
from axon.position import ROOT
from axon.project.definitions import Tool
from axon.project.outputs import CallerType
from axon.project.project import Project
from axon.runs.submission import DEFAULT_TENANT
from axon.telemetry.requests import RequestTracing, trace_request
from axon.tools.context import Context
from axon.usage import Budgets
from axon.values import MAX_VALUE_BYTES, Json

Paths = Sequence[str | os.PathLike[str]]

ToolChoice = str | Callable[..., object] | Tool
"""One of the project's tools: the name of a tool or a namespace, a function, or a `Tool`."""


@dataclass(frozen=True, kw_only=True)
class PlainRequest:
    """What a caller asks of the model outside any run."""

    prompt: str
    output: CallerType
    retries: int
    budgets: Budgets
    watch: Watch | None
    attached: Sequence[Attached] = ()
    conversation: Conversation | None = None
    streams: bool = False
    model: str | None = None
    """The name of the model to ask. None is the project's default."""
    context: Json = None
    instructions: str | None = None
    history: Sequence[Message] = ()
    tools: Sequence[ToolChoice] | None = None
    """The only tools and namespaces that it may call. None stands for all."""


def read_attachments(paths: Paths) -> list[Attached]:
    """The events that attach these files to a prompt."""
    if isinstance(paths, str | os.PathLike):
        raise InvalidInput(f"attachments is a list of paths. Write attachments=[{str(paths)!r}].")
    return [Attached(ROOT, file.name, file.media_type, b64encode(file.data).decode()) for file in map(attach, paths)]


def read_history(history: Iterable[object]) -> list[Message]:
    """The messages for pairs of a role and a text."""
    messages = []
    for index, item in enumerate(history):
        match item:
            case ["user" | "assistant" as role, str(text)]:
                if text.strip():  # Providers refuse an empty message.
                    messages.append(Message(role, text))
            case _:
                raise InvalidInput(
                    f'history[{index}] is neither ("user", text) nor ("assistant", text). '
                    "A system message goes in `instructions`."
                )
    if messages and messages[0].role == "assistant":  # Some providers refuse that.
        messages.insert(0, Message("user", prompts.fill("opening")))
    return messages


async def answer_request(project: Project, request: PlainRequest) -> Json:
    """The checked answer to a request. Its events are added to its conversation, if it has one."""
    with trace_request(request.prompt) as tracing:
        value = await _answer(project, request, tracing)
        tracing.note_answer(value)
        return value


async def _answer(project: Project, request: PlainRequest, tracing: RequestTracing) -> Json:
    registry = await _registry_for(project, request)
    output = await registry.output_spec(request.output.text)
    if output:
        output = replace(output, validate=request.output.faults_of)
    catalogue = registry.for_requests
    if request.tools is not None:
        catalogue = registry.for_request_with([_name_of(tool, project, registry) for tool in request.tools])
    require_context(catalogue.actions.values(), request.context)
    ctx = await _open_context(project, registry, request, tracing)
    for attached in request.attached:
        ctx.log.append("request:plan", attached)
    # An earlier answer may repeat what an untrusted tool gave, and a history keeps no labels.
    if catalogue.has_untrusted and any(message.role == "assistant" for message in request.history):
        ctx.label_untrusted(ROOT / "history", "the history", "input")
    task = Task(request.prompt, output)
    ended = Ended(ROOT, "failed", error="[This request ended with no answer.]")
    try:
        value = await requests.request(
            ctx, catalogue, task, retries=request.retries, identity=request.instructions or "", history=request.history
        )
        if ctx.reader:
            ctx.reader.end_with(value)
        ended = Ended(ROOT, "done")
        return value
    finally:
        if request.conversation:  # A failed request may have acted too, and the next one should know.
            request.conversation.requests.append([*ctx.log.within(ROOT), ended])


def _name_of(tool: ToolChoice, project: Project, registry: Registry) -> str:
    """The project's name for a tool. Another function of the same name may act for someone else, and is refused."""
    advice = "`tools` only narrows those that were given to Axon(tools=[…]). To say who is calling, use `context`."
    if isinstance(tool, str):
        return tool
    if isinstance(tool, Tool):
        if tool not in project.python.tool_names:
            raise UnknownName(f"This Tool is not one of the project's. {advice}")
        return project.python.tool_names[tool]
    from axon.tools.python import tool_name
    from axon.tools.python.callables import origin_of

    name = tool_name(tool)
    if tool in project.python.functions:
        return name
    origin = origin_of(tool)
    for loaded in registry.resources.toolbox.tools:
        if loaded.origin == origin:
            return loaded.name
    raise UnknownName(f"This function named {name!r} is not one of the project's tools. {advice}")


async def write_script(project: Project, request: PlainRequest, input: CallerType, name: str | None) -> SavedScript:
    """Has the model write a script, and saves it in a new file. It replaces none, which a person may have edited."""
    await project.check()
    registry = await _registry_for(project, request)
    if name is None:
        name = _unused_name(registry, request.prompt)
    _check_name(registry, name)
    blank = SavedScript(
        path=f"scripts/{name}{SUFFIX}",
        prompt=request.prompt,
        input=declared_as("Input", input.text or "null"),
        output=declared_as("Output", request.output.text or "string"),
        source="",
    )
    with trace_request(request.prompt) as tracing:
        ctx = await _open_context(project, registry, request, tracing)
        saved = await scripts.write(ctx, registry, blank, request.retries)
    _save(project.root / saved.path, saved.text())
    return saved


async def _registry_for(project: Project, request: PlainRequest) -> Registry:
    """Checks the prompt, and only then loads the project."""
    if not isinstance(request.prompt, str) or not request.prompt.strip():
        raise InvalidInput("The prompt must be text, and not empty.")
    if not isinstance(request.instructions, str | None):
        raise InvalidInput("The instructions must be text.")
    if isinstance(request.tools, str):
        raise InvalidInput(f"tools is a list. Write tools=[{request.tools!r}].")
    if request.history and request.conversation:
        raise InvalidInput("A request continues either a `history` or a `conversation`. Give one of the two.")
    texts = [request.prompt, request.instructions or "", *(message.text for message in request.history)]
    if sum(map(len, texts)) > MAX_VALUE_BYTES:
        raise InvalidInput(f"The prompt is over {MAX_VALUE_BYTES >> 20} MiB. Let a tool read the data instead.")
    project.warm()
    return (await project.declarations()).registry


async def _open_context(
    project: Project, registry: Registry, request: PlainRequest, tracing: RequestTracing
) -> RunContext:
    """The context of the request's lane. Its clock starts now, so the model is loaded first."""
    if request.model is not None and not (isinstance(request.model, str) and request.model.strip()):
        raise InvalidInput("A request's model is a name from axon.toml, or PROVIDER:MODEL.")
    binding = project.models.choose(request.model)
    await binding.model.prepare()
    await binding.prepare_fallbacks()
    conversation = request.conversation or Conversation()
    log = EventLog(tracing.watching(request.watch), tuple(conversation.requests), conversation.images)
    outermost = RunContext(
        mode=RequestMode(),
        log=log,
        caller=Context(request.context),
        reader=ReaderText(log.announce) if request.streams else None,
        enter_span=tracing.enter_span,
        binding=binding,
        script_limits=registry.resources.limits,
        # A request that calls no keyed tool, and is under no spending limit, must not create a journal.
        keys=KeyStore(lambda: project.journal.open_database(), DEFAULT_TENANT),
        spending=SpendingStore(lambda: project.journal.open_database(), DEFAULT_TENANT, project.config.spending_limits),
    )
    return outermost.enter(ROOT, "request", request.budgets)


def _unused_name(registry: Registry, prompt: str) -> str:
    """A name from the prompt's first words, with a number if it is taken."""
    words = re.findall(r"[^\W\d_]+", prompt.lower())
    stem = "_".join(words[:4])[:50] or "script"
    name = stem
    numbers = count(2)
    while name in registry.runnables:
        name = f"{stem}_{next(numbers)}"
    return name


def _check_name(registry: Registry, name: str) -> None:
    if not re.fullmatch(r"\w[\w-]{0,99}", name):
        raise InvalidInput(f"{name!r} cannot name a script. Use letters, digits, `_` and `-`.")
    if name in registry.runnables:
        raise InvalidInput(
            f"The name {name} is taken by {registry.describe(name)}. Choose another, or remove that first."
        )


def _save(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise ProjectError(f"Cannot write {path}: {error.strerror}. The script was:\n{text}") from None
