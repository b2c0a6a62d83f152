"""`Exposure`, which follows whether a model has been shown anything that could derive from untrusted content."""

from collections.abc import Sequence

from axon.engine.context import RunContext
from axon.engine.conversation import Turn
from axon.engine.trust.labels import first_source
from axon.events import Called, Event, Observed, Rejected, Returned, Untrusted
from axon.position import Position


class Exposure:
    """What the model of one conversation has been shown. Each attribute is a source of untrusted content, or None.

    It reads labels and never text, since a script can encode what it holds in any way.
    """

    def __init__(self, ctx: RunContext) -> None:
        self._ctx = ctx
        self._in_variables: str | None = None
        self._shown: str | None = ctx.source_of_news
        self._has_new_task = False

    def note_task(self) -> None:
        """Notes that the model is given a task. Its prompt may hold whatever the lane has had so far."""
        self._has_new_task = True

    def note_ending(self, events: Sequence[Event]) -> None:
        """Notes that the model is told what an earlier request or run did, and how it ended."""
        self._shown = self._shown or self._in_variables or first_source(events)

    def follow(self, turn: Turn) -> None:
        """Takes in a turn that has just ended."""
        self.take_up(turn)
        ctx = self._ctx
        if turn.script and not ctx.log.labels.source_within(ctx.lane):
            # Its answer may hold a variable of an earlier run, and a strategy may put that into its next task.
            ctx.label_untrusted(ctx.lane / "variables", self._in_variables, "derived")

    def take_up(self, turn: Turn) -> None:
        """Takes in a turn of an earlier request or run."""
        self._has_new_task = False
        for event in turn.events:
            if isinstance(event, Untrusted):
                self._in_variables = self._in_variables or event.source
                if event.at == turn.reply.at:
                    self._shown = self._shown or event.source
        if self._in_variables and _tells_of_values(turn):
            self._shown = self._shown or self._in_variables

    def label_turn(self, at: Position) -> None:
        """Labels the reply that is about to be asked for, unless the model is clean."""
        source = self._shown
        if self._has_new_task:
            source = source or self._ctx.log.labels.source_within(self._ctx.lane)
        self._ctx.label_untrusted(at, source, "steered")


def _tells_of_values(turn: Turn) -> bool:
    """Whether the model may learn anything that a turn's script computed. The compiler's errors tell only of types."""
    if turn.script is None:
        return False
    if isinstance(turn.result, Rejected):
        return True
    if isinstance(turn.result, Observed) and (turn.result.text or turn.result.threw):
        return True
    return any(map(_may_be_listed, turn.events))


def _may_be_listed(event: Event) -> bool:
    """Whether a later prompt may list this call. A compacted conversation lists every effect."""
    if isinstance(event, Called):
        return not event.read_only or event.written is not None
    return isinstance(event, Returned) and event.outcome == "reused"
