"""A conversation with the model: its turns, as they are read back from events, and its saved form."""

import json
from base64 import b64decode
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

from axon.errors import InvalidInput
from axon.events import (
    Answered,
    Attached,
    Checked,
    Continued,
    Event,
    Observed,
    Posed,
    Rejected,
    Replied,
    decode,
    encode,
)
from axon.images import Image, decode_images, encode_images
from axon.models.model import Attachment
from axon.position import Position

MAIN_THREAD = "main"
"""The thread that has the tools. Plans, critiques and the like have threads of their own."""

TurnResult: TypeAlias = Answered | Observed | Rejected
"""How a turn ends: with an answer, with what a look saw, or with a fault to repair."""

TURN_RESULTS: tuple[type[TurnResult], ...] = (Answered, Observed, Rejected)

_FORMAT = 3
_FORMAT_WITHOUT_IMAGES = 2
_STEP_DEPTH = 2
"""The root lane's steps lie at `/attempt/step`."""


class Conversation:
    """A series of requests, each of which sees the earlier ones and their scripts' variables.

    Give the same object to each request, as `conversation=`.
    """

    def __init__(self) -> None:
        self.requests: list[Sequence[Event]] = []
        """The events of each request, oldest first."""
        self.images: dict[str, Image] = {}
        """The images that their tools have returned, by id."""

    def dumps(self) -> str:
        """The conversation as JSON text. The text holds every prompt, script, tool result and image."""
        requests = ",".join(f"[{','.join(map(encode, events))}]" for events in self.requests)
        if not self.images:
            return f'{{"format":{_FORMAT_WITHOUT_IMAGES},"requests":[{requests}]}}\n'
        images = json.dumps(encode_images(self.images.values()))
        return f'{{"format":{_FORMAT},"requests":[{requests}],"images":{images}}}\n'

    @classmethod
    def loads(cls, text: str) -> Self:
        """The conversation that `dumps` gave as `text`. Raises `InvalidInput` for any other text."""
        conversation = cls()
        try:
            saved = json.loads(text)
            if saved["format"] > _FORMAT:
                raise InvalidInput("A newer Axon saved this conversation. Upgrade Axon to read it.")
            for events in filter(None, saved["requests"]):
                conversation.requests.append([decode(event) for event in events])
            conversation.images = {image.id: image for image in decode_images(saved.get("images"))}
        except (ValueError, LookupError, TypeError, RecursionError):
            raise InvalidInput("This is not a conversation that Axon saved.") from None
        return conversation


@dataclass(frozen=True)
class Turn:
    """One reply of the model, and what came of it."""

    reply: Replied
    script: Checked | None
    """The reply's script, if it had one that passed the compiler."""
    result: TurnResult
    events: Sequence[Event]
    """All that happened at the reply's position and below it."""

    @property
    def failed(self) -> bool:
        """Whether a script ran, and did not come to a good end."""
        if self.script is None:
            return False
        if isinstance(self.result, Observed):
            return self.result.threw
        return isinstance(self.result, Rejected)

    @property
    def answered(self) -> bool:
        return isinstance(self.result, Answered)

    @property
    def keeps_variables(self) -> bool:
        """Whether later scripts can use what this turn's script declared."""
        return self.script is not None and not isinstance(self.result, Rejected) and not is_undone(self.result)


def is_undone(result: TurnResult) -> bool:
    """Whether a turn's script left no trace in the capsule, so that a replay need not run it."""
    return isinstance(result, Observed | Rejected) and (result.undone or result.lost)


def first_script(events: Sequence[Event], attempt: Position) -> Checked | None:
    """The first script of an attempt that had the tools."""
    thread = None
    for event in events:
        if not event.at.is_child_of(attempt):
            continue
        if isinstance(event, Posed):
            thread = event.thread
        elif isinstance(event, Checked) and thread == MAIN_THREAD:
            return event
    return None


def main_thread(events: Sequence[Event]) -> Iterator[Posed | Continued | Turn]:
    """The tasks, guidance and turns of a finished request or run. Where an agent retried, those of its last attempt."""
    thread = None
    for at, step in _steps_of_last_attempt(events).items():
        if isinstance(step[0], Posed):
            thread = step[0].thread
        if thread != MAIN_THREAD:
            continue
        for event in step:
            if event.at == at and isinstance(event, Posed | Continued):
                yield event
        if turn := _turn(at, step):
            yield turn


def attachments(events: Sequence[Event]) -> tuple[Attachment, ...]:
    """The files that these events attach, as a model takes them."""
    attached = [event for event in events if isinstance(event, Attached)]
    return tuple(Attachment(event.name, event.media_type, b64decode(event.base64)) for event in attached)


def _steps_of_last_attempt(events: Sequence[Event]) -> dict[Position, list[Event]]:
    attempt = None
    for event in events:
        if isinstance(event, Posed) and event.thread == MAIN_THREAD and event.at.depth == _STEP_DEPTH:
            attempt = event.at.parent
    steps = defaultdict(list)
    for event in events:
        if attempt and event.at.is_below(attempt):
            steps[event.at.cut_to(_STEP_DEPTH)].append(event)
    return steps


def _turn(at: Position, events: Sequence[Event]) -> Turn | None:
    """The turn at a position. None for a step that came to no result."""
    own = {type(event): event for event in events if event.at == at}
    reply = own.get(Replied)
    script = own.get(Checked)
    result = own.get(Answered) or own.get(Observed) or own.get(Rejected)
    if not isinstance(reply, Replied) or not isinstance(result, TurnResult):
        return None
    return Turn(reply, script if isinstance(script, Checked) else None, result, events)
