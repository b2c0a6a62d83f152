"""The tables of memory, and the searches that SQLite and PostgreSQL each spell in their own way.

The stored name of a namespace's id is the column `shelf`. A memory's `number` is its row number.
"""

import json
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from axon.errors import ConfigError
from axon.memory.embedding import Vector
from axon.storage.database import Sql

_MAX_DISTANCE = 0.85
"""The cosine distance past which a neighbour has nothing to do with the query."""

_MAX_QUERY_WORDS = 24
_VECTORS = "memories JOIN memory_vectors USING (number) WHERE shelf = ? AND model = ? AND time >= ?"


@dataclass(frozen=True)
class SearchBounds:
    """Where a search looks, and how much it returns."""

    namespace_id: str
    since: float
    """The time of the oldest memory that counts, in seconds since the epoch."""
    limit: int


class Indexes(Protocol):
    """One store's way to index memories by their words and by their vectors."""

    def create(self, sql: Sql) -> None:
        """Creates the tables of memories and of their words."""

    def create_vectors(self, sql: Sql) -> None:
        """Creates the table of vectors."""

    def add_words(self, sql: Sql, number: int, namespace_id: str, words: Sequence[str]) -> None:
        """Indexes a new memory by its words."""

    def add_vector(self, sql: Sql, number: int, vector: Vector) -> None:
        """Stores one of a memory's vectors."""

    def drop_deleted_words(self, sql: Sql) -> None:
        """Clears the words of deleted memories out of the index, as far as the store allows."""

    def matching(self, sql: Sql, words: Sequence[str], needed: int, bounds: SearchBounds) -> list[int]:
        """The numbers of the memories that have `needed` of the words, which is one or all. The best comes first."""

    def nearest(self, sql: Sql, vector: Vector, model: str, bounds: SearchBounds) -> list[int]:
        """The numbers of the memories whose vectors, made by `model`, are near `vector`. The nearest comes first."""


def _create_tables(sql: Sql, serial_type: str, binary_type: str) -> None:
    # The text is kept as bytes because PostgreSQL's TEXT cannot hold a NUL.
    sql(f"""CREATE TABLE memories (
        number {serial_type} PRIMARY KEY, id TEXT NOT NULL UNIQUE, shelf TEXT NOT NULL, time DOUBLE PRECISION NOT NULL,
        model TEXT NOT NULL DEFAULT '', name TEXT NOT NULL, tenant TEXT NOT NULL, scope TEXT NOT NULL,
        text {binary_type} NOT NULL)""")
    sql("CREATE INDEX memories_by_shelf ON memories (shelf, model, time)")
    sql("CREATE INDEX memories_by_age ON memories (name, time)")
    sql("CREATE INDEX memories_by_scope ON memories (scope)")
    sql("""CREATE TABLE memory_keys (
        key TEXT PRIMARY KEY, id TEXT NOT NULL REFERENCES memories (id) ON DELETE CASCADE)""")
    sql("CREATE INDEX memory_keys_by_id ON memory_keys (id)")


def add_labels(sql: Sql) -> None:
    """The migration that lets a memory be labelled as untrusted."""
    sql("ALTER TABLE memories ADD COLUMN untrusted TEXT")


def _create_vectors(sql: Sql, vector_type: str) -> None:
    sql(f"""CREATE TABLE memory_vectors (
        number BIGINT NOT NULL REFERENCES memories (number) ON DELETE CASCADE, embedding {vector_type} NOT NULL)""")
    sql("CREATE INDEX memory_vectors_by_number ON memory_vectors (number)")


