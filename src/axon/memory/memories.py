"""Memories, their namespaces, and the store that remembers, recalls, lists, deletes and copies them."""

import asyncio
import builtins
import hashlib
import json
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from axon.errors import InvalidInput
from axon.memory.embedding import DEFAULT_MODEL, Embedder, Vector, cut_middle, load_embedder
from axon.memory.indexes import Indexes, PostgresIndexes, SearchBounds, SqliteIndexes, add_labels
from axon.memory.words import indexed_words, significant_words
from axon.storage.database import Database, Sql
from axon.values import encodable

MAX_CHARACTERS = 16_000
"""The length of the longest text that can be remembered."""

_QUERY_CHARACTERS = 32_000
_CANDIDATES_PER_RESULT = 25
"""How many rows a search fetches for each one wanted: a long memory has several vectors, and fusion needs depth."""
_PAGE_ROWS = 200
_IDS_PER_STATEMENT = 30_000
"""SQLite takes at most 32,766 parameters."""
_RANK_OFFSET = 60
"""The customary constant of reciprocal rank fusion."""
_COLUMNS = "id, name, tenant, scope, text, time, untrusted"


@dataclass(frozen=True)
class Namespace:
    """One tenant's part of a declared memory. Remembering and recalling happen within one namespace.

    `name`, `tenant` and `scope` identify it. The other fields say how it is used.
    """

    name: str
    """The name in the `memory` declaration."""
    tenant: str
    scope: str
    """The session or the run that the memories are limited to. It is empty for a persistent memory."""
    retrieval: Literal["exact", "semantic", "hybrid"] = "exact"
    """Whether a recall goes by words, by meaning, or by both."""
    decay: float | None = None
    """The seconds for which a memory lasts, or None for no limit."""

    @property
    def id(self) -> str:
        """The key under which its memories are stored."""
        return _digest(self.name, self.tenant, self.scope)


@dataclass(frozen=True)
class Memory:
    """One remembered text. `name`, `tenant` and `scope` are those of its `Namespace`."""

    id: str
    """A digest of the namespace and the text, so that equal texts are one memory."""
    name: str
    tenant: str
    scope: str
    text: str
    time: float
    """When it was last remembered, in seconds since the epoch."""
    untrusted: str | None = None
    """The source of the untrusted content that it may derive from."""


