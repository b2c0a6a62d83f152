"""Reads the annotations and the mark of one Python function, and makes a tool of it."""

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

from axon.errors import ToolDefinitionError
from axon.tools.checks import SchemaCheck
from axon.tools.kinds import Keyed, ToolKind, Unmarked, fault_of_key
from axon.tools.marks import mark_of
from axon.tools.names import needed
from axon.tools.parameters import ParameterType, type_of_schema
from axon.tools.python.calls import FunctionCaller, TypedParameter, ValueType
from axon.tools.python.codec import Codec, Undeclarable
from axon.tools.python.json_schemas import Use, json_schemas
from axon.tools.python.modules import describe_error
from axon.tools.schema import Schema, SchemaConverter
from axon.tools.tool import Tool

_ITERABLES = (abc.Iterator, abc.Iterable, abc.Generator, abc.AsyncIterator, abc.AsyncIterable, abc.AsyncGenerator)


class AnnotatedFunction:
    """A function whose annotations have been read, and which can become a tool.

    Raises `ToolDefinitionError`, with the function's file and line, for an annotation that cannot be used.
    """

    def __init__(self, name: str, function: Callable[..., object]) -> None:
        self.name = name
        self.function = function
        self._layers = _unwrap(function)
        self._inner: Any = self._layers[-1]
        try:
            signature = inspect.signature(function)
        except (TypeError, ValueError):
            raise self._error("its parameters", "it has no signature; wrap it in a function of your own") from None
        # What a partial has bound is not the script's to see or change.
        bound = function.keywords if isinstance(function, functools.partial) else {}
        self.parameters = [parameter for parameter in signature.parameters.values() if parameter.name not in bound]
        # The keys are the words by which an error names each annotation.
        self._codecs = {
            f"its parameter `{parameter.name}`": self._parameter_codec(parameter) for parameter in self.parameters
        }
        self._codecs["its result"] = self._codec("its result", signature.return_annotation, _result_annotation)

    @property
    def uses(self) -> list[Use]:
        """The type of each parameter, and then that of the result."""
        *parameters, result = self._codecs.values()
        uses: list[Use] = [(codec, "validation") for codec in parameters]
        return [*uses, (result, "serialization")]

    def check_annotations(self) -> None:
        """Raises the error for the first annotation that has no schema, if there is one."""
        for part, use in zip(self._codecs, self.uses, strict=True):
            try:
                json_schemas([use])
            except Undeclarable as error:
                raise self._error(part, str(error)) from None

    def to_tool(self, schemas: Sequence[Schema], document: Schema, converter: SchemaConverter) -> Tool:
        """Returns the tool. `schemas` and `document` are what `json_schemas` made for `uses`."""
        *parameter_types, result_type = (
            ValueType(codec, schema, SchemaCheck({**schema, **document}))
            for codec, schema in zip(self._codecs.values(), schemas, strict=True)
        )
        parameters = [TypedParameter(*pair) for pair in zip(self.parameters, parameter_types, strict=True)]
        caller = FunctionCaller(self.function, parameters, result_type)
        returned = converter.convert(result_type.schema)
        is_void = returned == "null"
        if is_void:
            returned = "void"
        signature = f"({caller.declare(converter)}): Promise<{returned}>"
        return Tool(
            name=self.name,
            signature=signature,
            doc=inspect.getdoc(self._inner) or "",
            call=caller,
            types=needed(signature, converter.declarations),
            kind=self._kind(),
            origin=self.function,
            null_is_undefined=is_void,
            parameters=self._names,
            parameter_types={typed.name: _type_in_rules(typed, document) for typed in parameters},
            by_name=caller.by_name,
            with_decimals=caller.with_decimals,
            with_changes=caller.with_changes,
            on_recorded_result=result_type.codec.note_recorded_result,
        )

    @property
    def _names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters)

    def _kind(self) -> ToolKind:
        marks = filter(None, map(mark_of, self._layers))
        kind = next(marks, Unmarked())
        if isinstance(kind, Keyed) and (fault := fault_of_key(kind, self._names)):
            raise self._error("its kind", fault)
        return kind

    def _parameter_codec(self, parameter: Parameter) -> Codec:
        part = f"its parameter `{parameter.name}`"
        annotation = parameter.annotation
        default = parameter.default
        if annotation is Parameter.empty:
            if type(default) not in (str, int, float, bool):
                raise self._error(part, f"it has no annotation; write one, such as `{parameter.name}: str`")
            annotation = type(default)

        return self._codec(part, annotation, functools.partial(_parameter_annotation, default))

    def _codec(self, part: str, annotation: object, adjust: Callable[[Any], object]) -> Codec:
        """Evaluates an annotation in its function's module, applies `adjust` to it, and returns its codec."""
        if annotation is Parameter.empty:
            annotation = Any
        holder = SimpleNamespace(__annotations__={"hint": annotation})
        module = sys.modules.get(getattr(self._inner, "__module__", ""))
        scope = getattr(self._inner, "__globals__", vars(module) if module else {})
        try:
            hint = typing.get_type_hints(holder, scope, include_extras=True)["hint"]
            return Codec(adjust(hint))
        except Undeclarable as error:
            raise self._error(part, str(error)) from None
        except Exception as error:  # A quoted annotation is code, and may raise anything.
            raise self._error(part, describe_error(error)) from None

    def _error(self, part: str, reason: str) -> ToolDefinitionError:
        code = getattr(self._inner, "__code__", None)
        place = f"{code.co_filename}:{code.co_firstlineno}: " if code else ""
        return ToolDefinitionError(f"{place}The tool `{self.name}` cannot declare {part}: {reason}.")


def _unwrap(function: Callable[..., object]) -> list[Any]:
    """Returns the function, and then what it wraps or is a partial of. The last is the one that does the work."""
    layers: list[Any] = [function, inspect.unwrap(function)]
    while isinstance(layers[-1], functools.partial):
        layers += [layers[-1].func, inspect.unwrap(layers[-1].func)]
    return layers


def _parameter_annotation(default: object, hint: Any) -> object:
    """Returns a parameter's type with what its default adds: None as a value, or the constraints of a `Field`."""
    if default is None and isinstance(hint, type):
        return hint | None
    if default is None:
        return cast(Any, typing.Optional)[hint]
    if isinstance(default, FieldInfo):
        return Annotated[hint, default]
    return hint


def _result_annotation(hint: Any) -> object:
    """Returns the type of what a script gets: an awaitable is awaited, and an iterator is read into a list."""
    origin = typing.get_origin(hint)
    arguments = typing.get_args(hint)
    if origin in (abc.Awaitable, abc.Coroutine) and arguments:
        return arguments[-1]
    if origin in _ITERABLES and arguments:
        return cast(Any, list)[arguments[0]]
    if hint in (typing.NoReturn, typing.Never):
        return None
    return hint


def _type_in_rules(typed: TypedParameter, document: Schema) -> ParameterType:
    match typed.parameter.kind:
        case inspect.Parameter.VAR_POSITIONAL:
            return "list"
        case inspect.Parameter.VAR_KEYWORD:
            return "unknown"
        case _:
            return type_of_schema(typed.type.schema, document, has_decimals=True)
