import asyncio
import random
from decimal import Decimal

import pytest

from axon.engine.budget import MIN_OUTPUT, Amount, Ledger
from axon.engine.stops import Stuck
from axon.models.prices import Price, Rates
from axon.position import ROOT
from axon.usage import Budgets

CHILD = ROOT / 0 / 1 / 0
PRICE = Price(Rates(input=Decimal(1000), output=Decimal(10_000)))
"""A token of input costs 0.001, and a token of output 0.01."""


async def refusal(ledger, input_tokens, output_tokens=500, price=None):
    with pytest.raises(Stuck) as raised:
        await ledger.reserve(input_tokens, output_tokens, price)
    return raised.value.lane, raised.value.reason


async def test_with_no_budget_a_call_has_no_cap():
    assert (await Ledger().reserve(100, 500, PRICE)).cap is None


async def test_a_call_that_fits_gets_all_the_output_that_it_asks_for():
    reservation = await Ledger(ROOT, Budgets(max_tokens=1000)).reserve(100, 500, PRICE)
    assert (reservation.cap, reservation.stop_if_cut_off) == (500, None)
    assert reservation.amount == Amount(600, Decimal("5.1"))


@pytest.mark.parametrize(
    ("budgets", "cap", "reason"),
    [
        (Budgets(max_tokens=300), 200, "max_tokens"),
        (Budgets(max_cost=Decimal("1.10")), 100, "max_cost"),
        (Budgets(max_tokens=300, max_cost=Decimal("1.10")), 100, "max_cost"),
        (Budgets(max_tokens=150, max_cost=Decimal("1.10")), 50, "max_tokens"),
    ],
)
async def test_the_tightest_budget_caps_the_output_and_is_blamed_for_a_cut_off(budgets, cap, reason):
    reservation = await Ledger(ROOT, budgets).reserve(100, 500, PRICE)
    assert (reservation.cap, reservation.stop_if_cut_off.reason) == (cap, reason)


async def test_a_call_with_no_room_for_a_whole_reply_is_refused():
    assert (await Ledger(ROOT, Budgets(max_tokens=100 + MIN_OUTPUT)).reserve(100, 500, None)).cap == MIN_OUTPUT
    assert await refusal(Ledger(ROOT, Budgets(max_tokens=99 + MIN_OUTPUT)), 100) == (ROOT, "max_tokens")


@pytest.mark.parametrize(("max_tokens", "cap"), [(3000, 2000), (8000, 4944), (10_000, 6944), (100_000, 8192)])
async def test_a_cap_leaves_room_for_another_attempt_where_a_usual_reply_still_fits(max_tokens, cap):
    assert (await Ledger(ROOT, Budgets(max_tokens=max_tokens)).reserve(1000, 8192, None)).cap == cap


@pytest.mark.parametrize(
    ("budgets", "words"),
    [
        (Budgets(max_tokens=1000), "max_tokens has 1,000 left, and the next call needs room for 2,032"),
        (Budgets(max_cost=Decimal("1.50")), "max_cost has 1.5 left, and the next call needs room for 2.32"),
    ],
)
async def test_a_refusal_says_how_much_room_the_call_needed(budgets, words):
    with pytest.raises(Stuck) as raised:
        await Ledger(ROOT, budgets).reserve(2000, 500, PRICE)
    assert words in raised.value.detail


async def test_a_free_model_passes_any_cost_budget_but_zero():
    free = Price(Rates(Decimal(0), Decimal(0)))
    assert (await Ledger(ROOT, Budgets(max_cost=Decimal("0.01"))).reserve(100, 500, free)).cap is None
    assert await refusal(Ledger(ROOT, Budgets(max_cost=Decimal(0))), 100, price=free) == (ROOT, "max_cost")


async def test_settling_frees_what_a_call_did_not_use():
    ledger = Ledger(ROOT, Budgets(max_tokens=1000))
    ledger.settle(await ledger.reserve(100, 900, None), Amount(150))
    assert (await ledger.reserve(100, 900, None)).cap == 750


