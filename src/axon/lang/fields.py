"""The fields of each kind of block: how a value is read, and what the editor says about it.

To add a field, such as a new budget `max_calls` for an agent:

1. Add a row to `FIELDS`, under the block's keyword, with a reader from `axon.lang.readers`.
2. Add an attribute of the same name, with its default, to the block's class in `axon.lang.program`.
3. Describe the field in `docs/language.md`, under the block's heading. A test fails until it is there.

The parser, the formatter and the language server need no change, and the runtime finds the value in that attribute.
`tool`, `psyche` and `ensemble` blocks are built attribute by attribute, so for those also pass the value on, in
`axon.lang.checker` or `axon.lang.ensembles`. A rule that ties two fields together belongs there too.
An attribute with another name than its field, as `destructive` is for `risk`, also needs a line in `axon.lsp.lookup`.

This package only reads a budget. To enforce one, also add it to `axon.usage.Budgets`, and pass it on where
`axon.agents` makes an agent's `Budgets` from its declaration.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, get_args

from axon.lang import readers as read
from axon.lang.diagnostics import DiagnosticCode, Report, one_of, with_article
from axon.lang.names import SymbolTable
from axon.lang.program import Aggregation, OnBreach, OnStuck, Redaction, Retrieval, Scan, Store, Strategy, Trust
from axon.lang.syntax import Block, ExpressionField, Field, Value, Word

Keyed = TypeVar("Keyed", bound=Field | ExpressionField)


_REDACTION_SYNONYMS = {
    **dict.fromkeys(("emails", "e_mail", "email_address"), "email"),
    **dict.fromkeys(("phones", "phone_number", "telephone"), "phone"),
    **dict.fromkeys(("cards", "credit_card", "credit_card_number", "card_number"), "card"),
    **dict.fromkeys(("ssn", "social_security_number", "nino"), "national_id"),
    **dict.fromkeys(("api_keys", "apikey", "api_token"), "api_key"),
}


@dataclass(frozen=True)
class FieldSpec:
    """What one field of a block takes."""

    read: read.Reader[Any]
    doc: str
    """What the editor shows about the field."""
    words: tuple[str, ...] = ()
    """The words that the value is chosen from, for the editor to offer."""
    kinds: tuple[str, ...] = ()
    """The kinds of thing that the value may name, for the editor to offer."""
    hint_if_missing: str | None = None
    """Set for a field that the block must have."""


def _choice(noun: str, words: tuple[str, ...], doc: str) -> FieldSpec:
    return FieldSpec(read.choice(noun, words), doc, words)


def _choices(noun: str, words: tuple[str, ...], doc: str, synonyms: Mapping[str, str] | None = None) -> FieldSpec:
    return FieldSpec(read.several(read.choice(noun, words, synonyms)), doc, words)


def _reference(kind: str, doc: str) -> FieldSpec:
    return FieldSpec(read.reference(kind), doc, kinds=(kind,))


def _tools(doc: str) -> FieldSpec:
    return FieldSpec(read.several(read.reference(*read.TOOL_KINDS, "ensemble")), doc, kinds=read.TOOL_KINDS)


def _decay(value: Value, names: SymbolTable) -> float | None:
    if value == Word("none"):
        return None
    return read.nonzero_duration(value, names)


FIELDS: Mapping[str, Mapping[str, FieldSpec]] = {
    "agent": {
        "goal": FieldSpec(read.text, "What the agent is for. It stands verbatim in the prompt and the audit chain."),
        "tools": FieldSpec(
            read.several(read.target), "All that the agent may call. The rest is absent.", kinds=read.TOOL_KINDS
        ),
        "memory": _reference("memory", "The store that the agent reads and writes."),
        "strategy": _choice("strategy", get_args(Strategy), "How the agent works. The default is `react`."),
        "psyche": _reference("psyche", "The Python strategy behind `strategy: custom`."),
        "on_stuck": _choice("stall policy", get_args(OnStuck), "What follows a stall. The default is `escalate`."),
        "shield": _reference("shield", "What scans the agent's inputs and outputs."),
        "return": FieldSpec(read.output_type, "The answer's type, or TypeScript in quotes.", kinds=("type",)),
        "max_iterations": FieldSpec(read.count, "The cap on the inner loop."),
        "max_tokens": FieldSpec(read.count, "The run's total of tokens. It is never passed."),
        "max_time": FieldSpec(read.duration, "The run's total time, such as `5m`. Parked time does not count."),
        "max_cost": FieldSpec(read.number, "The run's total cost. It is never passed."),
        "model": FieldSpec(read.model, 'Its model: a name from axon.toml, or "PROVIDER:MODEL".'),
        "ask_model": FieldSpec(read.model, "The model for its scripts' `ask` and its shield's judge."),
        "trust": _choice("trust mark", get_args(Trust), "`untrusted`: a stranger may have written its input."),
    },
    "tool": {
        "source": FieldSpec(
            read.function,
            'The function, such as "bank.refund".',
            kinds=("function",),
            hint_if_missing='name the function, such as "bank.refund"',
        ),
        "timeout": FieldSpec(read.nonzero_duration, "How long one call may take, such as `10s`."),
        "risk": _choice("risk", ("destructive",), "`destructive` parks the run until that call is approved."),
        "approve_when": FieldSpec(
            read.rule, "The calls that wait for an approval, such as `amount > 100 or total(amount) > 500`."
        ),
        "expires": FieldSpec(read.nonzero_duration, "How long a call waits for its approval, such as `3d`."),
        "effects": _choices(
            "known effect", ("read", "repeat"), "`<read>`: it changes nothing. `<repeat>`: every call is meant to run."
        ),
        "once": FieldSpec(
            read.several(read.word_or_text), "The parameters that identify its effect, which then happens once."
        ),
        "trust": _choice("trust mark", get_args(Trust), "`untrusted`: a stranger may have written its results."),
        "free": FieldSpec(read.several(read.word_or_text), "The parameters that untrusted content may fill."),
    },
    "memory": {
        "store": _choice("store", get_args(Store), "How long memories last. The default is `persistent`."),
        "retrieval": _choice("kind of retrieval", get_args(Retrieval), "How they are found. The default is `exact`."),
        "decay": FieldSpec(_decay, "The age at which a memory is forgotten, such as `30d`."),
    },
    "persona": {
        "domain": FieldSpec(read.several(read.word_or_text), "What the persona knows."),
        "tone": FieldSpec(read.word_or_text, "How it writes, such as `precise`."),
        "language": FieldSpec(read.word_or_text, 'The language that it answers in, such as "en".'),
        "description": FieldSpec(read.text, "Who it is."),
    },
    "shield": {
        "scan": _choices("scan", get_args(Scan), "What every input and output is scanned for."),
        "on_breach": _choice("breach policy", get_args(OnBreach), "What follows a breach. The default is `halt`."),
        "allow": _choices("kind of secret", get_args(Redaction), "What `pii_leak` passes.", _REDACTION_SYNONYMS),
        "redact": _choices("kind of secret", get_args(Redaction), "What is masked.", _REDACTION_SYNONYMS),
        "reveal": _tools("The tools that get the real value in place of a mask."),
        "allow_tools": _tools("If given, nothing else may be called."),
        "deny_tools": _tools("What may never be called, by any name. It wins over `allow_tools`."),
        "max_retries": FieldSpec(read.count, "How often `sanitize_and_retry` tries. The default is 2."),
        "confidence_threshold": FieldSpec(read.fraction, "The score that counts as a breach. The default is 0.5."),
        "deflect_message": FieldSpec(read.text, "The answer under `on_breach: deflect`."),
    },
    "flow": {"shield": _reference("shield", "What scans the flow's input, its steps and its output.")},
    "psyche": {
        "source": FieldSpec(
            read.python_function,
            'The strategy, such as "strategies.careful".',
            hint_if_missing='name the strategy, such as "strategies.careful"',
        )
    },
    "ensemble": {
        "agents": FieldSpec(
            read.several(read.reference("agent"), distinct=False),
            "The members.",
            kinds=("agent",),
            hint_if_missing="name the members",
        ),
        "aggregation": _choice(
            "way to aggregate", get_args(Aggregation), "How votes count. The default is `majority`."
        ),
        "weights": FieldSpec(read.several(read.number, distinct=False), "Each member's weight, under `weighted`."),
        "quorum": FieldSpec(read.number, "The votes, or the weight, that an answer needs: more than half."),
    },
}
"""Every field, by the block's keyword and then by its key. `type` and `daemon` have no fixed fields."""

