"""Calls a Python tool: how a script's arguments reach its parameters, and how its result or error comes back."""

import asyncio
import contextvars
import functools
import inspect
import threading
from collections import abc
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from inspect import Parameter
from typing import Any, TypeAlias, TypeVar

from pydantic.fields import FieldInfo

from axon.tools.checks import SchemaCheck, flaw, result_refused
from axon.tools.constraints import describe_schema
from axon.tools.context import current_context
from axon.tools.declarations import doc_comment
from axon.tools.images import fetch_images
from axon.tools.names import parameter_name
from axon.tools.parameters import Parsed, padded
from axon.tools.python.codec import Codec, dump_untyped
from axon.tools.python.comparison import comparable, parsed
from axon.tools.python.context import ContextParameter
from axon.tools.python.failures import classify_failure
from axon.tools.python.modules import describe_error
from axon.tools.schema import Schema, SchemaConverter
from axon.tools.tool import ToolDeclined, ToolRaised
from axon.values import Json

T = TypeVar("T")

NOT_PASSED = object()
"""The default of a keyword that the function does not get at all if a script leaves it out."""

_Read: TypeAlias = Callable[[Callable[[], object], Json], object]
"""Turns an argument into plain data, from the function that parses it and the JSON that was given."""


@dataclass(frozen=True)
class ValueType:
    """The type of a parameter or of a result: its JSON Schema, the check by that schema, and its codec."""

    codec: Codec
    schema: Schema
    check: SchemaCheck

    def load(self, value: Json, name: str) -> object:
        """Returns the Python value for the argument called `name`. Raises `ValueError` if it is refused."""
        if complaints := self.check.complaints(value, name):
            raise ValueError(complaints)
        return self.codec.load(value, name)

    def dump(self, value: object) -> Json:
        """Returns the JSON for a result. Raises `OutcomeUnknown` if it is refused, since the tool has run."""
        try:
            plain = self.codec.dump(value)
        except Exception as error:  # The user's serializers run here.
            raise result_refused(f"JSON cannot carry it ({error})") from None
        if problem := flaw(plain, "result"):
            raise result_refused(problem)
        if complaints := self.check.complaints(plain, "result"):
            raise result_refused(f"it does not match its annotation ({complaints})")
        return plain


@dataclass(frozen=True)
class TypedParameter:
    """A parameter of a function, with the type that its annotation gives it."""

    parameter: Parameter
    type: ValueType

    @property
    def name(self) -> str:
        return self.parameter.name

    @property
    def is_optional(self) -> bool:
        default = self.parameter.default
        if isinstance(default, FieldInfo):
            return not default.is_required()
        return default is not Parameter.empty

    @property
    def is_plain_data(self) -> bool:
        """Whether neither its type nor its default runs any of the user's code."""
        return self.type.codec.is_plain_data and not isinstance(self.parameter.default, FieldInfo)

    @property
    def takes_none(self) -> bool:
        return not self.type.check.complaints(None, self.name)

    @property
    def schema(self) -> Schema:
        """The JSON Schema of its type, with its default if that is a plain value or a list of such."""
        default = self.parameter.default
        if isinstance(default, FieldInfo):
            default = default.default
        if type(default) in (str, int, float, bool):
            return {**self.type.schema, "default": default}
        items = default if type(default) in (list, tuple) else [default]
        # Not a date, which may be that of the import, nor an object, which may hold a secret.
        if all(isinstance(item, str | int | float | Decimal | Enum) for item in items):
            with suppress(ValueError):
                return {**self.type.schema, "default": dump_untyped(default)}
        return self.type.schema

    def default(self) -> object:
        """Returns the value that the function gets if a script leaves the argument out."""
        default = self.parameter.default
        if isinstance(default, FieldInfo):
            return default.get_default(call_default_factory=True)
        return default


