"""The caller's context on its way to a Python tool: from an object to JSON, and from JSON to the tool's parameter."""

import typing
from dataclasses import dataclass, replace
from functools import lru_cache
from inspect import Parameter
from types import UnionType
from typing import Any

from pydantic import BaseModel, Secret, SecretBytes, SecretStr

from axon.errors import InvalidInput
from axon.tools.checks import flaw
from axon.tools.context import Context
from axon.tools.python.codec import Codec, Undeclarable, dump_untyped
from axon.tools.python.parts import leaves
from axon.tools.tool import ToolDeclined
from axon.values import Json

_reader_of = lru_cache(maxsize=256)(Codec)
"""Gives the codec that reads a context of one class back. It is kept, since every call brings a context."""


def context_as_json(given: object) -> Json:
    """Returns what a caller gave as `context=` as JSON. Raises `InvalidInput` if a tool would not get it back."""
    refusal = "The context must be JSON, or a dataclass or a pydantic model that becomes JSON"
    try:
        data = dump_untyped(given, by_alias=True)
        if problem := flaw(data, "context"):
            raise InvalidInput(f"{refusal}: {problem}.")
        if _loses_a_field(given, data):
            raise InvalidInput(f"{refusal}, and a field of this one is lost there. Leave out secrets and connections.")
    except (ValueError, Undeclarable) as error:
        raise InvalidInput(f"{refusal}: {error}.") from None
    return data


def _loses_a_field(given: object, data: Json) -> bool:
    """Whether JSON has masked a secret, or left out a field that a model excludes."""
    if any(isinstance(leaf, Secret | SecretStr | SecretBytes) for _, leaf in leaves(given)):
        return True
    if not isinstance(given, BaseModel):
        return False
    try:
        loaded = _reader_of(type(given)).load(data, "context")
    except ValueError:
        return True
    return isinstance(loaded, BaseModel) and _fields_of(loaded) != _fields_of(given)


def _fields_of(model: BaseModel) -> dict[str, object]:
    """Returns a model's fields and extras. `dict(model)` would add what a cached property has stored."""
    return {name: getattr(model, name, None) for name in type(model).model_fields} | (model.model_extra or {})


def data_type_of(hint: object) -> object | None:
    """Returns `User` for the annotation `Context[User]`, and None for one that is no `Context`."""
    if hint is Context:
        return Any
    if typing.get_origin(hint) in (typing.Annotated, typing.Union, UnionType):
        # Otherwise `Context[User] | None` would be an ordinary parameter, and the model could say who the user is.
        return next(filter(None, map(data_type_of, typing.get_args(hint))), None)
    if typing.get_origin(hint) is Context:
        data_type: object = typing.get_args(hint)[0]
        return data_type
    return None


@dataclass(frozen=True)
class ContextParameter:
    """The parameter in which a function takes the context."""

    parameter: Parameter
    index: int
    """Its place among the function's parameters."""
    codec: Codec
    """That of the context's data."""

    def fault_of(self, data: Json) -> str | None:
        """Returns why the function cannot take a context with this data, or None if it can."""
        try:
            self.codec.load(data, "context")
        except ValueError as error:
            return "; ".join(str(error).splitlines())
        return None

    def value_for(self, context: Context[Json]) -> Context[object]:
        """Returns the context as the function takes it. The model sees any error, so that tells nothing of the data."""
        try:
            data = self.codec.load(context.data, "context")
        except Exception:  # The user's validators run here.
            raise ToolDeclined("This tool cannot be used, since the caller's context does not fit it.") from None
        untyped: Context[object] = context
        return replace(untyped, data=data)

    def add_to(self, positional: list[object], keywords: dict[str, object], context: Context[Json]) -> None:
        """Puts the context in its place among a call's other arguments."""
        if self.parameter.kind is Parameter.KEYWORD_ONLY:
            keywords[self.parameter.name] = self.value_for(context)
        else:
            positional.insert(self.index, self.value_for(context))
