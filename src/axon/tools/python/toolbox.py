"""Finds the functions, objects and types that a Python file offers, and declares them together."""

import ast
import dataclasses
import enum
import functools
import inspect
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from types import ModuleType, SimpleNamespace

from pydantic import BaseModel
from typing_extensions import is_typeddict

from axon.errors import ProjectError
from axon.tools.declarations import check_namespace
from axon.tools.names import needed, type_name
from axon.tools.python.function import Function
from axon.tools.python.modules import import_file, is_from_project
from axon.tools.python.types import Codec, Direction, Undeclarable, converter_for, json_schemas
from axon.tools.tool import Toolbox


def load_file(path: Path, root: Path | None = None) -> Toolbox:
    """The functions of a file, in a namespace named after it; its objects, each a namespace; and its types."""
    if path.stem.startswith("_"):
        return Toolbox()
    if "." in path.stem:
        check_namespace(path.stem, path)
    module = import_file(path, root)
    functions: list[Function] = []
    types: dict[str, Codec] = {}
    for name, thing in _exports(module, path):
        if _is_type(thing):
            # A class that JSON cannot carry is an error only where a tool uses it.
            with suppress(Undeclarable):
                json_schemas([(codec := Codec(thing), "serialization")])
                types[name] = codec
        elif _is_function(thing, module):
            check_namespace(path.stem, path)
            functions.append(Function(f"{path.stem}.{name}", thing))
        elif methods := _methods(thing):
            check_namespace(name, path)
            functions += (Function(f"{name}.{key}", method) for key, method in methods.items())
    box = _toolbox(functions, types)
    return replace(box, tools=tuple(replace(tool, identity=_defined_name(tool.origin, module)) for tool in box.tools))


def _defined_name(function: object, module: ModuleType) -> str | None:
    """`file.function`, for a function that has its `def` at the top of this module."""
    name = getattr(function, "__name__", "")
    if getattr(module, name, None) is function:
        return f"{module.__name__.rpartition('.')[2]}.{name}"
    return None


def from_function(function: Callable[..., object]) -> Toolbox:
    """A function as a tool with no namespace. The types that it uses are in scope for output types."""
    name = getattr(function.func if isinstance(function, functools.partial) else function, "__name__", "<lambda>")
    if not callable(function) or name == "<lambda>":
        raise ProjectError(f"{function!r} cannot be a tool. Pass a function made with `def`, which has a name.")
    check_namespace(name)
    (tool,) = _toolbox([Function(name, function)], {}).tools
    if inspect.ismethod(function):  # Two classes may each have a `send`, and must not share its keys.
        tool = replace(tool, identity=function.__qualname__.rpartition("<locals>.")[2])
    return Toolbox((tool,), tool.types)


def load_function(root: Path, source: str) -> Callable[..., typing.Any]:
    """The function that `source` names, such as `strategies.careful`, from src/, src/tools/ or the root."""
    *modules, name = source.split(".")
    if not modules or not all(part.isidentifier() for part in (*modules, name)):
        raise ProjectError(f'"{source}" does not name a function. Write FILE.FUNCTION, such as "strategies.careful".')
    relative = Path(*modules).with_suffix(".py")
    for folder in (root / "src", root / "src" / "tools", root):
        if (file := folder / relative).is_file():
            function = getattr(import_file(file, root), name, None)
            if not callable(function):
                raise ProjectError(f"{file} has no function `{name}`.")
            return typing.cast(Callable[..., typing.Any], function)
    raise ProjectError(f'"{source}" needs a file {relative} in src/, src/tools/ or the root of {root}.')


def _toolbox(functions: Sequence[Function], types: Mapping[str, Codec]) -> Toolbox:
    # All in one document, so that a class has one name throughout.
    uses: list[tuple[Codec, Direction]] = [(codec, "serialization") for codec in types.values()]
    try:
        listed, document = json_schemas([*uses, *(use for function in functions for use in function.uses)])
    except Undeclarable as error:
        for function in functions:
            function.blame()
        raise ProjectError(f"The tools cannot be declared: {error}.") from None

    schemas, converter = iter(listed), converter_for(document)
    exported = {type_name(name): converter.convert(next(schemas)) for name in types}
    tools = tuple(f.tool(list(islice(schemas, len(f.uses))), document, converter) for f in functions)
    aliases = {name: f"type {name} = {text};" for name, text in exported.items()}
    return Toolbox(tools, needed(" ".join(exported), aliases | dict(converter.declarations)))


def _exports(module: ModuleType, path: Path) -> Iterator[tuple[str, typing.Any]]:
    """The public names that the file itself binds, other than by importing them."""
    bound = set(_bound_names(ast.parse(path.read_bytes())))
    listed = getattr(module, "__all__", bound)
    for name, thing in list(vars(module).items()):
        if name in bound and name in listed and not name.startswith("_"):
            yield name, thing


def _bound_names(node: ast.AST) -> Iterator[str]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield child.name
        elif isinstance(child, ast.Name) and isinstance(child.ctx, ast.Store):
            yield child.id
        else:
            yield from _bound_names(child)


def _is_type(thing: object) -> bool:
    if typing.get_origin(thing) or type(thing).__name__ in ("TypeAliasType", "NewType"):
        return True
    return isinstance(thing, type) and (
        dataclasses.is_dataclass(thing) or is_typeddict(thing) or issubclass(thing, BaseModel | enum.Enum | tuple)
    )


def _is_function(thing: object, module: ModuleType) -> bool:
    if not callable(thing):
        return False
    inner = inspect.unwrap(thing.func if isinstance(thing, functools.partial) else thing)
    return (inspect.isfunction(inner) or inspect.ismethod(inner)) and inner.__module__ == module.__name__


def _methods(thing: object) -> dict[str, Callable[..., object]]:
    """Only what the project wrote: a library's client or a logger at the top of a file is no tool."""
    if isinstance(thing, type | enum.Enum):
        return {}
    owners = [thing] if isinstance(thing, SimpleNamespace) else filter(is_from_project, type(thing).__mro__)
    return {
        name: getattr(thing, name)
        for owner in owners
        for name, member in vars(owner).items()
        if not name.startswith("_")
        and is_from_project(member)
        and (isinstance(member, classmethod) or (callable(member) and not isinstance(member, type)))
    }
