"""The front end of the `.axon` language: text in, a checked program and its diagnostics out. It does no I/O.

A file passes through these modules, in this order:

1. `tokens` cuts it into tokens, and `outline` groups them by declaration.
2. `parser` feeds each group to the `grammar`, and `tree` builds the nodes of `syntax` from the result.
3. `checker` resolves the `names`, reads the `fields`, checks the `flows`, and builds the nodes of `program`.

A declaration that was made in Python joins at step 3, through `embedded`.

To add a field to a declaration, such as a new kind of budget, add a row to `fields.FIELDS` and an attribute of the
same name to the declaration's class in `program`. The docstring of `fields` has the steps in full.
"""

from axon.lang.checker import CheckedProgram, check
from axon.lang.diagnostics import Diagnostic, DiagnosticCode, render
from axon.lang.evaluation import elements, evaluate, holds
from axon.lang.formatter import format_source
from axon.lang.program import Program, Span, World, permits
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
