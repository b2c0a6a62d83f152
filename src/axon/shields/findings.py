"""What a scan is given, and what it gives back."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

from axon.values import Json

if TYPE_CHECKING:
    from axon.shields.grounding import Grounds

Crossing: TypeAlias = Literal["input", "reply", "arguments", "result", "log", "memory_read", "memory_write", "output"]
"""A point at which a value enters or leaves the model's hands, and where a shield can stop it."""

Judge: TypeAlias = Callable[[str, Json], Awaitable[float]]
"""Asks the run's model a question about some data, and gives the probability of a yes."""

CLAIM_CROSSINGS: tuple[Crossing, ...] = ("output", "memory_write")
"""Where the model states things. An invented memory would come back in a later run as evidence."""

RULE_SCANS = ("prompt_injection", "jailbreak", "pii_leak", "data_exfil", "code_injection", "hallucination")
"""The scans that have default rules."""
JUDGE_SCANS = ("toxicity", "bias", "social_engineering", "model_theft", "training_poisoning")
"""The scans that have no rules, and go to the judge unless the project gives them a classifier or a function."""
SCANS = RULE_SCANS + JUDGE_SCANS

REDACTABLE = ("email", "phone", "card", "iban", "national_id", "api_key")
"""The kinds of data that a shield can redact."""

MASK = re.compile(rf"\[(?:{'|'.join(REDACTABLE)}):\d+\]")
"""What stands in for a redacted value, such as `[email:1]`."""


@dataclass(frozen=True)
class Evidence:
    """What a run may base its claims on."""

    given: Sequence[Json] = ()
    """The goal, the input, recalled memories and tool results."""
    computed: Sequence[Json] = ()
    """What scripts logged or answered."""
    scripts: Sequence[str] = ()
    """The model's own scripts, the running one included. Their literals are no evidence."""
    after: Sequence[int] = ()
    """For each of `computed`, how many of `scripts` came before it. If this is empty, all did."""
    pending: Sequence[Json] = ()
    """What the running script has computed. It counts for this scan alone, since the scan may refuse it."""
    grounds: "Grounds | None" = None
    """The indexes that earlier scans have built of this evidence, which has only grown since."""


@dataclass(frozen=True)
class Finding:
    """Why one scan stops a value. The reason is safe to store and show: it never holds the offending text."""

    scan: str
    reason: str
    scanner_failed: bool = False
    """Whether the scan reached no verdict, and stops the value only because it could not clear it."""


@dataclass(frozen=True)
class Detector:
    """The optional tiers of one scan: `[scans.NAME]` in axon.toml."""

    classifier: str | None = None
    """The name of an ONNX text classifier; for `hallucination`, of an entailment model."""
    labels: Sequence[str] = ()
    """The classifier's labels that mean a breach, where their names do not tell."""
    judge: bool = False
    """Whether to ask the run's model about what the other tiers let through."""
    function: Callable[[str], object] | None = None
    """Takes the text and gives a bool or a probability of a breach. It may be async."""
