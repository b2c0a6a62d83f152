"""Times the queries behind the console's lists and overview, in a store of 100,000 runs that all spent in one month.

python -m benchmarks.overview [--postgres]
"""

import asyncio
import json
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from axon.journal import listing
from axon.journal.journal import Journal
from axon.journal.listing import RunFilter
from axon.journal.spending_report import read_report
from axon.storage.postgres import Postgres
from axon.storage.sqlite import Sqlite
from tests.journal.past_runs import Call, store_run
from tests.servers import PostgresServer

ORIGINALS = 1000
COPIES = 100
LARGE_RUNS = 100
REPEATS = 7
QUESTION = {"at": "/stall0", "lane": "", "reason": "stall", "message": "Go on?"}


def fill(sql):
    """Stores the runs. Half are of one tenant, and the rest of 500. One in twenty waits for a reviewer."""
    for number in range(ORIGINALS):
        moment = f"2020-03-{number % 30 + 1:02}T{number % 23:02}:{number % 59:02}"
        tenant = "large" if number % 2 else f"small-{number % 50}"
        id = store_run(sql, moment, Call(moment, f"0.00{number + 1}"), name=f"Agent{number % 7}", tenant=tenant)
        if number % 20 == 1:
            questions = json.dumps([QUESTION | {"asked": f"{moment}:30.000000+00:00"}])
            sql("UPDATE runs SET status = 'escalated', questions = ? WHERE id = ?", questions, id)
    for table, key in (("runs", "id"), ("costs", "run"), ("chain", "run")):
        sql(f"CREATE TEMPORARY TABLE originals AS SELECT * FROM {table}")
        for copy in range(1, COPIES):
            sql("CREATE TEMPORARY TABLE copies AS SELECT * FROM originals")
            sql(f"UPDATE copies SET {key} = {key} || '{copy}'")
            if table != "chain":
                sql(f"UPDATE copies SET tenant = tenant || '-{copy % 20}' WHERE tenant <> 'large'")
            sql(f"INSERT INTO {table} SELECT * FROM copies")
            sql("DROP TABLE copies")
        sql("DROP TABLE originals")
    for _ in range(LARGE_RUNS):
        store_run(sql, "2020-03-31T12:00", input="x" * 2_000_000, output="y" * 2_000_000)


def read_queue(sql, tenants):
    wanted = RunFilter(status="escalated", tenants=tenants)
    return listing.count(sql, wanted), listing.oldest_question(sql, wanted)


async def measure(database):
    await Journal(database, None).prepare()
    await database.write(fill)
    if database.dialect == "postgres":
        await database.write(lambda sql: sql("ANALYZE"))

    def summaries(**filters):
        return partial(database.read, partial(listing.summaries, wanted=RunFilter(**filters), limit=100))

    queries = {
        "100 runs with inputs and outputs of 2 MB": summaries(),
        "100 runs of two tenants": summaries(tenants=["large", "small-2-1"]),
        "100 waiting runs of the large tenant": summaries(status="escalated", tenants=["large"]),
        "100 waiting runs of one agent": summaries(status="escalated", name="Agent1"),
        "A filter that no run passes": summaries(name="Nobody"),
        "The queue": partial(database.read, partial(read_queue, tenants=[])),
        "The queue of the large tenant": partial(database.read, partial(read_queue, tenants=["large"])),
        "The tenants": partial(database.read, listing.tenants),
        "The month's spending": partial(read_report, database, "2020-03", None),
        "The month's spending of a small tenant": partial(read_report, database, "2020-03", "small-2-1"),
    }
    for name, query in queries.items():
        seconds = []
        for _ in range(REPEATS):
            began = time.perf_counter()
            await query()
            seconds.append(time.perf_counter() - began)
        print(f"{name}: {statistics.median(seconds) * 1000:.0f} ms")
    await database.close()


def main():
    if "--postgres" in sys.argv:
        with PostgresServer() as server:
            asyncio.run(measure(Postgres(server.create_database())))
    else:
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(measure(Sqlite(Path(folder, "axon.db"))))


if __name__ == "__main__":
    main()
