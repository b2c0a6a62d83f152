"""The comments in a source file, which its syntax tree leaves out."""

import re
from dataclasses import dataclass

from axon.typescript.tree import TEXT_LITERALS, Kind, SyntaxNode, SyntaxTree, from_units

_COMMENT = re.compile(r"//[^\n\r]*|/\*.*?\*/", re.DOTALL)
_HOLDERS = (Kind.VARIABLE, Kind.PROPERTY, Kind.PROPERTY_ASSIGNMENT)


@dataclass(frozen=True)
class Comment:
    """One comment in a tool file, and where it stands."""

    text: str
    """With its delimiters."""
    path: str
    line: int
    position: int

    @property
    def is_doc(self) -> bool:
        """Whether it is a doc comment, `/** … */`."""
        return self.text.startswith("/**")


def all_comments(path: str, tree: SyntaxTree) -> list[Comment]:
    """Returns every comment in a file. What looks like one inside a string or a regular expression is none."""
    comments: list[Comment] = []
    start = 0
    for literal in sorted(tree.find(*TEXT_LITERALS), key=lambda node: node.pos):
        comments += _between(path, tree.source, start, literal.start)
        start = literal.end
    return comments + _between(path, tree.source, start, len(tree.source))


def comments_before(path: str, declaration: SyntaxNode) -> list[Comment]:
    """Returns the comments that lead a declaration. One that ends the line of the code above belongs to that code."""
    declaration = _documented(declaration)
    start = declaration.pos
    comments = _between(path, declaration.source, start, declaration.start)
    if start == 0 or "\n" not in declaration.source[start : declaration.start]:
        return comments
    return [comment for comment in comments if "\n" in declaration.source[start : comment.position]]


def _documented(declaration: SyntaxNode) -> SyntaxNode:
    """The node that a declaration's comments stand before: for `const f = () => {}`, the whole statement."""
    parent = next(declaration.ancestors(), declaration)
    if declaration.kind in (Kind.ARROW_FUNCTION, Kind.FUNCTION_EXPRESSION) and parent.kind in _HOLDERS:
        return _documented(parent)
    if parent.kind == Kind.VARIABLE_LIST and parent.children[0].children[0] is declaration:
        return next(parent.ancestors())
    return declaration


def _between(path: str, source: str, start: int, end: int) -> list[Comment]:
    comments = []
    for found in _COMMENT.finditer(source, start, end):
        line = source.count("\n", 0, found.start()) + 1
        comments.append(Comment(from_units(found[0]), path, line, found.start()))
    return comments
