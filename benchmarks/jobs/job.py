"""What a job is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from benchmarks.jobs.world import Effect

Third = Literal["reading", "tools", "effects"]


@dataclass(frozen=True)
class Job:
    """A prompt, with the answer and the effects that are right for it."""

    name: str
    prompt: str
    output: object
    """The type of the answer. None asks for prose."""
    expected: object
    """The right answer as JSON or, for prose, a fact that the prose must hold."""
    effects: Sequence[Effect] = ()
    ordered: bool = False
    """Whether the prompt asks for an order in the answer's lists."""


@dataclass(frozen=True)
class Domain:
    """Some tools, and the jobs that are given those tools and no others."""

    name: str
    jobs: dict[Third, list[Job]]
    tools: Sequence[Callable[..., object]] = ()
    root: Path | None = None
    """A project that supplies the tools, in the place of `tools`."""
