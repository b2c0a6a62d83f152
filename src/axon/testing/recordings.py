"""`Recording`, which keeps what the model replied in one run, apart from the journal."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, Self

from axon.app import Axon, here
from axon.errors import Conflict, InvalidInput
from axon.events import Accepted, Asked, Breached, Called, Ended, Event, Replied, Started
from axon.journal.chain import Row
from axon.journal.sealing import PLACEHOLDER
from axon.position import Position
from axon.values import digest_of


@dataclass(frozen=True)
class RecordedReply:
    """What the model replied at one position of a run."""

    at: str
    text: str
    ending: Literal["whole", "cut_off", "tool_call"] = "whole"


@dataclass(frozen=True)
class RecordedChild:
    """A call that started an agent, a flow or an `ask`."""

    at: str
    name: str
    digest: str
    """That of its arguments, by which it is found again if parallel calls come in another order."""

    @classmethod
    def of(cls, called: Called) -> Self:
        return cls(str(called.at), called.tool, digest_of(list(called.arguments))[:16])


@dataclass(frozen=True, kw_only=True)
class Recording:
    """The model's replies in one run and in its children, for a `ReplayModel`.

    Get one with `await Recording.of_run(id)`, and keep it beside a test with `save` and `load`.
    """

    name: str
    """What was run."""
    input: Any
    """The run's input as JSON, with any shield's masks."""
    output: Any
    """The run's output as JSON, or None if it had none."""
    replies: Sequence[RecordedReply]
    """The replies, each with its position in the run."""
    children: Sequence[RecordedChild] = ()
    """The calls that started an agent, a flow or an `ask`."""

    @classmethod
    async def of_run(cls, id: str, app: Axon | None = None) -> Self:
        """Reads a finished or parked run from the journal of `app`, or else of the project in the current folder.

        Raises `UnknownRun`, or `Conflict` if the run is still running or a replay would need content that was erased.
        """
        rows = await (app or here).audit(id)
        events = [row.event for row in rows]
        accepted, ended = events[0], events[-1]
        if not isinstance(accepted, Accepted) or not isinstance(ended, Ended):
            raise Conflict(f"Run {id} is still running. Record it once it has finished or parked.")
        for row in rows:
            if lost := _lost_content(row):
                raise Conflict(
                    f"Run {id} cannot be recorded: {lost} is sealed in row {row.seq}, and was erased or is hidden "
                    "because of a shield. Record a run in which no shield stops or masks that content, "
                    "or give the replies to a ScriptedModel."
                )
        inputs = (event.input for event in events if isinstance(event, Started) and event.at.is_root)
        return cls(
            name=accepted.name,
            input=next(inputs, None),
            output=ended.output,
            replies=[*_replies(events), *_verdicts_of_judges(events)],
            children=[RecordedChild.of(event) for event in events if isinstance(event, Called) and event.child],
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the recording to a JSON file, in place of any that is there."""
        file = Path(path)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(asdict(self), indent=2) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Recording":
        """Reads a file that `save` wrote. Raises `InvalidInput` if it is missing, or is no recording."""
        from pydantic import TypeAdapter

        try:
            return TypeAdapter(Recording).validate_python(json.loads(Path(path).read_bytes()))
        except OSError as error:
            raise InvalidInput(f"Cannot read the recording {path}: {error.strerror}.") from None
        except ValueError as error:
            raise InvalidInput(f"{path} is not a recording that `Recording.save` wrote. {error}") from None


def _lost_content(row: Row) -> str | None:
    """What a replay needs of a sealed row whose content cannot be read, if it needs anything."""
    if "sealed" not in row.data or row.sealed is not None:
        return None
    match row.event:
        case Started() as started if started.at.is_root and started.input == PLACEHOLDER:
            return "its input"
        case Replied(spoiled=None):
            return "a reply of the model"
        case _:
            return None


def _replies(events: Sequence[Event]) -> Iterator[RecordedReply]:
    """Yields each reply that the journal has. In place of one that a shield stopped, it has only the shield's words."""
    for event in events:
        match event:
            case Replied(spoiled=None):
                yield RecordedReply(str(event.at), event.text)
            case Replied(spoiled="cut_off" | "starved"):
                yield RecordedReply(str(event.at), "", "cut_off")
            case Replied(spoiled="tool_call"):
                yield RecordedReply(str(event.at), "", "tool_call")


def _verdicts_of_judges(events: Sequence[Event]) -> Iterator[RecordedReply]:
    """A judge's reply is not in the journal, but the breach that it led to is."""
    breached = {event.at for event in events if isinstance(event, Breached)}
    asked: dict[Position, None] = dict.fromkeys(event.at for event in events if isinstance(event, Asked))
    for at in asked:
        if at.name == "judge":
            yield RecordedReply(str(at), "1" if at.parent in breached else "0")
