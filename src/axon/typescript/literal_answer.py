"""The short way for an answer that is only a literal, which needs neither the compiler nor a capsule.

It only ever accepts. A script that is wrong, or that it is not sure of, takes the long way through `script.check`.
`tests/typescript/test_literal_answers.py` holds the two ways to the same verdicts and values.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from axon.typescript.edits import clean
from axon.typescript.kept import KeptScript
from axon.typescript.kept import load as load_kept
from axon.typescript.literal_fit import fitted
from axon.typescript.literal_reader import InDoubt, LiteralScript, read_literal
from axon.typescript.output import Contract, OutputDeclarations
from axon.typescript.parsed_script import Draft
from axon.typescript.scope import Scope
from axon.typescript.script import CompiledScript
from axon.typescript.shape import load as load_shape
from axon.values import Json

_shape = lru_cache(maxsize=256)(load_shape)


@dataclass(frozen=True)
class LiteralAnswer:
    """A script that has its output type, and the value that a capsule would give for it."""

    script: CompiledScript
    value: Json


def check_literal(draft: Draft, scope: Scope, contract: Contract, kept: Sequence[str] = ()) -> LiteralAnswer | None:
    """Returns the script compiled and its value, if it is a literal that is sure to pass `check`."""
    output = contract.declarations
    if draft.expression not in (None, "result") or "result" in scope.names or not contract.is_structural:
        return None
    try:
        literal = read_literal(clean(draft.source), annotations=("Output", *output.definitions))
        value = fitted(literal.value, _shape(contract.shape))
    except InDoubt:
        return None
    # A type that an earlier script declared could give the output type another meaning.
    if not all(output.mentions.isdisjoint(load_kept(one).types) for one in kept):
        return None
    return LiteralAnswer(_compiled(draft, literal, output), value)


def _compiled(draft: Draft, literal: LiteralScript, output: OutputDeclarations) -> CompiledScript:
    code = f"const result = ({literal.literal}) satisfies Output"
    if literal.annotation:
        code = f"const result: {literal.annotation} = {literal.literal}"
    kept = KeptScript(
        code=code,
        output=output.code,
        declares=["result"],
        types=[],
        mutable=[],
        mentions=sorted({"result", *output.mentions}),
        hidden_tools=[],
    )
    last_line = literal.line + literal.literal.count("\n")
    return CompiledScript(
        source=draft.source,
        js=f"const result = {literal.literal};__answer(result)",
        variables=("result",),
        lines=tuple(range(literal.line, last_line + 1)),
        kept=kept.dump(),
        answers=True,
    )
