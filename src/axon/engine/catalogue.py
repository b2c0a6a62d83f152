"""The closed list of what a script may call, as the gate, the compiler and the model each see it."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

from axon.engine import prompts
from axon.engine.context import RunContext
from axon.engine.tool_index import ToolIndex
from axon.errors import InvalidInput
from axon.events import Escalated
from axon.lang.program import Rule
from axon.position import Position
from axon.shields.findings import Crossing
from axon.tools.declarations import declare
from axon.tools.kinds import ToolKind, Unmarked, mark
from axon.tools.tool import LoadedTool
from axon.typescript import Scope
from axon.values import Json

ASK = "ask"
"""The name under which a script's question to the model passes the gate."""

MAX_DECLARED_BYTES = 12_000
"""Past this, the prompt holds an index and a search in place of the declarations."""

Child: TypeAlias = Callable[[RunContext, Position, list[Json]], Awaitable[Json]]
"""Runs a flow, an agent or a question in a lane of its own, at the position of its call."""


@dataclass(frozen=True)
class RuleFunction:
    """A Python function that says whether a call needs an approval."""

    name: str
    function: Callable[..., object]


@dataclass(frozen=True)
class Action:
    """A tool, with the rules that hold for it by whatever name it is reached."""

    tool: LoadedTool
    names: frozenset[str] = frozenset()
    """Every name of the function behind it. A built-in has none, and no shield's list applies to it."""
    destructive: bool = False
    """Every call waits for an approval."""
    rules: tuple[Rule | RuleFunction, ...] = ()
    """A call waits for an approval if one of these holds, or fails."""
    expires: float | None = None
    """The seconds for which a call waits for its approval."""
    timeout: float | None = None
    free: tuple[str, ...] = ()
    """The parameters that untrusted content may fill."""
    is_looped_over: bool = False
    """A flow only loops over its result, so the items that a shield passes can go on without the others."""
    child: Child | None = None
    """What runs in place of the tool, if this is a flow, an agent or `ask`."""
    arguments_crossing: Crossing = "arguments"
    """What the shields scan its arguments as."""
    result_crossing: Crossing = "result"
    function: str | None = None
    """The function's own name, where `tool` has another."""

    @property
    def starts_child(self) -> bool:
        """Whether a call runs a flow, an agent or a question, whose own calls pass the gate."""
        return self.child is not None

    @property
    def stores_arguments(self) -> bool:
        """Whether a call writes a memory, which then keeps the call's label."""
        return self.arguments_crossing == "memory_write"

    @property
    def may_need_approval(self) -> bool:
        """Whether a call of it can have to wait for an approval, even with no untrusted content."""
        return self.destructive or bool(self.rules)

    def has_changed_since(self, question: Escalated) -> bool:
        """Whether a question was about a call of this function, when it had another signature."""
        if question.tool not in self.names or question.signature is None:
            return False
        return not self.tool.has_signature(question.signature)

    @property
    def identity(self) -> str:
        """What calls are compared by, and business keys are stored under."""
        return self.function or self.tool.name

    @property
    def declared(self) -> LoadedTool:
        """The tool as the model sees it, with its marks in its doc comment. A built-in shows none."""
        if not self.names:
            return self.tool
        marks = [mark(self.tool.kind)]
        if self.tool.untrusted:
            marks.append("@untrusted")
        if self.free:
            marks.append(f"@free {', '.join(self.free)}")
        separator = "\n" if "\n" in self.tool.doc else " "
        return replace(self.tool, doc=f"{self.tool.doc}{separator}{' '.join(filter(None, marks))}".strip())


def require_context(actions: Iterable[Action], data: Json) -> None:
    """Raises `InvalidInput` unless each of these tools can take a context with this data."""
    for action in actions:
        tool = action.tool
        if tool.fault_of_context and (fault := tool.fault_of_context(data)):
            if data is None:
                raise InvalidInput(
                    f"The tool `{tool.name}` needs the caller's context, and none was given. Give it as `context`."
                )
            raise InvalidInput(f"The context does not fit the tool `{tool.name}`: {fault}.")


async def _never_called(_: list[Json]) -> Json:
    raise AssertionError("the gate does not call this as a tool")


def child_action(
    name: str,
    child: Child,
    kind: ToolKind,
    *,
    signature: str = "",
    doc: str = "",
    types: Mapping[str, str] | None = None,
) -> Action:
    """The action by which a script or a flow calls `child`."""
    tool = LoadedTool(name=name, signature=signature, doc=doc, call=_never_called, types=types or {}, kind=kind)
    return Action(tool, child=child)


def unlisted_action(name: str) -> Action:
    """Stands for a tool that a script named, but may not call."""
    return Action(LoadedTool(name, "", "", _never_called, kind=Unmarked()))


class Catalogue:
    """The closed list of what a script may call, with the types and constants that are in its scope."""

    def __init__(
        self, actions: Iterable[Action], types: Mapping[str, str], constants: Mapping[str, str] | None = None
    ) -> None:
        """`types` has declarations by name, besides those that the tools need. `constants` has types by name."""
        self.actions = {action.tool.name: action for action in actions}
        self.types = types
        self._constants = constants or {}
        self._tools = [action.declared for action in self.actions.values()]
        self._declarations = declare(self._tools)
        self._index: ToolIndex | None = None
        if len(self._declarations.encode()) > MAX_DECLARED_BYTES:
            self._index = ToolIndex(self._tools)
            self.actions.setdefault(self._index.search_tool.name, Action(self._index.search_tool))

    @cached_property
    def scope(self) -> Scope:
        """What the compiler checks a script against."""
        tools = [action.tool for action in self.actions.values()]
        constants = [f"declare const {name}: {type};" for name, type in self._constants.items()]
        names = frozenset(name.partition(".")[0] for name in [*self.actions, *self._constants])
        return Scope("\n".join([declare(tools, self.types), *constants]), names, ask=True, tools=tuple(self.actions))

    @cached_property
    def without_tools(self) -> "Catalogue":
        """The same types, and nothing to call."""
        if not self.actions:
            return self
        needed = {name: text for tool in self._tools for name, text in tool.types.items()}
        return Catalogue((), {**needed, **self.types})

    @cached_property
    def has_untrusted(self) -> bool:
        """Whether a script can fetch untrusted content."""
        return any(tool.untrusted for tool in self._tools)

    @cached_property
    def shown(self) -> str:
        """The tools as the system message shows them. It is the same for every task, so a provider can cache it."""
        if self._index:
            return self._index.overview()
        return self._declarations

    def suggested(self, prompt: str) -> str:
        """Where the model is shown only an index: the declarations of the tools that best match a prompt."""
        if self._index and (found := self._index.search(prompt)):
            return prompts.fill("suggested", tools=found)
        return ""
