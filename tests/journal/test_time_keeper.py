"""The one task that stores the time at work of all of a journal's runs."""

import asyncio

from axon.journal import time_keeper
from axon.journal.journal import Journal
from axon.journal.time_keeper import TimeKeeper
from tests.journal.test_journal import accept


async def test_the_heartbeats_go_on_after_one_has_failed(connect, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(time_keeper, "HEARTBEAT_SECONDS", 0.01)
    journal = Journal(connect(tmp_path / "axon.db"), None)
    lease = await journal.lease((await accept(journal)).id)
    beats = []

    async def store(leases):
        beats.append(leases)
        if len(beats) == 1:
            raise RuntimeError("can't start new thread")

    with TimeKeeper(store).keeping(lease):
        while len(beats) < 2:
            await asyncio.sleep(0.01)
    assert beats[1] == {lease}
    assert "can't start new thread" in caplog.text
