"""Tells a model what to write in place of its type assertions. The compiler has passed each line that it is given."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from axon.typescript.assertions import Assertion, Rewrite, removal, rewrites
from axon.typescript.diagnostics import MAX_DIAGNOSTICS
from axon.typescript.edits import Edit, apply
from axon.typescript.rules import Fault

Trial: TypeAlias = Callable[[list[Edit]], Awaitable[tuple[str, ...]]]
"""Gives the compiler's errors for the script with these edits made, and with its other assertions allowed."""

_MAX_LINE_CHARS = 450
_CONTEXT_CHARS = 40
_IN_GENERAL = "Remove it, and give a value that has the type. `parse<T>(value)` checks a value whose type is not known."


@dataclass(frozen=True)
class Repair:
    """The rewrites that do without a script's assertions. An assertion that none was found for is left out."""

    rewrites: dict[Assertion, Rewrite]
    errors: tuple[str, ...]
    """What else is wrong with the script, once it is rewritten."""

    @property
    def edits(self) -> list[Edit]:
        return [edit for rewrite in self.rewrites.values() for edit in rewrite.edits]


async def find_repair(assertions: Sequence[Assertion], trial: Trial) -> Repair:
    """Rewrites one assertion after another, each in the first way that adds no error."""
    if len(assertions) > MAX_DIAGNOSTICS:
        removed = Repair({assertion: removal(assertion) for assertion in assertions}, errors=())
        if not await trial(removed.edits):
            return removed
    repair = Repair({}, await trial([]))
    for assertion in assertions[:MAX_DIAGNOSTICS]:
        repair = await _extended(repair, assertion, trial)
    return repair


async def _extended(repair: Repair, assertion: Assertion, trial: Trial) -> Repair:
    """The repair with a rewrite of one more assertion, if there is one that adds no error."""
    options = []
    for rewrite in rewrites(assertion):
        errors = await trial([*repair.edits, *(rewrite.proof or rewrite.edits)])
        if set(errors) <= set(repair.errors):
            options.append(Repair({**repair.rewrites, assertion: rewrite}, errors))
        if not errors:
            break
    return min(options, key=lambda option: len(option.errors), default=repair)


def advice(assertions: Sequence[Assertion], repair: Repair, source: str, template: range) -> Iterator[Fault]:
    """Yields a fault for each line to rewrite, and for each assertion with no rewrite.

    `template` is where the template's expression stands in `source`.
    """
    for assertion in assertions:
        if assertion not in repair.rewrites:
            yield Fault(assertion.type.start, f"{assertion.name} is not allowed. {_IN_GENERAL}")
    for passage in _passages(repair, source, template):
        rewritten = apply(source, repair.edits, passage.start, passage.end).text.strip()
        written = source[passage.start : passage.end].strip()
        if passage.start in template:
            instruction = f"Write this in its place: {{{{ {rewritten} }}}}"
        elif not _is_whole_lines(passage, source):
            instruction = f"Replace `{written}` with `{rewritten}`."
        elif more_lines := written.count("\n"):
            instruction = f"Write this in place of the line and the next {more_lines}: {rewritten}"
        else:
            instruction = f"Write the line as: {rewritten}"
        yield Fault(passage.start, f"{passage.assertion.name} is not allowed. {instruction}")


@dataclass
class _Passage:
    """A stretch of the script that one message gives anew, and the first assertion that changes it."""

    start: int
    end: int
    assertion: Assertion


def _passages(repair: Repair, source: str, template: range) -> list[_Passage]:
    around_edits = [
        _Passage(*_surroundings(edit, source, template), assertion)
        for assertion, rewrite in repair.rewrites.items()
        for edit in rewrite.edits
    ]
    merged: list[_Passage] = []
    for passage in sorted(around_edits, key=lambda passage: passage.start):
        if merged and passage.start <= merged[-1].end:
            merged[-1].end = max(merged[-1].end, passage.end)
        else:
            merged.append(passage)
    return merged


def _surroundings(edit: Edit, source: str, template: range) -> tuple[int, int]:
    """The template or the lines that an edit touches. Of a long line, only what stands near the edit."""
    if template and edit.start >= template.start:
        return template.start, template.stop
    start = source.rfind("\n", 0, edit.start) + 1
    end = source.index("\n", edit.end)
    if end - start <= _MAX_LINE_CHARS:
        return start, end
    return max(start, edit.start - _CONTEXT_CHARS), min(end, edit.end + _CONTEXT_CHARS)


def _is_whole_lines(passage: _Passage, source: str) -> bool:
    starts_a_line = passage.start == 0 or source[passage.start - 1] == "\n"
    return starts_a_line and source[passage.end] == "\n"
