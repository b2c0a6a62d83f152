"""The memory store: remember, recall, list, delete and copy."""

import asyncio
import builtins
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

from axon.errors import ProjectError
from axon.memory.embedding import DEFAULT_MODEL, Embedder, Vector, both_ends, load_embedder
from axon.memory.indexes import PostgresIndexes, SqliteIndexes
from axon.memory.namespace import Memory, Namespace, digest
from axon.memory.words import indexed_words, telling_words
from axon.storage.database import Database, Sql

MAX_CHARACTERS = 16_000
"""The longest memory."""

_QUERY_CHARACTERS = 32_000
_CANDIDATES = 25
"""How many rows a search fetches for each one wanted: a long memory has several vectors, and fusion needs depth."""
_PAGE = 200
_COLUMNS = "id, name, tenant, scope, text, time"


class Memories:
    def __init__(self, database: Database, embedding_model: str = DEFAULT_MODEL) -> None:
        self._database = database
        self._indexes = SqliteIndexes() if database.dialect == "sqlite" else PostgresIndexes()
        self._embedding_model = embedding_model
        self._embedder: Embedder | None = None
        self._migrated = False

    async def prepare(self, shelf: Namespace) -> None:
        """Does the slow work ahead of a run: deletes what has decayed, loads the model and embeds what is not."""
        await self._migrate()
        if shelf.decay is not None:
            # For every tenant and scope, since nobody may ever open an old session's shelf again.
            await self._delete("name = ? AND time < ?", [shelf.name, _oldest(shelf)])
        if embedder := await self._embedder_for(shelf):
            await self._embed_stale(shelf, embedder)

    async def remember(self, shelf: Namespace, text: str, key: str) -> None:
        """Acts once for each `key`. A text that the shelf already holds is renewed, not added."""
        if len(text) > MAX_CHARACTERS:
            raise ProjectError(
                f"A memory holds at most {MAX_CHARACTERS:,} characters, and this one has {len(text):,}. "
                "Split it, or remember a summary."
            )
        if not text.strip():
            raise ProjectError("There is nothing to remember: the text is empty.")
        await self._migrate()
        text = text.encode(errors="replace").decode()
        memory = Memory(digest(shelf.id, text), shelf.name, shelf.tenant, shelf.scope, text, time.time())
        embedder = await self._embedder_for(shelf)
        vectors = await asyncio.to_thread(embedder.of_memory, text) if embedder else []
        key = digest(shelf.id, key)

        def add(sql: Sql) -> None:
            if not sql("SELECT 1 FROM memory_keys WHERE key = ?", key):
                self._insert(sql, memory, [key])
                if embedder:
                    self._set_vectors(sql, embedder, {memory.id: vectors})

        await self._database.write(add)

    async def recall(self, shelf: Namespace, query: str, limit: int = 5) -> builtins.list[Memory]:
        """The memories that bear on `query`, best first. Any text is a safe query."""
        await self._migrate()
        if limit <= 0 or not query.strip():
            return []
        query, since, depth = both_ends(query, _QUERY_CHARACTERS), _oldest(shelf), limit * _CANDIDATES
        if embedder := await self._embedder_for(shelf):
            await self._embed_stale(shelf, embedder)
        vector = await asyncio.to_thread(embedder.of_query, query) if embedder else []

        def search(sql: Sql) -> builtins.list[Memory]:
            rankings = []
            if shelf.retrieval != "semantic":
                # A query of common words alone, like "The Who", finds only what has them all.
                telling = telling_words(query)
                words = telling or sorted(set(indexed_words(query)))
                rankings.append(
                    self._indexes.matching(sql, words, 1 if telling else len(words), shelf.id, since, depth)
                )
            if embedder:
                rankings.append(self._indexes.nearest(sql, vector, shelf.id, since, embedder.identity, depth))
            select = f"SELECT {_COLUMNS} FROM memories WHERE number = ?"
            return [_memory(row) for number in fuse(rankings)[:limit] for row in sql(select, number)]

        return await self._database.read(search)

    async def list(
        self, name: str | None = None, tenant: str | None = None, scope: str | None = None
    ) -> builtins.list[Memory]:
        """The memories that match every filter given, oldest first."""
        await self._migrate()
        condition, values = _where(name=name, tenant=tenant, scope=scope)
        select = f"SELECT {_COLUMNS} FROM memories WHERE {condition} ORDER BY time, number"
        return [_memory(row) for row in await self._database.read(lambda sql: sql(select, *values))]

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
            raise ProjectError("Say which memories to delete: by id, name, tenant or scope.")
        await self._migrate()
        if ids is None:
            return await self._delete(condition, values)
        deleted = []
        for start in range(0, len(ids), 30_000):  # SQLite takes 32,766 parameters.
            some = ids[start : start + 30_000]
            deleted += await self._delete(f"{condition} AND id IN ({', '.join('?' * len(some))})", [*values, *some])
        return deleted

    async def copy_to(self, other: "Memories") -> int:
        """Copies every memory and returns their count. It is safe to repeat. `other` makes its own vectors."""
        await self._migrate()
        await other._migrate()

        def read(after: str, sql: Sql) -> dict[Memory, builtins.list[str]]:
            rows = sql(f"SELECT {_COLUMNS} FROM memories WHERE id > ? ORDER BY id LIMIT ?", after, _PAGE)
            keys = "SELECT key FROM memory_keys WHERE id = ?"
            return {_memory(row): [key for (key,) in sql(keys, row[0])] for row in rows}

        def write(page: dict[Memory, builtins.list[str]], sql: Sql) -> None:
            for memory, keys in page.items():
                other._insert(sql, memory, keys)

        count, last = 0, ""
        while page := await self._database.read(partial(read, last)):
            await other._database.write(partial(write, page))
            count, last = count + len(page), next(reversed(page)).id
        return count

    async def _migrate(self) -> None:
        if not self._migrated:
            await self._database.migrate("memory", [self._indexes.create])
            self._migrated = True

    async def _embedder_for(self, shelf: Namespace) -> Embedder | None:
        if shelf.retrieval == "exact":
            return None
        if self._embedder is None:
            embedder = await asyncio.to_thread(load_embedder, self._embedding_model)
            # A format of its own, so that exact retrieval works on a server without pgvector.
            await self._database.migrate("semantic memory", [self._indexes.create_vectors])
            self._embedder = embedder
        return self._embedder

    async def _embed_stale(self, shelf: Namespace, embedder: Embedder) -> None:
        """Embeds the memories that were stored with another model, or with none."""

        def stale(sql: Sql) -> builtins.list[tuple[Any, ...]]:
            # Two ranges use the index, where `<>` would scan the shelf.
            side = "SELECT id, text FROM memories WHERE shelf = ? AND model {} ?"
            select = f"{side.format('<')} UNION ALL {side.format('>')} LIMIT ?"
            return sql(select, shelf.id, embedder.identity, shelf.id, embedder.identity, _PAGE)

        while rows := await self._database.read(stale):
            vectors = {id: await asyncio.to_thread(embedder.of_memory, text.decode()) for id, text in rows}
            await self._database.write(partial(self._set_vectors, embedder=embedder, vectors=vectors))
            if len(rows) < _PAGE:
                break

    def _insert(self, sql: Sql, memory: Memory, keys: Sequence[str]) -> None:
        shelf = Namespace(memory.name, memory.tenant, memory.scope).id
        added = sql(
            f"""INSERT INTO memories (shelf, {_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?)
            ON CONFLICT (id) DO NOTHING RETURNING number""",
            *(shelf, memory.id, memory.name, memory.tenant, memory.scope, memory.text.encode(), memory.time),
        )
        if added:
            self._indexes.add_words(sql, added[0][0], shelf, indexed_words(memory.text))
        else:
            sql("UPDATE memories SET time = ? WHERE id = ? AND time < ?", memory.time, memory.id, memory.time)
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

        if not await self._database.read(lambda sql: sql(f"SELECT 1 FROM memories WHERE {condition} LIMIT 1", *values)):
            return []
        rows = await self._database.write(remove)
        await self._database.scrub()
        return sorted(map(_memory, rows), key=lambda memory: memory.time)


def fuse(rankings: Sequence[Sequence[int]]) -> list[int]:
    """Reciprocal rank fusion, with its customary constant."""
    scores: defaultdict[int, float] = defaultdict(float)
    for ranking in rankings:
        for rank, number in enumerate(ranking, 1):
            scores[number] += 1 / (60 + rank)
    return sorted(scores, key=scores.__getitem__, reverse=True)


def _oldest(shelf: Namespace) -> float:
    return 0.0 if shelf.decay is None else time.time() - shelf.decay


def _where(**filters: str | None) -> tuple[str, list[str]]:
    given = {column: value for column, value in filters.items() if value is not None}
    return " AND ".join(f"{column} = ?" for column in given) or "TRUE", list(given.values())


def _memory(row: tuple[Any, ...]) -> Memory:
    id, name, tenant, scope, text, stored = row
    return Memory(id, name, tenant, scope, text.decode(), stored)
