"""The sandbox: runs a checked script in Deno, where it can reach nothing but its tools.
A script is a pure function of the messages sent to it, so a capsule can always be rebuilt by replay."""

from axon.capsule.capsule import Capsule, conform
from axon.capsule.messages import (
    CallMode,
    Finished,
    Misshapen,
    Outcome,
    Progress,
    ScriptCall,
    ScriptCode,
    ScriptLimits,
    ScriptValue,
    Settled,
    Threw,
)
from axon.capsule.process import warm

__all__ = [
    "CallMode",
    "Capsule",
    "Finished",
    "Misshapen",
    "Outcome",
    "Progress",
    "ScriptCall",
    "ScriptCode",
    "ScriptLimits",
    "ScriptValue",
    "Settled",
    "Threw",
    "conform",
    "warm",
]
