"""The rule that decides a call, as a table."""

import pytest

from axon.engine.admission import (
    AskReviewer,
    CallFacts,
    Execute,
    HoldBack,
    KeyStatus,
    PastCall,
    Precedents,
    Refuse,
    Reuse,
    ReuseKeyed,
    TrustFacts,
    Wait,
    WhoCanBeAsked,
    decide,
)
from axon.tools.kinds import Keyed, ReadOnly, Repeatable, Unmarked

AGENT = WhoCanBeAsked(has_model=True, has_reviewer=True)
REQUEST = WhoCanBeAsked(has_model=True, has_reviewer=False)
FLOW = WhoCanBeAsked(has_model=False, has_reviewer=True)

A, B = PastCall("/0/1/0", "pay", [1], None), PastCall("/0/1/1", "pay", [2], None)
DOUBT, APPROVAL = AskReviewer("doubt"), AskReviewer("approval")
FAILED = Precedents(unmatched=A, worked=A, untaken=A, others_unmatched=[A])
FAILED_LONG_AGO = Precedents(unmatched=A, effect_since=True, worked=A, untaken=A, others_unmatched=[A])
EVERYTHING = Precedents(in_doubt=A, raised=A, worked=A, others_in_doubt=[A], others_unmatched=[B])

# What came before, and the decision for a plain call, one inside `again` and one inside `earlier`.
UNMARKED = {
    "nothing": (Precedents(), Execute(), Execute(), Execute()),
    "worked in this script": (
        Precedents(worked=A, worked_in_this_script=True, untaken=A),
        *(Execute(), Execute(), Reuse(A)),
    ),
    "worked in a failed script": (FAILED, Reuse(A), Execute(), Reuse(A)),
    "the same, with an effect since": (FAILED_LONG_AGO, HoldBack("effect_since", [A]), Execute(), Reuse(A)),
    "worked in another script": (Precedents(worked=A, untaken=A), HoldBack("repeat", [A]), Execute(), Reuse(A)),
    "its result is already taken": (
        Precedents(worked=A),
        *(HoldBack("repeat", [A]), Execute(), HoldBack("repeat", [A])),
    ),
    "a failed script made another": (
        Precedents(others_unmatched=[B]),
        *(HoldBack("changed", [B]), Execute(), HoldBack("changed", [B])),
    ),
    "raised": (Precedents(raised=A), HoldBack("raised", [A]), Execute(), HoldBack("raised", [A])),
    "raised after it worked in this script": (
        Precedents(raised=B, worked=A, worked_in_this_script=True, untaken=A),
        *(HoldBack("raised", [B]), Execute(), Reuse(A)),
    ),
    "did nothing": (Precedents(declined=True, others_unmatched=[B]), Execute(), Execute(), Execute()),
    "in doubt": (Precedents(in_doubt=A, others_in_doubt=[A]), DOUBT, DOUBT, DOUBT),
    "in doubt after it worked": (Precedents(in_doubt=B, worked=A, untaken=A), DOUBT, DOUBT, DOUBT),
    "another is in doubt": (
        Precedents(others_in_doubt=[B]),
        *(HoldBack("changed_in_doubt", [B]), Execute(), HoldBack("changed_in_doubt", [B])),
    ),
}

# The key, and the decision for a plain call and for one inside `again`.
KEYED = {
    KeyStatus("free"): (Execute(), Execute()),
    KeyStatus("under_way"): (Wait(), Wait()),
    KeyStatus("under_way", same_arguments=False): (Wait(), Wait()),
    KeyStatus("done"): (ReuseKeyed(), ReuseKeyed()),
    KeyStatus("done", same_arguments=False): (Refuse("key_has_other_arguments"),) * 2,
    KeyStatus("done_unrecorded"): (Refuse("key_done"),) * 2,
    KeyStatus("done_unrecorded", same_arguments=False): (Refuse("key_has_other_arguments"),) * 2,
    KeyStatus("doubt"): (DOUBT, DOUBT),
    KeyStatus("doubt", same_arguments=False): (Refuse("key_has_other_arguments"),) * 2,
    KeyStatus("raised"): (HoldBack("raised"), Execute()),
    KeyStatus("raised", same_arguments=False): (Refuse("key_has_other_arguments"), DOUBT),
}


@pytest.mark.parametrize("case", UNMARKED)
def test_an_unmarked_call(case):
    precedents, *expected = UNMARKED[case]
    calls = [CallFacts(Unmarked(), mode) for mode in ("plain", "again", "earlier")]
    assert [decide(call, precedents, KeyStatus(), AGENT) for call in calls] == expected


@pytest.mark.parametrize("key", KEYED, ids=str)
def test_a_keyed_call(key):
    calls = [CallFacts(Keyed(("id",)), mode) for mode in ("plain", "again")]
    assert tuple(decide(call, Precedents(), key, AGENT) for call in calls) == KEYED[key]


