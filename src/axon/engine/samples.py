"""`Samples`, which shows the model some of the data that its script failed on."""

from collections import Counter
from collections.abc import Iterator

from axon.engine import prompts
from axon.engine.call_reports import spelled
from axon.engine.catalogue import ASK
from axon.engine.conversation import Turn
from axon.events import Called, Returned, Untrusted
from axon.position import Position

MAX_SAMPLES = 4
MAX_SAMPLES_OF_A_TOOL = 2
SAMPLE_CHARACTERS = 600


class Samples:
    """The samples of one conversation. Each is shown once.

    A sample is a result as the journal has it, so the shields have scanned and masked it.
    """

    def __init__(self) -> None:
        self._shown: set[str] = set()
        self._has_untrusted = False

    def follow(self, turn: Turn) -> None:
        """Takes in a turn that has just ended. Once there is untrusted content, any result may quote it."""
        self._has_untrusted |= any(isinstance(event, Untrusted) for event in turn.events)

    def after_failure(self, turn: Turn) -> str:
        """What the last read-only calls of a failed script gave, or nothing if there is nothing new to show."""
        if self._has_untrusted:
            return ""
        lines: list[str] = []
        counts = Counter[str]()
        for call, result in _reads_latest_first(turn):
            if len(lines) == MAX_SAMPLES:
                break
            counts[call.tool] += 1
            if counts[call.tool] > MAX_SAMPLES_OF_A_TOOL:
                continue
            value = prompts.cut(prompts.text(result.value), SAMPLE_CHARACTERS)
            line = f"{spelled(call.tool, call.arguments)} -> {value}"
            if line not in self._shown:
                self._shown.add(line)
                lines.insert(0, line)
        if not lines:
            return ""
        return prompts.fill("samples", samples=prompts.data("samples", "\n".join(lines)))


def _reads_latest_first(turn: Turn) -> Iterator[tuple[Called, Returned]]:
    """The script's own read-only calls that gave a value. The results of its effects are listed with those effects."""
    reads: dict[Position, Called] = {
        event.at: event
        for event in turn.events
        if isinstance(event, Called) and event.read_only and event.tool != ASK and event.at.is_child_of(turn.reply.at)
    }
    for event in reversed(turn.events):
        if isinstance(event, Returned) and event.outcome == "ok" and event.at in reads:
            yield reads[event.at], event
