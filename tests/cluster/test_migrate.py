import json
from decimal import Decimal

import pytest

import axon
from axon.cluster import migrate
from axon.errors import Conflict, StorageError
from axon.journal import images, listing
from axon.journal.spending import SpendingLimits, SpendingStore
from axon.journal.spending_report import read_report
from axon.memory import Memories, Namespace
from axon.project.parts import local_journal
from axon.runs.decisions import ReviewDecision
from axon.service.callers import Caller
from axon.service.tokens import TokenStore
from tests.journal.past_runs import Call, store_run
from tests.journal.test_journal import accept, finished

pytestmark = pytest.mark.timeout(400)

ALONE = {"AXON_DATABASE_URL": "", "AXON_TEMPORAL": ""}


@pytest.fixture
async def local(cluster):
    journal = local_journal(cluster.root)
    yield journal
    await journal.database.close()


async def test_runs_and_memories_move_and_a_parked_run_goes_on_in_the_cluster_alone(cluster, local):
    assert (await cluster.axon("run", "Payer", "<<bank.pay p>> 雪", **ALONE)).returncode == 0
    parked = json.loads((await cluster.axon("run", "Refunder", "<<Refund r>>", "--json", **ALONE)).stdout)["id"]
    await Memories(local.database).remember(Namespace("Notes", "default", ""), "The key is under the mat.", "k")

    moved = await cluster.axon("migrate")
    assert (moved.returncode, "2 run(s) and 1 memories" in moved.stderr) == (0, True), moved.stderr
    assert await cluster.journal.runs() == await local.runs()
    for run in await local.runs():
        assert await cluster.journal.rows(run.id) == await local.rows(run.id)
        assert await cluster.journal.verify(run.id) == []
    [found] = await cluster.project.memories.recall(Namespace("Notes", "default", ""), "key")
    assert found.text == "The key is under the mat."

    refused = await cluster.axon("review", parked, "--approve", **ALONE)
    assert (refused.returncode, "moved to a cluster" in refused.stderr) == (1, True)
    await cluster.start()
    await cluster.runner.review(parked, ReviewDecision("approve", by="ann"))
    assert (await cluster.settled(parked)).output == "r"
    assert (cluster.counts(), len(cluster.provider.prompts)) == ({"p": 1, "r": 1}, 2)


async def test_the_images_of_a_run_move(cluster, local):
    run, image = await accept(local), axon.Image(b"GIF89a")
    await local.database.write(lambda sql: images.store(sql, run.id, image))
    await migrate.migrate_store(local, cluster.journal)
    assert await cluster.journal.image(run.id, image.id) == image


async def test_a_repeat_brings_back_nothing_that_was_deleted(cluster, local):
    await finished(local)
    assert await migrate.migrate_store(local, cluster.journal) == migrate.Migrated(1, 0, [])
    await cluster.journal.prune(tenant="default")
    assert await migrate.migrate_store(local, cluster.journal) is None
    assert await cluster.journal.runs() == []


async def test_an_interrupted_move_goes_on_and_leaves_alone_what_the_cluster_has_done(cluster, local, monkeypatch):
    runs, write = [await accept(local) for _ in range(20)], migrate._write_run

    def fail_at_the_last(id, *rest):
        if id == runs[-1].id:
            raise StorageError("The disk is full.")
        write(id, *rest)

    with monkeypatch.context() as patched, pytest.raises(StorageError):
        patched.setattr(migrate, "_write_run", fail_at_the_last)
        await migrate.migrate_store(local, cluster.journal)
    await cluster.journal.stop(runs[0].id, "cancelled")
    assert await migrate.migrate_store(local, cluster.journal) == migrate.Migrated(20, 0, [])
    assert (await cluster.journal.count("running"), await cluster.journal.held(runs[0].id, "/input")) == (19, None)


async def test_spending_moves_once_even_if_the_move_is_interrupted(cluster, local, monkeypatch):
    limits = SpendingLimits(daily=Decimal(50), tenant_monthly=Decimal(20))

    async def spend(journal, tenant, amount):
        reservation = await SpendingStore(journal.open_database, tenant, limits).reserve(least=amount, most=amount)
        await reservation.settle(amount)

    async def fail(*_):
        raise StorageError("The disk is full.")

    await spend(local, "acme", Decimal(15))
    await spend(local, "globex", Decimal(18))
    await spend(cluster.journal, "acme", Decimal(2))
    with monkeypatch.context() as patched, pytest.raises(StorageError):
        patched.setattr(migrate, "_copy_runs", fail)
        await migrate.migrate_store(local, cluster.journal)
    await migrate.migrate_store(local, cluster.journal)

    left = [await SpendingStore(cluster.journal.open_database, name, limits).headroom() for name in ("acme", "new")]
    assert [(each.limit, each.left) for each in left] == [("tenant_monthly", 3), ("daily", 15)]


async def test_the_costs_of_runs_and_the_starts_of_their_inputs_move(cluster, local):
    await local.prepare()
    await local.database.write(lambda sql: store_run(sql, "2020-03-01T09:00", Call("2020-03-02T10:00", "0.25")))
    await migrate.migrate_store(local, cluster.journal)
    database = cluster.journal.database
    [run] = await database.read(lambda sql: listing.summaries(sql, listing.RunFilter(), 10))
    report = await read_report(database, "2020-03", None)
    assert (run.input_preview, report.days["2020-03-02"].total) == ("Hi", Decimal("0.25"))


async def test_tokens_move_and_a_revoked_one_stays_revoked(cluster, local):
    here, there = TokenStore(local.database), TokenStore(cluster.journal.database)
    old = await here.add("ann", "admin", None)
    await here.revoke("ann")
    new = await here.add("ann", "review", "acme")
    await migrate.migrate_store(local, cluster.journal)
    assert await there.records() == await here.records()
    assert (await there.find(old.encode())).revoked
    assert (await there.find(new.encode())).caller() == Caller("ann", "review", "acme")
    with pytest.raises(Conflict):
        await there.add("ann", "run", None)


async def test_nothing_moves_while_a_process_here_owns_a_run(cluster, local):
    lease = await local.lease((await accept(local)).id)
    refused = await cluster.axon("migrate")
    assert (refused.returncode, lease.run in refused.stderr) == (2, True)
    assert await cluster.journal.runs() == []
    await accept(local)  # Nor was the file closed.


async def test_a_broken_chain_moves_as_it_is_and_is_named(cluster, local):
    run = await finished(local)
    await local.database.write(lambda sql: sql("DELETE FROM chain WHERE seq = 2"))
    assert (await migrate.migrate_store(local, cluster.journal)).broken == [run.id]
