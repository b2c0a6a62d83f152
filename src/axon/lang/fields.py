"""The fields of each declaration: how one is read, and what the editor says about it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, get_args

from axon.lang import settings as read
from axon.lang.diagnostics import DiagnosticCode, Report, a, one_of
from axon.lang.names import Names
from axon.lang.program import Aggregation, OnBreach, OnStuck, Redaction, Retrieval, Scan, Store, Strategy
from axon.lang.syntax import Block, Field, Operand, Value, Word

Keyed = TypeVar("Keyed", bound=Field | Operand)

CALLABLES = ("tool", "function", "namespace", "flow", "agent")

_REDACTION_SYNONYMS = {
    **dict.fromkeys(("emails", "e_mail", "email_address"), "email"),
    **dict.fromkeys(("phones", "phone_number", "telephone"), "phone"),
    **dict.fromkeys(("cards", "credit_card", "credit_card_number", "card_number"), "card"),
    **dict.fromkeys(("ssn", "social_security_number", "nino"), "national_id"),
    **dict.fromkeys(("api_keys", "apikey", "api_token"), "api_key"),
}


@dataclass(frozen=True)
class Setting:
    read: read.Reader[Any]
    doc: str
    words: tuple[str, ...] = ()
    """Its catalogue."""
    kinds: tuple[str, ...] = ()
    """What it may name."""
    required: bool = False


def _choice(noun: str, words: tuple[str, ...], doc: str) -> Setting:
    return Setting(read.choice(noun, words), doc, words)


def _choices(noun: str, words: tuple[str, ...], doc: str, synonyms: Mapping[str, str] | None = None) -> Setting:
    return Setting(read.several(read.choice(noun, words, synonyms)), doc, words)


def _reference(kind: str, doc: str) -> Setting:
    return Setting(read.reference(kind), doc, kinds=(kind,))


def _tools(doc: str) -> Setting:
    return Setting(read.several(read.reference(*CALLABLES, "ensemble")), doc, kinds=CALLABLES)


def _decay(value: Value, names: Names) -> float | None:
    return None if value == Word("none") else read.period(value, names)


FIELDS: Mapping[str, Mapping[str, Setting]] = {
    "agent": {
        "goal": Setting(read.text, "What the agent is for. It stands verbatim in the prompt and the audit chain."),
        "tools": Setting(read.several(read.grant), "All that the agent may call. The rest is absent.", kinds=CALLABLES),
        "memory": _reference("memory", "The store that the agent reads and writes."),
        "strategy": _choice("strategy", get_args(Strategy), "How the agent works. The default is `react`."),
        "psyche": _reference("psyche", "The Python strategy behind `strategy: custom`."),
        "on_stuck": _choice("stall policy", get_args(OnStuck), "What follows a stall. The default is `escalate`."),
        "shield": _reference("shield", "What scans the agent's inputs and outputs."),
        "return": Setting(read.whole_type, "The answer's type, or TypeScript in quotes.", kinds=("type",)),
        "max_iterations": Setting(read.count, "The cap on the inner loop."),
        "max_tokens": Setting(read.count, "The run's total of tokens. It is never passed."),
        "max_time": Setting(read.duration, "The run's total time, such as `5m`. Parked time does not count."),
        "max_cost": Setting(read.number, "The run's total cost. It is never passed."),
    },
    "tool": {
        "source": Setting(read.function, 'The function, such as "bank.refund".', kinds=("function",), required=True),
        "timeout": Setting(read.period, "How long one call may take, such as `10s`."),
        "risk": _choice("risk", ("destructive",), "`destructive` parks the run until that call is approved."),
        "effects": _choices(
            "known effect", ("read", "repeat"), "`<read>`: it changes nothing. `<repeat>`: every call is meant to run."
        ),
        "once": Setting(read.several(read.label), "The parameters that identify its effect, which then happens once."),
    },
    "memory": {
        "store": _choice("store", get_args(Store), "How long memories last. The default is `persistent`."),
        "retrieval": _choice("kind of retrieval", get_args(Retrieval), "How they are found. The default is `exact`."),
        "decay": Setting(_decay, "The age at which a memory is forgotten, such as `30d`."),
    },
    "persona": {
        "domain": Setting(read.several(read.label), "What the persona knows."),
        "tone": Setting(read.label, "How it writes, such as `precise`."),
        "language": Setting(read.label, 'The language that it answers in, such as "en".'),
        "description": Setting(read.text, "Who it is."),
    },
    "shield": {
        "scan": _choices("scan", get_args(Scan), "What every input and output is scanned for."),
        "on_breach": _choice("breach policy", get_args(OnBreach), "What follows a breach. The default is `halt`."),
        "redact": _choices("kind of secret", get_args(Redaction), "What is masked.", _REDACTION_SYNONYMS),
        "allow_tools": _tools("If given, nothing else may be called."),
        "deny_tools": _tools("What may never be called, by any name. It wins over `allow_tools`."),
        "max_retries": Setting(read.count, "How often `sanitize_and_retry` tries. The default is 2."),
        "confidence_threshold": Setting(read.fraction, "The score that counts as a breach. The default is 0.5."),
        "deflect_message": Setting(read.text, "The answer under `on_breach: deflect`."),
    },
    "psyche": {"source": Setting(read.python_function, 'The strategy, such as "strategies.careful".', required=True)},
    "ensemble": {
        "agents": Setting(
            read.several(read.reference("agent"), distinct=False), "The members.", kinds=("agent",), required=True
        ),
        "aggregation": _choice(
            "way to aggregate", get_args(Aggregation), "How votes count. The default is `majority`."
        ),
        "weights": Setting(read.several(read.number, distinct=False), "Each member's weight, under `weighted`."),
        "quorum": Setting(read.number, "The votes, or the weight, that an answer needs: more than half."),
    },
}

STEP_FIELDS = {
    "ask": "The question for the model. `${…}` puts a value into it.",
    "given": "The data that the question is about.",
    "output": "The type of the step's result, or TypeScript in quotes.",
}


def distinct(fields: Iterable[Keyed], report: Report) -> Iterator[Keyed]:
    """The first field of each name."""
    seen: dict[str, Keyed] = {}
    for field in fields:
        if (first := seen.setdefault(field.key, field)) is field:
            yield field
        else:
            hint = f"the first is on line {first.span.line}; keep one"
            report.error(DiagnosticCode.TWICE, field.span, f"`{field.key}` is given twice", hint)


def refuse_field(field: Field | Operand, kind: str, known: Iterable[str], report: Report) -> None:
    hint = report.suggest(field.key, known, f"it takes {one_of(known)}")
    report.error(DiagnosticCode.UNKNOWN_FIELD, field.span, f"{a(kind)} has no field `{field.key}`", hint)


def read_fields(block: Block, names: Names) -> dict[str, Any]:
    """The values of the block's sound fields."""
    known, values = FIELDS[block.kind], {}
    for field in distinct(block.fields, names.report):
        if field.key not in known:
            refuse_field(field, block.kind, known, names.report)
        elif (value := known[field.key].read(field.value, names)) is not None:
            values[field.key] = value
    given = {field.key for field in block.fields}
    for key, setting in known.items():
        # An unknown field is most likely this one, misspelt.
        if setting.required and key not in given and given <= known.keys() and not block.damaged:
            hint = f"name {setting.doc[0].lower()}{setting.doc[1:-1]}"
            names.report.error(DiagnosticCode.MISSING_FIELD, block.span, f"`{block.name}` needs `{key}:`", hint)
    return values


def find_field(block: Block, key: str) -> Field | None:
    return next((field for field in block.fields if field.key == key), None)
