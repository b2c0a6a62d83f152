"""Output types, checked before a model is called."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from axon.cache import LruCache
from axon.errors import OutputTypeError
from axon.typescript.bindings import declared
from axon.typescript.compiler import Compiler, run
from axon.typescript.connection import CompilerFailed
from axon.typescript.diagnostics import explain, report
from axon.typescript.edits import apply, blank, clean, without_exports
from axon.typescript.program import CompilerProgram
from axon.typescript.rules import Fault, escapes
from axon.typescript.scope import SCRIPT_FILE, Scope, load
from axon.typescript.shape import Shape, dump
from axon.typescript.shape import load as load_shape
from axon.typescript.shape_reader import NotJson, shape_of
from axon.typescript.spelling import as_declarations, as_json_schema, as_typescript
from axon.typescript.tree import Kind, SyntaxTree, from_units, to_units
from axon.values import Json

MAX_TYPE_CHARS = 200_000

_MAX_COMPARED_PARTS = 1_000
"""To compare a larger shape with its type could take more of the compiler's time than a job has."""

_DECLARATIONS = (Kind.TYPE_ALIAS, Kind.INTERFACE, Kind.ENUM)
_CODE = (
    *(Kind.CALL, Kind.NEW, Kind.TAGGED_TEMPLATE, Kind.AWAIT, Kind.DELETE, Kind.EQUALS),
    *(Kind.BLOCK, Kind.ARROW_FUNCTION, Kind.CLASS_EXPRESSION),
)
_ONLY_TYPES = "An output type holds no code: give one type expression, or `type`, `interface` and `enum` declarations."


@dataclass(frozen=True)
class OutputDeclarations:
    """An output type as statements that declare `Output`, whether it was written so or as one expression."""

    code: str = ""
    mentions: frozenset[str] = frozenset()
    enums: tuple[tuple[str, str], ...] = ()
    """The name and source of each enum, which a script also needs at run time."""
    definitions: tuple[str, ...] = ()
    """Other ways to write `Output`: what stands after `type Output =`, and so on if that is an alias too."""


@dataclass(frozen=True)
class Contract:
    """An output type that compiles and that JSON can carry."""

    text: str
    """The type as the user wrote it."""
    shape: str
    """The compiler's view of it: a `Shape`, as JSON."""
    declarations: OutputDeclarations
    is_structural: bool
    """Whether the shape is all that the compiler asks of a literal. For a brand or an enum of strings, it does not."""


_contracts: LruCache[tuple[str, str], Contract] = LruCache(256)
_declarations: LruCache[str, OutputDeclarations] = LruCache(256)


async def contract(text: str, scope: Scope) -> Contract:
    """Compiles the output type `text`. Raises `OutputTypeError` unless it compiles in `scope` and JSON can carry it."""
    if len(text) > MAX_TYPE_CHARS:
        raise OutputTypeError(f"The output type has {len(text):,} characters. The limit is {MAX_TYPE_CHARS:,}.")
    if not clean(text).strip():
        raise OutputTypeError("The output type is empty. Give a TypeScript type, such as `{ count: number }`.")
    key = text, scope.declarations
    if cached := _contracts.get(key):
        return cached
    try:
        return _contracts.put(key, await run(partial(_compile, text, scope)))
    except (NotJson, CompilerFailed) as error:
        raise OutputTypeError(f"The output type cannot be used. {error}") from None


def spelled_out(contract: Contract) -> str:
    """Returns the type as TypeScript that names nothing outside itself."""
    return as_typescript(load_shape(contract.shape))


def json_schema(contract: Contract) -> dict[str, Json]:
    """Returns the type as JSON Schema."""
    return as_json_schema(load_shape(contract.shape))


async def _declarations_of(compiler: Compiler, text: str) -> OutputDeclarations:
    """Parses the output type `text`. Raises `OutputTypeError` if it holds anything but types, or lacks `Output`."""
    return _declarations.get(text) or _declarations.put(text, await _read(compiler, text))


async def _compile(text: str, scope: Scope, compiler: Compiler) -> Contract:
    output = await _declarations_of(compiler, text)
    loaded = await load(compiler, scope)
    opening = to_units(loaded.imports(output.mentions)) + "{"
    file = f"{opening}{output.code}\n;__axonType<Output>().is}}"
    async with loaded.program.revised(SCRIPT_FILE, file) as program:
        if found := await program.diagnostics(SCRIPT_FILE):
            faults = [Fault(one.position - len(opening), explain(one, Scope())) for one in found]
            raise _invalid(output.code, faults)
        root = await program.type_at(SCRIPT_FILE, file.rindex("is"))
        shape = await shape_of(program, root, "Output")
    is_structural = len(shape) <= _MAX_COMPARED_PARTS and await _accepts(loaded.program, opening + output.code, shape)
    return Contract(text, dump(shape), declarations=output, is_structural=is_structural)


async def _accepts(program: CompilerProgram, declared: str, shape: Shape) -> bool:
    """Whether the shape, written out as a type, is assignable to the `Output` that the open block `declared` has."""
    written_out = f"{to_units(as_declarations(shape))}\n;__axonType<Output>().is satisfies __axonOutput"
    file = f"{declared}\n;type __axonOutput = Output; {{{written_out}}}}}"
    async with program.revised(SCRIPT_FILE, file) as revised:
        return not await revised.diagnostics(SCRIPT_FILE)


async def _read(compiler: Compiler, text: str) -> OutputDeclarations:
    tree = await compiler.parse(clean(text))
    is_expression = not any(statement.kind in _DECLARATIONS for statement in tree.statements)
    if is_expression:
        tree = await compiler.parse(f"type Output = {clean(text)}")
    if tree.broken and (found := (await compiler.transpile(tree.source)).diagnostics):
        raise _invalid(tree.source, [Fault(found[0].position, found[0].text)])
    if faults := [*escapes(tree), *_code_in(tree)]:
        raise _invalid(tree.source, faults)
    if "Output" not in (name.name for name in declared(tree)):
        raise OutputTypeError("The output type's declarations do not name their target. Add `type Output = …`.")
    edits = [*without_exports(tree), *map(blank, tree.find(Kind.DECLARE))]
    enums = tuple(
        (name.name, apply(tree.source, edits, enum.start, enum.end).text)
        for enum in tree.find(Kind.ENUM)
        if (name := enum.get("name"))
    )
    return OutputDeclarations(apply(tree.source, edits).text, tree.identifiers, enums, _definitions(tree))


def _definitions(tree: SyntaxTree) -> tuple[str, ...]:
    aliases = {}
    for alias in tree.find(Kind.TYPE_ALIAS):
        name_or_parameters, definition = alias.children[-2:]
        if name_or_parameters.name:
            aliases[name_or_parameters.name] = definition.text
    definitions = ["Output"]
    while definitions[-1] in aliases:
        definitions.append(aliases.pop(definitions[-1]))
    return tuple(map(from_units, definitions[1:]))


def _code_in(tree: SyntaxTree) -> Iterator[Fault]:
    harmless = (*_DECLARATIONS, Kind.EMPTY_STATEMENT, Kind.EXPORT_DECLARATION)
    strays = [node for node in tree.statements if node.kind not in harmless]
    return (Fault(node.start, _ONLY_TYPES) for node in [*strays, *tree.find(*_CODE)])


def _invalid(source: str, faults: Iterable[Fault]) -> OutputTypeError:
    return OutputTypeError("\n".join(["The output type does not compile:", *report(faults, source)]))
