"""Spending limits across runs, requests and processes."""

import asyncio
import json
import sys
from collections import Counter
from decimal import Decimal

import pytest

import axon
from axon.journal import spending
from axon.journal.journal import Journal
from axon.journal.spending import Headroom, SpendingLimits, SpendingStore
from axon.testing import answer
from tests.provider import failure

ONE = answer("const result = 1")
GREEDY = {"text": ONE, "greedy": True}
"""With its prompt it costs a little over 0.05."""


def settings(limits):
    return f'[prices."openai:mock-1"]\ninput = 10\noutput = 10\n[spending]\n{limits}'


@pytest.fixture
def limited(sample, monkeypatch):
    """Returns a new app under these limits. The first call also starts a provider with the replies."""

    def limited(limits, *replies):
        if replies:
            sample.serve(*replies, repeat=True)
            for name, value in sample.provider.env.items():
                monkeypatch.setenv(name, value)
        sample.write("axon.toml", settings(limits))
        sample.apps.append(axon.Axon(sample.root, tools=sample.tools()))
        return sample.apps[-1]

    sample.declare("agent A { return: Int }")
    return limited


def billed(sample):
    return Decimal(sample.provider.billed) / 10**5


@pytest.mark.parametrize("policy", ["escalate", "hibernate", "retry", "forge"])
async def test_a_limit_parks_a_run_whatever_its_policy_until_it_is_raised(sample, limited, policy):
    sample.declare(f"agent A {{ return: Int  on_stuck: {policy} }}")
    app = limited("daily = 0.001", ONE)
    run = await app.run("A", "Go.")
    assert (run.status, run.stuck_on, run.usage.tokens) == ("hibernated", "spending", 0)
    with pytest.raises(axon.BudgetExhausted, match=r"`daily` has 0\.001 left, and the next call needs 0\.0"):
        run.result()
    assert (await app.resume(run.id)).stuck_on == "spending"
    assert (await limited("daily = 1").resume(run.id)).result() == 1


async def test_requests_and_runs_draw_on_one_limit(sample, limited):
    app = limited("monthly = 0.12", GREEDY)
    assert (await app.run("A", "Go.")).status == "done"
    assert await app.request("Go.", output=int) == 1
    with pytest.raises(axon.BudgetExhausted, match="next month") as raised:
        for _ in range(5):
            await app.request("Go.", output=int)
    assert raised.value.budget == "spending"
    assert billed(sample) <= Decimal("0.12")


async def test_a_script_cannot_catch_the_stop_and_a_resume_repeats_no_effect(sample, limited):
    sample.declare("agent A { tools: [charge]  return: Int }")
    script = answer('await charge(5); const result = await ask<number>("Sum", "x".repeat(30000)).catch(() => 0)')
    run = await limited("daily = 0.2", script, ONE).run("A", "Go.")
    assert run.stuck_on == "spending"
    assert (await limited("daily = 5").resume(run.id)).result() == 1
    assert sample.effects == ["charge 5"]


async def test_a_result_whose_judge_meets_the_limit_is_not_lost(sample, limited):
    sample.declare("shield S { scan: [toxicity] }\nagent A { tools: [order]  shield: S  return: Int }")

    def order() -> str:
        sample.effects.append("order")
        return "A long receipt. " * 2000

    def reply(prompt):
        return answer("await order(); const result = 1") if "<script" in prompt else "0"

    limited("daily = 0.2", reply)
    async with axon.Axon(sample.root, tools=[order]) as app:
        run = await app.run("A", "Go.")
    assert (run.stuck_on, sample.effects) == ("spending", ["order"])
    limited("daily = 5")
    async with axon.Axon(sample.root, tools=[order]) as app:
        assert (await app.resume(run.id)).result() == 1
    assert sample.effects == ["order"]


@pytest.mark.parametrize("name", ["Vote", "Steps"])
async def test_an_ensemble_and_a_flow_park_and_go_on(sample, limited, name):
    sample.declare(
        "agent A { return: Int }\nagent B { return: Int }\nensemble Vote { agents: [A, B] }\n"
        'flow Steps(text: String) -> Int { step S { ask: "Go"  output: Int }\nreturn S.output }'
    )
    run = await limited("daily = 0", ONE).run(name, "Go.")
    assert (run.status, run.stuck_on) == ("hibernated", "spending")
    assert (await limited("daily = 5").resume(run.id)).result() == 1


async def test_a_reply_that_the_limit_cuts_off_parks_the_run(sample, limited):
    run = await limited("daily = 0.03", answer("const result = 1" + " " * 20_000)).run("A", "Go.")
    assert run.stuck_on == "spending"
    assert 0 < billed(sample) <= Decimal("0.03")


