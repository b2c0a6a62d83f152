"""The sandbox: runs a checked script in Deno, where it can reach nothing but its tools.
A script is a pure function of the messages sent to it, so a capsule can always be rebuilt by replay."""

from axon.capsule.capsule import Capsule, conform
from axon.capsule.messages import (
    Answered,
    Call,
    CallMode,
    Code,
    Finished,
    Limits,
    Misshapen,
    Outcome,
    Progress,
    Settled,
    Threw,
)
from axon.capsule.process import warm

__all__ = [
    "Answered",
    "Call",
    "CallMode",
    "Capsule",
    "Code",
    "Finished",
    "Limits",
    "Misshapen",
    "Outcome",
    "Progress",
    "Settled",
    "Threw",
    "conform",
    "warm",
]
