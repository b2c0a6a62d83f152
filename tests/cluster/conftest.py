import pytest

from tests.cluster.clustering import Cluster, scripted_reply
from tests.provider import Provider


@pytest.fixture
def provider():
    with Provider([scripted_reply], repeat=True) as provider:
        yield provider


@pytest.fixture
async def cluster(tmp_path, postgres_url, temporal, provider):
    async with Cluster(tmp_path, postgres_url, temporal.start().address, provider) as cluster:
        yield cluster
