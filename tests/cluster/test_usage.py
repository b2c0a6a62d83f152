"""What a run has used when it is cancelled while workers call a model."""

import pytest

from axon.events import Asked
from tests.cluster.clustering import until

pytestmark = pytest.mark.timeout(400)


async def test_a_cancel_charges_the_open_call_and_the_time_of_a_run_on_a_worker(cluster):
    cluster.provider.replies[:] = [{"text": "Hello.", "delay": 600}]
    await cluster.start()
    id = await cluster.submit("Payer", "Hi")
    await until(lambda: cluster.provider.prompts)
    before = await cluster.journal.run(id)

    assert (await cluster.axon("cancel", id)).returncode == 0
    await (await cluster.workflow(id)).result()
    usage = (await cluster.journal.run(id)).usage
    [asked] = [row.event for row in await cluster.journal.rows(id) if isinstance(row.event, Asked)]
    assert (usage.tokens, usage.cost, usage.estimated) == (asked.tokens, asked.cost, True)
    assert usage.seconds > before.usage.seconds
    assert await cluster.journal.verify(id) == []
