"""One Python function as a tool: its parameters, its signature in TypeScript, and the call."""

import asyncio
import contextvars
import functools
import inspect
import sys
import threading
import typing
from collections import abc
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from inspect import Parameter
from types import SimpleNamespace
from typing import Annotated, Any, cast

from pydantic.fields import FieldInfo

from axon.errors import ProjectError
from axon.tools.checks import SchemaCheck, flaw, refused
from axon.tools.declarations import doc_comment
from axon.tools.kinds import ReadOnly, Unmarked
from axon.tools.marks import is_read_only
from axon.tools.names import needed, parameter_name
from axon.tools.python.modules import summary
from axon.tools.python.types import Codec, Direction, Undeclarable, json_schemas
from axon.tools.schema import Converter, Schema, describe
from axon.tools.tool import Tool, ToolRaised
from axon.values import MAX_SAFE_INTEGER, Json

_STREAMS = (abc.Iterator, abc.Iterable, abc.Generator, abc.AsyncIterator, abc.AsyncIterable, abc.AsyncGenerator)


class Function:
    """A function whose annotations have been read. Raises `ProjectError` with its file and line."""

    def __init__(self, name: str, function: Callable[..., object]) -> None:
        self.name = name
        self.function = function
        self.inner: Any = inspect.unwrap(function)
        while isinstance(self.inner, functools.partial):
            self.inner = inspect.unwrap(self.inner.func)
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
            _Value(codec, schema, SchemaCheck({**schema, **document}))
            for (codec, _), schema in zip(self.uses, schemas, strict=True)
        )
        call = _Call(self.function, list(zip(self.parameters, values, strict=True)), result)
        returns = converter.convert(result.schema)
        signature = f"({call.declare(converter)}): Promise<{'void' if returns == 'null' else returns}>"
        return Tool(
            self.name,
            signature,
            inspect.getdoc(self.inner) or "",
            call,
            needed(signature, converter.declarations),
            kind=ReadOnly() if is_read_only(self.function) or is_read_only(self.inner) else Unmarked(),
            origin=self.function,
            null_is_undefined=returns == "null",
        )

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


def _what_arrives(hint: Any) -> object:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (abc.Awaitable, abc.Coroutine) and arguments:
        return arguments[-1]
    if origin in _STREAMS and arguments:
        return cast(Any, list)[arguments[0]]
    return None if hint in (typing.NoReturn, typing.Never) else hint


@dataclass(frozen=True)
class _Value:
    """A parameter's type, or the result's."""

    codec: Codec
    schema: Schema
    check: SchemaCheck

    def load(self, value: Json, name: str) -> object:
        if complaints := self.check.complaints(value, name):
            raise ValueError(complaints)
        loaded = self.codec.load(value, name)
        # The script has rounded such an integer already, which matters only where Python takes it as exact.
        if _has_rounded_integer(value) and _has_rounded_integer(self.codec.dump(loaded)):
            raise ValueError(f"{name} holds an integer of 2^53 or more, which a script cannot state exactly")
        return loaded

    def dump(self, value: object) -> Json:
        try:
            plain = self.codec.dump(value)
        except Exception as error:  # The user's serializers run here.
            raise refused(f"JSON cannot carry it ({error})") from None
        if problem := flaw(plain, "result"):
            raise refused(problem)
        if complaints := self.check.complaints(plain, "result"):
            raise refused(f"it does not match its annotation ({complaints})")
        return plain


def _has_rounded_integer(value: Json) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_rounded_integer, value.values() if isinstance(value, dict) else value))
    return isinstance(value, int) and abs(value) >= MAX_SAFE_INTEGER


