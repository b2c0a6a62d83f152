"""Checks a script before it runs."""

import asyncio
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from axon.background import pipes
from axon.typescript import probes, rules
from axon.typescript.bindings import declaration, declared, is_constant, is_value
from axon.typescript.compiler import Compiler, CompilerFailed, Diagnostic, Program, run
from axon.typescript.diagnostics import HAS_ANY, explain, report
from axon.typescript.edits import Edit, apply, clean, insert
from axon.typescript.emit import emit
from axon.typescript.kept import Kept, needed, nest
from axon.typescript.kept import load as load_kept
from axon.typescript.output import Contract, Declarations, declarations
from axon.typescript.probes import TypedCall
from axon.typescript.rules import Fault
from axon.typescript.scope import SCRIPT_FILE, Loaded, Scope, load
from axon.typescript.shape import NotJson, dump, shape_of
from axon.typescript.spelling import as_typescript
from axon.typescript.tree import Kind, Node, Tree, from_units, to_units

MAX_SCRIPT_CHARS = 1_000_000

_NO_RESULT = "The script defines no `result`. Put the answer in it, at the top level: `const result = …`."
_NOT_ONE_EXPRESSION = "template: The interpolation must be one expression, such as `{{ result }}`."
_NO_SUCH_PROPERTY = 2339


@dataclass(frozen=True)
class Draft:
    source: str
    expression: str | None = None
    """The template's interpolation. With one, the script is an answer and this is its value."""
    may_look: bool = False


@dataclass(frozen=True)
class CompiledScript:
    source: str
    js: str
    """The body of a strict async function. An answer ends with `__answer(…)`."""
    variables: tuple[str, ...]
    lines: tuple[int, ...]
    """For each line of `js`, the line of `source`."""
    kept: str
    """Pass this to later checks, and they see the variables with their types."""
    answers: bool


@dataclass(frozen=True)
class CompileErrors:
    diagnostics: tuple[str, ...]


async def check(
    draft: Draft, scope: Scope, contract: Contract | None, kept: Sequence[str] = ()
) -> CompiledScript | CompileErrors:
    """With no `contract`, an answer may be any value, and may rest on assertions and `any`."""
    size = len(draft.source) + len(draft.expression or "")
    if size > MAX_SCRIPT_CHARS:
        return CompileErrors((f"The script has {size:,} characters. The limit is {MAX_SCRIPT_CHARS:,}.",))
    try:
        return await run(partial(_check, draft, scope, contract, [load_kept(one) for one in kept]))
    except CompilerFailed as error:
        return CompileErrors((f"{error} Write a shorter script, with simpler types.",))


def warm() -> None:
    """Starts the compiler and has it read its library. A failure will show in the first real check."""
    pipes.submit(run(partial(load, scope=Scope())))


@dataclass(frozen=True)
class _Parsed:
    """A script that stands on its own, with the template's expression as its last statement."""

    tree: Tree
    length: int
    template: Node | None

    def reject(self, faults: Sequence[Fault]) -> CompileErrors:
        return CompileErrors(report(faults, self.tree.source, self.length + 1))


async def _check(
    draft: Draft, scope: Scope, contract: Contract | None, earlier: list[Kept], compiler: Compiler
) -> CompiledScript | CompileErrors:
    parsed = await _parse(compiler, draft)
    if isinstance(parsed, CompileErrors):
        return parsed
    tree, template = parsed.tree, parsed.template
    has_result = probes.answer_variable(tree, None) is not None
    answers = template is not None or not draft.may_look or (has_result and not _logs(tree))

    refusals = [*rules.escapes(tree), *rules.ambient(tree), *rules.rounded_integers(tree)]
    refusals += rules.claims(tree) if contract else ()
    refusals += () if answers else rules.shadows(tree, scope.names)
    if refusals:
        return parsed.reject(refusals)
    if answers and not template and not has_result:
        return CompileErrors((_NO_RESULT,))

    output = await declarations(compiler, contract.text) if contract else Declarations()
    setting = _Setting.around(tree, await load(compiler, scope), output, earlier)
    taken = scope.names.union(*(script.declares for script in earlier))
    calls = probes.typed_calls(tree, frozenset({"parse", "ask"} if scope.ask else {"parse"}) - taken)
    base = probes.nestable(tree, calls)
    readings = probes.readings(tree, template, base) if answers and contract else [base]
    to_js = partial(emit, compiler, tree, _enums(tree, output, taken), edits=_answering(parsed) if answers else [])

    # Only `parse` and `ask` make the code depend on the types. Without them, the compiler does both side by side.
    typing = _first_to_pass(parsed, scope, setting, readings, calls)
    verdict, code = (await typing, None) if calls or tree.is_javascript else await asyncio.gather(typing, to_js({}))
    if isinstance(verdict, CompileErrors):
        return verdict
    js, lines = code or await to_js(verdict.types)
    kept = _keep(tree, verdict.code, output, scope)
    last_line = tree.source.count("\n", 0, len(tree.source[: parsed.length].rstrip())) + 1
    lines = tuple(min(line, last_line) for line in lines)
    return CompiledScript(draft.source, js, tuple(kept.declares), lines, kept.dump(), answers)


