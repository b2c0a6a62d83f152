"""What the loop is asked for."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from axon import capsule
from axon.errors import ProjectError
from axon.typescript import Contract
from axon.values import Json


def declares(name: str, type: str) -> bool:
    """Whether a type is written as declarations that include `name`, and not as an expression."""
    return re.search(rf"\b(type|interface)\s+{name}\b", type) is not None


def _no_complaints(value: Json) -> Sequence[str]:
    return ()


@dataclass(frozen=True)
class OutputSpec:
    """An output type. `complaints` checks what TypeScript cannot say: a range, or a Python validator."""

    contract: Contract
    complaints: Callable[[Json], Sequence[str]] = _no_complaints

    async def conform(self, value: Json) -> tuple[Json, Sequence[str]]:
        """Checks a value that no script built. Gives it without undeclared properties, and its faults."""
        checked = await capsule.conform(value, self.contract.shape)
        if isinstance(checked, capsule.Misshapen):
            return None, checked.faults
        return checked.value, self.complaints(checked.value)


async def spoiled_by_masking(wanted: OutputSpec | None, value: Json, masked: Json) -> Sequence[str]:
    """The faults of a checked value once a shield has masked it, which may put text in the place of a number."""
    faults = (await wanted.conform(masked))[1] if wanted and masked != value else ()
    return ["With its personal data masked, the answer no longer has its type.", *faults] if faults else ()


async def conformed(wanted: OutputSpec | None, value: Json, what: str) -> Json:
    value, faults = await wanted.conform(value) if wanted else (value, ())
    if faults:
        raise ProjectError("\n".join([f"{what} has the wrong type:", *faults]))
    return value


def text_of(wanted: OutputSpec | None) -> str | None:
    return wanted.contract.text if wanted else None


@dataclass(frozen=True)
class Task:
    """With nothing `wanted`, the answer is prose."""

    prompt: str
    wanted: OutputSpec | None
    purpose: str = "answer"
    is_output: bool = True
    """Its answer leaves the agent, and is scanned as output."""
    unrun: bool = False
    """The answer is the checked script itself, which must stand alone."""
