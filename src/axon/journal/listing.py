"""Queries for a list that is polled: short summaries of runs, their tenants, and the state of the review queue.

None of them reads a run's input or output.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from axon.events import Escalated, Status
from axon.journal.previews import read_preview
from axon.storage.database import Sql
from axon.values import Json

_WAITING_RUNS_AT_ONCE = 50


@dataclass(frozen=True, kw_only=True)
class RunFilter:
    """Which runs to list. A run must pass every filter that is given."""

    status: Status | None = None
    name: str | None = None
    tenants: Sequence[str] = ()
    """The run's tenant is one of these."""
    since: str | None = None
    """The run was accepted at this time or later. The time is written as the journal writes it."""
    until: str | None = None
    """The run was accepted before this time."""
    before: str | None = None
    """The id of the last run on the page before."""

    def conditions(self) -> tuple[str, list[str]]:
        """The text of a `WHERE` clause, and its parameters."""
        filters = {
            "status = ?": self.status,
            "name = ?": self.name,
            "created >= ?": self.since,
            "created < ?": self.until,
            "(created, id) < (SELECT created, id FROM runs WHERE id = ?)": self.before,
        }
        conditions = [condition for condition, value in filters.items() if value is not None]
        parameters = [value for value in filters.values() if value is not None]
        if self.tenants:
            conditions.append(f"tenant IN ({', '.join('?' for _ in self.tenants)})")
            parameters += self.tenants
        return " AND ".join(conditions) or "TRUE", parameters


@dataclass(frozen=True, kw_only=True)
class RunSummary:
    """What tells one run from another in a list. Where `Run` has a field of the same name, the two are equal."""

    id: str
    name: str
    status: Status
    tenant: str
    created: str
    input_preview: str | None
    """The start of the input. None if there is none, if the run has not started, or if a shield may withhold it."""
    tokens: int
    cost: Decimal
    unpriced_calls: int
    stopped_on: str | None
    """The `stuck_on` of a run that has no output."""
    questions: Sequence[Escalated]

    def as_json(self) -> dict[str, Json]:
        """The fields as a JSON object. Of each question it has only the reason and the tool."""
        questions: list[Json] = [{"reason": question.reason, "tool": question.tool} for question in self.questions]
        return dict(vars(self), cost=format(self.cost, "f"), questions=questions)


@dataclass(frozen=True)
class OpenQuestion:
    """When a question that is still open was asked, and by which run."""

    run: str
    asked: str


def summaries(sql: Sql, wanted: RunFilter, limit: int) -> list[RunSummary]:
    """The runs that pass the filter, newest first."""
    conditions, parameters = wanted.conditions()
    # The last row of a run that has an output holds that output, which can be large.
    query = f"""
        SELECT id, name, status, tenant, created, input_preview, tokens, cost, questions,
            (SELECT coalesce(sum(unpriced_calls), 0) FROM costs WHERE run = id),
            CASE WHEN status NOT IN ('done', 'forged') THEN (SELECT data FROM chain WHERE run = id AND seq = ending) END
        FROM runs WHERE id IN (SELECT id FROM runs WHERE {conditions} ORDER BY created DESC, id DESC LIMIT ?)
        ORDER BY created DESC, id DESC"""
    return [_summary_from_columns(columns) for columns in sql(query, *parameters, limit)]


def tenants(sql: Sql) -> list[str]:
    """The tenants that have a kept run, in alphabetical order."""
    return sorted((tenant for (tenant,) in sql("SELECT DISTINCT tenant FROM runs")), key=str.casefold)


def count(sql: Sql, wanted: RunFilter) -> int:
    """The number of runs that pass the filter."""
    conditions, parameters = wanted.conditions()
    [(number,)] = sql(f"SELECT count(*) FROM runs WHERE {conditions}", *parameters)
    return int(number)


def count_by_name(sql: Sql, wanted: RunFilter) -> dict[str, int]:
    """The number of runs that pass the filter, for each name that has any."""
    conditions, parameters = wanted.conditions()
    return dict(sql(f"SELECT name, count(*) FROM runs WHERE {conditions} GROUP BY name", *parameters))


def oldest_question(sql: Sql, wanted: RunFilter) -> OpenQuestion | None:
    """The open question that was asked first, among the runs that pass the filter."""
    oldest = None
    for id, created, updated, questions in _oldest_runs_first(sql, wanted):
        if oldest and created >= oldest.asked:  # Neither this run nor a later one can have asked earlier.
            break
        for question in json.loads(questions):
            asked = question.get("asked") or updated  # A question of format 1 has no time of its own.
            if oldest is None or asked < oldest.asked:
                oldest = OpenQuestion(id, asked)
    return oldest


def _oldest_runs_first(sql: Sql, wanted: RunFilter) -> Iterator[tuple[Any, ...]]:
    conditions, parameters = wanted.conditions()
    query = f"""SELECT id, created, updated, questions FROM runs
                WHERE {conditions} AND created >= ? AND (created > ? OR id > ?)
                ORDER BY created, id LIMIT {_WAITING_RUNS_AT_ONCE}"""
    last_id = last_created = ""
    while page := sql(query, *parameters, last_created, last_created, last_id):
        yield from page
        last_id, last_created, _, _ = page[-1]


def _summary_from_columns(columns: tuple[Any, ...]) -> RunSummary:
    id, name, status, tenant, created, preview, tokens, cost, questions, unpriced_calls, ending = columns
    return RunSummary(
        id=id,
        name=name,
        status=status,
        tenant=tenant,
        created=created,
        input_preview=read_preview(preview),
        tokens=tokens,
        cost=Decimal(cost),
        unpriced_calls=int(unpriced_calls),
        stopped_on=json.loads(ending or "{}").get("stuck_on"),
        questions=tuple(Escalated(**question) for question in json.loads(questions)),
    )