@pytest.mark.parametrize(
    ("call", "precedents", "key", "policy", "expected"),
    [
        (CallFacts(ReadOnly(), is_listed=False), Precedents(), KeyStatus(), AGENT, Refuse("not_listed")),
        (CallFacts(ReadOnly()), Precedents(), KeyStatus(), AGENT, Execute()),
        (CallFacts(Repeatable()), FAILED, KeyStatus(), AGENT, Execute()),
        (CallFacts(Repeatable(), "earlier"), EVERYTHING, KeyStatus(), AGENT, Execute()),
        # After a crash
        (CallFacts(ReadOnly(), was_begun=True), Precedents(), KeyStatus(), AGENT, Execute()),
        (CallFacts(Repeatable(), was_begun=True), Precedents(), KeyStatus(), AGENT, DOUBT),
        (CallFacts(Unmarked(), was_begun=True), FAILED, KeyStatus(), AGENT, DOUBT),
        (CallFacts(Unmarked(), was_begun=True, starts_child=True), EVERYTHING, KeyStatus(), AGENT, Execute()),
        (CallFacts(Keyed(("id",)), was_begun=True), Precedents(), KeyStatus("free"), AGENT, DOUBT),
        (CallFacts(Keyed(("id",)), was_begun=True), Precedents(), KeyStatus("done"), AGENT, ReuseKeyed()),
        # Approvals
        (CallFacts(Unmarked(), needs_approval=True), Precedents(), KeyStatus(), AGENT, APPROVAL),
        (CallFacts(Unmarked(), "again", needs_approval=True), FAILED, KeyStatus(), AGENT, APPROVAL),
        (CallFacts(Repeatable(), needs_approval=True), Precedents(), KeyStatus(), AGENT, APPROVAL),
        (CallFacts(Unmarked(), needs_approval=True), FAILED, KeyStatus(), AGENT, Reuse(A)),
        (CallFacts(Keyed(("id",)), needs_approval=True), Precedents(), KeyStatus("done"), AGENT, ReuseKeyed()),
        # A question stands, but never against a key that is done
        (CallFacts(Unmarked(), question="approval"), FAILED_LONG_AGO, KeyStatus(), AGENT, APPROVAL),
        (CallFacts(Unmarked(), question="doubt"), Precedents(), KeyStatus(), AGENT, DOUBT),
        (CallFacts(Keyed(("id",)), question="approval"), Precedents(), KeyStatus("done"), AGENT, ReuseKeyed()),
        (CallFacts(Keyed(("id",)), question="approval"), Precedents(), KeyStatus("raised"), AGENT, HoldBack("raised")),
        # Calls from before the tool had a key
        (CallFacts(Keyed(("id",))), FAILED_LONG_AGO, KeyStatus("free"), AGENT, Reuse(A)),
        (CallFacts(Keyed(("id",))), Precedents(in_doubt=A), KeyStatus("free"), AGENT, DOUBT),
        # With no one to ask
        (CallFacts(Unmarked()), Precedents(in_doubt=A), KeyStatus(), REQUEST, Refuse("in_doubt")),
        (CallFacts(Keyed(("id",))), Precedents(), KeyStatus("doubt"), REQUEST, Refuse("in_doubt")),
        (CallFacts(Unmarked()), Precedents(raised=A), KeyStatus(), FLOW, DOUBT),
        (CallFacts(Keyed(("id",))), Precedents(), KeyStatus("raised"), FLOW, DOUBT),
    ],
)
def test_any_other_call(call, precedents, key, policy, expected):
    assert decide(call, precedents, key, policy) == expected


ENTERED = TrustFacts(content_has_entered=True)
STEERED = TrustFacts(content_has_entered=True, script_is_clean=False)
DOUBTFUL = TrustFacts(content_has_entered=True, values_are_trusted=False)
FETCH = TrustFacts(content_has_entered=True, tool_is_untrusted=True, values_are_trusted=False)


@pytest.mark.parametrize("kind", [Unmarked(), Repeatable(), Keyed(("id",))])
@pytest.mark.parametrize("mode", ["plain", "again", "earlier"])
def test_an_effect_after_untrusted_content_needs_a_clean_script_and_trusted_values(kind, mode):
    def decided(trust, askable):
        return decide(CallFacts(kind, mode, trust=trust), Precedents(), KeyStatus(), askable)

    assert [decided(ENTERED, askable) for askable in (AGENT, FLOW, REQUEST)] == [Execute()] * 3
    for trust in (STEERED, DOUBTFUL):
        expected = [APPROVAL, APPROVAL, Refuse("untrusted")]
        assert [decided(trust, askable) for askable in (AGENT, FLOW, REQUEST)] == expected


@pytest.mark.parametrize(
    ("call", "precedents", "key", "expected"),
    [
        (CallFacts(ReadOnly(), trust=STEERED), Precedents(), KeyStatus(), Execute()),
        (CallFacts(ReadOnly(), trust=FETCH), Precedents(), KeyStatus(), APPROVAL),
        # It has passed the rule before.
        (CallFacts(ReadOnly(), was_begun=True, trust=FETCH), Precedents(), KeyStatus(), Execute()),
        # A child's own calls are guarded.
        (CallFacts(Unmarked(), starts_child=True, trust=STEERED), Precedents(), KeyStatus(), Execute()),
        # A reused call makes no effect.
        (CallFacts(Unmarked(), trust=STEERED), FAILED, KeyStatus(), Reuse(A)),
        (CallFacts(Keyed(("id",)), trust=STEERED), Precedents(), KeyStatus("done"), ReuseKeyed()),
        (CallFacts(Keyed(("id",)), "again", trust=DOUBTFUL), Precedents(), KeyStatus("raised"), APPROVAL),
    ],
)
def test_which_calls_are_guarded(call, precedents, key, expected):
    assert decide(call, precedents, key, AGENT) == expected
