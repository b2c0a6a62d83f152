"""Puts fakes in the place of tools, and records every call of a tool."""

import inspect
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial, wraps
from typing import Any, TypeAlias, cast

from axon.agents.registry import Registry
from axon.engine.catalogue import Action
from axon.errors import InvalidInput, ToolDefinitionError, UnknownName
from axon.lang.names import unreserved
from axon.suggestions import did_you_mean
from axon.tools.python.calls import call_by_name
from axon.tools.python.failures import classify_failure
from axon.tools.python.types import to_json
from axon.tools.tool import LoadedTool, OutcomeUnknown
from axon.values import Json

Fake: TypeAlias = Callable[..., object]

_MEMORY_PARAMETERS = {"memory.remember": "text", "memory.recall": "query"}
"""The one parameter of each tool that an agent's memory brings."""


@dataclass(frozen=True)
class RecordedCall:
    """One call of a tool that the gate let through."""

    name: str
    """The name that it was called by."""
    arguments: dict[str, Any]
    """Its arguments by name, as the tool has validated them, without the context."""


class Fakes:
    """The fakes of one test, by the names of their tools, and the calls that were made in it."""

    def __init__(self, by_name: Mapping[str, Fake]) -> None:
        for name, fake in by_name.items():
            if not isinstance(name, str) or not callable(fake):
                raise ToolDefinitionError('`tools` has a function for each name, as in {"refund": fake_refund}.')
        self._by_name = dict(by_name)
        self._outer: Fakes | None = None
        self.calls: list[RecordedCall] = []
        self.failures: list[AssertionError] = []
        """What went wrong in the fakes themselves. The gate would only tell the model, and the test might pass."""

    def fall_back_on(self, outer: "Fakes") -> None:
        """Has the fakes of an enclosing override hold for the tools that have none here."""
        self._outer = outer

    def bind(self, registry: Registry) -> None:
        """Finds each fake's tool. Raises if there is none, or if it lacks a parameter that the fake needs."""
        parameters = {name: action.tool.parameters_with_context for name, action in registry.functions.items()}
        if registry.program.memories:
            parameters |= {name: [parameter] for name, parameter in _MEMORY_PARAMETERS.items()}
        for name in list(self._by_name):
            if name not in parameters and unreserved(name) in parameters:
                self._respell(name)
        for name, fake in self._by_name.items():
            if name not in parameters:
                known = ", ".join(sorted(parameters)) or "none"
                advice = did_you_mean(name, parameters, otherwise=f"The project has: {known}.")
                raise UnknownName(f"There is no tool named {name!r} to fake. {advice}")
            for needed in _required_parameters(fake):
                if needed not in parameters[name]:
                    raise ToolDefinitionError(
                        f"The fake of `{name}` takes `{needed}`, but the tool has no such parameter. "
                        f"A fake is called by name, and the tool has: {', '.join(parameters[name]) or 'none'}."
                    )

    def _respell(self, name: str) -> None:
        """Keeps the fake for a reserved name, such as `delete`, under the name that scripts call."""
        if unreserved(name) in self._by_name:
            raise ToolDefinitionError(f"`{name}` and `{unreserved(name)}` are one tool. Give it one fake.")
        self._by_name[unreserved(name)] = self._by_name.pop(name)

    def intercept(self, action: Action) -> Action:
        """Returns the action with all its rules, but with a call that is recorded and goes to its fake, if any.

        A fake holds for a function by any name, so that no other name leads to the real one.
        """
        return replace(action, tool=replace(action.tool, call=partial(self._call, action)))

    def _fake_for(self, names: Sequence[str]) -> Fake | None:
        for name in names:
            if name in self._by_name:
                return self._by_name[name]
        if self._outer:
            return self._outer._fake_for(names)
        return None

    async def _call(self, action: Action, arguments: list[Json]) -> Json:
        tool = action.tool
        fake = self._fake_for([tool.name, *sorted(action.names)])
        named = await _arguments_by_name(tool, arguments)
        without_context = {name: value for name, value in named.items() if name != tool.context_parameter}
        self.calls.append(RecordedCall(tool.name, without_context))
        if fake is None:
            return await tool.call(arguments)
        left_out = dict.fromkeys(_required_parameters(fake))
        return await self._checked(tool, await self._run(fake, left_out | named))

    async def _run(self, fake: Fake, named: Mapping[str, object]) -> object:
        @wraps(fake)
        def start(**taken: object) -> object:
            with self._keeping_failed_assertions():
                result = fake(**taken)
                if isinstance(result, Iterator):
                    return list(result)
                return result

        try:
            with self._keeping_failed_assertions():
                result = await call_by_name(start, named)
                if isinstance(result, AsyncIterator):
                    return [item async for item in result]
                return result
        except Exception as error:
            raise classify_failure(error) from None

    @contextmanager
    def _keeping_failed_assertions(self) -> Iterator[None]:
        try:
            yield
        except AssertionError as error:
            self.failures.append(error)
            raise

    async def _checked(self, tool: LoadedTool, result: object) -> Json:
        try:
            is_in_python = tool.evaluate is not None
            if not is_in_python:
                result = to_json(result)
            if tool.check_result:
                return await tool.check_result(result)
            return cast(Json, result)
        except (OutcomeUnknown, InvalidInput) as error:
            self.failures.append(AssertionError(f"The fake of `{tool.name}` gave what that tool cannot. {error}"))
            raise OutcomeUnknown(str(error)) from None


async def _arguments_by_name(tool: LoadedTool, arguments: list[Json]) -> dict[str, object]:
    """Returns what a fake may take: Python values and the context for a Python tool, and JSON for any other."""
    if tool.evaluate:
        return cast(dict[str, object], await tool.evaluate(lambda **named: named, arguments))
    if tool.name in _MEMORY_PARAMETERS and not tool.parameters:
        return dict(zip([_MEMORY_PARAMETERS[tool.name]], arguments, strict=False))
    return dict(await tool.by_name(arguments))


def _required_parameters(fake: Fake) -> list[str]:
    return [
        parameter.name
        for parameter in inspect.signature(fake).parameters.values()
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
