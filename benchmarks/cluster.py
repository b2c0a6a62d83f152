"""Runs a second on one, two and four workers, failover time, and what a run stores: `python -m benchmarks.cluster`.

A run is one call to a provider that takes a second, a checked script and one tool call. Everything is on this machine.
The clock runs from the first claim to the last end. Each worker has been warmed with some of its own.
"""

import argparse
import asyncio
import os
import signal
import tempfile
import time
from contextlib import redirect_stderr, suppress
from datetime import datetime
from pathlib import Path

import psutil

from axon.events import Claimed
from tests.cluster.clustering import Cluster, scripted_reply, until
from tests.provider import Provider
from tests.servers import PostgresServer, TemporalServer

ROUNDS = 12


def cpu_seconds(pids):
    """The processor time of these processes and of their children, living or not."""
    total = 0.0
    for parent in map(psutil.Process, pids):
        for process in (parent, *parent.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])
    return total


async def submit(cluster, count):
    """Submits `count` runs, and returns their ids."""
    return await asyncio.gather(*(cluster.submit("Payer", f"<<bank.pay e{number}>>") for number in range(count)))


async def complete(cluster, count):
    """Submits `count` runs, waits until all are done, and returns them."""
    ids = await submit(cluster, count)

    async def idle():
        return not await cluster.journal.count("running")

    await until(idle, 900)
    runs = [await cluster.journal.run(id) for id in ids]
    assert {run.status for run in runs} == {"done"}
    return runs


async def scaling(cluster, concurrency, servers):
    """Reports the runs a second, and the processor time of a run, on one, two and four workers."""
    print(f"--concurrency {concurrency}\nworkers  runs/s  ideal  load  CPU ms a run: workers, {', '.join(servers)}")
    for count in (1, 2, 4):
        await cluster.start(count - len(cluster.workers), concurrency)
        slots = count * concurrency
        await complete(cluster, 2 * slots)
        groups = [[worker.pid for worker in cluster.workers], *([pid] for pid in servers.values())]
        before = [cpu_seconds(group) for group in groups]
        runs = await complete(cluster, ROUNDS * slots)
        cpu = [
            f"{(cpu_seconds(group) - was) / len(runs) * 1000:.0f}" for group, was in zip(groups, before, strict=True)
        ]
        began = min([(await cluster.journal.rows(run.id))[1].time for run in runs])
        seconds = (
            datetime.fromisoformat(max(run.updated for run in runs)) - datetime.fromisoformat(began)
        ).total_seconds()
        print(
            f"{count:7}  {len(runs) / seconds:6.1f}  {slots:5}  {os.getloadavg()[0]:4.1f}  {', '.join(cpu)}", flush=True
        )


async def storage(cluster):
    """Reports what one run stores in PostgreSQL and in Temporal."""
    query = "SELECT (SELECT count(*) FROM chain), pg_current_wal_lsn() - '0/0', pg_current_xact_id()::text::bigint"
    [before] = await cluster.journal.database.write(lambda sql: sql(query))
    runs = await complete(cluster, 100)
    [after] = await cluster.journal.database.write(lambda sql: sql(query))
    rows, log, writes = (float(new - old) / len(runs) for old, new in zip(before, after, strict=True))
    query = "SELECT (pg_total_relation_size('chain') + pg_total_relation_size('runs')) / count(*) FROM runs"
    [(size,)] = await cluster.journal.database.read(lambda sql: sql(query))
    print(f"A run: {rows:.0f} rows, {size:,.0f} bytes with indexes, {log:,.0f} bytes of WAL, {writes:.1f} transactions")
    await (workflow := await cluster.workflow(runs[0].id)).result()
    info = (await workflow.describe()).raw_info
    print(f"In Temporal: {info.history_length} events, {info.history_size_bytes:,} bytes")


async def failover(cluster, concurrency):
    """Reports the time from killing or freezing a worker until the last of its runs has a new owner."""
    for how in (signal.SIGKILL, signal.SIGSTOP):
        for worker in cluster.workers:
            worker.kill()
        [first_worker] = await cluster.start(1, concurrency)
        cluster.provider.replies, calls = [{"text": "", "delay": 600}], len(cluster.provider.prompts) + concurrency
        ids = await submit(cluster, concurrency)
        await until(lambda calls=calls: len(cluster.provider.prompts) >= calls)
        cluster.provider.replies = [scripted_reply]
        await cluster.start(1, concurrency)
        first_worker.send_signal(how)
        signalled, claims = time.time(), []
        for id in ids:
            await cluster.settled(id)
            claims += [row.time for row in await cluster.journal.rows(id) if isinstance(row.event, Claimed)]
        print(
            f"After {how.name}, its runs moved in {datetime.fromisoformat(max(claims)).timestamp() - signalled:.1f} s"
        )


async def main(concurrency):
    with (
        tempfile.TemporaryDirectory() as folder,
        PostgresServer() as postgres,
        TemporalServer() as temporal,
        Provider([lambda prompt: {"text": scripted_reply(prompt), "delay": 1}], repeat=True) as provider,
        Path(folder, "errors.log").open("w") as log,
        redirect_stderr(log),
    ):
        async with Cluster(Path(folder), postgres.url, temporal.address, provider) as cluster:
            await scaling(cluster, concurrency, {"PostgreSQL": postgres.process.pid, "Temporal": temporal.process.pid})
            await storage(cluster)
            await failover(cluster, concurrency)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--concurrency", type=int, default=4)
    asyncio.run(main(parser.parse_args().concurrency))
