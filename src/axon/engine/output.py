"""The type that an answer must have, and the one way in which an answer is accepted."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from axon import capsule
from axon.errors import InvalidInput
from axon.typescript import Contract
from axon.values import Json

Validator: TypeAlias = Callable[[Json], Sequence[str]]
"""Gives the faults of a value that TypeScript cannot express, such as a range or a Python validator."""


def _no_faults(value: Json) -> Sequence[str]:
    return ()


@dataclass(frozen=True)
class ComputedFields:
    """The part of an answer that a Python class computes from the rest."""

    contract: Contract
    """The output type, with those fields optional."""
    fill_in: Callable[[Json], Json]
    """Gives the whole answer. Raises `ValueError` if the class refuses the value."""


@dataclass(frozen=True)
class OutputSpec:
    """An output type, compiled. It may have been written in TypeScript, in Python or in a `.axon` file."""

    contract: Contract
    validate: Validator = _no_faults
    computed: ComputedFields | None = None

    @property
    def script_contract(self) -> Contract:
        """The type that a script's `result` must have."""
        if self.computed:
            return self.computed.contract
        return self.contract

    @property
    def text(self) -> str:
        """The type in TypeScript."""
        return self.contract.text

    async def conform(self, value: Json) -> tuple[Json, Sequence[str]]:
        """Checks a value that no script built. Gives it without undeclared properties, and its faults."""
        checked = await capsule.conform(value, self.contract.shape)
        if isinstance(checked, capsule.Misshapen):
            return None, checked.faults
        return checked.value, self.validate(checked.value)


def text_of(output: OutputSpec | None) -> str | None:
    """An output type as events hold it. None stands for prose."""
    if output is None:
        return None
    return output.text


def declares(name: str, type: str) -> bool:
    """Whether a type is written as declarations that include `name`, and not as an expression."""
    return re.search(rf"\b(type|interface)\s+{name}\b", type) is not None


async def require_type(output: OutputSpec | None, value: Json, what: str) -> Json:
    """The value without undeclared properties. Raises `InvalidInput`, which names `what`, if it has another type."""
    if output is None:
        return value
    value, faults = await output.conform(value)
    if faults:
        raise wrong_type(what, faults)
    return value


def wrong_type(what: str, faults: Sequence[str]) -> InvalidInput:
    """The error for a value that does not have its type."""
    return InvalidInput("\n".join([f"{what} has the wrong type:", *faults]))


# Accepting an answer


@dataclass(frozen=True)
class GoodAnswer:
    """The answer has its type, and the shields passed it as `value`."""

    value: Json


@dataclass(frozen=True)
class WrongType:
    """The answer does not have its type. The `faults` may quote it, and no shield has seen them."""

    faults: Sequence[str]


@dataclass(frozen=True)
class SpoiledByMasking:
    """The answer had its type until a shield masked it, which may put text in the place of a number."""

    faults: Sequence[str]


async def accept_answer(
    value: Json, output: OutputSpec | None, screen: Callable[[Json], Awaitable[Json]], *, has_shape: bool = False
) -> GoodAnswer | WrongType | SpoiledByMasking:
    """Checks the answer of a script, a psyche or a reviewer: its type, then the shields, then its type again.

    `screen` puts a value before the shields, and raises if they stop it.
    `has_shape` says that the capsule has already checked the value against the compiler's type.
    """
    if output is None:
        return GoodAnswer(await screen(value))
    if output.computed:
        try:
            value = output.computed.fill_in(value)
        except ValueError as error:
            return WrongType([str(error)])
        has_shape = False
    if has_shape:
        faults = output.validate(value)
    else:
        value, faults = await output.conform(value)
    if faults:
        return WrongType(faults)
    screened = await screen(value)
    if screened != value:
        _, faults = await output.conform(screened)
    if faults:
        return SpoiledByMasking(["With its personal data masked, the answer no longer has its type.", *faults])
    return GoodAnswer(screened)


@dataclass(frozen=True)
class Task:
    """One thing that the loop is asked for."""

    prompt: str
    output: OutputSpec | None
    """The type of the answer. None asks for prose."""
    purpose: str = "answer"
    is_output: bool = True
    """The answer leaves the agent, and is scanned as output."""
    wants_script: bool = False
    """The answer is the checked script itself, which is not run and must stand alone."""
