"""Helpers for testing agents with no network.

`override` gives a project another model, fake tools and a temporary store for the length of a test.
A `ScriptedModel` gives the replies that you wrote, and `answer` and `look` build those replies from scripts.
A `ReplayModel` gives the replies of a `Recording` of a real run.
The compiler, the capsule and the gate stay real.
"""

from axon.testing.fakes import RecordedCall
from axon.testing.overrides import CallLog, override
from axon.testing.recordings import Recording
from axon.testing.replay import ReplayModel
from axon.testing.scripted import ScriptedModel, answer, look
from axon.testing.servers import save_tool_list

__all__ = [
    "CallLog",
    "RecordedCall",
    "Recording",
    "ReplayModel",
    "ScriptedModel",
    "answer",
    "look",
    "override",
    "save_tool_list",
]
