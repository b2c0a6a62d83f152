"""The work that leaves no journal: a plain request, and the writing of a saved script."""

import os
import re
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from axon.agents import scripts
from axon.agents.registry import Registry
from axon.agents.saved import SUFFIX, SavedScript, declared_as
from axon.engine import requests
from axon.engine.context import RequestMode, RunContext
from axon.engine.conversation import Conversation
from axon.engine.log import EventLog, Watch
from axon.engine.output import Task
from axon.errors import InvalidInput, ProjectError
from axon.events import Attached, Ended
from axon.journal.keys import KeyStore
from axon.journal.spending import SpendingStore
from axon.models import attach
from axon.position import ROOT
from axon.project.outputs import CallerType
from axon.project.project import Project
from axon.runs.submission import DEFAULT_TENANT
from axon.usage import Budgets
from axon.values import MAX_VALUE_BYTES, Json

Paths = Sequence[str | os.PathLike[str]]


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


def read_attachments(paths: Paths) -> list[Attached]:
    """The events that attach these files to a prompt."""
    if isinstance(paths, str | os.PathLike):
        raise InvalidInput(f"attachments is a list of paths. Write attachments=[{str(paths)!r}].")
    return [Attached(ROOT, file.name, file.media_type, b64encode(file.data).decode()) for file in map(attach, paths)]


async def answer_request(project: Project, request: PlainRequest) -> Json:
    """The checked answer to a request. Its events are added to its conversation, if it has one."""
    registry = await _registry_for(project, request)
    output = await registry.output_spec(request.output.text)
    if output:
        output = replace(output, validate=request.output.faults_of)
    ctx = await _open_context(project, registry, request)
    for attached in request.attached:
        ctx.log.append("request:plan", attached)
    task = Task(request.prompt, output)
    ended = Ended(ROOT, "failed", error="[This request ended with no answer.]")
    try:
        value = await requests.request(ctx, registry.for_requests, task, retries=request.retries)
        ended = Ended(ROOT, "done")
        return value
    finally:
        if request.conversation:  # A failed request may have acted too, and the next one should know.
            request.conversation.requests.append([*ctx.log.within(ROOT), ended])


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
    ctx = await _open_context(project, registry, request)
    saved = await scripts.write(ctx, registry, blank, request.retries)
    _save(project.root / saved.path, saved.text())
    return saved


async def _registry_for(project: Project, request: PlainRequest) -> Registry:
    """Checks the prompt, and only then loads the project."""
    if not isinstance(request.prompt, str) or not request.prompt.strip():
        raise InvalidInput("The prompt must be text, and not empty.")
    if len(request.prompt) > MAX_VALUE_BYTES:
        raise InvalidInput(f"The prompt is over {MAX_VALUE_BYTES >> 20} MiB. Let a tool read the data instead.")
    project.warm()
    return (await project.declarations()).registry


async def _open_context(project: Project, registry: Registry, request: PlainRequest) -> RunContext:
    """The context of the request's lane. Its clock starts now, so the model is loaded first."""
    if request.model is not None and not (isinstance(request.model, str) and request.model.strip()):
        raise InvalidInput("A request's model is a name from axon.toml, or PROVIDER:MODEL.")
    binding = project.models.choose(request.model)
    await binding.model.prepare()
    await binding.prepare_fallbacks()
    earlier = tuple(request.conversation.requests) if request.conversation else ()
    outermost = RunContext(
        mode=RequestMode(streams=request.streams),
        log=EventLog(request.watch, earlier),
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
