"""No sequence of replies, usages and faults takes the model's own bill past a budget."""

import random
from contextlib import suppress
from itertools import count
from unittest.mock import patch

import pytest

import axon
from axon.errors import BudgetExhausted, ModelError, OutputError, StorageError
from axon.events import Stalled
from axon.journal.lease import Lease
from axon.models.model import PromptRefused
from axon.testing import answer
from axon.usage import Budgets
from tests.properties.actor import PRICES, Actor
from tests.properties.bills import overdrafts, passed
from tests.properties.plots import decision, given, some_budgets, write_project
from tests.properties.world import World

TOTALS = {"max_tokens", "max_cost"}


def dying_at(number):
    """From that write on nothing reaches the journal, so open model calls are left with no bill in it."""
    writes, append = count(), Lease.append

    async def append_or_fail(lease, entries, seconds):
        if next(writes) >= number:
            raise StorageError("Gone.")
        await append(lease, entries, seconds)

    return patch.object(Lease, "append", append_or_fail)


async def spend(root, seed):
    """Runs a generated project, through crashes and new budgets. Gives the reasons for its stalls."""
    chance, model = random.Random(f"spend {seed}"), Actor(seed, trouble=0.3)
    plot, ordered = write_project(root, seed, budgeted=True), some_budgets(chance, 50_000)
    async with axon.Axon(root, model=model, tools=World().tools) as app:
        work = app.run(plot.name, "@job", **given(ordered))
        for legs_left in reversed(range(7)):
            since = len(model.bill)
            with dying_at(chance.randint(1, 80)), suppress(StorageError):
                await work
            [run] = await app.runs()
            events = [row.event for row in await app.audit(run.id)]
            assert not overdrafts(plot, ordered, events, model.bill, since), f"seed {seed}"
            if run.finished:
                assert run.usage.tokens >= sum(charge.tokens for charge in model.bill), f"seed {seed}"
                assert run.usage.cost >= sum(charge.cost for charge in model.bill), f"seed {seed}"
            if not (legs_left and run.resumable):
                break
            budgets = given(chance.choice([Budgets(), some_budgets(chance, 80_000)]))
            if run.questions and chance.random() < 0.7:
                work = app.review(run.id, **decision(seed, run.questions[0]), **budgets)
            else:
                work = app.resume(run.id, **budgets)
    return {event.reason for event in events if isinstance(event, Stalled)}


@pytest.mark.parametrize("first", range(0, 60, 20))
async def test_no_run_or_agent_within_one_is_billed_past_its_budgets(tmp_path_factory, first):
    stalls = [await spend(tmp_path_factory.mktemp("plot"), seed) for seed in range(first, first + 20)]
    assert set().union(*stalls) >= TOTALS


async def test_no_request_is_billed_past_its_budgets(tmp_path):
    (tmp_path / "axon.toml").write_text(f"max_output = 1500\n{PRICES}")
    exhausted = set()
    for seed in range(60):
        model, budgets = Actor(seed, trouble=0.4), some_budgets(random.Random(seed), 16_000)
        app = axon.Axon(tmp_path, model=model, tools=World().tools)
        try:
            await app.request("@job", output="{ total: number }", retries=5, **given(budgets))
        except BudgetExhausted as error:
            exhausted.add(error.budget)
        except (ModelError, OutputError):
            pass
        assert not passed(budgets, model.bill), f"seed {seed}"
    assert exhausted >= TOTALS


@pytest.mark.parametrize("seed", range(4))
async def test_a_hundred_questions_at_once_use_most_of_a_budget_and_no_more(tmp_path, seed):
    class Asking(Actor):
        refusal = PromptRefused  # Any other would stop the job.

        def reply(self, messages):
            if "@job" not in messages[1].text:
                return answer("const result = 1")
            questions = 'Array.from({ length: 100 }, (_, n) => ask<number>(`Count ${n}`, "").catch(() => 0))'
            return answer(f"const result = await Promise.all({questions})")

    model, budgets = Asking(seed, trouble=0.1), Budgets(max_tokens=20_000)
    with pytest.raises(BudgetExhausted):
        await axon.Axon(tmp_path, model=model).request("@job", output="number[]", **given(budgets))
    assert not passed(budgets, model.bill)
    assert sum(charge.tokens for charge in model.bill) > 10_000
