"""The front end of the `.axon` language: text in, a checked program and its diagnostics out.
It does no I/O."""

from axon.lang.checker import CheckedProgram, check
from axon.lang.diagnostics import Diagnostic, DiagnosticCode, render
from axon.lang.evaluation import elements, evaluate, holds
from axon.lang.formatter import format_source
from axon.lang.program import Program, Span, World
from axon.lang.rules import permits
from axon.lang.types import type_declarations, typescript, violations

__all__ = [
    "CheckedProgram",
    "Diagnostic",
    "DiagnosticCode",
    "Program",
    "Span",
    "World",
    "check",
    "elements",
    "evaluate",
    "format_source",
    "holds",
    "permits",
    "render",
    "type_declarations",
    "typescript",
    "violations",
]
