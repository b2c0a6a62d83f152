"""The work that leaves no journal: a plain request, and the writing of a saved script."""

import os
import re
from base64 import b64encode
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path

from axon.agents import scripts
from axon.agents.registry import Registry
from axon.agents.saved import SUFFIX, SavedScript, declared_as
from axon.engine import requests
from axon.engine.context import RunContext
from axon.engine.conversation import Conversation
from axon.engine.log import EventLog
from axon.engine.task import OutputSpec, Task
from axon.errors import ProjectError
from axon.events import Attached, Ended
from axon.journal.keys import KeyStore
from axon.models import attach
from axon.project.outputs import Output
from axon.project.project import Project
from axon.runs.submission import DEFAULT_TENANT
from axon.usage import Budgets
from axon.values import MAX_VALUE_BYTES, Json

Paths = Sequence[str | os.PathLike[str]]


def read_attachments(paths: Paths) -> list[Attached]:
    if isinstance(paths, str | os.PathLike):
        raise ProjectError(f"attachments is a list of paths. Write attachments=[{str(paths)!r}].")
    return [Attached("", file.name, file.media_type, b64encode(file.data).decode()) for file in map(attach, paths)]


async def _begin(
    project: Project, prompt: str, record: EventLog, budgets: Budgets
) -> tuple[Registry, Callable[[], RunContext]]:
    """The lane is opened last, since its clock starts then."""
    if not isinstance(prompt, str) or not prompt.strip():
        raise ProjectError("The prompt must be text, and not empty.")
    if len(prompt) > MAX_VALUE_BYTES:
        raise ProjectError(f"The prompt is over {MAX_VALUE_BYTES >> 20} MiB. Let a tool read the data instead.")
    project.warm()
    registry = (await project.declarations()).registry
    keys = KeyStore(lambda: project.journal.open_database(), DEFAULT_TENANT)
    return registry, lambda: RunContext.outside(record, registry.binding, keys).enter("", "request", budgets)


async def request(
    project: Project,
    prompt: str,
    output: Output,
    retries: int,
    budgets: Budgets,
    attached: Sequence[Attached],
    conversation: Conversation | None,
    record: EventLog,
) -> Json:
    registry, lane = await _begin(project, prompt, record, budgets)
    wanted = await registry.output_spec(output.text)
    task = Task(prompt, wanted and OutputSpec(wanted.contract, output.complaints))
    await registry.binding.model.prepare()
    record.earlier = tuple(conversation.requests) if conversation else ()
    for each in attached:
        record.note("request:plan", each)
    ended = Ended("", "failed", error="[This request ended with no answer.]")
    try:
        value = await requests.request(lane(), registry.for_requests, task, retries=retries)
        ended = Ended("", "done")
        return value
    finally:
        if conversation:  # A failed request may have acted too, and the next one should know.
            conversation.requests.append([*record.under(""), ended])


async def compile(
    project: Project,
    prompt: str,
    input: Output,
    output: Output,
    name: str | None,
    retries: int,
    budgets: Budgets,
    record: EventLog,
) -> tuple[str, Path]:
    """Gives the new script's name and file. It replaces none, since a person may have edited that."""
    await project.check()
    registry, lane = await _begin(project, prompt, record, budgets)
    if name is None:
        stem = "_".join(re.findall(r"[^\W\d_]+", prompt.lower())[:4])[:50] or "script"
        name = next(each for n in count(1) if (each := stem if n == 1 else f"{stem}_{n}") not in registry.kinds)
    if not re.fullmatch(r"\w[\w-]{0,99}", name):
        raise ProjectError(f"{name!r} cannot name a script. Use letters, digits, `_` and `-`.")
    if name in registry.kinds:
        taken = registry.scripts[name].path if name in registry.scripts else f"a declared {registry.kinds[name]}"
        raise ProjectError(f"The name {name} is taken by {taken}. Choose another, or remove that first.")
    types = declared_as("Input", input.text or "null"), declared_as("Output", output.text or "string")
    blank = SavedScript(f"scripts/{name}{SUFFIX}", prompt, *types, source="")
    await registry.binding.model.prepare()
    saved = await scripts.write(lane(), registry, blank, retries)
    path = project.root / saved.path
    try:
        path.parent.mkdir(exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(saved.text())
    except OSError as error:
        raise ProjectError(f"Cannot write {path}: {error.strerror}. The script was:\n{saved.text()}") from None
    return name, path