class SqliteIndexes:
    """The `Indexes` of SQLite: FTS5 for words, and NumPy for vectors, since many Pythons cannot load an extension."""

    def create(self, sql: Sql) -> None:
        _create_tables(sql, "INTEGER", "BLOB")
        sql("CREATE VIRTUAL TABLE memory_words USING fts5 (shelf, words, tokenize = 'porter ascii')")
        sql("""CREATE TRIGGER memory_deleted AFTER DELETE ON memories
            BEGIN DELETE FROM memory_words WHERE rowid = old.number; END""")

    def create_vectors(self, sql: Sql) -> None:
        _create_vectors(sql, "BLOB")

    def add_words(self, sql: Sql, number: int, namespace_id: str, words: Sequence[str]) -> None:
        sql("INSERT INTO memory_words (rowid, shelf, words) VALUES (?, ?, ?)", number, namespace_id, " ".join(words))

    def add_vector(self, sql: Sql, number: int, vector: Vector) -> None:
        sql("INSERT INTO memory_vectors VALUES (?, ?)", number, self._quantize(vector))

    def drop_deleted_words(self, sql: Sql) -> None:
        # FTS5 only marks a row's words as deleted, until its segments are merged.
        sql("INSERT INTO memory_words (memory_words) VALUES ('optimize')")

    def matching(self, sql: Sql, words: Sequence[str], needed: int, bounds: SearchBounds) -> list[int]:
        if needed == 1 and len(words) > _MAX_QUERY_WORDS:
            words = self._rarest(sql, words, bounds.namespace_id)
        if not words:
            return []
        operator = "OR" if needed == 1 else "AND"
        select = """SELECT number FROM memory_words CROSS JOIN memories ON number = memory_words.rowid
            WHERE memory_words MATCH ? AND memories.shelf = ? AND time >= ?
            ORDER BY bm25(memory_words, 0, 1), time DESC LIMIT ?"""
        query = self._fts_query(bounds.namespace_id, words, operator)
        parameters = (query, bounds.namespace_id, bounds.since, bounds.limit)
        return [number for (number,) in sql(select, *parameters)]

    def nearest(self, sql: Sql, vector: Vector, model: str, bounds: SearchBounds) -> list[int]:
        import numpy

        # All in one row, since each row fetched has to win the interpreter's lock back from the event loop.
        select = f"SELECT json_group_array(number), CAST(group_concat(embedding, '') AS BLOB) FROM {_VECTORS}"
        [(numbers_json, packed)] = sql(select, bounds.namespace_id, model, bounds.since)
        if packed is None:
            return []
        numbers = json.loads(numbers_json)
        query = numpy.array(vector, numpy.float32)
        vectors = numpy.frombuffer(packed, numpy.int8).reshape(len(numbers), len(query))
        lengths = numpy.sqrt(numpy.einsum("ij,ij->i", vectors, vectors, dtype=numpy.float32) * (query @ query))
        distances = 1 - numpy.einsum("ij,j->i", vectors, query) / lengths
        closest = distances.argsort()[: bounds.limit]
        return list(dict.fromkeys(numbers[row] for row in closest if distances[row] <= _MAX_DISTANCE))

    def _rarest(self, sql: Sql, words: Sequence[str], namespace_id: str) -> list[str]:
        """The rarest of the words that occur at all.

        FTS5 spends time on every word for every match, and it is the rare words that decide the rank.
        """
        select = "SELECT count(*) FROM (SELECT 1 FROM memory_words WHERE memory_words MATCH ? LIMIT 200)"
        counts: dict[str, int] = {}
        for word in words:
            [(counts[word],)] = sql(select, self._fts_query(namespace_id, [word], "OR"))
        occurring = [word for word in words if counts[word]]
        return sorted(occurring, key=counts.__getitem__)[:_MAX_QUERY_WORDS]

    def _fts_query(self, namespace_id: str, words: Sequence[str], operator: str) -> str:
        quoted = f" {operator} ".join(f'"{word}"' for word in words)
        return f'shelf: "{namespace_id}" AND words: ({quoted})'

    def _quantize(self, vector: Vector) -> bytes:
        """The vector with one byte for each dimension. The scan reads a quarter as much, and angles hardly change."""
        scale = 127 / max(map(abs, vector))
        return array("b", [round(value * scale) for value in vector]).tobytes()


