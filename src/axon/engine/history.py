"""Reads the conversation of a finished request or run back out of its events."""

from base64 import b64decode
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from axon.events import Answered, Attached, Checked, Continued, Event, Observed, Posed, Rejected, Replied
from axon.models.model import Attachment

MAIN = "main"
"""The thread that has the tools. Plans, critiques and the like have threads of their own."""


@dataclass(frozen=True)
class Turn:
    reply: Replied
    script: Checked | None
    verdict: Answered | Observed | Rejected
    events: Sequence[Event]

    @property
    def failed(self) -> bool:
        """Whether a script ran, and did not come to a good end."""
        if self.script is None:
            return False
        return isinstance(self.verdict, Rejected) or (isinstance(self.verdict, Observed) and self.verdict.threw)

    @property
    def answered(self) -> bool:
        return isinstance(self.verdict, Answered)

    @property
    def keeps_variables(self) -> bool:
        return self.script is not None and not isinstance(self.verdict, Rejected) and not is_undone(self.verdict)


def is_undone(verdict: Answered | Observed | Rejected) -> bool:
    """Whether its script left no trace in the capsule, so that a replay need not run it."""
    return isinstance(verdict, Observed | Rejected) and (verdict.undone or verdict.lost)


def first_script(events: Sequence[Event], attempt: str) -> Checked | None:
    """The first script that had the tools, among the events of the attempt at that position."""
    thread = None
    for event in events:
        if event.at.rpartition("/")[0] != attempt:
            continue
        if isinstance(event, Posed):
            thread = event.thread
        elif isinstance(event, Checked) and thread == MAIN:
            return event
    return None


def _turn(at: str, events: Sequence[Event]) -> Turn | None:
    """None for a step that came to no verdict."""
    own = {type(event): event for event in events if event.at == at}
    reply, script = own.get(Replied), own.get(Checked)
    verdict = own.get(Answered) or own.get(Observed) or own.get(Rejected)
    if not isinstance(reply, Replied) or not isinstance(verdict, Answered | Observed | Rejected):
        return None
    return Turn(reply, script if isinstance(script, Checked) else None, verdict, events)


def main_thread(events: Sequence[Event]) -> Iterator[Posed | Continued | Turn]:
    """The last attempt's, where an agent retried."""
    tasks = [e for e in events if isinstance(e, Posed) and e.thread == MAIN and e.at.count("/") == 2]
    attempt = tasks[-1].at.rpartition("/")[0] if tasks else None
    steps = defaultdict(list)
    for event in events:
        if event.at.startswith(f"{attempt}/"):
            steps["/".join(event.at.split("/")[:3])].append(event)
    thread = None
    for at, step in steps.items():
        if isinstance(step[0], Posed):
            thread = step[0].thread
        if thread == MAIN:
            yield from (event for event in step if event.at == at and isinstance(event, Posed | Continued))
            if turn := _turn(at, step):
                yield turn


def attachments(events: Sequence[Event]) -> tuple[Attachment, ...]:
    return tuple(Attachment(e.name, e.media_type, b64decode(e.base64)) for e in events if isinstance(e, Attached))
