"""Changes to a script's text that remember where each piece came from."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from axon.typescript.tree import Kind, Node, Tree

Role: TypeAlias = Literal["code", "copy", "no_any", "final", "type"]
"""How to read a diagnostic inside new text. In `code` it is the script's own, and in a `copy` a repeat.
At `no_any` it means that there is an `any`, and in `final` that the answer is not an `Output`.
`type` marks where a type can be read."""


@dataclass(frozen=True)
class Edit:
    start: int
    end: int
    text: str
    role: Role = "code"


def insert(position: int, text: str) -> Edit:
    return Edit(position, position, text)


def blank(node: Node, text: str = "") -> Edit:
    """Takes a node out, and leaves every line where it was."""
    return Edit(node.start, node.end, text + "\n" * node.text.count("\n"))


def without_exports(tree: Tree) -> list[Edit]:
    """`export const result` has one meaning, and so has `export { result }`."""
    return [blank(node, ";") for node in tree.find(Kind.EXPORT, Kind.EXPORT_DECLARATION)]


@dataclass(frozen=True)
class Edited:
    text: str
    pieces: tuple[tuple[int, int, Edit | None], ...]
    """For each stretch of the text: where it starts, where that is in the source, and the edit that made it."""

    def origin(self, position: int) -> tuple[int, Edit | None]:
        start, source, edit = self.pieces[bisect_right(self.pieces, position, key=lambda piece: piece[0]) - 1]
        return (source if edit else source + position - start), edit

    def starts_of(self, role: Role) -> list[int]:
        return [start for start, _, edit in self.pieces if edit and edit.role == role]


def apply(source: str, edits: Iterable[Edit], start: int = 0, end: int | None = None) -> Edited:
    """Edits a stretch of `source`. Insertions at one place keep their order; an edit inside another is dropped."""
    end = len(source) if end is None else end
    texts: list[str] = []
    pieces: list[tuple[int, int, Edit | None]] = []
    done, length = start, 0
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
        if edit.start >= done and edit.end <= end:
            gap = source[done : edit.start]
            texts += [gap, edit.text]
            pieces += [(length, done, None), (length + len(gap), edit.start, edit)]
            done, length = edit.end, length + len(gap) + len(edit.text)
    return Edited("".join([*texts, source[done:end]]), (*pieces, (length, done, None)))


def clean(text: str) -> str:
    """The same text whichever editor saved it."""
    return re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
