"""Runs that the first release parked replay as they were recorded, though today's rule would decide otherwise."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from axon import Conversation
from axon.journal import tables
from axon.journal.journal import Journal
from axon.journal.keys import Attempt, Key, KeyStore
from axon.testing import answer

HERE = Path(__file__).parent
REPEATER, MUTATOR, REWRITER, PANEL = "0a4146d0b4acc84c", "692455b577b42f47", "8100293357c43fac", "c74e7984ed266ff3"


@pytest.fixture
def store(sample):
    (sample.root / ".axon").mkdir()
    with closing(sqlite3.connect(sample.root / ".axon" / "axon.db")) as store:
        store.executescript((HERE / "format-1-calls.sql").read_text())
        yield store


@pytest.mark.parametrize(
    ("id", "output", "effects"),
    [
        pytest.param(REPEATER, [1, 1, 1], ["send a"], id="calls reused from scripts that had worked"),
        pytest.param(
            MUTATOR,
            [3],
            ["send 3 2 1234567890123456800 0.2005430077502245"],
            id="what failed scripts did to variables, chance and a large integer",
        ),
        pytest.param(PANEL, 1, ["send c"], id="an ensemble whose member acts"),
    ],
)
async def test_a_parked_run_goes_on(sample, store, id, output, effects):
    run = await sample.app().review(id, approve=True)
    assert (run.status, run.output, sample.effects) == ("done", output, effects)
    assert await sample.app().verify(id) == []


async def test_a_rewrite_that_parked_halfway_repeats_none_of_the_failed_scripts_calls(sample, store):
    script = "const b = await charge(2)\nawait Send('b')\nconst result = [b, await earlier(() => charge(1))]"
    run = await sample.app(answer(script)).review(REWRITER, approve=True)
    assert "stopped at charge(1)" in sample.last_told
    assert (run.output, sample.effects) == ([3, 2], ["send b"])


async def test_a_saved_conversation_has_its_variables_as_they_were(sample):
    chat = Conversation.loads((HERE / "format-1-conversation.json").read_text())
    app = sample.app(answer("const result = [...queue, receipt, same]"))
    assert await app.request("go", output="number[]", conversation=chat) == [2, 5, 5]
    assert Conversation.loads(chat.dumps()).dumps() == chat.dumps()


async def test_either_store_gains_the_table_of_keys_and_keeps_its_runs(store, database, connect, location):
    if database.dialect == "postgres":
        await database.migrate("journal", tables.MIGRATIONS[:1])
        for table in tables.TABLES:
            for row in store.execute(f"SELECT * FROM {table}").fetchall():
                insert = f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})"
                await database.write(lambda sql, insert=insert, row=row: sql(insert, *row))
    journal = Journal(connect(location), None)
    assert [await journal.verify(run.id) for run in await journal.runs()] == [[]] * 4

    keys, key = KeyStore(journal.open_database, "default"), Key("default", "pay", "digest")
    attempt = Attempt(None, "/0/1/0", ("a", "b"), ["雪"])
    await (await keys.take(key, attempt, None)).done({"receipt": None})
    assert await keys.take(key, attempt, None) is None
    found = await keys.find(key)
    assert (found.state, found.attempt, found.result) == ("done", attempt, {"receipt": None})
