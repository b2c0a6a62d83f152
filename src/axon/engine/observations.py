"""How much of a script's log the model is shown. The journal has the whole log, so no replay depends on this."""

from collections.abc import Callable, Sequence

from axon.capsule.messages import MAX_LOG_CHARACTERS
from axon.engine import prompts

SMALLEST_DEFAULT = 8_000
"""The characters that are shown whatever the window and the budgets. A small window may cut a prompt further."""

_WINDOW_TOKENS_PER_CHARACTER = 4
"""At four characters to a token, one log then takes a sixteenth of the window."""

_SOURCE_FILE_CHARACTERS = 25_000
"""An ordinary source file. It is shown whole if it takes under a fifth of the window, since a cut costs a turn."""

_BUDGET_TOKENS_PER_CHARACTER = 4
"""Each later call pays for a log again. This leaves room for about sixteen."""


def default_size(logs: Sequence[str], window: int, affords: Callable[[int], bool]) -> int:
    """The characters to show of each of these logs. `affords` says whether the budgets have room for so many tokens."""
    for_a_source_file = min(window * 3 // 4, _SOURCE_FILE_CHARACTERS)
    size = min(max(window // _WINDOW_TOKENS_PER_CHARACTER, for_a_source_file), MAX_LOG_CHARACTERS)
    while size > SMALLEST_DEFAULT:
        characters = sum(min(len(log), size) for log in logs)
        if affords(characters * _BUDGET_TOKENS_PER_CHARACTER):
            return size
        size = size * 3 // 4
    return SMALLEST_DEFAULT


def observation(log: str, size: int) -> str:
    """A log as the model is shown it. One that is over `size` loses its middle, and is followed by a note on that."""
    if len(log) <= size:
        return prompts.data("observation", log)
    start, end = prompts.cut_range(log, size)
    note = prompts.fill(
        "log_cut",
        size=size,
        length=len(log),
        lines=log.count("\n") + 1,
        start=start,
        end=end,
        first_line=log.count("\n", 0, start) + 1,
        last_line=log.count("\n", 0, end - 1) + 1,
    )
    return prompts.join(prompts.data("observation", prompts.cut(log, size)), note)
