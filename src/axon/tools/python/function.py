"""One Python function as a tool: its annotations, its mark and its signature in TypeScript."""

import functools
import inspect
import sys
import typing
from collections import abc
from collections.abc import Callable, Sequence
from inspect import Parameter
from types import SimpleNamespace
from typing import Annotated, Any, cast

from pydantic.fields import FieldInfo

from axon.errors import ProjectError
from axon.tools.checks import SchemaCheck
from axon.tools.kinds import Keyed, ToolKind, Unmarked, fault_of_key
from axon.tools.marks import mark_of
from axon.tools.names import needed
from axon.tools.python.calls import Call, Value
from axon.tools.python.modules import summary
from axon.tools.python.types import Codec, Direction, Undeclarable, json_schemas
from axon.tools.schema import Converter, Schema
from axon.tools.tool import Tool

_STREAMS = (abc.Iterator, abc.Iterable, abc.Generator, abc.AsyncIterator, abc.AsyncIterable, abc.AsyncGenerator)


class Function:
    """A function whose annotations have been read. Raises `ProjectError` with its file and line."""

    def __init__(self, name: str, function: Callable[..., object]) -> None:
        self.name = name
        self.function = function
        self._layers = _layers(function)
        self.inner: Any = self._layers[-1]
        try:
            signature = inspect.signature(function)
        except (TypeError, ValueError):
            raise self._error("its parameters", "it has no signature; wrap it in a function of your own") from None
        # What a partial has bound is not the script's to see or change.
        bound = function.keywords if isinstance(function, functools.partial) else {}
        self.parameters = [parameter for parameter in signature.parameters.values() if parameter.name not in bound]
        self._codecs = {f"its parameter `{p.name}`": self._parameter_codec(p) for p in self.parameters}
        self._codecs["its result"] = self._codec("its result", signature.return_annotation, _what_arrives)

    @property
    def uses(self) -> list[tuple[Codec, Direction]]:
        """The parameters, then the result."""
        *parameters, result = self._codecs.values()
        return [*((codec, "validation") for codec in parameters), (result, "serialization")]

    def blame(self) -> None:
        """Raises the error for the first annotation that has no schema, if there is one."""
        for part, use in zip(self._codecs, self.uses, strict=True):
            try:
                json_schemas([use])
            except Undeclarable as error:
                raise self._error(part, str(error)) from None

    def tool(self, schemas: Sequence[Schema], document: Schema, converter: Converter) -> Tool:
        """`schemas` are those of `uses`."""
        *values, result = (
            Value(codec, schema, SchemaCheck({**schema, **document}))
            for (codec, _), schema in zip(self.uses, schemas, strict=True)
        )
        call = Call(self.function, list(zip(self.parameters, values, strict=True)), result)
        returns = converter.convert(result.schema)
        signature = f"({call.declare(converter)}): Promise<{'void' if returns == 'null' else returns}>"
        return Tool(
            self.name,
            signature,
            inspect.getdoc(self.inner) or "",
            call,
            needed(signature, converter.declarations),
            kind=self._kind(),
            origin=self.function,
            null_is_undefined=returns == "null",
            parameters=self._names,
            by_name=call.by_name,
            on_recorded_result=result.codec.note_recorded_result,
        )

    @property
    def _names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters)

    def _kind(self) -> ToolKind:
        kind = next(filter(None, map(mark_of, self._layers)), Unmarked())
        if isinstance(kind, Keyed) and (fault := fault_of_key(kind, self._names)):
            raise self._error("its kind", fault)
        return kind

    def _parameter_codec(self, parameter: Parameter) -> Codec:
        part, annotation, default = f"its parameter `{parameter.name}`", parameter.annotation, parameter.default
        if annotation is Parameter.empty:
            if type(default) not in (str, int, float, bool):
                raise self._error(part, f"it has no annotation; write one, such as `{parameter.name}: str`")
            annotation = type(default)

        def complete(hint: Any) -> object:
            if default is None:
                return hint | None if isinstance(hint, type) else cast(Any, typing.Optional)[hint]
            return Annotated[hint, default] if isinstance(default, FieldInfo) else hint

        return self._codec(part, annotation, complete)

    def _codec(self, part: str, annotation: object, adjust: Callable[[Any], object]) -> Codec:
        holder = SimpleNamespace(__annotations__={"hint": Any if annotation is Parameter.empty else annotation})
        module = sys.modules.get(getattr(self.inner, "__module__", ""))
        scope = getattr(self.inner, "__globals__", vars(module) if module else {})
        try:
            return Codec(adjust(typing.get_type_hints(holder, scope, include_extras=True)["hint"]))
        except Undeclarable as error:
            raise self._error(part, str(error)) from None
        except Exception as error:  # A quoted annotation is code, and may raise anything.
            raise self._error(part, summary(error)) from None

    def _error(self, part: str, reason: str) -> ProjectError:
        code = getattr(self.inner, "__code__", None)
        place = f"{code.co_filename}:{code.co_firstlineno}: " if code else ""
        return ProjectError(f"{place}The tool `{self.name}` cannot declare {part}: {reason}.")


def _layers(function: Callable[..., object]) -> list[Any]:
    """The function, and then what it wraps or is a partial of. The last is the one that does the work."""
    layers: list[Any] = [function, inspect.unwrap(function)]
    while isinstance(layers[-1], functools.partial):
        layers += [layers[-1].func, inspect.unwrap(layers[-1].func)]
    return layers


def _what_arrives(hint: Any) -> object:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (abc.Awaitable, abc.Coroutine) and arguments:
        return arguments[-1]
    if origin in _STREAMS and arguments:
        return cast(Any, list)[arguments[0]]
    return None if hint in (typing.NoReturn, typing.Never) else hint
