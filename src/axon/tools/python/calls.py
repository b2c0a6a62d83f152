"""The call of a Python tool: how a script's arguments reach its parameters, and how its result comes back."""

import asyncio
import contextvars
import functools
import inspect
import threading
from collections import abc
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from inspect import Parameter
from typing import Any, TypeVar

from pydantic.fields import FieldInfo

from axon.tools.checks import SchemaCheck, flaw, refused
from axon.tools.declarations import doc_comment
from axon.tools.names import parameter_name
from axon.tools.python.comparison import compared
from axon.tools.python.failures import failure_of
from axon.tools.python.modules import summary
from axon.tools.python.types import Codec
from axon.tools.schema import Converter, Schema, describe
from axon.tools.tool import ToolDeclined, ToolRaised
from axon.values import Json

T = TypeVar("T")


@dataclass(frozen=True)
class Value:
    """A parameter's type, or the result's."""

    codec: Codec
    schema: Schema
    check: SchemaCheck

    def load(self, value: Json, name: str) -> object:
        if complaints := self.check.complaints(value, name):
            raise ValueError(complaints)
        return self.codec.load(value, name)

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


@dataclass(frozen=True)
class _Argument:
    """One argument of a call, not yet parsed. `given` is None for one that was left out."""

    name: str
    given: Json
    parse: Callable[[], object]

    def compared(self) -> Json:
        return compared(self.parse, self.given)


@dataclass(frozen=True)
class _Arguments:
    """A call's arguments, sorted as Python sorts them. `rest` is for `*args`, and `others` for `**kwargs`."""

    positional: list[_Argument]
    keywords: list[_Argument]
    rest: list[_Argument] = field(default_factory=list)
    others: list[_Argument] = field(default_factory=list)


class Call:
    """Scripts pass the positional parameters in order, then the keyword-only ones as one object, then `*args`."""

    def __init__(self, function: Callable[..., Any], parameters: Sequence[tuple[Parameter, Value]], result: Value):
        self._function = function
        self._result = result
        self._positional = [(p, value) for p, value in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self._keywords = {p.name: (p, value) for p, value in parameters if p.kind is p.KEYWORD_ONLY}
        self._rest = next(((p, value) for p, value in parameters if p.kind is p.VAR_POSITIONAL), None)
        self._others = next(((p, value) for p, value in parameters if p.kind is p.VAR_KEYWORD), None)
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
                "additionalProperties": self._others[1].schema if self._others else False,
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
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise ToolRaised("CancelledError: something that the tool waited for was cancelled") from None
        except (Exception, SystemExit) as error:
            raise failure_of(error) from None
        return self._result.dump(result)

    async def by_name(self, arguments: list[Json]) -> dict[str, Json]:
        """Parses where a call would, since a validator may block."""
        if inspect.iscoroutinefunction(self._function):
            return self._by_name(arguments)
        return await _on_a_thread(functools.partial(self._by_name, arguments))

    def _by_name(self, arguments: list[Json]) -> dict[str, Json]:
        with _refusing():
            given = self._sort(arguments)
            named = {each.name: each.compared() for each in (*given.positional, *given.keywords)}
            if self._rest:
                named[self._rest[0].name] = [each.compared() for each in given.rest]
            if self._others:
                named[self._others[0].name] = {each.name: each.compared() for each in given.others}
            return named

    def _start(self, arguments: list[Json]) -> object:
        with _refusing():
            given = self._sort(arguments)
            positional = [each.parse() for each in (*given.positional, *given.rest)]
            keywords = {each.name: each.parse() for each in (*given.keywords, *given.others)}
        result = self._function(*positional, **keywords)
        return list(result) if isinstance(result, abc.Iterator) else result

    def _sort(self, arguments: list[Json]) -> _Arguments:
        count = len(self._positional)
        given = dict(zip((p.name for p, _ in self._positional), arguments, strict=False))
        options = self._options(arguments[count:])
        rest = arguments[count + self._has_options :]
        others = {name: item for name, item in options.items() if name not in self._keywords}
        if rest and self._rest is None:
            raise ValueError(f"it takes at most {count + self._has_options}, not {len(arguments)}")
        if others and self._others is None:
            raise ValueError(f"there is no option `{next(iter(others))}`; there are {', '.join(self._keywords)}")
        sorted_out = _Arguments(
            positional=[_argument(p, value, given) for p, value in self._positional],
            keywords=[_argument(p, value, options) for p, value in self._keywords.values()],
        )
        if self._rest:
            sorted_out.rest.extend(_stated(self._rest[0].name, self._rest[1], item) for item in rest)
        if self._others:
            sorted_out.others.extend(_stated(name, self._others[1], item) for name, item in others.items())
        return sorted_out

    def _options(self, after_positional: list[Json]) -> dict[str, Json]:
        if not self._has_options or not after_positional or after_positional[0] is None:
            return {}
        if not isinstance(after_positional[0], dict):
            raise ValueError("the options must be an object")
        return after_positional[0]


@contextmanager
def _refusing() -> Iterator[None]:
    """Whatever a validator raises, the tool has not run."""
    try:
        yield
    except ValueError as error:
        raise ToolDeclined(f"The arguments were refused: {error}") from None
    except Exception as error:
        raise ToolDeclined(f"The arguments were refused: {summary(error)}") from None


def _is_optional(parameter: Parameter) -> bool:
    default = parameter.default
    return not default.is_required() if isinstance(default, FieldInfo) else default is not Parameter.empty


def _default(parameter: Parameter) -> object:
    default = parameter.default
    return default.get_default(call_default_factory=True) if isinstance(default, FieldInfo) else default


def _with_default(parameter: Parameter, value: Value) -> Schema:
    default = parameter.default.default if isinstance(parameter.default, FieldInfo) else parameter.default
    return {**value.schema, "default": default} if type(default) in (str, int, float, bool) else value.schema


def _stated(name: str, value: Value, given: Json) -> _Argument:
    return _Argument(name, given, functools.partial(value.load, given, name))


def _argument(parameter: Parameter, value: Value, given: Mapping[str, Json]) -> _Argument:
    name = parameter.name
    # A script's `undefined` arrives as None, so where None is not allowed it can only mean "left out".
    if name in given and not (given[name] is None and _is_optional(parameter) and value.check.complaints(None, name)):
        return _stated(name, value, given[name])
    if not _is_optional(parameter):
        raise ValueError(f"`{name}` is missing")
    return _Argument(name, None, functools.partial(_default, parameter))


async def _on_a_thread(work: Callable[[], T]) -> T:
    """A thread for each call: a pool would fill up with blocked calls, and would hold the program open at exit."""
    outcome: Future[T] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(failure_of(error))

    threading.Thread(target=contextvars.copy_context().run, args=(run,), name="axon-tool", daemon=True).start()
    return await asyncio.wrap_future(outcome)