async def test_one_tenant_at_its_limit_stops_no_other(limited):
    app = limited("tenant_monthly = 0.06", GREEDY)
    statuses = [(await app.run("A", "Go.", tenant=tenant)).status for tenant in ("a", "a", "a", "a", "b")]
    assert (statuses[0], statuses[-2], statuses[-1]) == ("done", "hibernated", "done")


async def test_runs_from_before_the_limit_count_and_pruning_frees_nothing(limited):
    run = await limited("", GREEDY).run("A", "Go.")
    app = limited("monthly = 0.055")
    assert (await app.run("A", "Go.")).stuck_on == "spending"
    await app.prune(run.id)
    assert (await app.run("A", "Go.")).stuck_on == "spending"


async def test_a_refused_call_is_free_and_a_cancelled_one_costs_its_reservation(sample, limited):
    app = limited("daily = 1", failure(401, "bad key"), {"text": ONE, "delay": 60})
    store = SpendingStore(app.project.journal.open_database, "default", app.project.config.spending_limits)
    with pytest.raises(axon.ModelError):
        await app.request("Go.")
    assert await store.headroom() == Headroom("daily", Decimal(1), may_grow=False)
    work = asyncio.create_task(app.request("Go."))
    while len(sample.provider.prompts) < 2:
        await asyncio.sleep(0.01)
    work.cancel()
    await asyncio.wait([work])
    headroom = await store.headroom()
    assert (headroom.left < Decimal("0.92"), headroom.may_grow) == (True, False)


async def test_a_limit_needs_a_price(sample, limited):
    app = limited("daily = 1", ONE)
    with pytest.raises(axon.ConfigError, match="spending limit"):
        await app.request("Go.", model="openai:unpriced")


# The store


@pytest.fixture
def store(database):
    limits = SpendingLimits(daily=Decimal(10), monthly=Decimal(15))
    return SpendingStore(Journal(database, None).open_database, "acme", limits)


async def test_a_call_counts_in_the_day_in_which_it_began_and_a_month_holds_its_days(store, monkeypatch):
    monkeypatch.setattr(spending, "today", lambda: "2027-01-30")
    reservation = await store.reserve(least=Decimal(1), most=Decimal(10))
    monkeypatch.setattr(spending, "today", lambda: "2027-01-31")
    for _ in range(2):
        await reservation.settle(Decimal(8))
    assert await store.headroom() == Headroom("monthly", Decimal(7), may_grow=False)
    monkeypatch.setattr(spending, "today", lambda: "2027-02-01")
    assert await store.headroom() == Headroom("daily", Decimal(10), may_grow=False)


async def test_the_call_of_a_dead_process_stays_charged_and_is_not_waited_for(store, monkeypatch):
    await store.reserve(least=Decimal(1), most=Decimal(8))
    assert await store.reserve(least=Decimal(1), most=Decimal(8)) == Headroom("daily", Decimal(2), may_grow=True)
    monkeypatch.setattr(spending, "SILENT_SECONDS", -1)
    assert (await store.reserve(least=Decimal(1), most=Decimal(8))).amount == 2


MANY_RUNS = """
import asyncio, json, sys
import axon
from axon.journal.journal import Journal
from axon.storage.postgres import Postgres

async def main(root, location):
    async with axon.Axon(root) as app:
        if location.startswith("postgres"):
            app.project.journal = Journal(Postgres(location), None)
        await app.project.declarations()
        print("ready", flush=True)
        sys.stdin.readline()
        runs = await asyncio.gather(*(app.run("A", "Go.", tenant=f"t{n % 3}") for n in range(25)))
    print(json.dumps([[run.status, run.stuck_on, str(run.usage.cost)] for run in runs]))

asyncio.run(main(*sys.argv[1:]))
"""


async def test_fifty_runs_in_two_processes_use_a_limit_up_and_do_not_pass_it(sample, limited, location):
    limited("monthly = 1", GREEDY | {"delay": 0.1})
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    command = (sys.executable, "-c", MANY_RUNS, sample.root, str(location))
    processes = [await asyncio.create_subprocess_exec(*command, **pipes) for _ in range(2)]
    for process in processes:
        assert await process.stdout.readline() == b"ready\n"
    outputs = await asyncio.gather(*(process.communicate(b"\n") for process in processes))
    runs = [run for output, _ in outputs for run in json.loads(output)]
    endings = Counter((status, stuck_on) for status, stuck_on, _ in runs)
    assert (endings.total(), endings.keys()) == (50, {("done", None), ("hibernated", "spending")})
    assert Decimal("0.97") < billed(sample) <= 1
    assert sum(Decimal(cost) for *_, cost in runs) == billed(sample)
