"""Tests for agents, with no network.
A scripted model gives the replies; the compiler, the capsule and the tools stay real."""

from axon.testing.scripted import ScriptedModel, answer, look

__all__ = ["ScriptedModel", "answer", "look"]
