import pytest

from axon.engine.conversation import Turn
from axon.engine.stall_detector import StallDetector
from axon.engine.stops import Stuck
from axon.events import Answered, Called, Checked, Observed, Rejected, Replied
from axon.position import ROOT

AT = ROOT / 0 / 1


def look(source="status()", saw="pending", *, acts=False):
    script = Checked(AT, source=source, answers=False, js=source, variables=(), lines=(), kept="", clock=0)
    call = Called(AT / 0, "tool", [], read_only=not acts, child=False, lane=ROOT)
    return Turn(Replied(AT, source), script, Observed(AT, saw), [call])


def rejection(fault="wrong type", **flags):
    return Turn(Replied(AT, "…"), None, Rejected(AT, [fault], **flags), [])


ANSWER = Turn(Replied(AT, "done"), None, Answered(AT, "done"), [])
HELD_BACK = rejection("a repeat", free=True, held_back=True)
STARVED = Turn(Replied(AT, "", "starved"), None, Rejected(AT, ["cut off"], free=True), [])


def after(turns, kind="agent", max_iterations=100, **options):
    detector = StallDetector(ROOT, max_iterations, kind, **options)
    for turn in turns:
        detector.count(turn)
    return detector


def stall(detector):
    try:
        detector.check()
    except Stuck as stuck:
        return stuck.reason
    return None


@pytest.mark.parametrize(
    ("turns", "for_an_agent", "for_a_request"),
    [
        ([], None, None),
        ([rejection()] * 2, None, None),
        ([rejection()] * 3, "no_progress", "no_progress"),
        ([rejection(), rejection(), look(), rejection()], None, "no_progress"),
        ([rejection(free=True)] * 5, None, None),
        ([HELD_BACK] * 2, None, None),
        ([HELD_BACK] * 3, "no_progress", "no_progress"),
        ([HELD_BACK, HELD_BACK, look(), HELD_BACK], None, None),
        ([look()] * 2, None, None),
        ([look()] * 3, "no_progress", None),
        ([look("a"), look("b")] * 2, "no_progress", None),
        ([look(saw=f"{percent}%") for percent in range(5)], None, None),
        ([look(), look(), ANSWER, look()], None, None),
        ([look(), look(), look("fix(1)", acts=True), look(), look("fix(2)", acts=True), look()], None, None),
        ([look(), look("fix(1)", acts=True)] * 3, "no_progress", None),
    ],
)
def test_what_counts_as_no_progress(turns, for_an_agent, for_a_request):
    assert stall(after(turns, "agent")) == for_an_agent
    assert stall(after(turns, "request")) == for_a_request


def test_the_stop_has_the_diagnostics_of_each_rejection():
    with pytest.raises(Stuck) as raised:
        after([rejection("first"), rejection("second")], "request", retries=1).check()
    assert raised.value.diagnostics == ["first", "second"]


@pytest.mark.parametrize(("max_iterations", "allowed"), [(0, 0), (3, 3), (None, 25)])
def test_iterations_stop_at_their_limit(max_iterations, allowed):
    looks = [look(saw=str(number)) for number in range(allowed)]
    assert stall(after(looks, max_iterations=max_iterations)) == "max_iterations"
    if looks:
        assert stall(after(looks[:-1], max_iterations=max_iterations)) is None


def test_a_reply_that_a_budget_cut_off_is_no_iteration():
    assert stall(after([STARVED], max_iterations=1)) is None


@pytest.mark.parametrize(("afresh", "expected"), [(True, None), (False, "max_iterations")])
def test_a_reset_forgives_rejections_and_only_a_fresh_start_forgives_iterations(afresh, expected):
    detector = after([rejection()] * 3, max_iterations=3)
    assert stall(detector) == "no_progress"
    detector.reset(afresh=afresh)
    assert stall(detector) == expected
