"""Business keys in a cluster."""

import json

import pytest

from axon.events import Checked
from tests.cluster.clustering import until
from tests.cluster.test_migrate import ALONE

pytestmark = pytest.mark.timeout(400)


@pytest.fixture(autouse=True)
def keyed(cluster):
    declarations = 'tool Pay { source: "bank.pay" once: [what] }\nagent Keyed { tools: [Pay] return: String }'
    (cluster.root / "keyed.axon").write_text(declarations)


async def test_two_workers_that_race_on_one_key_make_one_effect(cluster):
    await cluster.start(2, concurrency=1)
    hold = cluster.hold("invoice")
    runs = [await cluster.submit("Keyed", "<<Pay invoice>>") for _ in range(2)]
    for id in runs:  # Each worker has room for one run, so both are now at the call.
        await until(lambda id=id: cluster.events(id, Checked))
    await until(cluster.effects)
    hold.unlink()
    assert [(await cluster.settled(id)).output for id in runs] == ["invoice"] * 2
    assert cluster.counts() == {"invoice": 1}


async def test_keys_move_to_the_cluster_and_the_old_file_takes_no_more(cluster):
    assert (await cluster.axon("request", "<<bank.pay old>>", "--output", "string", **ALONE)).returncode == 0
    assert (await cluster.axon("migrate")).returncode == 0
    refused = await cluster.axon("request", "<<bank.pay new>>", "--output", "string", **ALONE)
    assert (refused.returncode, "moved to a cluster" in refused.stderr) == (1, True)
    assert json.loads((await cluster.axon("request", "<<bank.pay old>>", "--output", "string")).stdout) == "old"
    assert cluster.counts() == {"old": 1}
