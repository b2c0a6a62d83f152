"""Checks a script before it runs."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from axon.background import pipes
from axon.typescript import probes, rules, summary
from axon.typescript.assertion_advice import Repair, advice, find_repair
from axon.typescript.assertions import Assertion, assertions_in
from axon.typescript.bindings import declaration, declared, is_constant, is_value
from axon.typescript.compiler import Compiler, run
from axon.typescript.connection import CompilerFailed
from axon.typescript.diagnostics import HAS_ANY, explain
from axon.typescript.edits import Edit, EditedText, apply, insert
from axon.typescript.emit import emit
from axon.typescript.kept import KeptScript, needed, nest
from axon.typescript.kept import load as load_kept
from axon.typescript.output import Contract, OutputDeclarations
from axon.typescript.parsed_script import CompileErrors, Draft, ParsedScript, parse_script
from axon.typescript.probes import TypedCall
from axon.typescript.program import CompilerDiagnostic, CompilerProgram
from axon.typescript.rules import Fault
from axon.typescript.scope import SCRIPT_FILE, Scope, load
from axon.typescript.shape import dump
from axon.typescript.shape_reader import NotJson, shape_of
from axon.typescript.spelling import as_typescript
from axon.typescript.tree import Kind, SyntaxTree, from_units, to_units

MAX_SCRIPT_CHARS = 1_000_000

_MAX_REWRITTEN_CHARS = 50_000
"""To find what to write in place of an assertion, a script is checked several times."""

_NO_RESULT = "The script defines no `result`. Put the answer in it, at the top level: `const result = …`."
_NO_SUCH_PROPERTY = 2339


@dataclass(frozen=True)
class CompiledScript:
    """A script that has passed the check and is ready to run."""

    source: str
    js: str
    """The body of a strict async function. An answer ends with `__answer(…)`."""
    variables: tuple[str, ...]
    """The top-level variables, which later scripts can use."""
    lines: tuple[int, ...]
    """For each line of `js`, the line of `source`."""
    kept: str
    """Pass this to later checks, and they see the variables with their types."""
    answers: bool
    """Whether it is an answer and not a look."""


async def check(
    draft: Draft, scope: Scope, contract: Contract | None, kept: Sequence[str] = ()
) -> CompiledScript | CompileErrors:
    """Checks a script, and returns it compiled or else its errors.

    `kept` holds the `CompiledScript.kept` of the earlier scripts whose variables it may use.
    With no `contract`, an answer may be any value, and may rest on assertions and `any`.
    """
    size = len(draft.source) + len(draft.expression or "")
    if size > MAX_SCRIPT_CHARS:
        return CompileErrors((f"The script has {size:,} characters. The limit is {MAX_SCRIPT_CHARS:,}.",))
    job = partial(_check, scope=scope, contract=contract, earlier=[load_kept(one) for one in kept])

    async def errors_of(rewritten: Draft) -> tuple[str, ...]:
        verdict = await run(partial(job, draft=rewritten, applies_rules=False))
        return verdict.diagnostics if isinstance(verdict, CompileErrors) else ()

    try:
        verdict = await run(partial(job, draft=draft))
        if isinstance(verdict, _HasAssertions):
            return await _refuse_assertions(draft, verdict, errors_of)
        return verdict
    except CompilerFailed as error:
        return CompileErrors((f"{error} Write a shorter script, with simpler types.",))


def warm() -> None:
    """Starts the compiler and has it read its library. A failure will show in the first real check."""
    pipes.submit(run(partial(load, scope=Scope())))


@dataclass(frozen=True)
class _Surroundings:
    """The scope, and the text of the earlier scripts and the output type, in which a script is checked."""

    scope: Scope
    program: CompilerProgram
    before: str
    after: str


@dataclass(frozen=True)
class _WellTyped:
    """A script in which the compiler found no error."""

    code: str
    """The text that passed, with its probes."""
    types: dict[TypedCall, str]
    """What each call of `parse` or `ask` needs of its T at run time."""


@dataclass(frozen=True)
class _HasAssertions:
    """A script that is refused for its type assertions, and perhaps for other `faults`."""

    parsed: ParsedScript
    assertions: list[Assertion]
    faults: list[Fault]


async def _check(
    compiler: Compiler,
    *,
    draft: Draft,
    scope: Scope,
    contract: Contract | None,
    earlier: list[KeptScript],
    applies_rules: bool = True,
) -> CompiledScript | CompileErrors | _HasAssertions:
    parsed = await parse_script(compiler, draft)
    if isinstance(parsed, CompileErrors):
        return parsed
    tree = parsed.tree
    has_result = probes.answer_variable(tree, None) is not None
    answers = parsed.template is not None or not draft.may_look or (has_result and not _logs(tree))
    if applies_rules:
        faults = _broken_rules(tree, scope, is_typed=contract is not None, answers=answers)
        if contract and (assertions := assertions_in(tree)):
            return _HasAssertions(parsed, assertions, faults)
        if faults:
            return parsed.reject(faults)
    if answers and not parsed.template and not has_result:
        return CompileErrors((_NO_RESULT,))

    output = contract.declarations if contract else OutputDeclarations()
    loaded = await load(compiler, scope)
    chosen, mentions = needed(earlier, tree.identifiers)
    before, after = nest(chosen, output.code)
    imports = loaded.imports(mentions | output.mentions)
    surroundings = _Surroundings(scope, loaded.program, to_units(imports + before), after)

    taken = scope.names.union(*(script.declares for script in earlier))
    calls = probes.typed_calls(tree, _builtins(scope) - taken)
    base = probes.base_edits(tree, calls)
    variants: Iterable[list[Edit]] = [base]
    if answers and contract:
        variants = probes.answer_checks(tree, parsed.template, base)
    type_check = _first_to_pass(parsed, surroundings, variants, calls)
    answering = _answering(parsed) if answers else []
    to_javascript = partial(emit, compiler, tree, prelude=_enums(tree, output, taken), edits=answering)

    # Only `parse` and `ask` make the code depend on the types. Without them, the compiler does both side by side.
    javascript = None
    if calls or tree.is_javascript:
        verdict = await type_check
    else:
        verdict, javascript = await asyncio.gather(type_check, to_javascript({}))
    if isinstance(verdict, CompileErrors):
        return verdict
    if javascript is None:
        javascript = await to_javascript(verdict.types)

    kept = _keep(tree, verdict.code, output, scope)
    variables = tuple(kept.declares)
    if applies_rules and summary.is_due(scripts_read=len(chosen)):
        with suppress(CompilerFailed):  # The script has passed, and can be kept as it is.
            kept = await summary.with_summary(compiler, kept, earlier, loaded)
    last_line = parsed.last_line
    return CompiledScript(
        source=draft.source,
        js=javascript.code,
        variables=variables,
        lines=tuple(min(line, last_line) for line in javascript.lines),
        kept=kept.dump(),
        answers=answers,
    )


async def _refuse_assertions(
    draft: Draft, refused: _HasAssertions, errors_of: Callable[[Draft], Awaitable[tuple[str, ...]]]
) -> CompileErrors:
    """The errors for a script with assertions, which give its lines as they should be written."""
    parsed = refused.parsed
    repair = Repair({}, errors=())
    if parsed.length <= _MAX_REWRITTEN_CHARS:
        with suppress(CompilerFailed):
            repair = await find_repair(refused.assertions, lambda edits: errors_of(parsed.edited(draft, edits)))
    source = parsed.tree.source
    errors = parsed.reject([*refused.faults, *advice(refused.assertions, repair, source, parsed.template_span)])
    keeps_line_numbers = apply(source, repair.edits).text.count("\n") == source.count("\n")
    if keeps_line_numbers and not refused.faults:
        return CompileErrors(errors.diagnostics + repair.errors)
    return errors


def _logs(tree: SyntaxTree) -> bool:
    return any(access.children[0].name == "console" for access in tree.find(Kind.PROPERTY_ACCESS))


def _broken_rules(tree: SyntaxTree, scope: Scope, *, is_typed: bool, answers: bool) -> list[Fault]:
    faults = [*rules.escapes(tree), *rules.ambient(tree), *rules.rounded_integers(tree)]
    if is_typed:
        faults += rules.second_outputs(tree)
    if not answers:
        faults += rules.shadows(tree, scope.names)
    return faults


def _builtins(scope: Scope) -> frozenset[str]:
    if scope.ask:
        return frozenset({"parse", "ask"})
    return frozenset({"parse"})


async def _first_to_pass(
    parsed: ParsedScript, surroundings: _Surroundings, variants: Iterable[list[Edit]], calls: list[TypedCall]
) -> _WellTyped | CompileErrors:
    """Type-checks the script under each list of edits. If none passes, the one with the fewest faults is reported."""
    failures = []
    offset = len(surroundings.before)
    for edits in variants:
        edited = apply(parsed.tree.source, edits)
        text = surroundings.before + edited.text + surroundings.after
        async with surroundings.program.revised(SCRIPT_FILE, text) as program:
            errors = [error for error in await program.type_errors(SCRIPT_FILE) if error.position >= offset]
            if faults := _faults(errors, parsed, edited, surroundings):
                failures.append(faults)
                continue
            types = {}
            for call, position in zip(calls, edited.starts_of("type"), strict=True):
                try:
                    types[call] = await _type_argument(program, parsed.tree, call, offset + position)
                except NotJson as error:
                    return parsed.reject([Fault(call.callee.start, f"`{call.callee.name}<T>` cannot check T. {error}")])
            return _WellTyped(edited.text, types)
    return parsed.reject(min(failures, key=len))


def _faults(
    errors: list[CompilerDiagnostic], parsed: ParsedScript, edited: EditedText, surroundings: _Surroundings
) -> list[Fault]:
    """Turns the compiler's errors in the edited text into faults of the script as it was written."""
    if not errors:
        return []
    source = parsed.tree.source
    answer_start = answer_end = 0
    if answer := probes.answer_variable(parsed.tree, parsed.template) or parsed.template:
        answer_start, answer_end = answer.start, answer.end

    in_script, not_output, has_any = [], [], []
    for error in errors:
        position, edit = edited.origin(error.position - len(surroundings.before))
        if edit is None or edit.role == "code":
            in_script.append(Fault(position, explain(error, surroundings.scope, source)))
        elif edit.role == "final":
            not_output.append(Fault(answer_start, explain(error, surroundings.scope, source)))
        elif edit.role == "no_any" and error.code == _NO_SUCH_PROPERTY:
            is_final_check = position == len(source)
            has_any.append(Fault(answer_start if is_final_check else position, HAS_ANY))

    if any(answer_start <= fault.position <= answer_end or fault.position > parsed.length for fault in in_script):
        return in_script  # The final check would only say it again.
    # Whatever has an error in it is `any` to the compiler, so `any` is news only when all else is well.
    return (in_script + not_output) or has_any


