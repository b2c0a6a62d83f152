"""The name under which a run records its Python output type, and by which another process finds that type."""

import ast
import builtins
import pkgutil
import re
from typing import Any

_MADE_AT_RUN_TIME = " (made at run time)"


def spelling_of(annotation: object, *, with_modules: bool = True) -> str:
    """Returns a type as Python would write it, such as `list[shop.models.Reply]`."""
    spelling = repr(annotation)
    if isinstance(annotation, type):
        spelling = f"{annotation.__module__}.{annotation.__qualname__}".removeprefix("builtins.")
    spelling = re.sub(r" at 0x[0-9a-f]+", "", spelling)
    if with_modules:
        return spelling
    return re.sub(r"(?:(?:[^\W\d]\w*|<locals>)\.)+", "", spelling)


def recorded_name(annotation: object) -> str:
    """Returns the name for `find_type`. A type that its spelling does not lead back to gets one that finds nothing."""
    spelling = spelling_of(annotation)
    if find_type(spelling) == annotation:
        return spelling
    return spelling + _MADE_AT_RUN_TIME


def find_type(name: str) -> object | None:
    """Returns the type that `recorded_name` gave this name, or None if this process cannot import it."""
    try:
        found: object = _evaluate(ast.parse(name, mode="eval").body)
    except Exception:  # An import runs the user's code.
        return None
    return found


def _evaluate(node: ast.expr) -> Any:
    match node:
        case ast.Name(name):
            return getattr(builtins, name)
        case ast.Attribute():
            return pkgutil.resolve_name(ast.unparse(node))
        case ast.Subscript(generic, arguments):
            return _evaluate(generic)[_evaluate(arguments)]
        case ast.Tuple(items):
            return tuple(map(_evaluate, items))
        case ast.BinOp(left, ast.BitOr(), right):
            return _evaluate(left) | _evaluate(right)
        case _:
            return ast.literal_eval(node)
