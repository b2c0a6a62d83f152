"""Syntax trees, as the compiler's parser made them."""

import re
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property


class Kind(IntEnum):
    """The values of the compiler's SyntaxKind that we look at."""

    NUMBER = 8
    STRING = 10
    REGULAR_EXPRESSION = 13
    PLAIN_TEMPLATE = 14
    TEMPLATE_HEAD = 15
    TEMPLATE_MIDDLE = 16
    TEMPLATE_TAIL = 17
    EXCLAMATION = 53
    QUESTION = 57
    EQUALS = 63
    LAST_ASSIGNMENT = 78
    IDENTIFIER = 79
    DEFAULT = 89
    EXPORT = 94
    FALSE = 96
    IMPORT = 101
    NULL = 105
    TRUE = 111
    DECLARE = 137
    QUALIFIED_NAME = 167
    TYPE_PARAMETER = 169
    PARAMETER = 170
    PROPERTY = 173
    METHOD = 175
    STATIC_BLOCK = 176
    CONSTRUCTOR = 177
    GETTER = 178
    SETTER = 179
    TYPE_REFERENCE = 184
    TYPE_QUERY = 187
    IMPORT_TYPE = 206
    OBJECT_PATTERN = 207
    BINDING_ELEMENT = 209
    ARRAY_LITERAL = 210
    OBJECT_LITERAL = 211
    PROPERTY_ACCESS = 212
    ELEMENT_ACCESS = 213
    CALL = 214
    NEW = 215
    TAGGED_TEMPLATE = 216
    TYPE_ASSERTION = 217
    PARENTHESES = 218
    FUNCTION_EXPRESSION = 219
    ARROW_FUNCTION = 220
    DELETE = 221
    TYPEOF = 222
    AWAIT = 224
    PREFIX_UNARY = 225
    POSTFIX_UNARY = 226
    CLASS_EXPRESSION = 232
    BINARY = 227
    SPREAD = 231
    AS = 235
    NON_NULL = 236
    META_PROPERTY = 237
    SATISFIES = 239
    BLOCK = 242
    EMPTY_STATEMENT = 243
    VARIABLE_STATEMENT = 244
    EXPRESSION_STATEMENT = 245
    FOR = 249
    FOR_IN = 250
    FOR_OF = 251
    RETURN = 254
    VARIABLE = 261
    VARIABLE_LIST = 262
    FUNCTION = 263
    CLASS = 264
    INTERFACE = 265
    TYPE_ALIAS = 266
    ENUM = 267
    NAMESPACE = 268
    CASE_BLOCK = 270
    IMPORT_EQUALS = 272
    IMPORT_DECLARATION = 273
    EXPORT_ASSIGNMENT = 278
    EXPORT_DECLARATION = 279
    CATCH = 300
    PROPERTY_ASSIGNMENT = 303
    SOURCE_FILE = 307
    JSDOC = 315
    LIST = 0xFFFFFFFF


ACCESSES = (Kind.PROPERTY_ACCESS, Kind.ELEMENT_ACCESS)
TEXT_LITERALS = (
    *(Kind.STRING, Kind.REGULAR_EXPRESSION, Kind.PLAIN_TEMPLATE),
    *(Kind.TEMPLATE_HEAD, Kind.TEMPLATE_MIDDLE, Kind.TEMPLATE_TAIL),
)
"""The kinds of node inside which `//` and `/*` start no comment."""

