"""The text that a stream shows its reader: the answer as the model writes it, with no script and no reasoning."""

import re
from collections.abc import Callable
from functools import partial

from axon.engine.replies import without_reasoning
from axon.events import Text, Withdrawn
from axon.position import ROOT, Position

_REASONING_OPENERS = ("<", "[think]", "◁")
_END_OF_TAG = re.compile(r"(?:think|thinking|thought|message\|)[>\]▷]", re.IGNORECASE)
_LONGEST_MARK = 24
_MARK = re.compile(
    r"""<[^\s\d=] | \[TOOL_CALLS | (?:print\()?default_api | \bto=\w
      | (?P<fence>```+|~~~+)[ \t]*(?P<language>[^`\s]{0,12})\s""",
    re.VERBOSE | re.IGNORECASE,
)
_UNFINISHED_MARK = re.compile(
    r"""\s*(?: < | ``? | ~~? | (?:```+|~~~+)[ \t]*[^`\s]{0,12} | \[[A-Z_]{0,10}
             | print\(\w{0,11} | \n[a-z_]{1,10} | to= )?\Z""",
    re.VERBOSE,
)
_CALL_LANGUAGES = ("", "ts", "typescript", "js", "javascript", "json", "tool_code")
"""A block in one of these may be a script, or a call of a tool in a provider's own format."""


class ReaderText:
    """The text that a reader has been shown of the answer. Each change is given to `emit` as an event."""

    def __init__(self, emit: Callable[[Text | Withdrawn], None]) -> None:
        self._emit = emit
        self._pieces: list[str] = []
        self.at = ROOT
        """The position of the reply that the text is from."""

    @property
    def text(self) -> str:
        """All that stands of it."""
        return "".join(self._pieces)

    def open_reply(self, at: Position) -> Callable[[str], None]:
        """Returns what takes the pieces of a new reply. The text of any earlier one is withdrawn."""
        self.withdraw()
        return ProseFilter(partial(self._append, at)).feed

    def _append(self, at: Position, piece: str) -> None:
        if piece:
            self.at = at
            self._pieces.append(piece)
            self._emit(Text(at, piece))

    def replace(self, text: str, at: Position | None = None) -> None:
        """Makes `text` the whole text. What was shown is withdrawn, unless `text` goes on from it."""
        shown = self.text
        if shown and text.startswith(shown) and at in (None, self.at):
            self._append(self.at, text[len(shown) :])
            return
        self.withdraw()
        self._append(at or ROOT, text)

    def withdraw(self) -> None:
        """Takes back what was shown, since it has turned out not to be the answer."""
        if self._pieces:
            self._pieces = []
            self._emit(Text(self.at, "\n\n"))  # For a reader who cannot be made to unsee it, it ends a paragraph.
            self._emit(Withdrawn(self.at))

    def end_with(self, output: object) -> None:
        """Makes the text agree with how the work has ended. Only an output that is text is shown."""
        if isinstance(output, str):
            self.replace(output)
        else:
            self.withdraw()


class ProseFilter:
    """A filter over the pieces of one reply. It passes them on up to the first thing that may be markup.

    What follows is for `ReaderText.end_with`, once the whole reply has been read.
    """

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show
        self._unshown = ""
        self._has_begun = False
        self._may_skip_reasoning = True
        self._is_in_fence = False
        self._has_stopped = False

    def feed(self, piece: str) -> None:
        """Takes the next piece of the reply."""
        if self._has_stopped:
            return
        self._unshown += piece
        if self._has_begun or self._begin(len(piece)):
            self._show_up_to_markup()

    def _begin(self, new: int) -> bool:
        """Drops the space and the reasoning that the reply opens with. Returns whether its prose has begun."""
        text = self._unshown = self._unshown.lstrip()
        start = text[:_LONGEST_MARK].lower()
        if any(start.startswith(opener) or opener.startswith(start) for opener in _REASONING_OPENERS):
            if not (self._may_skip_reasoning and _END_OF_TAG.search(text[-new - _LONGEST_MARK :])):
                return False
            unread = f"{text}."  # Reasoning that has not ended would take the full stop with it.
            rest = without_reasoning(unread)
            if rest in ("", unread):
                return False
            self._may_skip_reasoning = False
            self._unshown = rest[:-1]
            return self._begin(0)
        # JSON may be a call of a tool, in a provider's own format.
        self._has_stopped = re.match(r"\{|\[\s*(?:\{|\w+[.(])", text) is not None
        self._has_begun = not self._has_stopped and re.fullmatch(r"\[\s*\w*", text) is None
        return self._has_begun

    def _show_up_to_markup(self) -> None:
        text = self._unshown
        checked = 0
        for mark in _MARK.finditer(text):
            if not self._is_harmless_fence(mark):
                self._has_stopped = True
                self._show(text[: mark.start()].rstrip())
                return
            self._is_in_fence = not self._is_in_fence
            checked = mark.end() - 1
        unfinished = _UNFINISHED_MARK.search(text, max(checked, len(text.rstrip()) - _LONGEST_MARK))
        assert unfinished, "it matches the empty end of any text"
        self._unshown = text[unfinished.start() :]
        self._show(text[: unfinished.start()])

    def _is_harmless_fence(self, mark: re.Match[str]) -> bool:
        """Whether the mark closes a block of code, or opens one that cannot hold a call."""
        if not mark["fence"]:
            return False
        return self._is_in_fence or mark["language"].lower() not in _CALL_LANGUAGES