class _Call:
    """Scripts pass the positional parameters in order, then the keyword-only ones as one object, then `*args`."""

    def __init__(self, function: Callable[..., Any], parameters: Sequence[tuple[Parameter, _Value]], result: _Value):
        self._function = function
        self._result = result
        self._positional = [(p, value) for p, value in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self._keywords = {p.name: (p, value) for p, value in parameters if p.kind is p.KEYWORD_ONLY}
        self._rest = next(((p, value) for p, value in parameters if p.kind is p.VAR_POSITIONAL), None)
        self._others = next((value for p, value in parameters if p.kind is p.VAR_KEYWORD), None)
        self._has_options = bool(self._keywords or self._others)

    def declare(self, converter: Converter) -> str:
        slots = [(p.name, _with_default(p, value), _is_optional(p)) for p, value in self._positional]
        for index, (p, value) in enumerate(self._positional[: None if self._has_options or self._rest else -1]):
            # Skipped with `undefined`, it would get None and not its default. So scripts have to state it.
            if _is_optional(p) and p.default is not None and not value.check.complaints(None, p.name):
                slots[index] = (*slots[index][:2], False)
        if self._has_options:
            required = [name for name, (p, _) in self._keywords.items() if not _is_optional(p)]
            options = {
                "type": "object",
                "properties": {name: _with_default(p, value) for name, (p, value) in self._keywords.items()},
                "required": required,
                "additionalProperties": self._others.schema if self._others else False,
            }
            slots.append(("options", options, not required))

        declared: dict[str, str] = {}
        for index, (name, schema, optional) in enumerate(slots):
            name, text = parameter_name(name, declared), converter.convert(schema)
            if not optional:
                text = f"{name}: {text}"
            elif all(later for _, _, later in slots[index:]):
                text = f"{name}?: {text}"
            else:
                text = f"{name}: {text} | undefined"
            declared[name] = f"{doc_comment(describe(schema))} {text}".lstrip()
        if self._rest:
            name = parameter_name(self._rest[0].name, declared)
            declared[name] = f"...{name}: {converter.convert({'type': 'array', 'items': self._rest[1].schema})}"
        return ", ".join(declared.values())

    async def __call__(self, arguments: list[Json]) -> Json:
        try:
            if inspect.iscoroutinefunction(self._function):
                result = self._start(arguments)
            else:
                result = await _on_a_thread(functools.partial(self._start, arguments))
            if inspect.isawaitable(result):
                result = await result
            if isinstance(result, abc.AsyncIterator):
                result = [item async for item in result]
        except ToolRaised:
            raise
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise ToolRaised("CancelledError: something that the tool waited for was cancelled") from None
        except (Exception, SystemExit) as error:
            raise ToolRaised(summary(error)) from None
        return self._result.dump(result)

    def _start(self, arguments: list[Json]) -> object:
        try:
            positional, keywords = self._bind(arguments)
        except ValueError as error:
            raise ToolRaised(f"The arguments were refused: {error}") from None
        result = self._function(*positional, **keywords)
        return list(result) if isinstance(result, abc.Iterator) else result

    def _bind(self, arguments: list[Json]) -> tuple[list[object], dict[str, object]]:
        count = len(self._positional)
        given = dict(zip((p.name for p, _ in self._positional), arguments, strict=False))
        positional = [_argument(p, value, given) for p, value in self._positional]
        keywords = self._bind_options(next(iter(arguments[count:]), None)) if self._has_options else {}
        if rest := arguments[count + self._has_options :]:
            if self._rest is None:
                raise ValueError(f"it takes at most {count + self._has_options}, not {len(arguments)}")
            positional += (self._rest[1].load(item, self._rest[0].name) for item in rest)
        return positional, keywords

    def _bind_options(self, options: Json) -> dict[str, object]:
        options = {} if options is None else options
        if not isinstance(options, dict):
            raise ValueError("the options must be an object")
        keywords = {name: _argument(p, value, options) for name, (p, value) in self._keywords.items()}
        for name, item in options.items():
            if name not in keywords:
                if self._others is None:
                    raise ValueError(f"there is no option `{name}`; there are {', '.join(self._keywords)}")
                keywords[name] = self._others.load(item, name)
        return keywords


def _is_optional(parameter: Parameter) -> bool:
    default = parameter.default
    return not default.is_required() if isinstance(default, FieldInfo) else default is not Parameter.empty


def _default(parameter: Parameter) -> object:
    default = parameter.default
    return default.get_default(call_default_factory=True) if isinstance(default, FieldInfo) else default


def _with_default(parameter: Parameter, value: _Value) -> Schema:
    default = parameter.default.default if isinstance(parameter.default, FieldInfo) else parameter.default
    return {**value.schema, "default": default} if type(default) in (str, int, float, bool) else value.schema


def _argument(parameter: Parameter, value: _Value, given: Mapping[str, Json]) -> object:
    name = parameter.name
    # A script's `undefined` arrives as None, so where None is not allowed it can only mean "left out".
    if name in given and not (given[name] is None and _is_optional(parameter) and value.check.complaints(None, name)):
        return value.load(given[name], name)
    if not _is_optional(parameter):
        raise ValueError(f"`{name}` is missing")
    return _default(parameter)


async def _on_a_thread(work: Callable[[], object]) -> object:
    """A thread for each call: a pool would fill up with blocked calls, and would hold the program open at exit."""
    outcome: Future[object] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error if isinstance(error, ToolRaised) else ToolRaised(summary(error)))

    threading.Thread(target=contextvars.copy_context().run, args=(run,), name="axon-tool", daemon=True).start()
    return await asyncio.wrap_future(outcome)