@dataclass(frozen=True)
class _ScriptParameter:
    """A parameter of the TypeScript signature: a positional one, or the object that holds the keyword-only ones."""

    name: str
    schema: Schema
    is_optional: bool


@dataclass(frozen=True)
class _Argument:
    """One argument of a call, not yet parsed. `given` is None for one that was left out."""

    name: str
    given: Json
    parse: Callable[[], object]
    is_passed: bool = True


@dataclass(frozen=True)
class _Arguments:
    """A call's arguments, sorted as Python sorts them. `rest` is for `*args`, and `others` for `**kwargs`."""

    positional: list[_Argument]
    keywords: list[_Argument]
    rest: list[_Argument]
    others: list[_Argument]


class FunctionCaller:
    """Calls a Python function with a script's arguments, and declares the parameters that scripts see.

    Scripts pass the positional parameters in order, then the keyword-only ones as one object, then `*args`.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        parameters: Sequence[TypedParameter],
        result: ValueType,
        *,
        context: ContextParameter | None,
        bound: frozenset[str],
    ) -> None:
        """`bound` names the keywords that the function has been given already, which no script may replace."""
        self._function = function
        self._context = context
        self._result = result
        self._positional: list[TypedParameter] = []
        self._keywords: dict[str, TypedParameter] = {}
        self._rest: TypedParameter | None = None  # `*args`
        self._others: TypedParameter | None = None  # `**kwargs`
        for typed in parameters:
            match typed.parameter.kind:
                case Parameter.KEYWORD_ONLY:
                    self._keywords[typed.name] = typed
                case Parameter.VAR_POSITIONAL:
                    self._rest = typed
                case Parameter.VAR_KEYWORD:
                    self._others = typed
                case _:
                    self._positional.append(typed)
        self._is_plain_data = all(typed.is_plain_data for typed in parameters)
        self._has_options = bool(self._keywords or self._others)
        self._not_options = {*bound, *(typed.name for typed in self._positional)}
        if context:
            self._not_options.add(context.parameter.name)

    def declare(self, converter: SchemaConverter) -> str:
        """Returns the parameter list of the TypeScript signature, without its parentheses."""
        parameters = self._script_parameters()
        declared: dict[str, str] = {}
        for index, parameter in enumerate(parameters):
            name = parameter_name(parameter.name, declared)
            type_text = converter.convert(parameter.schema)
            if not parameter.is_optional:
                text = f"{name}: {type_text}"
            elif all(later.is_optional for later in parameters[index:]):
                text = f"{name}?: {type_text}"
            else:
                text = f"{name}: {type_text} | undefined"
            declared[name] = f"{doc_comment(describe_schema(parameter.schema))} {text}".lstrip()
        if self._rest:
            name = parameter_name(self._rest.name, declared)
            type_text = converter.convert({"type": "array", "items": self._rest.type.schema})
            declared[name] = f"...{name}: {type_text}"
        return ", ".join(declared.values())

    def _script_parameters(self) -> list[_ScriptParameter]:
        parameters = []
        for typed in self._positional:
            is_last = typed is self._positional[-1] and not self._has_options and not self._rest
            is_optional = typed.is_optional
            if is_optional and not is_last and typed.parameter.default is not None and typed.takes_none:
                # Skipped with `undefined`, it would get None and not its default. So scripts have to state it.
                is_optional = False
            parameters.append(_ScriptParameter(typed.name, typed.schema, is_optional))
        if self._has_options:
            required = [name for name, typed in self._keywords.items() if not typed.is_optional]
            options = {
                "type": "object",
                "properties": {name: typed.schema for name, typed in self._keywords.items()},
                "required": required,
                "additionalProperties": self._others.type.schema if self._others else False,
            }
            parameters.append(_ScriptParameter("options", options, is_optional=not required))
        return parameters

    async def __call__(self, arguments: list[Json]) -> Json:
        """Runs the function and returns its result as JSON. This is the tool's `LoadedTool.call`."""
        await fetch_images(arguments)
        try:
            if inspect.iscoroutinefunction(self._function):
                result = self._start(arguments)
            else:
                result = await _in_new_thread(functools.partial(self._start, arguments))
            if inspect.isawaitable(result):
                result = await result
            if isinstance(result, abc.AsyncIterator):
                result = [item async for item in result]
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if task and task.cancelling():
                raise
            raise ToolRaised("CancelledError: something that the tool waited for was cancelled") from None
        except (Exception, SystemExit) as error:
            raise classify_failure(error) from None
        return self._result.dump(result)

    async def check_result(self, result: object) -> Json:
        """Does what `LoadedTool.check_result` says."""
        return self._result.dump(result)

    async def by_name(self, arguments: list[Json]) -> dict[str, Json]:
        """Returns the arguments as `LoadedTool.by_name` does."""
        return await self._named(arguments, comparable)

    async def with_decimals(self, arguments: list[Json]) -> dict[str, Parsed]:
        """Returns the arguments as `LoadedTool.with_decimals` does."""
        return await self._named(arguments, parsed)

    async def evaluate(self, function: Callable[..., object], arguments: list[Json]) -> object:
        """Does what `LoadedTool.evaluate` says. `function` gets the context under the name that the tool has for it."""
        named = await self._named(arguments, _as_python)
        if self._context:
            named[self._context.parameter.name] = self._context.value_for(current_context.get())
        return await call_by_name(function, named)

    async def _named(self, arguments: list[Json], read: _Read) -> dict[str, Any]:
        """Parses where a call would, since a validator may block. Plain data has none, and needs no thread."""
        await fetch_images(arguments)
        if self._is_plain_data or inspect.iscoroutinefunction(self._function):
            return self._read_all(arguments, read)
        return await _in_new_thread(functools.partial(self._read_all, arguments, read))

    def _read_all(self, arguments: list[Json], read: _Read) -> dict[str, object]:
        with _declining_on_error():
            given = self._bind(arguments)
            named = {each.name: read(each.parse, each.given) for each in (*given.positional, *given.keywords)}
            if self._rest:
                named[self._rest.name] = [read(each.parse, each.given) for each in given.rest]
            if self._others:
                named[self._others.name] = {each.name: read(each.parse, each.given) for each in given.others}
            return named

    def with_changes(self, arguments: list[Json], changes: Mapping[str, Json]) -> list[Json]:
        """Returns the arguments as `LoadedTool.with_changes` does."""
        count = len(self._positional)
        positional = arguments[:count]
        for index, typed in enumerate(self._positional):
            if typed.name in changes:
                positional = padded(positional, index + 1)
                positional[index] = changes[typed.name]
        rest: Json = arguments[count + int(self._has_options) :]
        if self._rest:
            rest = changes.get(self._rest.name, rest)
        if rest is None:
            rest = []
        if not isinstance(rest, list):
            raise ToolDeclined("The arguments were refused: those of `*args` must be a list")
        if self._has_options:
            return [*padded(positional, count), self._changed_options(arguments[count:], changes), *rest]
        if rest:
            return [*padded(positional, count), *rest]
        return positional

    def _changed_options(self, after_positional: list[Json], changes: Mapping[str, Json]) -> dict[str, Json]:
        options = self._options(after_positional)
        if self._others and self._others.name in changes:
            others = changes[self._others.name]
            if others is None:
                others = {}
            if not isinstance(others, dict):
                raise ToolDeclined(f"The arguments were refused: `{self._others.name}` must be an object")
            options = others | {name: value for name, value in options.items() if name in self._keywords}
        return options | {name: value for name, value in changes.items() if name in self._keywords}

    def _start(self, arguments: list[Json]) -> object:
        with _declining_on_error():
            given = self._bind(arguments)
            positional = [each.parse() for each in (*given.positional, *given.rest)]
            keywords = {each.name: each.parse() for each in (*given.keywords, *given.others)}
        if self._context:
            self._context.add_to(positional, keywords, current_context.get())
        result = self._function(*positional, **keywords)
        if isinstance(result, abc.Iterator):
            return list(result)
        return result

    def _bind(self, arguments: list[Json]) -> _Arguments:
        """Assigns a script's arguments to the function's parameters. Raises `ValueError` if they do not fit."""
        given = {typed.name: item for typed, item in zip(self._positional, arguments, strict=False)}
        options = self._options(arguments[len(self._positional) :])
        declared_count = len(self._positional) + int(self._has_options)
        surplus = arguments[declared_count:]
        unknown_options = {name: item for name, item in options.items() if name not in self._keywords}

        rest: list[_Argument] = []
        if self._rest:
            rest = [_given_argument(self._rest.name, self._rest.type, item) for item in surplus]
        elif surplus:
            raise ValueError(f"it takes at most {declared_count}, not {len(arguments)}")

        others: list[_Argument] = []
        if self._others:
            if taken := sorted(self._not_options & unknown_options.keys()):
                raise ValueError(f"`{taken[0]}` cannot be given as an option")
            others = [_given_argument(name, self._others.type, item) for name, item in unknown_options.items()]
        elif unknown_options:
            first = next(iter(unknown_options))
            raise ValueError(f"there is no option `{first}`; there are {', '.join(self._keywords)}")

        keywords = [_argument_or_default(typed, options) for typed in self._keywords.values()]
        return _Arguments(
            positional=[_argument_or_default(typed, given) for typed in self._positional],
            keywords=[argument for argument in keywords if argument.is_passed],
            rest=rest,
            others=others,
        )

    def _options(self, after_positional: list[Json]) -> dict[str, Json]:
        if not self._has_options or not after_positional or after_positional[0] is None:
            return {}
        if not isinstance(after_positional[0], dict):
            raise ValueError("the options must be an object")
        return after_positional[0]


