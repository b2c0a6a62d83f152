"""Notices and expired questions in a cluster."""

import signal

import pytest

from axon.cluster.migrate import migrate_store
from axon.events import Reviewed
from axon.journal.outbox import Outbox
from axon.project.parts import local_journal
from tests.cluster.clustering import until
from tests.journal.test_journal import finished
from tests.notices.receiving import Receiving
from tests.service import test_expiry
from tests.service.serving import write

pytestmark = pytest.mark.timeout(400)


async def test_a_notice_survives_a_kill_of_its_worker_and_one_other_worker_posts_it(cluster):
    with Receiving() as receiver:
        write(cluster.root, {"axon.toml": receiver.settings})
        cluster.env |= receiver.env
        receiver.status = None
        [worker] = await cluster.start()
        run = await cluster.settled(await cluster.submit("Talker"))
        await until(lambda: receiver.posts)
        await cluster.stop(worker, signal.SIGKILL)
        receiver.status = 204
        await cluster.start(2)
        await until(Outbox(cluster.journal.open_database).is_empty)
        assert receiver.taken() == [(run.id, "done")]


async def test_an_undelivered_notice_moves_to_the_cluster(cluster):
    local = local_journal(cluster.root, on_notice=lambda: None)
    run = await finished(local)
    await migrate_store(local, cluster.journal)
    await local.database.close()
    [notice] = await Outbox(cluster.journal.open_database).claim(8, 60, only_due=True)
    assert run.id in notice.body


async def test_a_worker_denies_an_expired_question_and_its_run_goes_on(cluster):
    async def is_done():
        return (await cluster.journal.run(id)).status == "done"

    write(cluster.root, test_expiry.FILES)
    cluster.provider.replies = [test_expiry.REPLY]
    await cluster.start()
    id = await cluster.submit("Clerk")
    await until(is_done)
    assert (await cluster.journal.run(id)).output == "denied"
    assert [event.expired for event in await cluster.events(id, Reviewed)] == [True]
    assert not (cluster.root / "refunded").exists()
