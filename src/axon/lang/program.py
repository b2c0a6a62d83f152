"""The checked tree of a project's `.axon` files: frozen, with names resolved and defaults filled in.

A block's fields are the attributes of its class here. The docstring of `axon.lang.fields` says how to add one.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields
from decimal import Decimal
from typing import Literal, TypeAlias

Strategy: TypeAlias = Literal["react", "plan_and_execute", "reflexion", "custom"]
OnStuck: TypeAlias = Literal["escalate", "forge", "hibernate", "retry"]
OnBreach: TypeAlias = Literal["halt", "quarantine", "deflect", "sanitize_and_retry", "escalate"]
Trust: TypeAlias = Literal["untrusted"]
Store: TypeAlias = Literal["none", "ephemeral", "session", "persistent"]
Retrieval: TypeAlias = Literal["exact", "semantic", "hybrid"]
Aggregation: TypeAlias = Literal["majority", "weighted", "byzantine"]
Redaction: TypeAlias = Literal["email", "phone", "card", "iban", "national_id", "api_key"]
Scan: TypeAlias = Literal[
    "prompt_injection",
    "jailbreak",
    "pii_leak",
    "data_exfil",
    "code_injection",
    "hallucination",
    "toxicity",
    "bias",
    "social_engineering",
    "model_theft",
    "training_poisoning",
]
ScalarName: TypeAlias = Literal["String", "Int", "Float", "Bool", "Timestamp"]
TargetKind: TypeAlias = Literal["tool", "function", "namespace", "flow", "agent", "ensemble"]
Operator: TypeAlias = Literal["or", "and", "==", "!=", "<", "<=", ">", ">=", "in", "+", "-", "*", "/", "%"]


@dataclass(frozen=True, order=True)
class Span:
    """A stretch of a file. Lines and columns count from 1, columns in code points. The end is exclusive."""

    path: str
    line: int
    column: int
    end_line: int
    end_column: int

    def __str__(self) -> str:
        return f"{self.path}:{self.line}:{self.column}"

    @staticmethod
    def between(path: str, start: tuple[int, int], end: tuple[int, int]) -> "Span":
        """Returns the span from one line and column to another."""
        return Span(path, *start, *end)

    @staticmethod
    def start_of(path: str) -> "Span":
        """Returns the empty span at the start of a file."""
        return Span.between(path, (1, 1), (1, 1))


@dataclass(frozen=True)
class Node:
    """The base class of everything that is written in a file. A declaration's span is that of its name.

    Two nodes that say the same thing are equal, wherever they stand.
    """

    span: Span = field(default=Span.start_of(""), kw_only=True, compare=False, repr=False)


# Types


@dataclass(frozen=True)
class Scalar(Node):
    """A built-in type such as `String` or `Int(0..9)`. `Number` is read as `Float`. The bounds are inclusive."""

    name: ScalarName
    bounds: tuple[float, float] | None = None


@dataclass(frozen=True)
class ListOf(Node):
    """The type `List<T>`."""

    item: "Type"


@dataclass(frozen=True)
class Maybe(Node):
    """The type `T?`: a `T` or null. A field of this type may also be left out."""

    item: "Type"


@dataclass(frozen=True)
class Named(Node):
    """A type that is given by name: a key of `Program.types`, or else a type that a tool exports."""

    name: str


@dataclass(frozen=True)
class TypeScript(Node):
    """A type in quotes. Only the TypeScript compiler can judge it."""

    text: str
    python_type: str | None = field(default=None, compare=False)
    """The key of the Python type that it was made from, whose validators hold too. Each agent has its own key."""
    first_agent: str | None = None
    """The first agent that returns that Python type. By it, the types of two agents are equal or differ."""


Type: TypeAlias = Scalar | ListOf | Maybe | Named | TypeScript


# Expressions


@dataclass(frozen=True)
class Constant(Node):
    """A literal: a number, a plain string, `true`, `false` or `null`."""

    value: bool | int | float | str | None


@dataclass(frozen=True)
class TextLiteral(Node):
    """A string with `${…}` in it."""

    parts: tuple["Expression", ...]


@dataclass(frozen=True)
class Items(Node):
    """A list expression, `[a, b]`."""

    items: tuple["Expression", ...]


@dataclass(frozen=True)
class Entries(Node):
    """An object expression, `{ key: value }`."""

    entries: tuple[tuple[str, "Expression"], ...]


@dataclass(frozen=True)
class Variable(Node):
    """A parameter, a `let`, a loop's item, or `Step.output` under the step's name."""

    name: str


@dataclass(frozen=True)
class Member(Node):
    """The expression `owner.name`."""

    owner: "Expression"
    name: str
    optional: bool = False
    """Whether a missing field is null, and not an error."""


@dataclass(frozen=True)
class Unary(Node):
    """The expression `not operand` or `-operand`."""

    operator: Literal["not", "-"]
    operand: "Expression"


@dataclass(frozen=True)
class Binary(Node):
    """An operator with its two operands."""

    operator: Operator
    left: "Expression"
    right: "Expression"


@dataclass(frozen=True)
class Total(Node):
    """`total(operand)` in a rule: the operand's sum over a run's calls of the tool."""

    operand: "Expression"
    text: str
    """As it was written."""

    @property
    def variable(self) -> str:
        """The name under which its value is given to `evaluate`. No parameter can have that name."""
        return self.text


Expression: TypeAlias = Constant | TextLiteral | Items | Entries | Variable | Member | Unary | Binary | Total


@dataclass(frozen=True)
class Rule(Node):
    """The value of `approve_when`: a condition over a tool's parameters."""

    condition: Expression
    text: str
    """As it was written."""
    function: str | None = None
    """The key of the Python function that decides in place of the condition."""


