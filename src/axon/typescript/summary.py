"""Declares earlier variables anew with their types, so that later checks need not read the scripts behind them.

After 400 steps that each add to `total`, all that a check needs of them is `let total: number`.
Such a restatement goes in front of a script's kept code. It is used only if the compiler finds the types identical.
"""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from axon.typescript.compiler import Compiler
from axon.typescript.kept import KeptScript, needed, nest
from axon.typescript.scope import SCRIPT_FILE, LoadedScope
from axon.typescript.tree import Kind, SyntaxTree, from_units, to_units
from axon.typescript.variable_history import VariableHistory, history_of

MAX_EARLIER_SCRIPTS = 7
"""A script whose check reads this many earlier ones is kept with a summary of them."""

_MAX_RESTATEMENT_CHARS = 20_000
_IS_SAME = "type __axonSame<A, B> = (<T>() => T extends A ? 1 : 0) extends <T>() => T extends B ? 1 : 0 ? 1 : 0;"


def is_due(scripts_read: int) -> bool:
    """Whether to try for a summary. Where one has long been tried in vain, it is tried less often."""
    rounds, rest = divmod(scripts_read, MAX_EARLIER_SCRIPTS)
    return rounds == 1 or (rounds > 1 and rest == 0)


@dataclass(frozen=True)
class _Restatement:
    """Code that declares a variable anew, with the types that it and its parts have by now."""

    variable: VariableHistory
    code: str
    mentions: frozenset[str] = frozenset()
    """The types and other variables that the code names."""


async def with_summary(
    compiler: Compiler, script: KeptScript, earlier: Sequence[KeptScript], scope: LoadedScope
) -> KeptScript:
    """Returns the kept `script`, with those earlier variables restated that it names and that allow it."""
    own = {*script.declares, *script.types, *script.hidden_tools}
    variables = await _histories(compiler, set(script.mentions) - own - scope.exports, earlier)
    if not variables:
        return script
    place = _Place(scope, earlier, script.output, frozenset(script.mentions))
    restatements = await _parsed(compiler, await _restate(place, variables))

    # In front of the script, these names would mean something else. So may the types of another output type.
    hidden = own | {variable.name for variable in variables}
    for output in {one.output for one in earlier} - {script.output}:
        hidden |= _types_declared_in(await compiler.parse(output))
    restatements = await _verified(place, [one for one in restatements if hidden.isdisjoint(one.mentions)])

    variables = [one.variable for one in restatements]
    return replace(
        script,
        code="".join(one.code for one in restatements) + script.code,
        declares=[*(one.name for one in variables), *script.declares],
        mutable=[*(one.name for one in variables if not one.is_const or one.open_start), *script.mutable],
        mentions=sorted(set(script.mentions).union(*(one.mentions for one in restatements))),
    )


async def _histories(compiler: Compiler, names: set[str], earlier: Sequence[KeptScript]) -> list[VariableHistory]:
    """The histories of those `names` that are earlier variables and can be restated."""
    code_by_name: dict[str, list[str]] = {}
    for script in earlier:
        for name in names.intersection(script.mentions):
            if name in script.declares:
                code_by_name[name] = []
            if name in script.declares and name in script.types:  # It is a function, a class or an enum.
                del code_by_name[name]
            elif name in code_by_name:
                code_by_name[name].append(script.code)
    texts = list({code for codes in code_by_name.values() for code in codes})
    parsed = await asyncio.gather(*(compiler.parse(f"{code}\n;export {{}}") for code in texts))
    trees = dict(zip(texts, parsed, strict=True))
    histories = [history_of(name, [trees[code] for code in code_by_name[name]]) for name in sorted(code_by_name)]
    return [history for history in histories if history]


@dataclass(frozen=True)
class _Place:
    """The place after the earlier scripts, where a new one stands."""

    scope: LoadedScope
    earlier: Sequence[KeptScript]
    output: str
    mentions: frozenset[str]

    def file(self, pieces: Iterable[str]) -> tuple[str, list[int]]:
        """Returns a file with the pieces of code in this place, and where each piece starts and the last one ends."""
        chosen, mentions = needed(self.earlier, self.mentions)
        before, after = nest(chosen, self.output)
        texts = [to_units(text) for text in (self.scope.imports(mentions) + before + _IS_SAME, *pieces)]
        return "".join(texts) + after, list(accumulate(map(len, texts)))


async def _restate(place: _Place, variables: Sequence[VariableHistory]) -> list[_Restatement]:
    """Asks the compiler for the types of each variable and its parts, and writes them down."""
    probes = {(variable, key): code for variable in variables for key, code in _type_probes(variable).items()}
    text, starts = place.file(probes.values())
    async with place.scope.program.revised(SCRIPT_FILE, text) as program:
        errors = await program.type_errors(SCRIPT_FILE)
        spelled = await program.spell_at(SCRIPT_FILE, [end - len("is};") for end in starts[1:]])
    types = dict(zip(probes, spelled, strict=True))
    faulty = {
        probe for probe, span in zip(probes, _spans(starts), strict=True) if any(e.position in span for e in errors)
    }

    restatements = []
    for variable in variables:
        current = types[variable, "current"]
        may_be_unset = (variable, "current") in faulty
        if may_be_unset or (variable.holds_a_test and current in ("boolean", "true", "false")):
            continue
        narrowed = [path for path in variable.paths if types[variable, path] != types[variable, f"fresh{path}"]]
        statements = [
            *_declaration(variable, declared=types[variable, "declared"], current=current),
            *(f"{variable.name}{path} = {_value_of(types[variable, path])}" for path in narrowed),
        ]
        restatements.append(_Restatement(variable, code="".join(f"{statement};\n" for statement in statements)))
    return restatements


