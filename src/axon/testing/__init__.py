"""Helpers for testing agents with no network.

A `ScriptedModel` gives the replies that you wrote, and `answer` and `look` build those replies from scripts.
The compiler, the capsule and the tools stay real.
"""

from axon.testing.scripted import ScriptedModel, answer, look

__all__ = ["ScriptedModel", "answer", "look"]