# Statements. No name shadows another, so one flat dictionary holds a flow's variables and its steps' outputs.


@dataclass(frozen=True)
class Target(Node):
    """What an agent lists or a step calls.

    A `tool` is a key of `Program.tools`. A `function` (`bank.charge`, `my_function`) and a `namespace` are the
    project's own. An agent never lists an `ensemble`, and a step never calls a `namespace`.
    """

    name: str
    kind: TargetKind


@dataclass(frozen=True)
class Let(Node):
    """An assignment: both `let name = value` and a later `name = value`."""

    name: str
    value: Expression


@dataclass(frozen=True)
class If(Node):
    """The statement `if condition { … } else { … }`."""

    condition: Expression
    then: tuple["Statement", ...]
    otherwise: tuple["Statement", ...] = ()


@dataclass(frozen=True)
class For(Node):
    """The statement `for name in items { … }`."""

    name: str
    items: Expression
    body: tuple["Statement", ...]


@dataclass(frozen=True)
class Return(Node):
    """The statement `return`, with or without a value."""

    value: Expression | None


@dataclass(frozen=True)
class ModelName(Node):
    """A choice of model: a name from `axon.toml`, or `PROVIDER:MODEL`. Only the project can tell whether it exists."""

    text: str


@dataclass(frozen=True)
class AskStep(Node):
    """A step that asks the model. With no `output` the answer is prose."""

    name: str
    ask: Expression
    given: Expression | None = None
    persona: str | None = None
    output: Type | None = None
    model: ModelName | None = None


@dataclass(frozen=True)
class CallStep(Node):
    """A step that makes one call. An agent or ensemble gets at most one argument, its input."""

    name: str
    target: Target
    arguments: tuple[Expression, ...]
    output: Type | None = None
    """The step's own `output:`, or else what the target returns. None is prose, or whatever a tool gives."""


Statement: TypeAlias = Let | If | For | Return | AskStep | CallStep


# Declarations. Durations are in seconds.


@dataclass(frozen=True)
class Record(Node):
    """A `type` block: an object type with named fields."""

    name: str
    fields: Mapping[str, Type]


@dataclass(frozen=True)
class ToolBlock(Node):
    """A `tool` block: a name and a policy for the project's function `source`."""

    name: str
    source: str
    timeout: float | None = None
    destructive: bool = False
    read_only: bool = False
    repeatable: bool = False
    once: tuple[str, ...] = ()
    """The parameters that make up its key."""
    approve_when: Rule | None = None
    expires: float | None = None
    """The seconds after which a question about a call counts as denied."""
    trust: Trust | None = None
    """Marks what it returns."""
    free: tuple[str, ...] = ()
    """The parameters that untrusted content may fill."""


@dataclass(frozen=True)
class MemoryBlock(Node):
    """A `memory` block: how long an agent's memories last, and how they are found."""

    name: str
    store: Store = "persistent"
    retrieval: Retrieval = "exact"
    decay: float | None = None


@dataclass(frozen=True)
class Persona(Node):
    """A `persona` block: who the model is in the steps that `use` it."""

    name: str
    domain: tuple[str, ...] = ()
    tone: str | None = None
    language: str | None = None
    description: str | None = None


@dataclass(frozen=True)
class ShieldBlock(Node):
    """A `shield` block: what is scanned for and masked, which tools may be called, and what follows a breach."""

    name: str
    scan: tuple[Scan, ...] = ()
    allow: tuple[Redaction, ...] = ()
    """The kinds of personal data that `pii_leak` passes."""
    redact: tuple[Redaction, ...] = ()
    reveal: tuple[str, ...] = ()
    """The tools that get the real value in place of a mask."""
    on_breach: OnBreach = "halt"
    allow_tools: tuple[str, ...] | None = None
    """None allows all that is not denied; an empty list allows nothing. Ask `permits`."""
    deny_tools: tuple[str, ...] = ()
    max_retries: int = 2
    confidence_threshold: float = 0.5
    deflect_message: str = "I cannot help with that."


