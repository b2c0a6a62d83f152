"""Writes docs/reference.md from the docstrings of the public API. `make reference` runs it.

Everything is found through a public name and then read from its source, so moving a module does not change the page.
The source is needed since Python keeps neither an attribute's docstring nor the name of a type alias.
"""

import ast
import inspect
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, is_dataclass, replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from types import ModuleType
from typing import is_typeddict

import axon
import axon.events
import axon.models
import axon.testing

PAGE = Path(__file__).parent.parent / "docs" / "reference.md"

LINE_LENGTH = 100
"""A longer signature gets a line for each parameter."""

SPECIAL_METHODS = ("__call__",)
"""The methods that are shown although their names begin with an underscore."""

MADE_BY_AXON = ("Mind",)
"""The classes whose constructors are left out, since only Axon calls them."""

INTERNAL_MEMBERS = ("Axon.project",)
"""The members that are left out, since they serve Axon's own commands and are no part of the API."""

FOR_MODELS = ("Message", "Attachment", "Completion", "Tokens", "ProviderFault", "Price", "Rates")
"""What a subclass of `Model` takes from `axon.models`."""

INTRODUCTION = """\
# Reference

This page lists the Python API and every event. [Concepts](concepts.md) defines the terms that it uses.
`make reference` writes the page from the docstrings, so make any change there.

<!-- fmt:off -->
"""

SHORTCUTS = """\
Each of these functions is the [`Axon`](#class-axonaxon) method of the same name, for the project in the current folder:
"""

EVENTS = """\
The events are frozen dataclasses in `axon.events`. An event's wire name is its `kind` in the audit chain, in the HTTP
API and in a saved conversation.
"""

SUPPORTING_TYPES = """\
The signatures above name these types, which `axon` does not export.
"""


@dataclass(frozen=True)
class Attribute:
    """A field, an instance attribute or a property."""

    name: str
    type: str
    doc: str
    default: str = ""


@dataclass(frozen=True)
class Entry:
    """What the page says of one function, class or type alias."""

    name: str
    doc: str
    signature: str = ""
    note: str = ""
    """A sentence that follows the docstring."""
    attributes: Sequence[Attribute] = ()
    methods: Sequence["Entry"] = ()
    is_marked_as_class: bool = False
    """Its heading starts with "class". Anchors ignore case, so `axon.Run` and `Axon.run` would otherwise share one."""


@dataclass(frozen=True)
class Section:
    """A part of the page, with a heading of its own."""

    title: str
    entries: Sequence[Entry] = ()
    introduction: str = ""


