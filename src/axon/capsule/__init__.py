"""The sandbox, which runs a checked script in Deno, where it can reach nothing but its tools.

A script is a pure function of the messages sent to it, so a capsule can always be rebuilt by replay.
capsule.py keeps those messages, process.py sends them to Deno, and host.js receives them there.
The other JavaScript files run inside each capsule.
"""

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