async def test_what_a_resumed_lane_has_spent_counts():
    ledger = Ledger(ROOT, Budgets(max_tokens=1000), spent=Amount(800))
    assert (await ledger.reserve(100, 500, None)).cap == 100


async def test_a_child_draws_on_its_parent_and_the_stop_names_the_lane_that_ran_out():
    parent = Ledger(ROOT, Budgets(max_tokens=1000))
    child = Ledger(CHILD, Budgets(max_tokens=5000), parent=parent)
    child.settle(await child.reserve(400, 500, None), Amount(900))
    assert await refusal(child, 100) == (ROOT, "max_tokens")
    assert await refusal(parent, 100) == (ROOT, "max_tokens")
    assert await refusal(Ledger(CHILD, Budgets(max_tokens=50), parent=Ledger()), 100) == (CHILD, "max_tokens")


async def test_a_call_waits_for_open_calls_before_it_takes_a_smaller_cap():
    ledger = Ledger(ROOT, Budgets(max_tokens=1000))
    first = await ledger.reserve(100, 500, None)
    second = asyncio.create_task(ledger.reserve(100, 500, None))
    await asyncio.sleep(0)
    assert not second.done()
    ledger.settle(first, Amount(120))
    assert (await second).cap == 500


def test_the_outermost_lane_whose_time_is_up_is_stuck():
    parent = Ledger(ROOT, Budgets(max_time=60), seconds_spent=61)
    child = Ledger(CHILD, Budgets(max_time=10), parent=parent, seconds_spent=11)
    with pytest.raises(Stuck) as raised:
        child.check_time()
    assert (raised.value.lane, raised.value.reason) == (ROOT, "max_time")


def test_a_child_has_no_more_time_than_its_parent():
    child = Ledger(CHILD, Budgets(max_time=5000), parent=Ledger(ROOT, Budgets(max_time=1000), seconds_spent=400))
    assert child.seconds_left <= 600 < child.own_seconds_left


@pytest.mark.parametrize(("max_tokens", "kept_back"), [(100_000, 20_000), (10_000, 3000), (4000, 2000)])
def test_forge_keeps_back_enough_for_a_last_call_until_it_is_released(max_tokens, kept_back):
    ledger = Ledger(ROOT, Budgets(max_tokens=max_tokens))
    ledger.keep_back_for_forge(None)
    assert ledger.affords(0, max_tokens - kept_back, None)
    assert not ledger.affords(0, max_tokens - kept_back + 1, None)
    ledger.release_kept_back()
    assert ledger.affords(0, max_tokens, None)


@pytest.mark.parametrize("seed", range(20))
async def test_calls_side_by_side_never_pass_a_budget(seed):
    chance = random.Random(seed)
    budgets = Budgets(max_tokens=chance.randint(0, 20_000), max_cost=Decimal(chance.randint(0, 100)))
    parent = Ledger(ROOT, budgets)
    bills = []

    async def call_until_stuck(ledger):
        while True:
            input_tokens = chance.randint(1, 600)
            reservation = await ledger.reserve(input_tokens, 800, PRICE)
            for _ in range(chance.randint(0, 3)):
                await asyncio.sleep(0)
            output_tokens = chance.choice([reservation.cap, chance.randint(0, reservation.cap)])
            bills.append(Amount(input_tokens + output_tokens, Decimal(input_tokens + 10 * output_tokens) / 1000))
            ledger.settle(reservation, bills[-1])

    children = [Ledger(ROOT / number, parent=parent) for number in range(5)]
    stops = await asyncio.gather(*map(call_until_stuck, children), return_exceptions=True)
    total = sum(bills, Amount())
    assert [type(stop) for stop in stops] == [Stuck] * 5
    assert total.tokens <= budgets.max_tokens
    assert total.cost <= budgets.max_cost
