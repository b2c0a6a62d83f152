"""Changes to a script's text that remember where each piece came from."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from axon.typescript.tree import Kind, SyntaxNode, SyntaxTree

Role: TypeAlias = Literal["code", "copy", "no_any", "final", "type"]
"""What it means if the compiler finds an error in an edit's text.

- `code`: the error is the script's own.
- `copy`: it repeats an error in the code that was copied.
- `no_any`: the answer contains `any`.
- `final`: the answer is not an `Output`.
- `type`: nothing. The text marks a place where a type can be read.
"""


@dataclass(frozen=True)
class Edit:
    """A replacement of the source from `start` to `end` by `text`."""

    start: int
    end: int
    text: str
    role: Role = "code"


def insert(position: int, text: str, role: Role = "code") -> Edit:
    """Returns an edit that adds text and removes none."""
    return Edit(position, position, text, role)


def blank(node: SyntaxNode, text: str = "") -> Edit:
    """Returns an edit that puts `text` in place of a node, and leaves every line where it was."""
    return Edit(node.start, node.end, text + "\n" * node.text.count("\n"))


def without_exports(tree: SyntaxTree) -> list[Edit]:
    """Returns the edits that drop each `export`. `export const result` can only mean `const result`."""
    return [blank(node, ";") for node in tree.find(Kind.EXPORT, Kind.EXPORT_DECLARATION)]


class _Piece(NamedTuple):
    """A stretch of an edited text, which an `edit` made or, if that is None, came from the source as it was."""

    start: int
    start_in_source: int
    edit: Edit | None


@dataclass(frozen=True)
class EditedText:
    """A text after its edits, which knows where each of its positions came from."""

    text: str
    pieces: tuple[_Piece, ...]

    def origin(self, position: int) -> tuple[int, Edit | None]:
        """Returns the place in the source that `position` came from, and the edit that it lies in, if any."""
        index = bisect_right(self.pieces, position, key=lambda piece: piece.start) - 1
        piece = self.pieces[index]
        if piece.edit:
            return piece.start_in_source, piece.edit
        return piece.start_in_source + position - piece.start, None

    def starts_of(self, role: Role) -> list[int]:
        """Returns where the text of each edit with this role begins."""
        return [piece.start for piece in self.pieces if piece.edit and piece.edit.role == role]


def apply(source: str, edits: Iterable[Edit], start: int = 0, end: int | None = None) -> EditedText:
    """Edits a stretch of `source`. Insertions at one place keep their order; an edit inside another is dropped."""
    if end is None:
        end = len(source)
    texts: list[str] = []
    pieces: list[_Piece] = []
    read_to = start
    written = 0
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
        if edit.start < read_to or edit.end > end:
            continue
        unchanged = source[read_to : edit.start]
        texts += [unchanged, edit.text]
        pieces += [_Piece(written, read_to, None), _Piece(written + len(unchanged), edit.start, edit)]
        read_to = edit.end
        written += len(unchanged) + len(edit.text)
    texts.append(source[read_to:end])
    pieces.append(_Piece(written, read_to, None))
    return EditedText("".join(texts), tuple(pieces))


def clean(text: str) -> str:
    """Returns the text without a byte order mark and with `\\n` for line ends, whichever editor saved it."""
    return re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