@dataclass
class SourceReader:
    """Reads entries from the source, and notes which other names of Axon their annotations use."""

    mentioned: dict[str, ModuleType] = field(default_factory=dict)
    """Each name that an annotation uses, with the module in which it does."""
    undocumented: list[str] = field(default_factory=list)
    """The public classes, functions, methods and properties that have no docstring."""

    def read(self, name: str, value: object) -> Entry:
        """The entry for a public class or function."""
        if inspect.isclass(value):
            return self.read_class(name, value)
        node, module = definition(value)
        return self._read_function(name, node, module)

    def read_class(self, name: str, cls: type, note: str = "") -> Entry:
        """The entry for a public class, with its constructor, its attributes and its methods."""
        node, module = definition(cls)
        attributes = self._read_fields(node, module)
        methods = []
        signature = ""
        for method_name, method in methods_of(node).items():
            if method_name == "__init__" and is_made_by_callers(cls):
                signature = format_signature(name, self._parameters(method, module))
            elif not is_shown(cls, method_name):
                continue
            elif is_property(method):
                doc = self._docstring(f"{cls.__name__}.{method_name}", method)
                attributes.append(Attribute(method_name, self._annotation(method.returns, module), doc))
            else:
                methods.append(self._read_function(f"{cls.__name__}.{method_name}", method, module))
        doc = self._docstring(name, node)
        return Entry(name, doc, signature=signature, note=note, attributes=attributes, methods=methods)

    def read_supporting_types(self, public: Iterable[str]) -> list[Entry]:
        """The entries for Axon's other types that the entries so far have named, and for those that they name."""
        seen = set(public)
        entries = []
        while unseen := self.mentioned.keys() - seen:
            name = min(unseen)
            seen.add(name)
            entry = self._read_supporting_type(name, self.mentioned[name])
            if entry:
                entries.append(entry)
        return sorted(entries, key=lambda entry: entry.name)

    def _read_supporting_type(self, name: str, module: ModuleType) -> Entry | None:
        """Follows the imports of `name` to its definition. A name from outside Axon has no entry."""
        for statement, doc in with_docstrings(parse(module).body):
            match statement:
                case ast.ImportFrom(module=str(source), names=names) if source.partition(".")[0] == "axon":
                    if name in [alias.name for alias in names]:
                        return self._read_supporting_type(name, sys.modules[source])
                case ast.ClassDef() if statement.name == name:
                    return self._read_supporting_class(statement, module)
                case ast.Assign(targets=[ast.Name(id=target)]) | ast.AnnAssign(target=ast.Name(id=target)):
                    if target == name and not ast.unparse(statement.value).startswith("TypeVar("):
                        return Entry(name, doc, signature=f"{name} = {self._annotation(statement.value, module)}")
        return None

    def _read_supporting_class(self, node: ast.ClassDef, module: ModuleType) -> Entry:
        """Callers read the fields of such a class and do not call its methods, so those are left out."""
        cls = getattr(module, node.name)
        doc = ast.get_docstring(node) or ""
        if not is_dataclass(cls) and not is_typeddict(cls):
            return Entry(node.name, doc)
        bases = [self._annotation(base, module) for base in node.bases]
        notes = [f"It also has the fields of `{base}`." for base in bases if base != "TypedDict"]
        attributes = self._read_fields(node, module)
        for name, method in methods_of(node).items():
            if is_property(method) and not name.startswith("_"):
                annotation = self._annotation(method.returns, module)
                attributes.append(Attribute(name, annotation, ast.get_docstring(method) or ""))
        return Entry(node.name, doc, note=" ".join(notes), attributes=attributes)

    def _read_function(self, name: str, node: ast.FunctionDef, module: ModuleType) -> Entry:
        start = f"def {node.name}"
        if isinstance(node, ast.AsyncFunctionDef):
            start = f"async {start}"
        end = f" -> {self._annotation(node.returns, module)}"
        signature = format_signature(start, self._parameters(node, module), end)
        if "classmethod" in decorators_of(node):
            signature = f"@classmethod\n{signature}"
        return Entry(name, self._docstring(name, node), signature)

    def _read_fields(self, node: ast.ClassDef, module: ModuleType) -> list[Attribute]:
        """The public fields in the class's body, and then the attributes that its constructor sets."""
        attributes = {}
        for statement, doc in with_docstrings(node.body):
            match statement:
                case ast.AnnAssign(target=ast.Name(id=name)) if not name.startswith("_"):
                    annotation = self._annotation(statement.annotation, module)
                    attributes[name] = Attribute(name, annotation, doc, default=source_of(statement.value))
        constructor = methods_of(node).get("__init__")
        if constructor:
            for statement, doc in with_docstrings(constructor.body):
                for name in attributes_set_by(statement):
                    annotation = self._annotation(getattr(statement, "annotation", None), module)
                    attributes.setdefault(name, Attribute(name, annotation, doc))
        return list(attributes.values())

    def _parameters(self, node: ast.FunctionDef, module: ModuleType) -> list[str]:
        """Each parameter as it is written, without `self` or `cls`."""
        arguments = node.args
        positional = [*arguments.posonlyargs, *arguments.args]
        defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults

        def written(argument: ast.arg, default: ast.expr | None = None) -> str:
            text = f"{argument.arg}: {self._annotation(argument.annotation, module)}"
            if default is None:
                return text
            return f"{text} = {default_value(default, module)}"

        pairs = zip(positional, defaults, strict=True)
        parameters = [written(*pair) for pair in pairs if pair[0].arg not in ("self", "cls")]
        if arguments.vararg:
            parameters.append(f"*{written(arguments.vararg)}")
        elif arguments.kwonlyargs:
            parameters.append("*")
        parameters += map(written, arguments.kwonlyargs, arguments.kw_defaults)
        if arguments.kwarg:
            parameters.append(f"**{written(arguments.kwarg)}")
        return parameters

    def _annotation(self, node: ast.expr | None, module: ModuleType) -> str:
        if node is None:
            return ""
        if isinstance(node, ast.Constant) and isinstance(node.value, str):  # A forward reference.
            node = ast.parse(node.value, mode="eval").body
        for part in ast.walk(node):
            if isinstance(part, ast.Name):
                self.mentioned.setdefault(part.id, module)
        return source_of(node)

    def _docstring(self, name: str, node: ast.ClassDef | ast.FunctionDef) -> str:
        doc = ast.get_docstring(node) or ""
        if not doc:
            self.undocumented.append(name)
        return doc


