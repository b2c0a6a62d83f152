"""Checks output types and scripts with the real TypeScript compiler,
before a model is called and before a script runs."""

from axon.typescript.output import Contract, contract, json_schema, spelled_out
from axon.typescript.scope import Scope
from axon.typescript.script import CompiledScript, CompileErrors, Draft, check, warm

__all__ = [
    "CompileErrors",
    "CompiledScript",
    "Contract",
    "Draft",
    "Scope",
    "check",
    "contract",
    "json_schema",
    "spelled_out",
    "warm",
]