def _type_probes(variable: VariableHistory) -> dict[str, str]:
    """Blocks that each end in the name `is`, which has the type that is asked for."""
    name = variable.name
    probes = {
        "current": f"{{const __axonIs = {name}; __axonType<typeof __axonIs>().is}};",
        # No narrowing reaches into a function declaration.
        "declared": f"function __axonDeclared_{name}() {{__axonType<typeof {name}>().is}};",
    }
    for path in variable.paths:
        probes[path] = f"{{const __axonIs = {name}{path}; __axonType<typeof __axonIs>().is}};"
        fresh = f"const __axonCopy = {name}, __axonIs = __axonCopy{path}"
        probes[f"fresh{path}"] = f"{{{fresh}; __axonType<typeof __axonIs>().is}};"
    return probes


def _declaration(variable: VariableHistory, *, declared: str, current: str) -> list[str]:
    """Statements that declare a variable in its old way, and narrow it to its `current` type."""
    name = variable.name
    keyword = "const" if variable.is_const else "let"
    value = _value_of(current)
    if variable.open_start and not variable.is_assigned:
        return [f"{keyword} {name} = []", f"{name}.push({value}[0])"]
    if variable.open_start is not None:
        statements = [f"let {name}{variable.open_start}", f"{name} = {value}"]
    elif variable.is_assigned:
        statements = [f"let {name}: {declared}", f"{name} = {value}"]
    else:
        statements = [f"{keyword} {name}: {declared} = {value}"]
    if variable.is_assigned_in_function:
        statements.append(f"() => {{ {name} = {value} }}")
    return statements


def _value_of(type: str) -> str:
    if type in ("true", "false"):  # Only as a literal does it widen to `boolean` again.
        return type
    return f"__axonType<{type}>().is"


async def _parsed(compiler: Compiler, restatements: Sequence[_Restatement]) -> list[_Restatement]:
    """Those that parse, each with its mentions. The compiler cannot write every type out."""
    short = [one for one in restatements if len(one.code) <= _MAX_RESTATEMENT_CHARS]
    trees = await asyncio.gather(*(compiler.parse(one.code) for one in short))
    return [
        replace(one, code=from_units(one.code), mentions=_names_used_in(tree))
        for one, tree in zip(short, trees, strict=True)
        if not tree.broken
    ]


def _names_used_in(tree: SyntaxTree) -> frozenset[str]:
    """The types and the keys that a restatement names. The names of properties mean nothing outside it."""
    names = {access.children[-1].name for access in tree.find(Kind.ELEMENT_ACCESS)}
    for reference in tree.find(Kind.TYPE_REFERENCE, Kind.TYPE_QUERY):
        first = reference.children[0]
        while first.children:
            first = first.children[0]
        names.add(first.name)
    return frozenset(names - {""})


def _types_declared_in(output: SyntaxTree) -> set[str]:
    declarations = output.find(Kind.TYPE_ALIAS, Kind.INTERFACE, Kind.ENUM)
    return {name.name for node in declarations if (name := node.get("name"))}


async def _verified(place: _Place, restatements: Sequence[_Restatement]) -> list[_Restatement]:
    """Those that give the variable and its parts the very types that they have now."""
    if not restatements:
        return []
    place = replace(place, mentions=place.mentions.union(*(one.mentions for one in restatements)))
    pieces = [piece for one in restatements for piece in _comparison(one)]
    text, starts = place.file(pieces)
    async with place.scope.program.revised(SCRIPT_FILE, text) as program:
        errors = await program.type_errors(SCRIPT_FILE)
    must_compile = _spans(starts)[1::2]
    return [
        restatement
        for restatement, span in zip(restatements, must_compile, strict=True)
        if not any(error.position in span for error in errors)
    ]


def _comparison(restatement: _Restatement) -> tuple[str, str]:
    """Code that notes a variable's types before and after its restatement, and code that compiles if they agree."""
    variable = restatement.variable
    references = [variable.name + path for path in ("", *variable.paths)]
    values = [*references, *(f"{{ widened: {reference} }}" for reference in references)]

    def noted(prefix: str) -> str:
        constants = "".join(f"const {prefix}{index} = {value};" for index, value in enumerate(values))
        return f"{constants} function {prefix}Declared() {{ return __axonType<typeof {variable.name}>() }}"

    tests = "".join(
        f"1 satisfies __axonSame<typeof __axonOld{suffix}, typeof __axonNew{suffix}>;"
        for suffix in ("Declared", *range(len(values)))
    )
    return f"{{{noted('__axonOld')} {{{restatement.code}{noted('__axonNew')}", f"{tests}}}}}"


def _spans(starts: Sequence[int]) -> list[range]:
    return list(map(range, starts, starts[1:]))
