"""How a local model's reply is held to Axon's format: the words that it begins with, and a grammar for the rest.

Left alone, a small model guesses at data that it has not seen, breaks the format, or copies its rejected script.
The only call that is ever forced on it is that of a read-only tool, which has no effect.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from axon.models.hints import ExpectedReply
from axon.models.local.script_grammar import (
    END_GRAMMAR,
    PROSE_GRAMMAR,
    READING_LEAD,
    RECORDS_LEAD,
    UNFENCED_GRAMMAR,
    answer_grammar,
    choice_grammar,
    look_grammar,
    records_grammar,
    value_grammar,
)
from axon.models.model import Message
from axon.typescript import shape


@dataclass(frozen=True)
class _Comments:
    """The comments that a script begins with."""

    lead: str
    """The first words of the first comment, if it has one before the kind of task."""
    has_plan: bool


_COMMENTS: Mapping[ExpectedReply, _Comments] = {
    "answer": _Comments("", has_plan=True),
    "reading": _Comments(READING_LEAD, has_plan=True),
    "records": _Comments(RECORDS_LEAD, has_plan=True),
    "choice": _Comments("// The data for this task is in", has_plan=True),
    "repair": _Comments("// The fix:", has_plan=False),
    "restart": _Comments("// That failed twice. A simpler way is", has_plan=True),
}

_FIXED_GRAMMARS: Mapping[ExpectedReply, str] = {
    "unfenced": UNFENCED_GRAMMAR,
    "prose": PROSE_GRAMMAR,
    "look_at_each": END_GRAMMAR,
}


def text_of(message: Message) -> str:
    """What the model is shown of a message."""
    return message.hints.text or message.text


def opening_for(message: Message) -> str:
    """The words that the reply to `message` is made to begin with. There are none where it may be prose."""
    hints = message.hints
    if message.expects == "look" and hints.unseen_tools:
        return "<script>\nconsole.log(await"
    if message.expects == "look_at_each":
        return f"<script>\n{_logs_of(hints.unseen_tools)}"
    if message.expects == "value" and hints.shape:
        return "<script>\nconst result ="
    if message.expects in _COMMENTS and hints.shape:
        return f"<script>\n{_COMMENTS[message.expects].lead}"
    return ""


def grammar_for(message: Message) -> str:
    """The grammar of what follows the opening. It is empty where the reply is free."""
    hints = message.hints
    if message.expects in _FIXED_GRAMMARS:
        return _FIXED_GRAMMARS[message.expects]
    if message.expects == "look" and hints.unseen_tools:
        return look_grammar(hints.unseen_tools)
    if message.expects == "value" and hints.shape:
        return value_grammar(shape.load(hints.shape))
    if message.expects == "records" and hints.shape:
        return records_grammar(hints, shape.load(hints.shape))
    if message.expects == "choice" and hints.shape:
        return choice_grammar(hints, shape.load(hints.shape))
    comments = _COMMENTS.get(message.expects)
    if comments is None or hints.shape is None:
        return ""
    return answer_grammar(hints, shape.load(hints.shape), has_lead=bool(comments.lead), has_plan=comments.has_plan)


def _logs_of(tools: Sequence[str]) -> str:
    """The lines that log what each tool gives. Where there are several, each log begins with its tool's name."""
    if len(tools) == 1:
        return f"console.log(await {tools[0]}())\n"
    return "".join(f'console.log("{tool}:", await {tool}())\n' for tool in tools)
