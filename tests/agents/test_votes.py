import random
from decimal import Decimal

import pytest

from axon.agents.votes import Ballot, Camp, count_votes, winner


def ballots(*values, weights=None):
    weights = weights or [1] * len(values)
    return [
        Ballot(member, Decimal(weight), value) for member, weight, value in zip("ABCDE", weights, values, strict=False)
    ]


@pytest.mark.parametrize(
    ("first", "second", "as_prose", "as_values"),
    [
        ("Yes", "Yes", True, True),
        ("Yes.", " yes ", True, False),
        ("No  way!", "no\nway", True, False),
        ("caf\u00e9", "cafe\u0301", True, False),
        ("好。", "好", True, False),
        ("Yes", "Yes?", False, False),
        ("1.5", "15", False, False),
        ({"a": 1, "b": 2}, {"b": 2.0, "a": 1}, True, True),
        ([1, 2], [2, 1], False, False),
        (1, True, False, False),
        (None, None, True, True),
    ],
)
def test_which_answers_agree(first, second, as_prose, as_values):
    assert (len(count_votes(ballots(first, second), is_prose=True)) == 1) == as_prose
    assert (len(count_votes(ballots(first, second), is_prose=False)) == 1) == as_values


def test_the_strongest_camp_comes_first_in_the_wording_of_its_first_member():
    assert count_votes(ballots("No", "Yes.", "yes"), is_prose=True) == [
        Camp("Yes.", ["B", "C"], Decimal(2)),
        Camp("No", ["A"], Decimal(1)),
    ]


def test_weights_count_and_add_up_exactly():
    camps = count_votes(ballots("a", "a", "b", weights=["0.1", "0.2", "0.25"]), is_prose=False)
    assert winner(camps, Decimal("0.3")).value == "a"
    assert winner(camps, Decimal("0.30000000000000001")) is None


def test_one_heavy_member_outvotes_two_light_ones():
    camps = count_votes(ballots("a", "a", "b", weights=[1, 1, 3]), is_prose=False)
    assert winner(camps, Decimal(3)).members == ["C"]


def test_with_no_ballots_there_is_no_winner():
    assert winner(count_votes([], is_prose=True), Decimal(1)) is None


@pytest.mark.parametrize("seed", range(20))
def test_the_order_of_the_ballots_never_changes_a_majority(seed):
    chance = random.Random(seed)
    cast = ballots(*chance.choices("xy", k=5), weights=chance.choices([1, 3, 5], k=5))
    majority = sum(ballot.weight for ballot in cast) // 2 + 1
    won = winner(count_votes(cast, is_prose=False), majority)
    chance.shuffle(cast)
    again = winner(count_votes(cast, is_prose=False), majority)
    assert (again.value, again.weight, sorted(again.members)) == (won.value, won.weight, won.members)