# A node's data holds one bit for each of these children that it has.
_FIELDS: dict[int, tuple[str, ...]] = {
    Kind.VARIABLE: ("name", "exclamation", "type", "initializer"),
    Kind.BINDING_ELEMENT: ("dots", "property", "name", "initializer"),
    Kind.PARAMETER: ("modifiers", "dots", "name", "question", "type", "initializer"),
    Kind.CALL: ("callee", "question", "type_arguments", "arguments"),
    Kind.BINARY: ("modifiers", "left", "type", "operator", "right"),
    Kind.PROPERTY_ACCESS: ("object", "question", "name"),
    Kind.EXPORT_DECLARATION: ("modifiers", "clause", "module"),
    **dict.fromkeys((Kind.FUNCTION, Kind.FUNCTION_EXPRESSION), ("modifiers", "asterisk", "name")),
    **dict.fromkeys(
        (Kind.CLASS, Kind.INTERFACE, Kind.TYPE_ALIAS, Kind.ENUM, Kind.NAMESPACE, Kind.TYPE_PARAMETER),
        ("modifiers", "name"),
    ),
}
# What JavaScript and TypeScript read alike. Functions and classes are left out: they have forms with no body.
_JAVASCRIPT = frozenset(
    {
        *(1, *range(8, 18), *range(25, 53), *range(54, 80)),  # Literals, operators and names.
        *(96, 102, 103, 105, 111, 133, 134),  # false in instanceof null true async await
        *(168, 170, *range(207, 217), 218, *range(220, 230), 231, 233, 240, 303, 304, 305),  # Expressions.
        *(*range(242, 255), *range(256, 263), 270, 279, 280, 297, 298, 300, 307, Kind.LIST.value),  # Statements.
    }
)
# V8 reads the first two as comments, and does not take the others for spaces.
_READ_OTHERWISE = re.compile("<!--|-->|[\x85\u200b]")
_LET, _CONST, _USING, _HAS_ERROR = 1, 2, 4, 1 << 15
_TRIVIA = re.compile(r"(?:[\s\ufeff\u200b]+|(?://|\A#!)[^\n\r\u2028\u2029]*|/\*.*?\*/)*+", re.DOTALL)
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")


@dataclass(eq=False, slots=True)
class SyntaxNode:
    """One node of a syntax tree. A list of nodes, such as a call's arguments, is a node too."""

    kind: int
    pos: int
    """Where it begins, with the spaces and comments before it."""
    end: int
    data: int
    """For most kinds, one bit for each optional child that is present."""
    flags: int
    source: str = field(repr=False)
    parent: "SyntaxNode | None" = field(repr=False)
    children: list["SyntaxNode"] = field(repr=False)
    shortcuts: dict[tuple["SyntaxNode", frozenset[Kind]], "SyntaxNode"] = field(repr=False)
    """What `nearest` has found, for the whole tree. Without it, deep nesting would take quadratic time."""
    name: str = ""
    """An identifier's text, with its escapes resolved."""

    @property
    def start(self) -> int:
        """Where its first token begins."""
        trivia = _TRIVIA.match(self.source, self.pos, self.end)
        return trivia.end() if trivia else self.pos

    @property
    def text(self) -> str:
        """Its source, without the spaces and comments before it."""
        return self.source[self.start : self.end]

    @property
    def is_var(self) -> bool:
        """Whether it is the list of variables after `var`."""
        return self.kind == Kind.VARIABLE_LIST and not self.flags & (_LET | _CONST | _USING)

    @property
    def is_const(self) -> bool:
        """Whether it is the list of variables after `const`."""
        return self.kind == Kind.VARIABLE_LIST and bool(self.flags & _CONST)

    @property
    def is_assigned(self) -> bool:
        """Whether it is what an assignment, a `++`, a `--` or a `delete` changes."""
        parent = next(self.ancestors(), self)
        if operator := parent.get("operator"):
            return parent.get("left") is self and Kind.EQUALS <= operator.kind <= Kind.LAST_ASSIGNMENT
        if parent.kind == Kind.PREFIX_UNARY:
            return parent.text.startswith(("++", "--"))
        return parent.kind in (Kind.POSTFIX_UNARY, Kind.DELETE)

    def get(self, name: str) -> "SyntaxNode | None":
        """Returns the child with this name in `_FIELDS`, such as a variable's `initializer`, if there is one."""
        fields = _FIELDS.get(self.kind, ())
        if name not in fields:
            return None
        bit = 1 << fields.index(name)
        if not self.data & bit:
            return None
        children_before = (self.data & (bit - 1)).bit_count()
        return self.children[children_before]

    def nearest(self, kinds: frozenset[Kind]) -> "SyntaxNode":
        """Returns the innermost ancestor of one of these kinds, or else the root."""
        node = self.parent or self
        passed = []
        while node.kind not in kinds and node.parent:
            passed.append((node, kinds))
            node = self.shortcuts.get(passed[-1], node.parent)
        self.shortcuts.update(dict.fromkeys(passed, node))
        return node

    def ancestors(self) -> Iterator["SyntaxNode"]:
        """Yields the nodes around this one, innermost first, without the lists in between."""
        node = self.parent
        while node:
            if node.kind != Kind.LIST:
                yield node
            node = node.parent


