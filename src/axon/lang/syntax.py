"""The nodes of a file as it was written, before names are resolved and values are checked.

Expressions and `return` look the same before and after the check, so they are the nodes of `axon.lang.program`.
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from axon.lang.program import Expression, Node, Return, Rule

MAX_FILE_CHARACTERS = 1_000_000
MAX_NESTING = 100
MAX_SYNTAX_ERRORS = 100

KINDS = ("agent", "daemon", "ensemble", "flow", "memory", "persona", "psyche", "shield", "tool", "type")
"""The keywords that start a declaration."""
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

    @property
    def is_bare(self) -> bool:
        """Whether it is a name alone, with nothing that only a type may carry."""
        return self.argument is None and self.bounds is None and not self.optional


@dataclass(frozen=True)
class Atom(Node):
    """A string's content, or a number as written. A quantity is a number with a unit."""

    kind: Literal["string", "number", "quantity"]
    text: str


@dataclass(frozen=True)
class Values(Node):
    """A list of values, in `[…]` or `<…>`."""

    items: tuple["Value", ...]


@dataclass(frozen=True)
class PythonOutput(Node):
    """An output type that was given in Python: its TypeScript, and the key under which the project has the type."""

    text: str
    key: str
    first_agent: str
    """The name of the first agent that returns this type."""


Value: TypeAlias = Word | Atom | Values | Rule | PythonOutput


@dataclass(frozen=True)
class Field(Node):
    """One `key: value` of a block, or one parameter of a flow. The span is the key's."""

    key: str
    value: Value


@dataclass(frozen=True)
class ExpressionField(Node):
    """A step's field that holds an expression."""

    key: str
    value: Expression


@dataclass(frozen=True)
class CallSyntax(Node):
    """The call in a step, `callee(arguments)`."""

    callee: Word
    arguments: tuple[Expression, ...]


@dataclass(frozen=True)
class StepSyntax(Node):
    """The statement `step name use persona { … }`. The check turns it into an `AskStep` or a `CallStep`."""

    name: str
    persona: Word | None
    items: tuple[Field | ExpressionField | CallSyntax, ...]


@dataclass(frozen=True)
class BindingSyntax(Node):
    """The statement `let name = value`, which `declares` the name, or `name = value`, which does not."""

    name: str
    value: Expression
    declares: bool


@dataclass(frozen=True)
class IfSyntax(Node):
    """The statement `if condition { … } else { … }`. An `else if` is an `IfSyntax` inside `otherwise`."""

    condition: Expression
    then: "Body"
    otherwise: "Body"


@dataclass(frozen=True)
class ForSyntax(Node):
    """The statement `for name in items { … }`."""

    name: str
    items: Expression
    body: "Body"


StatementSyntax: TypeAlias = StepSyntax | BindingSyntax | IfSyntax | ForSyntax | Return
Body: TypeAlias = tuple[StatementSyntax, ...]


@dataclass(frozen=True)
class ListenSyntax(Node):
    """One `listen "trigger" as variable { … }` of a daemon. The span is the trigger's."""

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
    settings: tuple[Field, ...] = ()
    """The fields that a flow gives before its statements."""
    body: Body = ()
    listeners: tuple[ListenSyntax, ...] = ()
    damaged: bool = False
    """Whether a part was skipped after a syntax error. If so, nothing may be reported as missing."""