# Reading the source


@cache
def parse(module: ModuleType) -> ast.Module:
    """The syntax tree of a module's source."""
    return ast.parse(inspect.getsource(module))


def definition(value: object) -> tuple[ast.stmt, ModuleType]:
    """The statement that defines a class or a function, and its module. Of several overloads it is the last."""
    module = sys.modules[value.__module__]
    statements = {getattr(statement, "name", None): statement for statement in parse(module).body}
    return statements[value.__name__], module


def methods_of(node: ast.ClassDef) -> dict[str, ast.FunctionDef]:
    """A class's methods by name. An implementation comes after its overloads, and so takes their place."""
    return {method.name: method for method in node.body if isinstance(method, ast.FunctionDef | ast.AsyncFunctionDef)}


def with_docstrings(body: Sequence[ast.stmt]) -> Iterator[tuple[ast.stmt, str]]:
    """Each statement with the string that follows it, which is how an attribute or an alias is documented."""
    for statement, following in pairwise([*body, None]):
        match following:
            case ast.Expr(value=ast.Constant(value=str(doc))):
                yield statement, inspect.cleandoc(doc)
            case _:
                yield statement, ""


def attributes_set_by(statement: ast.stmt) -> Iterator[str]:
    """The public attributes of `self` that a statement assigns to."""
    for node in ast.walk(statement):
        match node:
            case ast.Attribute(value=ast.Name(id="self"), attr=name, ctx=ast.Store()) if not name.startswith("_"):
                yield name


def decorators_of(node: ast.FunctionDef) -> set[str]:
    return {ast.unparse(decorator) for decorator in node.decorator_list}


def is_property(node: ast.FunctionDef) -> bool:
    return not decorators_of(node).isdisjoint(["property", "cached_property"])


def is_shown(cls: type, member: str) -> bool:
    if member.startswith("_"):
        return member in SPECIAL_METHODS
    return f"{cls.__name__}.{member}" not in INTERNAL_MEMBERS


def is_made_by_callers(cls: type) -> bool:
    return cls.__name__ not in MADE_BY_AXON and not issubclass(cls, Exception)


def source_of(node: ast.expr | None) -> str:
    """An expression as text, with the double quotes that the rest of the manual has."""
    if node is None:
        return ""
    text = ast.unparse(node)
    if '"' in text:
        return text
    return text.replace("'", '"')


def default_value(node: ast.expr, module: ModuleType) -> str:
    """A parameter's default. A constant's name would tell the reader nothing, so its value is shown."""
    if isinstance(node, ast.Name) and node.id.isupper():
        node = ast.Constant(getattr(module, node.id))
    return source_of(node)


