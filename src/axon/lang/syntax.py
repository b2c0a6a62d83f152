"""Declarations as they were written. Expressions and plain statements are already `program`'s nodes."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from axon.lang.program import Expression, Node, Return

MAX_FILE_CHARACTERS = 1_000_000
MAX_NESTING = 100
MAX_SYNTAX_ERRORS = 100

KINDS = ("agent", "daemon", "ensemble", "flow", "memory", "persona", "psyche", "shield", "tool", "type")
KEYWORDS = (
    *("let", "if", "else", "for", "in", "return", "step", "use", "listen", "as"),
    *("and", "or", "not", "true", "false", "null"),
)


@dataclass(frozen=True)
class Word(Node):
    """A name, dotted or not, with whatever a type may carry: `List<T>`, `Float(0..1)`, `T?`."""

    text: str
    argument: "Value | None" = None
    bounds: tuple["Atom", "Atom"] | None = None
    optional: bool = False


@dataclass(frozen=True)
class Atom(Node):
    """A string's content, or a number as written. A quantity is a number with a unit."""

    kind: Literal["string", "number", "quantity"]
    text: str


@dataclass(frozen=True)
class Values(Node):
    items: tuple["Value", ...]


Value: TypeAlias = Word | Atom | Values


@dataclass(frozen=True)
class Field(Node):
    """The span is the key's."""

    key: str
    value: Value


@dataclass(frozen=True)
class Operand(Node):
    """A step's field that holds an expression."""

    key: str
    value: Expression


@dataclass(frozen=True)
class Invocation(Node):
    callee: Word
    arguments: tuple[Expression, ...]


@dataclass(frozen=True)
class Step(Node):
    name: str
    persona: Word | None
    items: tuple[Field | Operand | Invocation, ...]


@dataclass(frozen=True)
class Binding(Node):
    name: str
    value: Expression
    declares: bool


@dataclass(frozen=True)
class Branch(Node):
    condition: Expression
    then: "Body"
    otherwise: "Body"


@dataclass(frozen=True)
class Loop(Node):
    name: str
    items: Expression
    body: "Body"


Line: TypeAlias = Step | Binding | Branch | Loop | Return
Body: TypeAlias = tuple[Line, ...]


@dataclass(frozen=True)
class Listen(Node):
    """The span is the trigger's."""

    trigger: str
    variable: Word | None
    body: Body


@dataclass(frozen=True)
class Block(Node):
    """A declaration. A flow's parameters are its `fields`."""

    kind: str
    name: str
    fields: tuple[Field, ...] = ()
    returns: Value | None = None
    body: Body = ()
    listeners: tuple[Listen, ...] = ()
    damaged: bool = False
    """A part was skipped after a syntax error, so nothing may be called missing."""
