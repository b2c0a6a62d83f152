"""Finds the functions, objects and types that a Python file offers, and declares them together."""

import ast
import dataclasses
import enum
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

from axon.errors import ConfigError, ToolDefinitionError
from axon.lang.names import unreserved
from axon.tools.declarations import check_namespace
from axon.tools.marks import is_untrusted, mark_of
from axon.tools.names import needed, type_name
from axon.tools.python.callables import is_callable_object, layers_of, name_of
from axon.tools.python.codec import Codec, Undeclarable
from axon.tools.python.function import AnnotatedFunction
from axon.tools.python.json_schemas import Use, converter_for, json_schemas
from axon.tools.python.modules import import_file, is_from_project
from axon.tools.python.nodes import nodes_in
from axon.tools.tool import Toolbox


def load_file(path: Path, root: Path | None = None) -> Toolbox:
    """Returns the tools and the types of a Python file, in the project at `root`.

    Its functions are in a namespace named after the file, and each of its objects is a namespace of its own.
    """
    if path.stem.startswith("_"):
        return Toolbox()
    if "." in path.stem:
        check_namespace(path.stem, path)
    module = import_file(path, root)
    functions: list[AnnotatedFunction] = []
    types: dict[str, Codec] = {}
    for name, export in _exports(module, path):
        if _is_type(export):
            # A class that JSON cannot carry is an error only where a tool uses it.
            with suppress(Undeclarable):
                codec = Codec(export)
                json_schemas([(codec, "serialization")])
                types[name] = codec
            continue
        if _is_function(export, module):
            functions.append(AnnotatedFunction(f"{_namespace(path.stem, path)}.{name}", export))
            if hasattr(export, "__wrapped__"):  # The methods of a decorator are not tools.
                continue
        for key, method in _methods(export).items():
            functions.append(AnnotatedFunction(f"{_namespace(name, path)}.{key}", method))
    box = _toolbox(functions, types)
    tools = tuple(
        replace(tool, identity=_defined_name(annotated.function, module))
        for tool, annotated in zip(box.tools, functions, strict=True)
    )
    return replace(box, tools=tools)


def _namespace(wanted: str, path: Path) -> str:
    name = unreserved(wanted)
    check_namespace(name, path)
    return name


def _defined_name(function: object, module: ModuleType) -> str | None:
    """Returns `file.function` for a function that has its `def` at the top of this module, and otherwise None."""
    name = getattr(function, "__name__", "")
    if getattr(module, name, None) is function:
        return f"{module.__name__.rpartition('.')[2]}.{name}"
    return None


def tool_name(function: object) -> str:
    """Returns the name by which scripts call a function that a caller has given."""
    name = name_of(function) if callable(function) else None
    if name is None or name == "<lambda>":
        raise ToolDefinitionError(f"{function!r} cannot be a tool. Pass a function made with `def`, which has a name.")
    name = unreserved(name)
    check_namespace(name)
    return name


def from_function(function: Callable[..., object]) -> Toolbox:
    """Returns a toolbox with one function, in no namespace. Output types may name the types that it uses."""
    name = tool_name(function)
    box = _toolbox([AnnotatedFunction(name, function)], {})
    (tool,) = box.tools
    if inspect.ismethod(function):  # Two classes may each have a `send`, and must not share its keys.
        tool = replace(tool, identity=function.__qualname__.rpartition("<locals>.")[2])
    return replace(box, tools=(tool,), types=tool.types)


def load_function(root: Path, source: str) -> Callable[..., typing.Any]:
    """Returns the function that `source` names, such as `strategies.careful`, from src/, src/tools/ or the root."""
    *modules, name = source.split(".")
    if not modules or not all(part.isidentifier() for part in (*modules, name)):
        raise ConfigError(f'"{source}" does not name a function. Write FILE.FUNCTION, such as "strategies.careful".')
    relative = Path(*modules).with_suffix(".py")
    for folder in (root / "src", root / "src" / "tools", root):
        file = folder / relative
        if file.is_file():
            function = getattr(import_file(file, root, error_class=ConfigError), name, None)
            if not callable(function):
                raise ConfigError(f"{file} has no function `{name}`.")
            return typing.cast(Callable[..., typing.Any], function)
    raise ConfigError(f'"{source}" needs a file {relative} in src/, src/tools/ or the root of {root}.')