class Memories:
    """The store of a project's memories, in a `Database`.

    `embedding_model` is loaded only when a namespace with semantic or hybrid retrieval is first used.
    """

    def __init__(self, database: Database, embedding_model: str = DEFAULT_MODEL) -> None:
        self._database = database
        self._indexes: Indexes = SqliteIndexes() if database.dialect == "sqlite" else PostgresIndexes()
        self._embedding_model = embedding_model
        self._embedder: Embedder | None = None
        self._migrated = False

    async def prepare(self, namespace: Namespace) -> None:
        """Does the slow work ahead of a run: deletes what has decayed, loads the model and makes missing vectors."""
        await self._migrate()
        if namespace.decay is not None:
            # For every tenant and scope, since nobody may ever open an old session's namespace again.
            await self._delete("name = ? AND time < ?", [namespace.name, _decay_cutoff(namespace)])
        if embedder := await self._embedder_for(namespace):
            await self._embed_stale(namespace, embedder)

    async def remember(self, namespace: Namespace, text: str, key: str, untrusted: str | None = None) -> None:
        """Stores `text`, once for each `key`. A text that the namespace already holds is renewed, not added.

        `untrusted` is its label. A text that was once stored with none has none.
        """
        if len(text) > MAX_CHARACTERS:
            raise InvalidInput(
                f"A memory holds at most {MAX_CHARACTERS:,} characters, and this one has {len(text):,}. "
                "Split it, or remember a summary."
            )
        if not text.strip():
            raise InvalidInput("There is nothing to remember: the text is empty.")
        await self._migrate()
        text = encodable(text)
        memory = Memory(
            id=_digest(namespace.id, text),
            name=namespace.name,
            tenant=namespace.tenant,
            scope=namespace.scope,
            text=text,
            time=time.time(),
            untrusted=untrusted,
        )
        vectors = []
        if embedder := await self._embedder_for(namespace):
            vectors = await asyncio.to_thread(embedder.of_memory, text)
        stored_key = _digest(namespace.id, key)

        def add(sql: Sql) -> None:
            if sql("SELECT 1 FROM memory_keys WHERE key = ?", stored_key):
                return
            self._insert(sql, memory, [stored_key])
            if embedder:
                self._set_vectors(sql, embedder, {memory.id: vectors})

        await self._database.write(add)

    async def recall(self, namespace: Namespace, query: str, limit: int = 5) -> builtins.list[Memory]:
        """The memories that bear on `query`, best first. Any text is a safe query."""
        await self._migrate()
        if limit <= 0 or not query.strip():
            return []
        query = cut_middle(query, _QUERY_CHARACTERS)
        bounds = SearchBounds(namespace.id, since=_decay_cutoff(namespace), limit=limit * _CANDIDATES_PER_RESULT)
        vector: Vector = []
        if embedder := await self._embedder_for(namespace):
            await self._embed_stale(namespace, embedder)
            vector = await asyncio.to_thread(embedder.of_query, query)

        def search(sql: Sql) -> builtins.list[Memory]:
            rankings = []
            if namespace.retrieval != "semantic":
                rankings.append(self._rank_by_words(sql, query, bounds))
            if embedder:
                rankings.append(self._indexes.nearest(sql, vector, embedder.identity, bounds))
            rows = []
            for number in _fuse_rankings(rankings)[:limit]:
                rows += sql(f"SELECT {_COLUMNS} FROM memories WHERE number = ?", number)
            return [_memory_from_row(row) for row in rows]

        return await self._database.read(search)

    def _rank_by_words(self, sql: Sql, query: str, bounds: SearchBounds) -> builtins.list[int]:
        if words := significant_words(query):
            return self._indexes.matching(sql, words, needed=1, bounds=bounds)
        # A query of common words alone, like "The Who", finds only what has them all.
        words = sorted(set(indexed_words(query)))
        return self._indexes.matching(sql, words, needed=len(words), bounds=bounds)

    async def list(
        self, name: str | None = None, tenant: str | None = None, scope: str | None = None
    ) -> builtins.list[Memory]:
        """The memories that match every filter given, oldest first."""
        await self._migrate()
        condition, values = _where(name=name, tenant=tenant, scope=scope)
        select = f"SELECT {_COLUMNS} FROM memories WHERE {condition} ORDER BY time, number"
        rows = await self._database.read(lambda sql: sql(select, *values))
        return [_memory_from_row(row) for row in rows]

    async def delete(
        self,
        ids: Sequence[str] | None = None,
        name: str | None = None,
        tenant: str | None = None,
        scope: str | None = None,
    ) -> builtins.list[Memory]:
        """Deletes the memories that match every filter given, and returns them."""
        condition, values = _where(name=name, tenant=tenant, scope=scope)
        if ids is None and not values:
            raise InvalidInput("Say which memories to delete: by id, name, tenant or scope.")
        await self._migrate()
        if ids is None:
            return await self._delete(condition, values)
        deleted = []
        for start in range(0, len(ids), _IDS_PER_STATEMENT):
            batch = ids[start : start + _IDS_PER_STATEMENT]
            placeholders = ", ".join("?" * len(batch))
            deleted += await self._delete(f"{condition} AND id IN ({placeholders})", [*values, *batch])
        return deleted

    async def copy_to(self, other: "Memories") -> int:
        """Copies every memory and returns their count. It is safe to repeat. `other` makes its own vectors."""
        await self._migrate()
        await other._migrate()

        def read(after: str, sql: Sql) -> dict[Memory, builtins.list[str]]:
            rows = sql(f"SELECT {_COLUMNS} FROM memories WHERE id > ? ORDER BY id LIMIT ?", after, _PAGE_ROWS)
            keys = "SELECT key FROM memory_keys WHERE id = ?"
            return {_memory_from_row(row): [key for (key,) in sql(keys, row[0])] for row in rows}

        def write(page: dict[Memory, builtins.list[str]], sql: Sql) -> None:
            for memory, keys in page.items():
                other._insert(sql, memory, keys)

        count = 0
        last = ""
        while page := await self._database.read(partial(read, last)):
            await other._database.write(partial(write, page))
            count += len(page)
            last = next(reversed(page)).id
        return count

    async def _migrate(self) -> None:
        if not self._migrated:
            await self._database.migrate("memory", [self._indexes.create, add_labels])
            self._migrated = True

    async def _embedder_for(self, namespace: Namespace) -> Embedder | None:
        if namespace.retrieval == "exact":
            return None
        if self._embedder is None:
            embedder = await asyncio.to_thread(load_embedder, self._embedding_model)
            # A format of its own, so that exact retrieval works on a server without pgvector.
            await self._database.migrate("semantic memory", [self._indexes.create_vectors])
            self._embedder = embedder
        return self._embedder

    async def _embed_stale(self, namespace: Namespace, embedder: Embedder) -> None:
        """Embeds the memories that were stored with another model, or with none."""

        def stale(sql: Sql) -> builtins.list[tuple[Any, ...]]:
            # Two ranges use the index, where `<>` would scan the whole namespace.
            side = "SELECT id, text FROM memories WHERE shelf = ? AND model {} ?"
            select = f"{side.format('<')} UNION ALL {side.format('>')} LIMIT ?"
            for_side = (namespace.id, embedder.identity)
            return sql(select, *for_side, *for_side, _PAGE_ROWS)

        while rows := await self._database.read(stale):
            vectors = {id: await asyncio.to_thread(embedder.of_memory, text.decode()) for id, text in rows}
            await self._database.write(partial(self._set_vectors, embedder=embedder, vectors=vectors))
            if len(rows) < _PAGE_ROWS:
                break

    def _insert(self, sql: Sql, memory: Memory, keys: Sequence[str]) -> None:
        """Adds a memory, or renews the equal one that is there, and records `keys` as used."""
        namespace_id = Namespace(memory.name, memory.tenant, memory.scope).id
        insert = f"""INSERT INTO memories (shelf, {_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)
            ON CONFLICT (id) DO NOTHING RETURNING number"""
        columns = (memory.id, memory.name, memory.tenant, memory.scope, memory.text.encode(), memory.time)
        if added := sql(insert, namespace_id, *columns, memory.untrusted):
            [(number,)] = added
            self._indexes.add_words(sql, number, namespace_id, indexed_words(memory.text))
        else:
            sql("UPDATE memories SET time = ? WHERE id = ? AND time < ?", memory.time, memory.id, memory.time)
            if memory.untrusted is None:
                sql("UPDATE memories SET untrusted = NULL WHERE id = ?", memory.id)
        for key in keys:
            sql("INSERT INTO memory_keys VALUES (?, ?) ON CONFLICT DO NOTHING", key, memory.id)

    def _set_vectors(self, sql: Sql, embedder: Embedder, vectors: dict[str, builtins.list[Vector]]) -> None:
        for id in sorted(vectors):
            for (number,) in sql("UPDATE memories SET model = ? WHERE id = ? RETURNING number", embedder.identity, id):
                sql("DELETE FROM memory_vectors WHERE number = ?", number)
                for vector in vectors[id]:
                    self._indexes.add_vector(sql, number, vector)

    async def _delete(self, condition: str, values: Sequence[object]) -> builtins.list[Memory]:
        def remove(sql: Sql) -> builtins.list[tuple[Any, ...]]:
            rows = sql(f"DELETE FROM memories WHERE {condition} RETURNING {_COLUMNS}", *values)
            self._indexes.drop_deleted_words(sql)
            return rows

        # A write would create the store, even with nothing to delete.
        select = f"SELECT 1 FROM memories WHERE {condition} LIMIT 1"
        if not await self._database.read(lambda sql: sql(select, *values)):
            return []
        rows = await self._database.write(remove)
        await self._database.scrub()
        return sorted(map(_memory_from_row, rows), key=lambda memory: memory.time)


