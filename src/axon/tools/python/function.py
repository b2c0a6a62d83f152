"""Reads the annotations and the mark of one Python function, and makes a tool of it."""

import functools
import inspect
import sys
import typing
from collections import abc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from inspect import Parameter
from types import SimpleNamespace
from typing import Annotated, Any, cast

import typing_extensions
from pydantic import Field
from pydantic.fields import FieldInfo

from axon.errors import ToolDefinitionError
from axon.tools.checks import SchemaCheck
from axon.tools.constraints import describe_schema
from axon.tools.kinds import Keyed, ToolKind, Unmarked, fault_of_key
from axon.tools.marks import is_untrusted, mark_of
from axon.tools.names import needed
from axon.tools.parameters import ParameterType, type_of_schema
from axon.tools.python.callables import bound_keywords, doc_of, layers_of, origin_of, signature_of
from axon.tools.python.calls import NOT_PASSED, FunctionCaller, TypedParameter, ValueType
from axon.tools.python.codec import Codec, Undeclarable
from axon.tools.python.context import ContextParameter, data_type_of
from axon.tools.python.json_schemas import Use, json_schemas
from axon.tools.python.modules import describe_error
from axon.tools.python.numpy_values import without_numpy_types
from axon.tools.schema import Schema, SchemaConverter
from axon.tools.tool import LoadedTool

_ITERABLES = (abc.Iterator, abc.Iterable, abc.Generator, abc.AsyncIterator, abc.AsyncIterable, abc.AsyncGenerator)
_BARE_WRAPPER = [(Parameter.VAR_POSITIONAL, Parameter.empty), (Parameter.VAR_KEYWORD, Parameter.empty)]


class AnnotatedFunction:
    """A function whose annotations have been read, and which can become a tool.

    Raises `ToolDefinitionError`, with the function's file and line, for an annotation that cannot be used.
    """

    def __init__(self, name: str, function: Callable[..., object]) -> None:
        self.name = name
        self.function = function
        self._layers = layers_of(function)
        self._inner: Any = self._layers[-1]
        try:
            signature = signature_of(function)
        except (TypeError, ValueError):
            raise self._error("its parameters", "it has no signature; wrap it in a function of your own") from None
        # What a partial has bound is not the script's to see or change.
        self._bound = bound_keywords(function)
        listed = [each for parameter in signature.parameters.values() for each in self._unpacked(parameter)]
        unbound = [parameter for parameter in listed if parameter.name not in self._bound]
        if len({parameter.name for parameter in listed}) < len(listed):
            raise self._error("its parameters", "a key of its `Unpack[…]` has the name of another parameter")
        if [(each.kind, each.annotation) for each in unbound] == _BARE_WRAPPER:
            raise self._error("its parameters", "it takes only `*args` and `**kwargs`; use `functools.wraps` on it")
        self._context = self._context_parameter(unbound)
        self.parameters = [each for each in unbound if not (self._context and each is self._context.parameter)]
        """Those that a script gives."""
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

    def to_tool(self, schemas: Sequence[Schema], document: Schema, converter: SchemaConverter) -> LoadedTool:
        """Returns the tool. `schemas` and `document` are what `json_schemas` made for `uses`."""
        *parameter_types, result_type = (
            ValueType(codec, schema, SchemaCheck({**schema, **document}))
            for codec, schema in zip(self._codecs.values(), schemas, strict=True)
        )
        parameters = [TypedParameter(*pair) for pair in zip(self.parameters, parameter_types, strict=True)]
        caller = FunctionCaller(self.function, parameters, result_type, context=self._context, bound=self._bound)
        returned = converter.convert(result_type.schema)
        is_void = returned == "null"
        if is_void:
            returned = "void"
        signature = f"({caller.declare(converter)}): Promise<{returned}>"
        return LoadedTool(
            name=self.name,
            signature=signature,
            doc=self._doc(result_type.schema),
            call=caller,
            types=needed(signature, converter.declarations),
            kind=self._kind(),
            untrusted=any(map(is_untrusted, self._layers)),
            origin=origin_of(self.function),
            null_is_undefined=is_void,
            parameters=self._names,
            parameter_types={typed.name: _type_in_rules(typed, document) for typed in parameters},
            by_name=caller.by_name,
            with_decimals=caller.with_decimals,
            with_changes=caller.with_changes,
            on_recorded_result=result_type.codec.note_recorded_result,
            fault_of_context=self._context.fault_of if self._context else None,
            context_parameter=self._context.parameter.name if self._context else None,
            evaluate=caller.evaluate,
            check_result=caller.check_result,
        )

    @property
    def _names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters)

    def _doc(self, result: Schema) -> str:
        doc = doc_of(self.function)
        if described := describe_schema(result):
            return f"{doc}\n@returns {described}".strip()
        return doc

    def _unpacked(self, parameter: Parameter) -> list[Parameter]:
        """Returns a keyword-only parameter for each key of `**options: Unpack[Options]`, and any other as it is."""
        if parameter.kind is not Parameter.VAR_KEYWORD:
            return [parameter]
        with self._naming_faults(f"its parameter `{parameter.name}`"):
            hint = self._hint(parameter.annotation)
            if typing.get_origin(hint) not in (typing.Unpack, typing_extensions.Unpack):
                return [parameter]
            return list(_keyword_parameters(*typing.get_args(hint)))

    def _kind(self) -> ToolKind:
        marks = filter(None, map(mark_of, self._layers))
        kind = next(marks, Unmarked())
        if isinstance(kind, Keyed) and (fault := fault_of_key(kind, self._names)):
            raise self._error("its kind", fault)
        return kind

    def _context_parameter(self, parameters: Sequence[Parameter]) -> ContextParameter | None:
        found = None
        for index, parameter in enumerate(parameters):
            part = f"its parameter `{parameter.name}`"
            with self._naming_faults(part):
                data_type = data_type_of(self._hint(parameter.annotation))
            if data_type is None:
                continue
            if found or parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
                raise self._error(part, "a function takes the context once, in an ordinary parameter")
            with self._naming_faults(part):
                found = ContextParameter(parameter, index, Codec(data_type))
        return found

    def _parameter_codec(self, parameter: Parameter) -> Codec:
        part = f"its parameter `{parameter.name}`"
        annotation = parameter.annotation
        default = parameter.default
        takes_any_number = parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
        if annotation is Parameter.empty and not takes_any_number:
            if type(default) not in (str, int, float, bool):
                raise self._error(part, f"it has no annotation; write one, such as `{parameter.name}: str`")
            annotation = type(default)

        return self._codec(part, annotation, functools.partial(_parameter_annotation, default))

    def _codec(self, part: str, annotation: object, adjust: Callable[[Any], object]) -> Codec:
        """Returns the codec of an annotation, after `adjust` was applied to it."""
        with self._naming_faults(part):
            return Codec(adjust(self._hint(annotation)))

    def _hint(self, annotation: object) -> object:
        """Evaluates an annotation in its function's module."""
        if annotation is Parameter.empty:
            return Any
        holder = SimpleNamespace(__annotations__={"hint": annotation})
        module = sys.modules.get(getattr(self._inner, "__module__", ""))
        scope = getattr(self._inner, "__globals__", vars(module) if module else {})
        return typing.get_type_hints(holder, scope, include_extras=True)["hint"]

    @contextmanager
    def _naming_faults(self, part: str) -> Iterator[None]:
        try:
            yield
        except Undeclarable as error:
            raise self._error(part, str(error)) from None
        except Exception as error:  # A quoted annotation is code, and may raise anything.
            raise self._error(part, describe_error(error)) from None

    def _error(self, part: str, reason: str) -> ToolDefinitionError:
        code = getattr(self._inner, "__code__", None)
        place = f"{code.co_filename}:{code.co_firstlineno}: " if code else ""
        return ToolDefinitionError(f"{place}The tool `{self.name}` cannot declare {part}: {reason}.")


