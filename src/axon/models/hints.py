"""What the engine knows of the reply that a message needs. A model may steer its reply by this, or ignore it."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

AnswerKind: TypeAlias = Literal["answer", "reading", "records"]
"""The kinds of reply that answer from what a tool has given."""

ExpectedReply: TypeAlias = Literal[
    "any", "unfenced", "prose", "value", "look", "look_at_each", AnswerKind, "choice", "repair", "restart"
]
"""The kind of reply that suits a message.

- `any`: prose or a script.
- `unfenced`: the same, where there are tools. A script in a fence would not be run.
- `prose`: prose alone.
- `value`: a typed answer, with no tools.
- `look`: a script that logs what one of the `unseen_tools` gives. These are then all read-only.
- `look_at_each`: the same for each of them. These have no parameters.
- `answer`: a script that gives a typed answer, or looks further.
- `reading`: the same, just after a tool has given a text.
- `records`: the same, just after a tool has given a few records with prose in them.
- `choice`: the same, after the model has named the one of the `sources` that has the task's data.
- `repair`: the same, in place of a reply that failed.
- `restart`: the same, after a repair has failed too.
"""


@dataclass(frozen=True)
class Hints:
    """What a small model needs beside a message, and a larger one does not."""

    text: str | None = None
    """What to show in place of the message's text. It has more examples, or says the task again."""
    shape: str | None = None
    """The type of the answer, as `axon.typescript.shape.load` reads it."""
    tools: tuple[str, ...] = ()
    """The tools that the model has been shown."""
    unseen_tools: tuple[str, ...] = ()
    """The tools whose results the model should see before it writes code for them."""
    acting_tools: tuple[str, ...] = ()
    """The tools that may have an effect."""
    sources: tuple[tuple[str, AnswerKind], ...] = ()
    """Each tool that the first look called, with the kind of reply that suits its result."""
    names: tuple[str, ...] = ()
    """The short lists of names, such as those of files, that the last script was given."""
    variables: tuple[str, ...] = ()
    """The variables that hold results of calls which would be held back if they were made again."""


NO_HINTS = Hints()