def _toolbox(functions: Sequence[AnnotatedFunction], types: Mapping[str, Codec]) -> Toolbox:
    # All in one document, so that a class has one name throughout.
    uses: list[Use] = [(codec, "serialization") for codec in types.values()]
    for function in functions:
        uses += function.uses
    try:
        listed, document = json_schemas(uses)
    except Undeclarable as error:
        for function in functions:
            function.check_annotations()
        raise ToolDefinitionError(f"The tools cannot be declared: {error}.") from None

    schemas = iter(listed)  # In the order of `uses`.
    converter = converter_for(document)
    exported = {type_name(name): converter.convert(next(schemas)) for name in types}
    tools = []
    for function in functions:
        own_schemas = list(islice(schemas, len(function.uses)))
        tools.append(function.to_tool(own_schemas, document, converter))
    aliases = {name: f"type {name} = {text};" for name, text in exported.items()}
    declarations = aliases | dict(converter.declarations)
    classes = _computing_classes(uses, types)
    return Toolbox(tuple(tools), types=needed(" ".join(exported), declarations), computing_classes=classes)


def _computing_classes(uses: Sequence[Use], types: Mapping[str, Codec]) -> dict[str, object]:
    """Returns the exported types, and the classes in results, that hold a computed field, by their declared names."""
    candidates = {}
    for codec, direction in uses:
        if direction == "serialization" and codec.has_computed_fields:
            for node in nodes_in(codec.schema):
                if node["type"] in ("model", "dataclass"):
                    with suppress(Undeclarable):
                        candidates[node["cls"].__name__] = Codec(node["cls"])
    candidates.update(types)
    return {type_name(name): codec.annotation for name, codec in candidates.items() if codec.has_computed_fields}


def _exports(module: ModuleType, path: Path) -> Iterator[tuple[str, typing.Any]]:
    """Yields the public names that the file itself binds, other than by importing them, with their values."""
    bound = set(_bound_names(ast.parse(path.read_bytes())))
    listed = getattr(module, "__all__", bound)
    for name, export in list(vars(module).items()):
        if name in bound and name in listed and not name.startswith("_"):
            yield name, export


def _bound_names(node: ast.AST) -> Iterator[str]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield child.name
        elif isinstance(child, ast.Name) and isinstance(child.ctx, ast.Store):
            yield child.id
        else:
            yield from _bound_names(child)


def _is_type(export: object) -> bool:
    if typing.get_origin(export) or type(export).__name__ in ("TypeAliasType", "NewType"):
        return True
    return isinstance(export, type) and (
        dataclasses.is_dataclass(export) or is_typeddict(export) or issubclass(export, BaseModel | enum.Enum | tuple)
    )


def _is_function(export: object, module: ModuleType) -> bool:
    if not callable(export):
        return False
    layers = layers_of(export)
    *outer, inner = layers
    if not (inspect.isfunction(inner) or inspect.ismethod(inner)):
        return False
    if outer and is_callable_object(outer[-1]) and inner == outer[-1].__call__:
        # An object is often a helper, such as a signer or a client. Only a mark says that it is meant as a tool.
        return is_from_project(inner) and any(mark_of(layer) or is_untrusted(layer) for layer in layers)
    return inner.__module__ == module.__name__


def _methods(export: object) -> dict[str, Callable[..., object]]:
    """Returns an object's public methods that the project wrote. A library's client or a logger has none."""
    if isinstance(export, type | enum.Enum):
        return {}
    owners: list[object] = [export]
    if not isinstance(export, SimpleNamespace):
        owners = [cls for cls in type(export).__mro__ if is_from_project(cls)]
    methods = {}
    for owner in owners:
        for name, member in vars(owner).items():
            if not name.startswith("_") and is_from_project(member) and _is_method(member):
                methods[name] = getattr(export, name)
    return methods


def _is_method(member: object) -> bool:
    return isinstance(member, classmethod) or (callable(member) and not isinstance(member, type))