def _keyword_parameters(options: Any) -> Iterator[Parameter]:
    """Yields the parameters that the keys of a TypedDict stand for."""
    for name, hint in typing_extensions.get_type_hints(options, include_extras=True).items():
        is_required = name in options.__required_keys__
        annotation = hint
        qualifier: object = typing.get_origin(hint)
        if qualifier in (typing.Required, typing.NotRequired):
            is_required = qualifier is typing.Required  # The class itself cannot tell from a quoted annotation.
            (annotation,) = typing.get_args(hint)
        default = Parameter.empty if is_required else NOT_PASSED
        yield Parameter(name, Parameter.KEYWORD_ONLY, annotation=annotation, default=default)


def _with_description(hint: Any) -> Any:
    """Makes a description of the text in `Annotated[str, "The city."]` or `Annotated[str, Doc("The city.")]`."""
    if typing.get_origin(hint) is not Annotated:
        return hint
    inner, *metadata = typing.get_args(hint)
    for item in metadata:
        text = getattr(item, "documentation", item)
        if isinstance(text, str):
            return Annotated[inner, Field(description=text), *metadata]
    return hint


def _parameter_annotation(default: object, hint: Any) -> object:
    """Returns a parameter's type with what its default adds: None as a value, or the constraints of a `Field`."""
    hint = _with_description(hint)
    if default is None and isinstance(hint, type):
        return hint | None
    if default is None:
        return cast(Any, typing.Optional)[hint]
    if isinstance(default, FieldInfo):
        return Annotated[hint, default]
    return hint


def _result_annotation(hint: Any) -> object:
    """Returns the type of what a script gets: an awaitable is awaited, and an iterator is read into a list."""
    hint = without_numpy_types(hint)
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