def _digest(*parts: str) -> str:
    """A short hash of several texts. It is stored, so it never changes."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]


def _fuse_rankings(rankings: Sequence[Sequence[int]]) -> list[int]:
    """Merges several rankings into one, by reciprocal rank fusion."""
    scores: defaultdict[int, float] = defaultdict(float)
    for ranking in rankings:
        for rank, number in enumerate(ranking, 1):
            scores[number] += 1 / (_RANK_OFFSET + rank)
    return sorted(scores, key=scores.__getitem__, reverse=True)


def _decay_cutoff(namespace: Namespace) -> float:
    """The time before which a memory has decayed."""
    if namespace.decay is None:
        return 0.0
    return time.time() - namespace.decay


def _where(**filters: str | None) -> tuple[str, list[str]]:
    """An SQL condition for the filters that are not None, and its parameters."""
    given = {column: value for column, value in filters.items() if value is not None}
    if not given:
        return "TRUE", []
    return " AND ".join(f"{column} = ?" for column in given), list(given.values())


def _memory_from_row(row: tuple[Any, ...]) -> Memory:
    id, name, tenant, scope, text, stored, untrusted = row
    return Memory(id=id, name=name, tenant=tenant, scope=scope, text=text.decode(), time=stored, untrusted=untrusted)
