import json

import pytest

from axon.position import ENSEMBLE_START, INPUT, ROOT, Position

CALL = ROOT / 0 / 3 / 1


def test_positions_have_the_text_that_journals_hold():
    assert json.dumps([ROOT, CALL, CALL / "approval", INPUT, ENSEMBLE_START]) == (
        '["", "/0/3/1", "/0/3/1/approval", "/input", "/"]'
    )


def test_a_position_knows_its_parts():
    assert (CALL.depth, CALL.parent, CALL.number, CALL.cut_to(1)) == (3, "/0/3", 1, "/0")
    assert list(CALL.lineage()) == ["/0/3/1", "/0/3", "/0", ""]
    assert ((CALL / "result").name, (CALL / "result").is_numbered) == ("result", False)
    assert (ROOT.is_root, ROOT.depth, ROOT.parent, ENSEMBLE_START.is_root) == (True, 0, ROOT, False)


@pytest.mark.parametrize(
    ("inner", "outer", "within", "below", "child"),
    [
        ("/0/3", "/0/3", True, False, False),
        ("/0/3/1", "/0/3", True, True, True),
        ("/0/3/1/result", "/0/3", True, True, False),
        ("/0/30", "/0/3", False, False, False),
        ("/0", "/0/3", False, False, False),
        ("/0", "", True, True, True),
        ("", "", True, False, False),
    ],
)
def test_positions_are_compared_by_whole_segments(inner, outer, within, below, child):
    inner, outer = Position(inner), Position(outer)
    assert (inner.is_within(outer), inner.is_below(outer), inner.is_child_of(outer)) == (within, below, child)


def test_a_position_can_be_moved_under_another():
    assert (ROOT / 7).extended_by(CALL.relative_to(ROOT / 0)) == "/7/3/1"