# The page


def read_sections(reader: SourceReader) -> list[Section]:
    """The page's sections, in order."""
    shortcuts, functions, classes, errors = [], [], [], []
    for name in axon.__all__:
        value = getattr(axon, name)
        if inspect.ismethod(value):
            shortcuts.append(f"[`axon.{name}`](#axon{name})")
        elif not inspect.isclass(value):
            functions.append(reader.read(f"axon.{name}", value))
        elif issubclass(value, Exception):
            note = f"Its base class is `{value.__base__.__name__}`."
            errors.append(reader.read_class(f"axon.{name}", value, note))
        else:
            entry = reader.read_class(f"axon.{name}", value)
            classes.append(replace(entry, is_marked_as_class=True))

    testing = [reader.read(f"axon.testing.{name}", getattr(axon.testing, name)) for name in axon.testing.__all__]
    for_models = [reader.read(f"axon.models.{name}", getattr(axon.models, name)) for name in FOR_MODELS]
    events = [reader.read("Event", axon.events.Event)]
    for wire_name, event_type in axon.events.EVENT_TYPES.items():
        events.append(reader.read_class(event_type.__name__, event_type, f"Its wire name is `{wire_name}`."))

    public = [*axon.__all__, *axon.testing.__all__, *FOR_MODELS, *(event.name for event in events)]
    return [
        Section("Module functions", introduction=SHORTCUTS + ",\n".join(shortcuts) + "."),
        Section("Classes", classes),
        Section("For tools", functions),
        Section("For your own model", for_models),
        Section("Errors", errors),
        Section("Testing", testing),
        Section("Events", events, EVENTS),
        Section("Other types", reader.read_supporting_types(public), SUPPORTING_TYPES),
    ]


def format_signature(start: str, parameters: Sequence[str], end: str = "") -> str:
    line = f"{start}({', '.join(parameters)}){end}"
    if len(line) <= LINE_LENGTH:
        return line
    lines = [f"    {parameter}," for parameter in parameters]
    return "\n".join([f"{start}(", *lines, f"){end}"])


def format_attributes(attributes: Sequence[Attribute]) -> str:
    """A list with an item for each attribute. A docstring's later paragraphs are indented to stay in the item."""
    items = []
    for attribute in attributes:
        declaration = attribute.name
        if attribute.type:
            declaration += f": {attribute.type}"
        if attribute.default:
            declaration += f" = {attribute.default}"
        item = f"- `{declaration}`"
        if attribute.doc:
            item += f". {attribute.doc}"
        items.append("\n".join(line.rstrip() for line in item.replace("\n", "\n  ").splitlines()))
    return "\n".join(items)


def format_entry(entry: Entry, heading: str = "###") -> Iterator[str]:
    """The paragraphs of an entry, of which some may be empty."""
    if entry.is_marked_as_class:
        yield f"{heading} class `{entry.name}`"
    else:
        yield f"{heading} `{entry.name}`"
    if entry.signature:
        yield f"```python\n{entry.signature}\n```"
    yield entry.doc
    yield entry.note
    yield format_attributes(entry.attributes)
    for method in entry.methods:
        yield from format_entry(method, f"{heading}#")


def render() -> str:
    """The text of the page."""
    sections = read_sections(SourceReader())
    links = [f"[{section.title}](#{section.title.lower().replace(' ', '-')})" for section in sections]
    paragraphs = [INTRODUCTION, " ·\n".join(links)]
    for section in sections:
        paragraphs += [f"## {section.title}", section.introduction]
        for entry in section.entries:
            paragraphs += format_entry(entry)
    return "\n\n".join(paragraph.strip() for paragraph in paragraphs if paragraph) + "\n"


def undocumented() -> list[str]:
    """The public classes, functions, methods and properties that have no docstring."""
    reader = SourceReader()
    read_sections(reader)
    return reader.undocumented


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