STEP_FIELDS = {
    "ask": "The question for the model. `${…}` puts a value into it.",
    "given": "The data that the question is about.",
    "output": "The type of the step's result, or TypeScript in quotes.",
    "model": 'The model that is asked: a name from axon.toml, or "PROVIDER:MODEL".',
}
"""What the editor shows about each field of a step. `axon.lang.flows` reads their values."""


def distinct(fields: Iterable[Keyed], report: Report) -> Iterator[Keyed]:
    """Yields the first field of each name, and reports the others."""
    seen: dict[str, Keyed] = {}
    for field in fields:
        first = seen.setdefault(field.key, field)
        if first is field:
            yield field
        else:
            hint = f"the first is on line {first.span.line}; keep one"
            report.error(DiagnosticCode.TWICE, field.span, f"`{field.key}` is given twice", hint)


def report_unknown_field(field: Field | ExpressionField, kind: str, known: Iterable[str], report: Report) -> None:
    """Reports that a block of this `kind` has no such field, and suggests one of the `known` keys."""
    hint = report.suggest(field.key, known, f"it takes {one_of(known)}")
    report.error(DiagnosticCode.UNKNOWN_FIELD, field.span, f"{with_article(kind)} has no field `{field.key}`", hint)


def read_fields(block: Block, names: SymbolTable) -> dict[str, Any]:
    """Returns the values of the block's sound fields by key, and reports the faulty and the missing ones."""
    specs = FIELDS[block.kind]
    values = {}
    for field in distinct(block.fields, names.report):
        if field.key not in specs:
            report_unknown_field(field, block.kind, specs, names.report)
        elif (value := specs[field.key].read(field.value, names)) is not None:
            values[field.key] = value

    given = {field.key for field in block.fields}
    # An unknown field is most likely the missing one, misspelt.
    if given <= specs.keys() and not block.damaged:
        for key, spec in specs.items():
            if spec.hint_if_missing and key not in given:
                message = f"`{block.name}` needs `{key}:`"
                names.report.error(DiagnosticCode.MISSING_FIELD, block.span, message, spec.hint_if_missing)
    return values


def find_field(block: Block, key: str) -> Field | None:
    """Returns the block's first field with this key, if it has one."""
    return next((field for field in block.fields if field.key == key), None)
