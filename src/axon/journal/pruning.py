"""Deletes finished runs, and what only they needed, in one transaction.

Each step locks its rows in one statement and looks for their users in the next. On PostgreSQL, a statement that
has waited for a lock does not see the run that the lock's holder has added.
"""

from collections.abc import Collection

from axon.errors import Conflict
from axon.journal import keys
from axon.journal.runs import UNFINISHED
from axon.storage.database import Sql


def prune(sql: Sql, ids: Collection[str], tenant: str | None, before: str | None) -> list[str]:
    """Deletes the finished runs that pass every filter, except those that a kept run continues. Returns their ids.

    Raises `Conflict` if a run that is named in `ids` has to stay.
    """
    matching = _lock_matching(sql, ids, tenant, before)
    needed = _needed_by_kept_runs(sql, matching)
    for id in ids:
        if id in needed:
            raise Conflict(f"Run {id} is continued by run {needed[id]}. Prune both, once they have finished.")
    pruned = [id for id in matching if id not in needed]
    _delete(sql, pruned)
    keys.erase_content_of_runs(sql, pruned)
    if not ids:
        keys.erase_content_of_requests(sql, tenant, before)
    return pruned


def _lock_matching(sql: Sql, ids: Collection[str], tenant: str | None, before: str | None) -> list[str]:
    """The finished runs that pass every filter. Until the transaction ends, none can be resumed or continued."""
    lock = f"""UPDATE runs SET head_seq = head_seq WHERE status NOT IN {UNFINISHED!r}
               AND tenant = coalesce(?, tenant) AND updated <= coalesce(?, updated)"""
    if not ids:
        return [id for (id,) in sql(f"{lock} RETURNING id", tenant, before)]
    return [id for id in dict.fromkeys(ids) if sql(f"{lock} AND id = ? RETURNING id", tenant, before, id)]


def _needed_by_kept_runs(sql: Sql, matching: Collection[str]) -> dict[str, str]:
    """The runs among `matching` that some other run continues, directly or not, each with one such run."""
    candidates = set(matching)
    predecessors: dict[str, str] = dict(sql("SELECT id, follows FROM runs WHERE follows IS NOT NULL"))
    needed: dict[str, str] = {}
    for kept in predecessors.keys() - candidates:
        earlier = predecessors.get(kept)
        while earlier in candidates and earlier not in needed:
            needed[earlier] = kept
            earlier = predecessors.get(earlier)
    return needed


def _delete(sql: Sql, ids: Collection[str]) -> None:
    """Deletes these runs, and the declarations that no run uses any more."""
    for id in ids:
        sql("DELETE FROM runs WHERE id = ?", id)
        for table in ("chain", "held", "sealed", "images", "owners", "requests", "notices", "costs"):
            sql(f"DELETE FROM {table} WHERE run = ?", id)
    unused = "NOT EXISTS (SELECT 1 FROM runs WHERE program = digest)"
    for (program,) in sql(f"UPDATE programs SET digest = digest WHERE {unused} RETURNING digest"):
        sql(f"DELETE FROM programs WHERE digest = ? AND {unused}", program)
