"""What each name in a project stands for."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeVar

from axon.lang.diagnostics import DiagnosticCode, Report, a, either
from axon.lang.program import Span, World
from axon.lang.syntax import KEYWORDS, KINDS, Block, Word

Kind = TypeVar("Kind", bound=str)

BUILT_INS = frozenset({"console", "again", "parse", "ask", "memory", "result", "input", "Output"})
BUILT_IN_TYPES = ("String", "Int", "Float", "Number", "Bool", "Timestamp", "List")
TYPESCRIPT_KEYWORDS = frozenset(
    """arguments await break case catch class const continue debugger default delete do else enum eval export extends
    false finally for function if implements import in instanceof interface let new null package private protected
    public return static super switch this throw true try typeof undefined var void while with yield""".split()  # noqa: SIM905
)
GLOBALS = frozenset(
    """Array BigInt Boolean Date Error Function Infinity Intl JSON Map Math NaN Number Object Promise Proxy Reflect
    RegExp Set String Symbol globalThis""".split()  # noqa: SIM905
)
_TYPESCRIPT_TYPES = frozenset(
    """any bigint boolean infer keyof never number object readonly string symbol unique unknown Array Awaited Boolean
    Date Error Exclude Extract Function Iterable Iterator Map Object Omit Partial Pick Promise Readonly Record RegExp
    Required Set Symbol""".split()  # noqa: SIM905
)
_SEEN_BY_SCRIPTS = ("type", "tool", "flow", "agent", "ensemble")


@dataclass(frozen=True)
class Reference:
    """A use of a name, for the editor."""

    span: Span
    definition: Span
    type: str | None = None
    """A variable's or field's type. None for a declaration."""


class Names:
    def __init__(self, blocks: Iterable[Block], world: World, report: Report) -> None:
        self.world, self.report = world, report
        self.references: list[Reference] = []
        self.members: dict[str, list[str]] = {name: [] for name in world.open_namespaces}
        for function in sorted(world.tools):
            parts = function.split(".")
            for length in range(1, len(parts)):
                self.members.setdefault(".".join(parts[:length]), []).append(function)
        self.blocks: dict[str, Block] = {}
        for block in blocks:
            self._declare(block)

    def resolve(self, word: Word, *kinds: Kind) -> Kind | None:
        """Which of `kinds` the word names: a declaration's keyword, `function` or `namespace`."""
        name, block = word.text, self.blocks.get(word.text)
        meanings = [block.kind] if block else []
        meanings += filter(None, [self._outside(name), "type" * (name in self.world.types)])
        for meaning in meanings:
            if meaning in kinds:
                if block and block.kind == meaning:
                    self.references.append(Reference(word.span, block.span))
                return kinds[kinds.index(meaning)]
        wanted = either(kind for kind in kinds if kind != "function" or "tool" not in kinds)
        if meanings:
            hint = f"name one of its functions, such as `{self.members[name][0]}`" if self.members.get(name) else ""
            self.report.error(
                DiagnosticCode.WRONG_KIND, word.span, f"`{name}` is {a(meanings[0])}, not {a(wanted)}", hint
            )
        else:
            fix = "declare it" if "function" not in kinds else "functions come from src/tools/ and from MCP servers"
            hint = self.report.suggest(name, self._options(name, kinds), fix)
            self.report.error(DiagnosticCode.UNKNOWN_NAME, word.span, f"there is no {wanted} called `{name}`", hint)
        return None

    def _outside(self, name: str) -> Literal["function", "namespace"] | None:
        namespace, _, member = name.partition(".")
        if name in self.world.tools or (member and namespace in self.world.open_namespaces):
            return "function"
        return "namespace" if name in self.members else None

    def _options(self, name: str, kinds: tuple[str, ...]) -> Iterable[str]:
        if "function" in kinds and (qualified := [tool for tool in self.world.tools if tool.endswith(f".{name}")]):
            yield from qualified
            return
        yield from (block.name for block in self.blocks.values() if block.kind in kinds)
        yield from self.world.tools if "function" in kinds else ()
        yield from self.members if "namespace" in kinds else ()
        yield from (*self.world.types, *BUILT_IN_TYPES) if "type" in kinds else ()

    def _declare(self, block: Block) -> None:
        if first := self.blocks.get(block.name):
            hint = f"the first is {a(first.kind)} at {first.span}; rename one"
            self.report.error(DiagnosticCode.NAME_TAKEN, block.span, f"`{block.name}` is declared twice", hint)
            return
        self.blocks[block.name] = block
        if owner := self._owner(block):
            self.report.error(DiagnosticCode.RESERVED, block.span, f"`{block.name}` is {owner}", "choose another name")

    def _owner(self, block: Block) -> str | None:
        name = block.name
        if name in KEYWORDS or name in KINDS:
            return "a keyword"
        if block.kind not in _SEEN_BY_SCRIPTS:
            return None
        if name in BUILT_INS:
            return "a built-in of every script"
        if name in TYPESCRIPT_KEYWORDS:
            return "a TypeScript keyword"
        if block.kind == "type":
            if name in BUILT_IN_TYPES or name in _TYPESCRIPT_TYPES:
                return "a built-in type"
            return "a type that a tool exports" if name in self.world.types else None
        # `tool refund { source: "refund" … }` only sets a policy on the function of that name.
        if any(field.key == "source" and getattr(field.value, "text", None) == name for field in block.fields):
            return None
        return f"the name of a tool {outside}" if (outside := self._outside(name)) else None
