"""A model that gives the replies of recorded runs."""

import os
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from axon.engine.call_site import current_call_site
from axon.engine.log import EventLog
from axon.errors import ModelError
from axon.events import Called
from axon.models.model import Completion, Message
from axon.position import ROOT, Position
from axon.testing.recordings import RecordedChild, RecordedReply, Recording
from axon.testing.scripted import ScriptedModel


class ReplayModel(ScriptedModel):
    """A `ScriptedModel` that gives the replies of recorded runs: the first recording to the first run, and so on.

    Each recording is a `Recording`, or the path of a saved one. A reply is chosen by its position in the run, so
    neither a change to a prompt nor the order in which parallel calls end upsets it.
    A call for which the recording has no reply raises `ModelError`, which fails the run.

    As a context manager, it raises `AssertionError` if the `with` block ends normally while replies are left.
    """

    def __init__(self, *recordings: Recording | str | os.PathLike[str]) -> None:
        super().__init__()
        self._replays = [_Replay(_loaded(recording)) for recording in recordings]
        self._unclaimed = deque(self._replays)
        self._by_run: dict[str, _Replay] = {}

    def _replies_left(self) -> Sequence[object]:
        return [reply.text for replay in self._replays for reply in replay.unused.values()]

    def _next_completion(self, messages: Sequence[Message], max_output: int | None) -> Completion:
        site = current_call_site.get()
        if not site.ctx.is_run:
            raise ModelError("A ReplayModel answers runs, and this is a request. Fake the tool that makes it.")
        run = site.ctx.mode.id
        if run not in self._by_run:
            if not self._unclaimed:
                raise ModelError("The ReplayModel has no recording left for this run. Give it one for each run.")
            self._by_run[run] = self._unclaimed.popleft()
        reply = self._by_run[run].reply_at(site.at, site.ctx.log)
        if reply is None:
            raise ModelError(
                f"The recording has no reply at {site.at}. Either the run has taken another path, or a shield stopped "
                f"that reply and the journal never had it. The model was last told:\n{messages[-1].text[-2000:]}"
            )
        completion = self._completion(reply.text, messages, max_output)
        cut_off = completion.cut_off or reply.ending == "cut_off"
        return replace(completion, cut_off=cut_off, called_tool=reply.ending == "tool_call")


class _Replay:
    """One recording, as one run uses it.

    A script numbers its calls as it makes them, and that order can depend on which earlier call ended first.
    So each child of the run is paired with a recorded one by its name and its arguments, before its number.
    """

    def __init__(self, recording: Recording) -> None:
        self._replies = {reply.at: reply for reply in recording.replies}
        self.unused = dict(self._replies)
        self._unpaired = list(recording.children)
        self._pairs: dict[Position, Position | None] = {ROOT: ROOT}

    def reply_at(self, at: Position, log: EventLog) -> RecordedReply | None:
        """Returns the reply for the model call at this position of the new run."""
        recorded_at = self._recorded_position(at, log)
        if recorded_at is None:
            return None
        self.unused.pop(recorded_at, None)
        return self._replies.get(recorded_at)

    def _recorded_position(self, at: Position, log: EventLog) -> Position | None:
        if at in self._pairs:
            return self._pairs[at]
        parent = self._recorded_position(at.parent, log)
        if parent is None:
            return None
        called = log.find(Called, at)
        if called is None or not called.child:
            return parent / at.name
        self._pairs[at] = self._pair(RecordedChild.of(called), parent / at.name)
        return self._pairs[at]

    def _pair(self, new: RecordedChild, expected: Position) -> Position | None:
        """Takes the recorded sibling that is most like a new child. A fake may have changed all its arguments."""
        siblings = [
            each for each in self._unpaired if each.name == new.name and Position(each.at).parent == expected.parent
        ]
        if not siblings:
            return None
        best = max(siblings, key=lambda each: (each.digest == new.digest, each.at == expected))
        self._unpaired = [each for each in self._unpaired if each.at != best.at]
        return Position(best.at)


def _loaded(recording: Recording | str | os.PathLike[str]) -> Recording:
    if isinstance(recording, Recording):
        return recording
    return Recording.load(recording)
