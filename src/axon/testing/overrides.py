"""`override`, which changes what an existing `Axon` uses for the length of a test."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from axon.app import Axon, here
from axon.background import pipes
from axon.models.model import Model
from axon.project.project import Project
from axon.testing.fakes import Fakes, RecordedCall
from axon.testing.isolated import IsolatedProject
from axon.testing.servers import read_tool_lists


@dataclass(frozen=True)
class CallLog:
    """What `with override(…) as test` gives."""

    calls: list[RecordedCall]
    """The calls of tools so far, faked or not, in the order in which they began."""


def override(
    app: Axon | None = None,
    *,
    model: str | Model | None = None,
    tools: Mapping[str, Callable[..., object]] | None = None,
    servers: Mapping[str, str | os.PathLike[str]] | None = None,
) -> AbstractContextManager[CallLog]:
    """Returns a context manager in which `app` uses a temporary store, and the given model and fakes, on any thread.

    With no `app`, it holds for the functions of the `axon` module. No notice is posted, and no cluster is used.
    `model` answers for every model of the project. `tools` has a fake for each name of a tool.
    A fake is a function that takes any of the tool's parameters by name. The tool's types and rules still hold.
    `servers` has the file from `save_tool_list` for each MCP server that is not to be started.

    Entering it raises `UnknownName` for a tool that does not exist. Leaving it raises `AssertionError` if an assertion
    failed in a fake, or a fake gave what its tool's type does not allow.
    """
    if not isinstance(app, Axon | None):
        raise TypeError(f"override takes an axon.Axon first, and not {type(app).__name__}. Write model=… for a model.")
    return _overriding(app or here, model, tools or {}, servers or {})


@contextmanager
def _overriding(
    app: Axon,
    model: str | Model | None,
    tools: Mapping[str, Callable[..., object]],
    servers: Mapping[str, str | os.PathLike[str]],
) -> Iterator[CallLog]:
    outer = app.project
    fakes = Fakes(tools)
    tool_lists = read_tool_lists(outer.config, servers)
    if isinstance(outer, IsolatedProject):  # An inner override must not bring a real tool back.
        fakes.fall_back_on(outer.fakes)
        tool_lists = {**outer.tool_lists, **tool_lists}
    project = IsolatedProject(outer, model=model, fakes=fakes, tool_lists=tool_lists)
    try:
        if tools:
            fakes.bind(pipes.wait(project.declarations()).registry)
        with _using(app, project):
            yield CallLog(fakes.calls)
    finally:
        project.discard()
        if fakes.failures:  # If the test has failed too, this is likely to be why.
            raise fakes.failures[0]


@contextmanager
def _using(app: Axon, project: Project) -> Iterator[None]:
    before = app._override
    app._override = project
    try:
        yield
    finally:
        app._override = before