def parts_of(part: object) -> tuple[object, ...]:
    """Returns what a node or a tuple holds directly, for a walk over the tree. Anything else holds nothing."""
    if isinstance(part, Node):
        return tuple(getattr(part, each.name) for each in fields(part))
    if isinstance(part, tuple):
        return part
    return ()


def permits(shield: ShieldBlock, names: Collection[str]) -> bool:
    """Returns whether the shield lets one function be called, which is known by all of `names`.

    An entry for a namespace covers its members, and `deny_tools` wins over `allow_tools`.
    The checker and the gate both ask this, so that they cannot disagree.
    """
    if covers(shield.deny_tools, names):
        return False
    return shield.allow_tools is None or covers(shield.allow_tools, names)


def covers(entries: Collection[str], names: Collection[str]) -> bool:
    """Returns whether one of a shield's lists has a function that is known by `names`, or its namespace."""
    return any(name == entry or name.startswith(f"{entry}.") for entry in entries for name in names)


@dataclass(frozen=True)
class Psyche(Node):
    """A `psyche` block: the Python function behind `strategy: custom`."""

    name: str
    source: str
    """`module.function`."""


@dataclass(frozen=True)
class Flow(Node):
    """A `flow` block: statements that run in order, with typed parameters and a typed result."""

    name: str
    parameters: Mapping[str, Type]
    returns: Type | None
    """None for a flow with no `->`, which gives null."""
    body: tuple[Statement, ...]
    shield: str | None = None


@dataclass(frozen=True)
class AgentBlock(Node):
    """An `agent` block: a goal, the tools for it, and the policies and budgets that hold meanwhile.

    Its attributes are filled from `FIELDS["agent"]` in `axon.lang.fields`, by name. A budget of None is not set.
    """

    name: str
    goal: str | None = None
    tools: tuple[Target, ...] = ()
    memory: str | None = None
    strategy: Strategy = "react"
    psyche: str | None = None
    on_stuck: OnStuck = "escalate"
    shield: str | None = None
    returns: Type | None = None
    max_iterations: int | None = None
    max_tokens: int | None = None
    max_time: float | None = None
    max_cost: Decimal | None = None
    model: ModelName | None = None
    ask_model: ModelName | None = None
    trust: Trust | None = None
    """Marks its input."""


@dataclass(frozen=True)
class Ensemble(Node):
    """An `ensemble` block: agents that answer the same input, and the rule by which their answers are counted."""

    name: str
    agents: tuple[str, ...]
    weights: tuple[Decimal, ...]
    """One for each agent; all 1 unless the aggregation is `weighted`."""
    quorum: Decimal
    """An answer wins when its backers' weights add up to this. Always more than half, so two never win."""
    aggregation: Aggregation = "majority"
    returns: Type | None = None
    """What the members return."""


@dataclass(frozen=True)
class Topic:
    """The trigger of a listener that runs for each event published under `name`."""

    name: str


@dataclass(frozen=True)
class Cron:
    """The trigger of a listener that runs on a schedule."""

    expression: str
    """The five fields, as cronsim takes them."""
    zone: str = "UTC"


@dataclass(frozen=True)
class Listener(Node):
    """One `listen` of a daemon: a trigger, and the statements that it starts."""

    trigger: Topic | Cron
    variable: str | None
    """The name after `as`: an event's JSON, or a tick's time in RFC 3339."""
    body: tuple[Statement, ...]


@dataclass(frozen=True)
class Daemon(Node):
    """A `daemon` block: listeners that wait for events and schedules."""

    name: str
    listeners: tuple[Listener, ...]


Declaration: TypeAlias = (
    Record | ToolBlock | MemoryBlock | Persona | ShieldBlock | Psyche | Flow | AgentBlock | Ensemble | Daemon
)


@dataclass(frozen=True)
class Program:
    """Every declaration of a project, by name. No two share a name. Run it only if its check found no error."""

    types: Mapping[str, Record] = field(default_factory=dict)
    tools: Mapping[str, ToolBlock] = field(default_factory=dict)
    memories: Mapping[str, MemoryBlock] = field(default_factory=dict)
    personas: Mapping[str, Persona] = field(default_factory=dict)
    shields: Mapping[str, ShieldBlock] = field(default_factory=dict)
    psyches: Mapping[str, Psyche] = field(default_factory=dict)
    flows: Mapping[str, Flow] = field(default_factory=dict)
    agents: Mapping[str, AgentBlock] = field(default_factory=dict)
    ensembles: Mapping[str, Ensemble] = field(default_factory=dict)
    daemons: Mapping[str, Daemon] = field(default_factory=dict)


@dataclass(frozen=True)
class World:
    """What the project offers besides its `.axon` files."""

    tools: frozenset[str] = frozenset()
    """Dotted names such as `bank.charge`, or bare ones such as `my_function`."""
    open_namespaces: frozenset[str] = frozenset()
    """Namespaces whose members are not known, so any is accepted."""
    types: frozenset[str] = frozenset()
    production: bool = False
