"""Checks output types and scripts with the real TypeScript compiler,
before a model is called and before a script runs."""

from axon.typescript.output import Contract, contract, json_schema, spelled_out
from axon.typescript.scope import Scope
from axon.typescript.script import Draft, Rejected, Script, check, warm

__all__ = [
    "Contract",
    "Draft",
    "Rejected",
    "Scope",
    "Script",
    "check",
    "contract",
    "json_schema",
    "spelled_out",
    "warm",
]