async def call_by_name(function: Callable[..., object], named: Mapping[str, object]) -> object:
    """Calls a user's function with the values that its parameters name, or with all of them if it has `**kwargs`."""
    parameters = inspect.signature(function).parameters
    if not any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters.values()):
        named = {name: value for name, value in named.items() if name in parameters}
    result = await _in_new_thread(functools.partial(function, **named))
    if inspect.isawaitable(result):
        return await result
    return result


def _as_python(parse: Callable[[], object], given: Json) -> object:
    return parse()


@contextmanager
def _declining_on_error() -> Iterator[None]:
    """Turns whatever a validator raises into `ToolDeclined`, since the tool has not run."""
    try:
        yield
    except ValueError as error:
        raise ToolDeclined(f"The arguments were refused: {error}") from None
    except Exception as error:
        raise ToolDeclined(f"The arguments were refused: {describe_error(error)}") from None


def _given_argument(name: str, value_type: ValueType, given: Json) -> _Argument:
    return _Argument(name, given, parse=functools.partial(value_type.load, given, name))


def _argument_or_default(typed: TypedParameter, given: Mapping[str, Json]) -> _Argument:
    if typed.name in given:
        value = given[typed.name]
        # A script's `undefined` arrives as None, so where None is not allowed it can only mean "left out".
        is_skipped = value is None and typed.is_optional and not typed.takes_none
        if not is_skipped:
            return _given_argument(typed.name, typed.type, value)
    if not typed.is_optional:
        raise ValueError(f"`{typed.name}` is missing")
    return _Argument(typed.name, given=None, parse=typed.default, is_passed=typed.parameter.default is not NOT_PASSED)


async def _in_new_thread(work: Callable[[], T]) -> T:
    """Runs `work` on a thread of its own. A pool would fill up with blocked calls, and would delay the exit."""
    outcome: Future[T] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(classify_failure(error))

    threading.Thread(target=contextvars.copy_context().run, args=(run,), name="axon-tool", daemon=True).start()
    return await asyncio.wrap_future(outcome)