async def _type_argument(program: CompilerProgram, tree: SyntaxTree, call: TypedCall, position: int) -> str:
    """The shape for `parse`; for `ask`, an output type that stands alone."""
    shape = await shape_of(program, await program.type_at(SCRIPT_FILE, position), "T")
    if call.callee.name == "parse":
        return dump(shape)
    references = tree.find(Kind.TYPE_REFERENCE, Kind.TYPE_QUERY)
    if any(call.type.pos <= node.pos < call.type.end for node in references):
        return as_typescript(shape)
    return from_units(call.type.text)


def _answering(parsed: ParsedScript) -> list[Edit]:
    """The edits that hand the answer to the capsule."""
    if parsed.template and (parentheses := parsed.template.parent):
        return [insert(parentheses.pos, "__answer("), insert(parentheses.end, ")")]
    return [insert(len(parsed.tree.source), ";__answer(result)")]


def _enums(tree: SyntaxTree, output: OutputDeclarations, taken: frozenset[str]) -> str:
    """The output type's enums, which a script may use as values."""
    if not any(name in tree.identifiers for name, _ in output.enums):
        return ""
    taken = taken.union(name.name for name in declared(tree) if is_value(name))
    return "".join(f"{source};" for name, source in output.enums if name not in taken)


def _keep(tree: SyntaxTree, code: str, output: OutputDeclarations, scope: Scope) -> KeptScript:
    names = declared(tree)
    values = list(dict.fromkeys(name.name for name in names if is_value(name)))
    return KeptScript(
        code=code,
        output=output.code,
        declares=[name for name in values if name not in scope.names],
        types=[name.name for name in names if declaration(name).kind != Kind.VARIABLE],
        mutable=[name.name for name in names if not is_constant(name)],
        mentions=sorted(tree.identifiers | output.mentions),
        hidden_tools=[name for name in values if name in scope.names],
    )
