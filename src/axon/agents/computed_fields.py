"""Has Python compute the computed fields of an output type that names one of the tools' classes."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, cast

from axon import typescript
from axon.engine.output import ComputedFields
from axon.errors import OutputTypeError

_AROUND_THE_EXPRESSION = re.compile(r"\A\s*(?:export\s+)?type\s+Output\s*=|;\s*\Z")
_NULLABLE = re.compile(r"(.+)\|\s*null")
_LIST = re.compile(r"([\w$]+(?:\[\])*)\[\]|Array<(.+)>")


async def computed_fields_of(
    text: str, classes: Mapping[str, object], scope: typescript.Scope
) -> ComputedFields | None:
    """Returns what completes an answer of the type `text`, or None if the script is to write all of it.

    `classes` has the Python types that hold a computed field, by their names in TypeScript.
    """
    annotation = _annotation_for(_AROUND_THE_EXPRESSION.sub("", text), classes)
    if annotation is None:
        return None
    from axon.tools.python.types import PythonType

    with suppress(OutputTypeError):  # A class that can only be written, and never read, has nothing to compute from.
        type = PythonType(annotation)
        return ComputedFields(await typescript.contract(type.typescript, scope), type.with_computed_fields)
    return None


def _annotation_for(text: str, classes: Mapping[str, object]) -> Any:
    """Returns the Python type for the name of a class, for a list of it or for a nullable one. Any other has None."""
    text = text.strip()
    if (listed := _LIST.fullmatch(text)) and (item := _annotation_for(listed[1] or listed[2], classes)):
        return cast(Any, list)[item]
    if (nullable := _NULLABLE.fullmatch(text)) and (inner := _annotation_for(nullable[1], classes)):
        return inner | None
    return classes.get(text)
