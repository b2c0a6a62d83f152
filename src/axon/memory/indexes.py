"""The tables of memory, and the searches that each store spells in its own way.

A search returns the row numbers of one shelf's memories since a given time, best first.
"""

import json
from array import array
from collections.abc import Sequence

from axon.errors import ProjectError
from axon.memory.embedding import Vector
from axon.storage.database import Sql

_FARTHEST = 0.85
"""The cosine distance past which a neighbour has nothing to do with the query."""

_MOST_WORDS = 24
_VECTORS = "memories JOIN memory_vectors USING (number) WHERE shelf = ? AND model = ? AND time >= ?"


def _create_tables(sql: Sql, serial: str, binary: str) -> None:
    # The text is kept as bytes because PostgreSQL's TEXT cannot hold a NUL.
    sql(f"""CREATE TABLE memories (
        number {serial} PRIMARY KEY, id TEXT NOT NULL UNIQUE, shelf TEXT NOT NULL, time DOUBLE PRECISION NOT NULL,
        model TEXT NOT NULL DEFAULT '', name TEXT NOT NULL, tenant TEXT NOT NULL, scope TEXT NOT NULL,
        text {binary} NOT NULL)""")
    sql("CREATE INDEX memories_by_shelf ON memories (shelf, model, time)")
    sql("CREATE INDEX memories_by_age ON memories (name, time)")
    sql("CREATE INDEX memories_by_scope ON memories (scope)")
    sql("""CREATE TABLE memory_keys (
        key TEXT PRIMARY KEY, id TEXT NOT NULL REFERENCES memories (id) ON DELETE CASCADE)""")
    sql("CREATE INDEX memory_keys_by_id ON memory_keys (id)")


def _create_vectors(sql: Sql, column: str) -> None:
    sql(f"""CREATE TABLE memory_vectors (
        number BIGINT NOT NULL REFERENCES memories (number) ON DELETE CASCADE, embedding {column} NOT NULL)""")
    sql("CREATE INDEX memory_vectors_by_number ON memory_vectors (number)")


class SqliteIndexes:
    """FTS5, and NumPy for vectors: many builds of Python cannot load a SQLite extension."""

    def create(self, sql: Sql) -> None:
        _create_tables(sql, "INTEGER", "BLOB")
        sql("CREATE VIRTUAL TABLE memory_words USING fts5 (shelf, words, tokenize = 'porter ascii')")
        sql("""CREATE TRIGGER memory_deleted AFTER DELETE ON memories
            BEGIN DELETE FROM memory_words WHERE rowid = old.number; END""")

    def create_vectors(self, sql: Sql) -> None:
        _create_vectors(sql, "BLOB")

    def add_words(self, sql: Sql, number: int, shelf: str, words: Sequence[str]) -> None:
        sql("INSERT INTO memory_words (rowid, shelf, words) VALUES (?, ?, ?)", number, shelf, " ".join(words))

    def add_vector(self, sql: Sql, number: int, vector: Vector) -> None:
        sql("INSERT INTO memory_vectors VALUES (?, ?)", number, self._packed(vector))

    def drop_deleted_words(self, sql: Sql) -> None:
        # FTS5 only marks a row's words as deleted, until its segments are merged.
        sql("INSERT INTO memory_words (memory_words) VALUES ('optimize')")

    def matching(self, sql: Sql, words: Sequence[str], needed: int, shelf: str, since: float, limit: int) -> list[int]:
        """The memories that have `needed` of the words, which is one or all."""
        if needed == 1 and len(words) > _MOST_WORDS:
            words = self._rarest(sql, words, shelf)
        if not words:
            return []
        rows = sql(
            """SELECT number FROM memory_words CROSS JOIN memories ON number = memory_words.rowid
            WHERE memory_words MATCH ? AND memories.shelf = ? AND time >= ?
            ORDER BY bm25(memory_words, 0, 1), time DESC LIMIT ?""",
            *(self._query(shelf, words, "OR" if needed == 1 else "AND"), shelf, since, limit),
        )
        return [number for (number,) in rows]

    def nearest(self, sql: Sql, vector: Vector, shelf: str, since: float, model: str, limit: int) -> list[int]:
        import numpy

        # All in one row, since each row fetched has to win the interpreter's lock back from the event loop.
        select = f"SELECT json_group_array(number), CAST(group_concat(embedding, '') AS BLOB) FROM {_VECTORS}"
        [(listed, packed)] = sql(select, shelf, model, since)
        if packed is None:
            return []
        numbers, query = json.loads(listed), numpy.array(vector, numpy.float32)
        vectors = numpy.frombuffer(packed, numpy.int8).reshape(len(numbers), len(query))
        lengths = numpy.sqrt(numpy.einsum("ij,ij->i", vectors, vectors, dtype=numpy.float32) * (query @ query))
        distances = 1 - numpy.einsum("ij,j->i", vectors, query) / lengths
        return list(dict.fromkeys(numbers[row] for row in distances.argsort()[:limit] if distances[row] <= _FARTHEST))

    def _rarest(self, sql: Sql, words: Sequence[str], shelf: str) -> list[str]:
        """FTS5 spends time on every word for every match, and it is the rare words that decide the rank."""
        count = "SELECT count(*) FROM (SELECT 1 FROM memory_words WHERE memory_words MATCH ? LIMIT 200)"
        counts = {word: sql(count, self._query(shelf, [word], "OR"))[0][0] for word in words}
        return sorted((word for word in words if counts[word]), key=counts.__getitem__)[:_MOST_WORDS]

    def _query(self, shelf: str, words: Sequence[str], operator: str) -> str:
        quoted = f" {operator} ".join(f'"{word}"' for word in words)
        return f'shelf: "{shelf}" AND words: ({quoted})'

    def _packed(self, vector: Vector) -> bytes:
        """A byte for each dimension: the scan reads a quarter as much, and angles hardly change."""
        scale = 127 / max(map(abs, vector))
        return array("b", [round(value * scale) for value in vector]).tobytes()


