"""The words that a small local model's reply is made to begin with.

Left alone, such a model guesses at data that it has not seen, or copies its rejected script.
"""

from collections.abc import Mapping

from axon.models.model import ExpectedReply, Message

_PREFILLS: Mapping[ExpectedReply, str] = {
    "any": "",
    "answer": "<script>\n// Plan:",
    "look": "<script>\n// First see what the tools give.\nconsole.log(await",
    "repair": "<script>\n// The fix:",
}


def prefill(message: Message) -> str:
    """How the reply to `message` begins."""
    return _PREFILLS[message.expects]
