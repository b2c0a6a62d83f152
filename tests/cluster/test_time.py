"""How long a run was worked on, read from a chain that several workers wrote."""

from datetime import UTC, datetime

import pytest

from axon.events import Claimed, Observed, Voted, encode
from axon.journal.chain import Row
from axon.journal.lease import Lease

A, B = Observed("/0/0", ""), Observed("/1/0", "")


@pytest.mark.parametrize(
    ("timeline", "seconds"),
    [
        ([(0, Claimed("/0")), (90, Claimed("/1")), (100, A)], 100),  # One joins while the other is in a call.
        ([(0, Claimed("/0")), (10, Voted("/0", "A", 1)), (90, Claimed("/1")), (100, B)], 20),  # It waited for a slot.
        ([(0, Claimed("/0")), (10, A), (90, Claimed("/0")), (100, A)], 20),  # Its worker died.
        ([(0, Claimed("/0")), (0, Claimed("/1")), (50, A), (20, B), (60, A)], 60),  # A row arrived late.
    ],
)
def test_members_that_work_apart_count_each_second_once(timeline, seconds):
    rows = [Row(0, datetime.fromtimestamp(1e9 + at, UTC).isoformat(), "", encode(event), "") for at, event in timeline]
    assert Lease(None, "run", "", "", rows).timing.seconds == pytest.approx(seconds, abs=5)
