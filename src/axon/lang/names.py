"""The symbol table, which knows what each name in a project stands for, and the names that are reserved."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

from axon.lang.diagnostics import DiagnosticCode, Report, either, with_article
from axon.lang.program import Span, Type, World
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
_RESERVED_IN_SCRIPTS = BUILT_INS | TYPESCRIPT_KEYWORDS | GLOBALS | {"earlier"}


def unreserved(name: str) -> str:
    """Returns the name by which scripts call a tool or a namespace: `delete_` for `delete`, which is reserved.

    A member may have any name, so `files.delete` stays as it is, and `memory.find` gives `memory_.find`.
    """
    first, dot, member = name.partition(".")
    if first in _RESERVED_IN_SCRIPTS:
        return f"{first}_{dot}{member}"
    return name


@dataclass(frozen=True)
class Reference:
    """A use of a name and the place where the name is defined, for the editor."""

    span: Span
    definition: Span
    type: Type | None = None
    """The type of a variable, of a field or of a step's output. None for a declaration."""
    is_step: bool = False


class SymbolTable:
    """Every name that a project declares or gets from its tools. It reports faulty names to `report`."""

    def __init__(self, blocks: Iterable[Block], world: World, report: Report) -> None:
        self.world = world
        self.report = report
        self.references: list[Reference] = []
        self.members: dict[str, list[str]] = {name: [] for name in world.open_namespaces}
        """The functions in each namespace."""
        for function in sorted(world.tools):
            parts = function.split(".")
            for length in range(1, len(parts)):
                self.members.setdefault(".".join(parts[:length]), []).append(function)
        self.blocks: dict[str, Block] = {}
        """The first declaration of each name."""
        for block in blocks:
            self._declare(block)

    def of_kind(self, kind: str) -> list[Block]:
        """Returns the declarations that start with this keyword."""
        return [block for block in self.blocks.values() if block.kind == kind]

    def as_loaded(self, word: Word) -> Word:
        """Returns the word with the name that its tool has in the project, if it names one by a reserved name."""
        name = unreserved(word.text)
        if self._meanings(name) and not self._meanings(word.text):
            return replace(word, text=name)
        return word

    def resolve(self, word: Word, *kinds: Kind) -> Kind | None:
        """Returns which of `kinds` the word names. If it names none, that is reported.

        A kind is a declaration's keyword, `function` or `namespace`.
        """
        block = self.blocks.get(word.text)
        for meaning in self._meanings(word.text):
            if meaning in kinds:
                if block and block.kind == meaning:
                    self.references.append(Reference(word.span, block.span))
                return kinds[kinds.index(meaning)]
        self._report_unresolved(word, kinds)
        return None

    def _meanings(self, name: str) -> list[str]:
        """Returns the kinds of thing that have this name."""
        meanings = []
        if block := self.blocks.get(name):
            meanings.append(block.kind)
        if kind := self._kind_among_tools(name):
            meanings.append(kind)
        if name in self.world.types:
            meanings.append("type")
        return meanings

    def _report_unresolved(self, word: Word, kinds: tuple[str, ...]) -> None:
        name = word.text
        # To a user, a function is a tool.
        wanted = either(kind for kind in kinds if kind != "function" or "tool" not in kinds)
        if meanings := self._meanings(name):
            message = f"`{name}` is {with_article(meanings[0])}, not {with_article(wanted)}"
            hint = ""
            if members := self.members.get(name):
                hint = f"name one of its functions, such as `{members[0]}`"
            self.report.error(DiagnosticCode.WRONG_KIND, word.span, message, hint)
            return
        advice = "declare it"
        if "function" in kinds:
            advice = "functions come from src/tools/ and from MCP servers"
        hint = self.report.suggest(name, self._candidates(name, kinds), advice)
        self.report.error(DiagnosticCode.UNKNOWN_NAME, word.span, f"there is no {wanted} called `{name}`", hint)

    def _kind_among_tools(self, name: str) -> Literal["function", "namespace"] | None:
        namespace, _, member = name.partition(".")
        if name in self.world.tools or (member and namespace in self.world.open_namespaces):
            return "function"
        if name in self.members:
            return "namespace"
        return None

    def _candidates(self, name: str, kinds: tuple[str, ...]) -> Iterable[str]:
        """Yields the names that an unknown one may have been meant as."""
        if "function" in kinds and (qualified := [tool for tool in self.world.tools if tool.endswith(f".{name}")]):
            yield from qualified
            return
        yield from (block.name for block in self.blocks.values() if block.kind in kinds)
        if "function" in kinds:
            yield from self.world.tools
        if "namespace" in kinds:
            yield from self.members
        if "type" in kinds:
            yield from self.world.types
            yield from BUILT_IN_TYPES

    def _declare(self, block: Block) -> None:
        if _is_named_after_its_function(block):
            block = replace(block, name=unreserved(block.name))
        if first := self.blocks.get(block.name):
            hint = f"the first is {with_article(first.kind)} at {first.span}; rename one"
            self.report.error(DiagnosticCode.NAME_TAKEN, block.span, f"`{block.name}` is declared twice", hint)
            return
        self.blocks[block.name] = block
        if owner := self._reserved_as(block):
            self.report.error(DiagnosticCode.RESERVED, block.span, f"`{block.name}` is {owner}", "choose another name")

    def _reserved_as(self, block: Block) -> str | None:
        """Returns what else the block's name means, if the block may therefore not take it."""
        name = block.name
        if _is_named_after_its_function(block):
            return None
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
            if name in self.world.types:
                return "a type that a tool exports"
            return None
        if kind := self._kind_among_tools(name):
            return f"the name of a tool {kind}"
        return None


def _is_named_after_its_function(block: Block) -> bool:
    """Whether the block only sets a policy on the function of its name, as `tool refund { source: "refund" }` does."""
    sources = (getattr(field.value, "text", "") for field in block.fields if field.key == "source")
    return block.kind == "tool" and unreserved(block.name) in map(unreserved, sources)
