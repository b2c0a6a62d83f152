"""The closed list of what a script may call, as the gate, the compiler and the model each see it."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from axon.engine import prompts
from axon.engine.context import RunContext
from axon.shields.findings import Crossing
from axon.tools.declarations import declare
from axon.tools.kinds import ReadOnly, ToolKind, Unmarked, mark
from axon.tools.tool import Tool
from axon.typescript import Scope
from axon.values import Json

ASK = "ask"
"""The name under which a script's question to the model passes the gate."""

MAX_DECLARED_BYTES = 12_000
"""Past this, the prompt holds an index and a search in place of the declarations."""

_INDEX_BYTES = 4_000
_FOUND_BYTES = 3_500

Child = Callable[[RunContext, str, list[Json]], Awaitable[Json]]
"""Runs a flow, an agent or a question in a lane of its own, at the position of its call."""


@dataclass(frozen=True)
class Action:
    """A tool, with the rules that hold for it by whatever name it is reached."""

    tool: Tool
    names: frozenset[str] = frozenset()
    """Every name of the function behind it. A built-in has none, and no shield's list applies to it."""
    destructive: bool = False
    timeout: float | None = None
    child: Child | None = None
    crossings: tuple[Crossing, Crossing] = ("arguments", "result")
    function: str | None = None
    """The function's own name, where `tool` has another."""

    @property
    def identity(self) -> str:
        """What calls are compared by, and business keys are stored under."""
        return self.function or self.tool.name

    @property
    def declared(self) -> Tool:
        """The tool as the model sees it, with its kind in its doc comment. A built-in shows none."""
        if not self.names:
            return self.tool
        separator = "\n" if "\n" in self.tool.doc else " "
        return replace(self.tool, doc=f"{self.tool.doc}{separator}{mark(self.tool.kind)}".strip())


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
    return Action(Tool(name, signature, doc, _never_called, types or {}, kind), child=child)


def unlisted_action(name: str) -> Action:
    """Stands for a tool that a script named, but may not call."""
    return Action(Tool(name, "", "", _never_called, kind=Unmarked()))


class Catalogue:
    """`types` are in scope besides those that the tools need, and `constants` are declared with their types."""

    def __init__(
        self, actions: Iterable[Action], types: Mapping[str, str], constants: Mapping[str, str] | None = None
    ) -> None:
        self.actions = {action.tool.name: action for action in actions}
        self.types, self._constants = types, constants or {}
        self._tools = [action.declared for action in self.actions.values()]
        self._declared = declare(self._tools)
        self._indexed = len(self._declared.encode()) > MAX_DECLARED_BYTES
        if self._indexed:
            self.actions.setdefault("searchTools", Action(self._search_tool))

    @cached_property
    def scope(self) -> Scope:
        tools = [action.tool for action in self.actions.values()]
        constants = [f"declare const {name}: {type};" for name, type in self._constants.items()]
        names = frozenset(name.partition(".")[0] for name in [*self.actions, *self._constants])
        return Scope("\n".join([declare(tools, self.types), *constants]), names, ask=True, tools=tuple(self.actions))

    @cached_property
    def bare(self) -> "Catalogue":
        """The same types, and nothing to call."""
        needed = {name: text for tool in self._tools for name, text in tool.types.items()}
        return Catalogue((), {**needed, **self.types}) if self.actions else self

    @cached_property
    def shown(self) -> str:
        """The same for every task, so that a provider can cache it."""
        if not self._indexed:
            return self._declared
        return prompts.fill("index", count=len(self._tools), search=declare([self._search_tool]), index=self._index())

    def suggested(self, prompt: str) -> str:
        found = self._search(prompt) if self._indexed else ""
        return found and prompts.fill("suggested", tools=found)

    def _index(self) -> str:
        namespaces = defaultdict(list)
        for name in sorted(tool.name for tool in self._tools):
            namespace, _, member = name.rpartition(".")
            namespaces[namespace].append(member)
        share = _INDEX_BYTES // len(namespaces)
        lines = []
        for namespace, members in namespaces.items():
            listed = ", ".join(members)
            listed = listed if len(listed) <= share else listed[:share].rpartition(", ")[0] + " …"
            lines.append(f"// {namespace or 'functions'} ({len(members)}): {listed}")
        return prompts.cut("\n".join(lines), _INDEX_BYTES * 5 // 4)

    @cached_property
    def _search_tool(self) -> Tool:
        async def search(arguments: list[Json]) -> Json:
            return self._search(" ".join(map(prompts.text, arguments))) or "No tool matches. Try other words."

        doc = "Gives the declarations of the tools that best match some words or a name."
        return Tool("searchTools", "(query: string): Promise<string>", doc, search, kind=ReadOnly())

    @cached_property
    def _postings(self) -> Mapping[str, Mapping[int, int]]:
        postings: dict[str, dict[int, int]] = defaultdict(dict)
        for number, tool in enumerate(self._tools):
            for text, weight in ((tool.signature, 1), (tool.doc, 2), (tool.name, 4)):
                for word in _words(text):
                    postings[word][number] = weight
        return postings

    def _search(self, query: str) -> str:
        scores: Counter[int] = Counter({n: 1000 for n, tool in enumerate(self._tools) if tool.name in query.split()})
        for word in sorted(_words(query) & self._postings.keys()):
            rarity = math.log(1 + len(self._tools) / len(self._postings[word]))
            scores.update({number: round(weight * rarity) for number, weight in self._postings[word].items()})
        found: list[Tool] = []
        for number, _ in scores.most_common(8):
            if found and len(declare([*found, self._tools[number]])) > _FOUND_BYTES:
                break
            found.append(self._tools[number])
        return prompts.cut(declare(found), 2 * _FOUND_BYTES)


def _words(text: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    return {word.removesuffix("s") for word in re.findall(r"[^\W_]+", spaced.casefold())}