@dataclass(frozen=True, eq=False)
class SyntaxTree:
    """A parsed file."""

    source: str
    """In UTF-16 units, which all positions count."""
    nodes: tuple[SyntaxNode, ...]
    """Parents come before their children."""

    @property
    def statements(self) -> list[SyntaxNode]:
        """The statements at the top level."""
        return self.nodes[0].children[0].children

    @property
    def broken(self) -> bool:
        """Whether the file has a syntax error."""
        return any(node.flags & _HAS_ERROR for node in self.nodes)

    @cached_property
    def identifiers(self) -> frozenset[str]:
        """Every name that occurs in the file."""
        return frozenset(node.name for node in self.nodes if node.name)

    @cached_property
    def kinds(self) -> frozenset[int]:
        """Every kind of node that occurs in the file."""
        return frozenset(node.kind for node in self.nodes)

    @cached_property
    def is_javascript(self) -> bool:
        """Whether the file is plain JavaScript, which can run as it stands."""
        optional = any(mark.parent and mark.parent.kind == Kind.PARAMETER for mark in self.find(Kind.QUESTION))
        return self.kinds <= _JAVASCRIPT and not optional and not _READ_OTHERWISE.search(self.source)

    def find(self, *kinds: int) -> list[SyntaxNode]:
        """Returns the nodes of these kinds, parents first."""
        present = self.kinds.intersection(kinds)
        if not present:
            return []
        return [node for node in self.nodes if node.kind in present]


def outermost(nodes: Iterable[SyntaxNode]) -> list[SyntaxNode]:
    """Returns the nodes that lie in none of the others, in the order of the text."""
    found: list[SyntaxNode] = []
    for node in sorted(nodes, key=lambda node: (node.pos, -node.end)):
        if not found or node.pos >= found[-1].end:
            found.append(node)
    return found


def decode(source: str, table: bytes) -> SyntaxTree:
    """Builds a tree from the compiler's flat table of nodes. Doc comments are left out."""
    offsets, strings, first_node = struct.unpack_from("<II8xI", table, 24)
    by_index: list[SyntaxNode | None] = [None]
    shortcuts: dict[tuple[SyntaxNode, frozenset[Kind]], SyntaxNode] = {}
    rows = struct.iter_unpack("<7I", table[first_node:])
    next(rows)
    identifier, jsdoc = Kind.IDENTIFIER.value, Kind.JSDOC.value
    for kind, pos, end, _next, parent_index, data, flags in rows:
        parent = by_index[parent_index]
        if kind == jsdoc or (parent_index and not parent):
            by_index.append(None)
            continue
        node = SyntaxNode(
            kind, pos, end, data, flags=flags, source=source, parent=parent, children=[], shortcuts=shortcuts
        )
        if kind == identifier:
            first, last = struct.unpack_from("<II", table, offsets + 4 * (data & 0xFFFFFF))
            node.name = table[strings + first : strings + last].decode()
        if parent:
            parent.children.append(node)
        by_index.append(node)
    return SyntaxTree(source, tuple(filter(None, by_index)))


def to_units(text: str) -> str:
    """Splits each astral character in two, so that Python's indexes are the compiler's positions."""

    def split(match: re.Match[str]) -> str:
        return "".join(map(chr, struct.unpack("<2H", match[0].encode("utf-16-le"))))

    if text.isascii():
        return text
    return _ASTRAL.sub(split, from_units(text))


def from_units(text: str) -> str:
    """Joins the halves that `to_units` made. A half that stands alone becomes U+FFFD."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def without_parentheses(node: SyntaxNode) -> SyntaxNode:
    """Returns the expression inside any parentheses."""
    while node.kind == Kind.PARENTHESES:
        node = node.children[0]
    return node