async def _parse(compiler: Compiler, draft: Draft) -> _Parsed | CompileErrors:
    # A `#!` line is a comment only at the very start of a file, where the script will not be.
    source = re.sub("^#!", "//", to_units(clean(draft.source)))
    expression = "" if draft.expression is None else f"({clean(draft.expression)}\n);"
    # Only in a module is `await` at the top level read as a keyword.
    tree = await compiler.parse(f"{source}\n;{expression}export {{}}")
    template = None
    if expression:
        statement = next((node for node in tree.statements if node.pos == len(source) + len("\n;")), None)
        if statement and statement is tree.statements[-2] and statement.children[0].kind == Kind.PARENTHESES:
            template = statement.children[0].children[0]
    if not tree.broken and (template or not expression):
        return _Parsed(tree, len(source), template)
    # What follows a syntax error is mostly its echo, so one for each line is plenty.
    errors = {one.line: one for one in reversed((await compiler.transpile(source)).diagnostics)}
    if errors:
        return CompileErrors(report([Fault(one.position, one.text) for one in errors.values()], source))
    return CompileErrors((_NOT_ONE_EXPRESSION if expression else "The script's last statement is not finished.",))


def _logs(tree: Tree) -> bool:
    return any(access.children[0].name == "console" for access in tree.find(Kind.PROPERTY_ACCESS))


@dataclass(frozen=True)
class _Setting:
    """All that surrounds a script while it is checked."""

    program: Program
    before: str
    after: str

    @staticmethod
    def around(tree: Tree, loaded: Loaded, output: Declarations, earlier: list[Kept]) -> "_Setting":
        chosen, mentions = needed(earlier, tree.identifiers)
        before, after = nest(chosen, output.code)
        return _Setting(loaded.program, to_units(loaded.imports(mentions | output.mentions) + before), after)


@dataclass(frozen=True)
class _Passed:
    code: str
    types: dict[TypedCall, str]


async def _first_to_pass(
    parsed: _Parsed, scope: Scope, setting: _Setting, readings: Iterable[list[Edit]], calls: list[TypedCall]
) -> _Passed | CompileErrors:
    attempts = []
    for edits in readings:
        edited = apply(parsed.tree.source, edits)
        offset = len(setting.before)
        async with setting.program.revised(SCRIPT_FILE, setting.before + edited.text + setting.after) as program:
            own = [one for one in await program.type_errors(SCRIPT_FILE) if one.position >= offset]
            if faults := _faults(parsed, scope, [(one, *edited.origin(one.position - offset)) for one in own]):
                attempts.append(faults)
                continue
            types = {}
            for call, position in zip(calls, edited.starts_of("type"), strict=True):
                try:
                    types[call] = await _type_argument(program, parsed.tree, call, offset + position)
                except NotJson as error:
                    return parsed.reject([Fault(call.callee.start, f"`{call.callee.name}<T>` cannot check T. {error}")])
            return _Passed(edited.text, types)
    return parsed.reject(min(attempts, key=len))


def _faults(parsed: _Parsed, scope: Scope, found: list[tuple[Diagnostic, int, Edit | None]]) -> list[Fault]:
    if not found:
        return []
    answer = probes.answer_variable(parsed.tree, parsed.template) or parsed.template
    start, end = (answer.start, answer.end) if answer else (0, 0)
    own, final, loose = [], [], []
    for diagnostic, position, edit in found:
        match edit.role if edit else "code":
            case "code":
                own.append(Fault(position, explain(diagnostic, scope, parsed.tree.source)))
            case "final":
                final.append(Fault(start, explain(diagnostic, scope, parsed.tree.source)))
            case "no_any" if diagnostic.code == _NO_SUCH_PROPERTY:
                loose.append(Fault(start if position == len(parsed.tree.source) else position, HAS_ANY))
    if any(start <= fault.position <= end or fault.position > parsed.length for fault in own):
        return own  # The final check would only say it again.
    # Whatever has an error in it is `any` to the compiler, so `any` is news only when all else is well.
    return own + final or loose


async def _type_argument(program: Program, tree: Tree, call: TypedCall, position: int) -> str:
    """The shape for `parse`; for `ask`, an output type that stands alone."""
    shape = await shape_of(program, await program.type_at(SCRIPT_FILE, position), "T")
    if call.callee.name == "parse":
        return dump(shape)
    has_names = any(
        call.type.pos <= node.pos < call.type.end for node in tree.find(Kind.TYPE_REFERENCE, Kind.TYPE_QUERY)
    )
    return as_typescript(shape) if has_names else from_units(call.type.text)


def _answering(parsed: _Parsed) -> list[Edit]:
    if parsed.template and (parentheses := parsed.template.parent):
        return [insert(parentheses.pos, "__answer("), insert(parentheses.end, ")")]
    return [insert(len(parsed.tree.source), ";__answer(result)")]


def _enums(tree: Tree, output: Declarations, taken: frozenset[str]) -> str:
    """The output type's enums, which a script may use as values."""
    if not any(name in tree.identifiers for name, _ in output.enums):
        return ""
    taken = taken.union(name.name for name in declared(tree) if is_value(name))
    return "".join(f"{source};" for name, source in output.enums if name not in taken)


def _keep(tree: Tree, code: str, output: Declarations, scope: Scope) -> Kept:
    names = declared(tree)
    values = list(dict.fromkeys(name.name for name in names if is_value(name)))
    return Kept(
        code,
        output.code,
        declares=[name for name in values if name not in scope.names],
        types=[name.name for name in names if declaration(name).kind != Kind.VARIABLE],
        mutable=[name.name for name in names if not is_constant(name)],
        mentions=sorted(tree.identifiers | output.mentions),
        hidden_tools=[name for name in values if name in scope.names],
    )
