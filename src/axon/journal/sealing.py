"""Sealed events, whose content lies outside the chain so that it can be erased if a shield stops it.

The row in the chain has a placeholder for each field of content, and a salted digest of those fields.
The table `sealed` has the fields and the salt. Only the run's owner reads them while the run is at work.
"""

import hashlib
import json
import secrets
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from axon import events
from axon.events import Event
from axon.journal import keys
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
    events.Reviewed: {"value": PLACEHOLDER, "arguments": {PLACEHOLDER: PLACEHOLDER}},
    events.Continued: {"guidance": PLACEHOLDER},
}
"""For each type of event that has content: the fields that hold it, and what the chain has in their place."""

_EMPTY: tuple[object, ...] = (None, "", [], ())

_ROWS_AT_ONCE = 500


@dataclass(frozen=True)
class Verdicts:
    """What the shields make of a run's sealed rows, by number. A row that is in neither set stays as it is."""

    stopped: Collection[int] = ()
    """These are hidden, and erased once the run has ended for good."""
    harmless: Collection[int] = ()
    """These can be read."""


NO_VERDICTS = Verdicts()


def add_sealed(sql: Sql) -> None:
    """The step of the migration that adds the table."""
    sql("""CREATE TABLE sealed (
        run TEXT NOT NULL, seq BIGINT NOT NULL, at TEXT NOT NULL, content TEXT NOT NULL,
        readable BIGINT NOT NULL DEFAULT 0, stopped BIGINT NOT NULL DEFAULT 0, PRIMARY KEY (run, seq))""")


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


def is_sealed_at(sql: Sql, run: str, at: str) -> bool:
    """Whether the run has a sealed row at this position."""
    return bool(sql("SELECT 1 FROM sealed WHERE run = ? AND at = ?", run, at))


def record(sql: Sql, run: str, verdicts: Verdicts) -> None:
    """Lets readers see the harmless rows, and marks the stopped ones."""
    _update(sql, run, list(verdicts.harmless), "readable = 1, stopped = 0")
    _update(sql, run, list(verdicts.stopped), "readable = 0, stopped = 1")


def _update(sql: Sql, run: str, rows: list[int], assignments: str) -> None:
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        batch = rows[start : start + _ROWS_AT_ONCE]
        sql(f"UPDATE sealed SET {assignments} WHERE run = ? AND seq IN ({', '.join('?' * len(batch))})", run, *batch)


def with_note_on_unscanned(sql: Sql, run: str, error: str | None) -> str | None:
    """The error of a run that ends, with a line on the sealed rows that have no verdict, if it has any."""
    [(count,)] = sql("SELECT count(*) FROM sealed WHERE run = ? AND readable = 0 AND stopped = 0", run)
    if not count:
        return error
    note = (
        f"The shields could not scan {count:,} of the run's sealed rows. "
        f"Their content stays in the store, hidden, until `axon prune {run}`."
    )
    return "\n".join(filter(None, [error, note]))


def hide_all(sql: Sql, run: str) -> None:
    """Hides a run's sealed content again, since a shield may stop it once the run goes on."""
    sql("UPDATE sealed SET readable = 0 WHERE run = ?", run)


def erase_stopped(sql: Sql, run: str) -> None:
    """Deletes the content of a run's stopped rows, and the copy that a business key has of each."""
    query = """SELECT at, data, stopped FROM sealed JOIN chain ON chain.run = sealed.run AND chain.seq = sealed.seq
               WHERE sealed.run = ? AND at IN (SELECT at FROM effects WHERE run = ?)"""
    calls = [(at, events.decode(json.loads(data)), stopped) for at, data, stopped in sql(query, run, run)]
    with_result = {at for at, event, _ in calls if isinstance(event, events.Returned)}
    for at, event, stopped in calls:
        if stopped and isinstance(event, events.Called):
            keys.erase_arguments(sql, run, at)
        # A result that reached the key and not the chain was never scanned, and may repeat the arguments.
        if stopped and (isinstance(event, events.Returned) or at not in with_result):
            keys.erase_stopped_result(sql, run, at)
    sql("DELETE FROM sealed WHERE run = ? AND stopped = 1", run)


def faults(rows: Iterable[Row], *, may_be_erased: bool) -> Iterator[str]:
    """Yields a sentence for each row whose content is not what the chain has the digest of."""
    for row in rows:
        digest = row.data.get("sealed")
        if row.sealed is not None and digest_of(row.sealed) != digest:
            yield f"the sealed content of row {row.seq} was changed"
        elif row.sealed is None and digest and not may_be_erased:
            yield f"the sealed content of row {row.seq} is missing"
