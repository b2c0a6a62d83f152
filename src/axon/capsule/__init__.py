"""The sandbox, which runs a checked script in Deno, where it can reach nothing but its tools.

A script is a pure function of the messages sent to it, so a capsule can always be rebuilt by replay.
capsule.py keeps those messages, process.py sends them to Deno, and host.js receives them there.
services.js lends Deno's parsers to the capsules. The other JavaScript files run inside each capsule.
"""

from axon.capsule.capsule import Capsule, conform
from axon.capsule.messages import (
    CallMode,
    Finished,
    Fired,
    Misshapen,
    Outcome,
    Progress,
    ScriptCall,
    ScriptCode,
    ScriptLimits,
    ScriptValue,
    Settled,
    Threw,
    Timer,
)
from axon.capsule.process import warm
from axon.capsule.script_text import may_change_globals, outer_names

__all__ = [
    "CallMode",
    "Capsule",
    "Finished",
    "Fired",
    "Misshapen",
    "Outcome",
    "Progress",
    "ScriptCall",
    "ScriptCode",
    "ScriptLimits",
    "ScriptValue",
    "Settled",
    "Threw",
    "Timer",
    "conform",
    "may_change_globals",
    "outer_names",
    "warm",
]