class PostgresIndexes:
    """The `Indexes` of PostgreSQL: full-text search for words, and pgvector for vectors."""

    # The stemmer is called directly, because the usual parser would split words again and drop the common ones.
    _STEMS = "SELECT DISTINCT coalesce((ts_lexize('english_stem', word))[1], word) FROM unnest(?::text[]) AS word"

    def create(self, sql: Sql) -> None:
        _create_tables(sql, "BIGINT GENERATED ALWAYS AS IDENTITY", "BYTEA")
        sql("""CREATE TABLE memory_words (
            number BIGINT PRIMARY KEY REFERENCES memories (number) ON DELETE CASCADE, words TSVECTOR NOT NULL)""")
        sql("CREATE INDEX memory_words_by_word ON memory_words USING gin (words) WITH (fastupdate = off)")

    def create_vectors(self, sql: Sql) -> None:
        if not sql("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"):
            raise ConfigError("Semantic memory needs pgvector. Install it on the PostgreSQL server.")
        sql("CREATE EXTENSION IF NOT EXISTS vector")
        _create_vectors(sql, "vector")

    def add_words(self, sql: Sql, number: int, namespace_id: str, words: Sequence[str]) -> None:
        insert = f"INSERT INTO memory_words VALUES (?, array_to_tsvector(ARRAY({self._STEMS}) || ?::text))"
        sql(insert, number, list(words), self._namespace_word(namespace_id))

    def add_vector(self, sql: Sql, number: int, vector: Vector) -> None:
        sql("INSERT INTO memory_vectors VALUES (?, ?::vector)", number, json.dumps(vector))

    def drop_deleted_words(self, sql: Sql) -> None:
        """Does nothing: the server's vacuum clears them."""

    def matching(self, sql: Sql, words: Sequence[str], needed: int, bounds: SearchBounds) -> list[int]:
        # PostgreSQL's own ranks do not know how rare a word is, so this weighs words as BM25 does.
        # `LIMIT 1` forces a look-up by key: for a namespace with no statistics, the planner joins quadratically.
        select = f"""WITH stems (stem) AS ({self._STEMS}),
            hits AS (
                SELECT hit.* FROM stems, LATERAL (
                    SELECT number, length(words) AS size, count(*) OVER () AS holders FROM memory_words
                    WHERE words @@ (?::tsquery && quote_literal(stem)::tsquery)) AS hit),
            scores AS (
                SELECT number, sum(ln((SELECT count(*) + 1 FROM memories WHERE shelf = ?) / (holders + 0.5::float8)))
                    / (1 + min(size) / 50::float8) AS score
                FROM hits GROUP BY number HAVING count(*) >= least(?, (SELECT count(*) FROM stems)))
            SELECT number FROM scores,
                LATERAL (SELECT shelf, time FROM memories WHERE number = scores.number LIMIT 1) AS memory
            WHERE shelf = ? AND time >= ? ORDER BY score DESC, time DESC LIMIT ?"""
        for_scores = (list(words), self._namespace_word(bounds.namespace_id), bounds.namespace_id, needed)
        for_bounds = (bounds.namespace_id, bounds.since, bounds.limit)
        return [number for (number,) in sql(select, *for_scores, *for_bounds)]

    def nearest(self, sql: Sql, vector: Vector, model: str, bounds: SearchBounds) -> list[int]:
        select = f"SELECT number, embedding <=> ?::vector AS distance FROM {_VECTORS} ORDER BY distance LIMIT ?"
        parameters = (json.dumps(vector), bounds.namespace_id, model, bounds.since, bounds.limit)
        rows = sql(select, *parameters)
        return list(dict.fromkeys(number for number, distance in rows if distance <= _MAX_DISTANCE))

    def _namespace_word(self, namespace_id: str) -> str:
        """A word that is indexed with each memory of a namespace, and that no text can hold."""
        return f"#{namespace_id}"