class PostgresIndexes:
    """Full-text search and pgvector."""

    # The stemmer is called directly, because the usual parser would split words again and drop the common ones.
    _STEMS = "SELECT DISTINCT coalesce((ts_lexize('english_stem', word))[1], word) FROM unnest(?::text[]) AS word"

    def create(self, sql: Sql) -> None:
        _create_tables(sql, "BIGINT GENERATED ALWAYS AS IDENTITY", "BYTEA")
        sql("""CREATE TABLE memory_words (
            number BIGINT PRIMARY KEY REFERENCES memories (number) ON DELETE CASCADE, words TSVECTOR NOT NULL)""")
        sql("CREATE INDEX memory_words_by_word ON memory_words USING gin (words) WITH (fastupdate = off)")

    def create_vectors(self, sql: Sql) -> None:
        if not sql("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"):
            raise ProjectError("Semantic memory needs pgvector. Install it on the PostgreSQL server.")
        sql("CREATE EXTENSION IF NOT EXISTS vector")
        _create_vectors(sql, "vector")

    def add_words(self, sql: Sql, number: int, shelf: str, words: Sequence[str]) -> None:
        sql(
            f"INSERT INTO memory_words VALUES (?, array_to_tsvector(ARRAY({self._STEMS}) || ?::text))",
            *(number, list(words), f"#{shelf}"),
        )

    def add_vector(self, sql: Sql, number: int, vector: Vector) -> None:
        sql("INSERT INTO memory_vectors VALUES (?, ?::vector)", number, json.dumps(vector))

    def drop_deleted_words(self, sql: Sql) -> None:
        """Vacuuming does it."""

    def matching(self, sql: Sql, words: Sequence[str], needed: int, shelf: str, since: float, limit: int) -> list[int]:
        """The memories that have `needed` of the words, which is one or all."""
        # PostgreSQL's own ranks do not know how rare a word is, so this weighs words as BM25 does.
        # `LIMIT 1` forces a look-up by key: for a shelf that it has no statistics on, the planner joins quadratically.
        rows = sql(
            f"""WITH stems (stem) AS ({self._STEMS}),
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
            WHERE shelf = ? AND time >= ? ORDER BY score DESC, time DESC LIMIT ?""",
            *(list(words), f"#{shelf}", shelf, needed, shelf, since, limit),
        )
        return [number for (number,) in rows]

    def nearest(self, sql: Sql, vector: Vector, shelf: str, since: float, model: str, limit: int) -> list[int]:
        select = f"SELECT number, embedding <=> ?::vector AS distance FROM {_VECTORS} ORDER BY distance LIMIT ?"
        rows = sql(select, json.dumps(vector), shelf, model, since, limit)
        return list(dict.fromkeys(number for number, distance in rows if distance <= _FARTHEST))
