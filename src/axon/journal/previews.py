"""The start of each run's input, which is kept in the run's row so that a list of runs reads no chain.

It is taken from the run's `Started` event, and never from the input as it was submitted. That event has the input as
the shields let it through, so a preview cannot hold what one of them stopped, holds or redacted.
"""

import json

from axon.storage.database import Sql
from axon.values import Json

MAX_CHARACTERS = 200


def store_preview(sql: Sql, run: str, input: Json) -> None:
    """Keeps the start of `input`, which is that of the run's first `Started` event."""
    if input is not None:
        # As JSON the text is ASCII, and PostgreSQL takes neither a NUL nor half a surrogate pair.
        sql("UPDATE runs SET input_preview = ? WHERE id = ?", json.dumps(_preview(input)), run)


def read_preview(column: str | None) -> str | None:
    """The preview that a value of the column `input_preview` holds."""
    preview: str | None = json.loads(column or "null")
    return preview


def _preview(input: Json) -> str:
    if not isinstance(input, str):
        input = json.dumps(input, ensure_ascii=False)
    text = input.strip()
    if len(text) > MAX_CHARACTERS:
        return f"{text[: MAX_CHARACTERS - 1]}…"
    return text
