"""A script as a model wrote it, and as the compiler's parser read it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from axon.typescript.compiler import Compiler
from axon.typescript.diagnostics import report
from axon.typescript.edits import Edit, apply, clean
from axon.typescript.rules import Fault
from axon.typescript.tree import Kind, SyntaxNode, SyntaxTree, from_units, to_units

_NOT_ONE_EXPRESSION = "template: The interpolation must be one expression, such as `{{ result }}`."
_UNFINISHED = "The script's last statement is not finished."


@dataclass(frozen=True)
class Draft:
    """A script that has not been checked yet."""

    source: str
    expression: str | None = None
    """The template's interpolation. With one, the script is an answer and this is its value."""
    may_look: bool = False
    """Whether the script may be a look, which gives no answer."""


@dataclass(frozen=True)
class CompileErrors:
    """Why a script was rejected, in lines for the model to read."""

    diagnostics: tuple[str, ...]


@dataclass(frozen=True)
class ParsedScript:
    """A script that parses on its own, with the template's expression as its last statement."""

    tree: SyntaxTree
    length: int
    """The length of the script itself, without what was put after it."""
    template: SyntaxNode | None

    @property
    def last_line(self) -> int:
        """The number of the script's last line that is not blank."""
        return self.tree.source[: self.length].rstrip().count("\n") + 1

    @property
    def template_span(self) -> range:
        """Where the template's expression stands in the tree's source. It is empty if there is none."""
        if self.template is None:
            return range(0)
        return range(self.template.start, self.template.end)

    def edited(self, draft: Draft, edits: Sequence[Edit]) -> Draft:
        """Returns the `draft` that this was parsed from, with edits made to its script and its template."""
        draft = replace(draft, source=from_units(apply(self.tree.source, edits, 0, self.length).text))
        if span := self.template_span:
            return replace(draft, expression=from_units(apply(self.tree.source, edits, span.start, span.stop).text))
        return draft

    def reject(self, faults: Sequence[Fault]) -> CompileErrors:
        return CompileErrors(report(faults, self.tree.source, template_at=self.length + 1))


async def parse_script(compiler: Compiler, draft: Draft) -> ParsedScript | CompileErrors:
    """Returns the script parsed, or else its syntax errors."""
    # A `#!` line is a comment only at the very start of a file, where the script will not be.
    source = re.sub("^#!", "//", to_units(clean(draft.source)))
    expression = ""
    if draft.expression is not None:
        expression = f"({clean(draft.expression)}\n);"
    # Only in a module is `await` at the top level read as a keyword.
    tree = await compiler.parse(f"{source}\n;{expression}export {{}}")
    if not tree.broken:
        if not expression:
            return ParsedScript(tree, len(source), template=None)
        if template := _template_at(tree, len(source) + len("\n;")):
            return ParsedScript(tree, len(source), template)

    # What follows a syntax error is mostly its echo, so the first of each line is plenty.
    transpiled = await compiler.transpile(source)
    by_line = {error.line: Fault(error.position, error.text) for error in reversed(transpiled.diagnostics)}
    if by_line:
        return CompileErrors(report(by_line.values(), source))
    if expression:
        return CompileErrors((_NOT_ONE_EXPRESSION,))
    return CompileErrors((_UNFINISHED,))


def _template_at(tree: SyntaxTree, position: int) -> SyntaxNode | None:
    """The expression in the parentheses at `position`, if nothing but `export {}` follows them."""
    statement = next((node for node in tree.statements if node.pos == position), None)
    if statement and statement is tree.statements[-2] and statement.children[0].kind == Kind.PARENTHESES:
        return statement.children[0].children[0]
    return None
