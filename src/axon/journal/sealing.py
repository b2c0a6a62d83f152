"""Sealed events, whose content lies outside the chain so that it can be erased if a shield stops it.

The row in the chain has a placeholder for each field of content, and a salted digest of those fields.
The table `sealed` has the fields and the salt. Only the run's owner reads them while the run is at work.
"""

import hashlib
import json
import secrets
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from axon import events
from axon.events import Event
from axon.journal.chain import Row
from axon.storage.database import Sql

PLACEHOLDER = "[sealed]"

_PLACEHOLDERS: Mapping[type[Event], Mapping[str, Any]] = {
    events.Started: {"input": PLACEHOLDER, "memories": [PLACEHOLDER]},
    events.Voted: {"value": PLACEHOLDER, "abstained": PLACEHOLDER},
    events.Posed: {"prompt": PLACEHOLDER},
    events.Replied: {"text": PLACEHOLDER},
    events.Checked: {"source": PLACEHOLDER, "js": PLACEHOLDER, "kept": PLACEHOLDER},
    events.Called: {"arguments": [PLACEHOLDER], "written": [PLACEHOLDER]},
    events.Returned: {"value": PLACEHOLDER, "error": PLACEHOLDER, "arguments": [PLACEHOLDER]},
    events.HeldBack: {"arguments": [PLACEHOLDER]},
    events.Observed: {"text": PLACEHOLDER},
    events.Rejected: {"diagnostics": [PLACEHOLDER], "logs": PLACEHOLDER},
    events.Answered: {"value": PLACEHOLDER, "logs": PLACEHOLDER},
    events.Escalated: {"message": PLACEHOLDER, "arguments": [PLACEHOLDER], "named_arguments": None, "doubtful": []},
}
"""For each type of event that has content: the fields that hold it, and what the chain has in their place."""

_EMPTY: tuple[object, ...] = (None, "", [], ())


def add_sealed(sql: Sql) -> None:
    """The step of the migration that adds the table."""
    sql("""CREATE TABLE sealed (
        run TEXT NOT NULL, seq BIGINT NOT NULL, at TEXT NOT NULL, content TEXT NOT NULL,
        readable BIGINT NOT NULL DEFAULT 0, PRIMARY KEY (run, seq))""")


def seal(event: Event) -> tuple[Event, str | None]:
    """The event with placeholders, and its content as salted JSON text. The text is None if it has no content."""
    placeholders = _PLACEHOLDERS.get(type(event), {})
    fields = {name: getattr(event, name) for name in placeholders if getattr(event, name) not in _EMPTY}
    if not fields:
        return event, None
    content = json.dumps({"salt": secrets.token_hex(16), "fields": fields}, separators=(",", ":"), allow_nan=False)
    return replace(event, **{name: placeholders[name] for name in fields}), content


def digest_of(content: str) -> str:
    """What the chain holds of sealed content."""
    return hashlib.sha256(content.encode()).hexdigest()


def store(sql: Sql, run: str, seq: int, event: Event, content: str) -> None:
    """Keeps the content of the row `seq`, hidden from readers."""
    sql("INSERT INTO sealed (run, seq, at, content) VALUES (?, ?, ?, ?)", run, seq, event.at, content)


def show_all_but(sql: Sql, run: str, stopped: Collection[int]) -> None:
    """Lets readers see a run's sealed content, except that of the rows with these numbers."""
    sql("UPDATE sealed SET readable = 1 WHERE run = ?", run)
    for seq in stopped:
        sql("UPDATE sealed SET readable = 0 WHERE run = ? AND seq = ?", run, seq)


def show(sql: Sql, run: str, rows: Collection[int]) -> None:
    """Lets readers see the sealed content of the rows with these numbers."""
    for seq in rows:
        sql("UPDATE sealed SET readable = 1 WHERE run = ? AND seq = ?", run, seq)


def hide_all(sql: Sql, run: str) -> None:
    """Hides a run's sealed content again, since a shield may stop it once the run goes on."""
    sql("UPDATE sealed SET readable = 0 WHERE run = ?", run)


def erase_hidden(sql: Sql, run: str) -> None:
    """Deletes a run's hidden content, also from the business keys of its calls."""
    hidden_calls = "SELECT at FROM sealed WHERE run = ? AND readable = 0"
    sql(f"UPDATE effects SET arguments = NULL, result = NULL WHERE run = ? AND at IN ({hidden_calls})", run, run)
    sql("DELETE FROM sealed WHERE run = ? AND readable = 0", run)


def faults(rows: Iterable[Row], *, may_be_erased: bool) -> Iterator[str]:
    """Yields a sentence for each row whose content is not what the chain has the digest of."""
    for row in rows:
        digest = row.data.get("sealed")
        if row.sealed is not None and digest_of(row.sealed) != digest:
            yield f"the sealed content of row {row.seq} was changed"
        elif row.sealed is None and digest and not may_be_erased:
            yield f"the sealed content of row {row.seq} is missing"
