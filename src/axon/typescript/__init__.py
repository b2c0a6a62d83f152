"""Checks output types, scripts and tool files with the real TypeScript compiler.

There are three ways in:

- `output` compiles an output type before a model is called. Its `shape` is what answers are checked against.
- `script` checks a script before it runs. It parses the script into a `tree`, applies the `rules`, adds `probes`,
  has the compiler type it in its `scope`, and then gives either `diagnostics` or the JavaScript from `emit`.
  Later scripts see it as `kept`, with a `summary` where the scripts behind it have grown many.
- `exports` reads the functions that TypeScript tool files export.

All three run as jobs on one `compiler` process, which stays warm.
An answer that is only a literal can do without it: see `literal_answer`.
"""

from axon.typescript.literal_answer import LiteralAnswer, check_literal
from axon.typescript.output import Contract, contract, json_schema, spelled_out
from axon.typescript.parsed_script import CompileErrors, Draft
from axon.typescript.scope import Scope
from axon.typescript.script import CompiledScript, check, warm

__all__ = [
    "CompileErrors",
    "CompiledScript",
    "Contract",
    "Draft",
    "LiteralAnswer",
    "Scope",
    "check",
    "check_literal",
    "contract",
    "json_schema",
    "spelled_out",
    "warm",
]
