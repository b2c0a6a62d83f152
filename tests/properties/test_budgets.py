"""No sequence of replies, usages and faults takes the model's own bill past a budget."""

import random
import re
from contextlib import suppress
from itertools import count, pairwise
from unittest.mock import patch

import pytest

import axon
from axon.errors import BudgetExhausted, ModelError, OutputError, StorageError
from axon.events import Asked, Stalled
from axon.journal.lease import Lease
from axon.models.model import PromptRefused
from axon.testing import answer
from axon.usage import Budgets
from tests.properties.random_model import PRICES, MixedModels, RandomModel, exceeded, exceeded_in_run
from tests.properties.random_projects import as_options, random_budgets, random_decision, write_project
from tests.properties.recording_tools import RecordingTools

TOTALS = {"max_tokens", "max_cost"}


def failing_from(number):
    """Makes the journal fail from that write on, so that open model calls are left with no bill in it."""
    writes = count()
    append = Lease.append

    async def append_or_fail(lease, entries, seconds):
        if next(writes) >= number:
            raise StorageError("Gone.")
        await append(lease, entries, seconds)

    return patch.object(Lease, "append", append_or_fail)


def with_one_model(root, seed):
    model = RandomModel(seed, fault_rate=0.3)
    return model.bill, {"model": model}


def with_mixed_models(root, seed):
    """Gives each agent of the project its own choice of models."""
    rng = random.Random(f"mix {seed}")

    def choose(agent):
        fields = [f"{key}: {rng.choice(['main', 'spare', 'cheap'])}" for key in ("model", "ask_model")]
        return " ".join([agent[0], *rng.sample(fields, rng.randint(0, 2)), ""])

    for file in root.glob("*.axon"):
        file.write_text(re.sub(r"agent \w+ \{", choose, file.read_text()))
    (root / "axon.toml").write_text(MixedModels.SETTINGS)
    models = MixedModels(seed)
    return models.bill, {"models": models.by_name}


async def spend(root, seed, with_models):
    """Runs a generated project, through crashes and new budgets. Returns its events."""
    rng = random.Random(f"spend {seed}")
    project = write_project(root, seed, budgeted=True)
    bill, models = with_models(root, seed)
    requested = random_budgets(rng, 50_000)
    async with axon.Axon(root, tools=RecordingTools().functions, **models) as app:
        work = app.run(project.runnable, "@job", **as_options(requested))
        for resumes_left in reversed(range(7)):
            since = len(bill)
            with failing_from(rng.randint(1, 80)), suppress(StorageError):
                await work
            [run] = await app.runs()
            events = [row.event for row in await app.audit(run.id)]
            assert not exceeded_in_run(project, requested, events, bill=bill, since=since), f"seed {seed}"
            if run.finished:
                assert run.usage.tokens >= sum(charge.tokens for charge in bill), f"seed {seed}"
                assert run.usage.cost >= sum(charge.cost for charge in bill), f"seed {seed}"
            if not (resumes_left and run.resumable):
                break
            budgets = as_options(rng.choice([Budgets(), random_budgets(rng, 80_000)]))
            if run.questions and rng.random() < 0.7:
                work = app.review(
                    run.id, question=run.questions[0].at, **random_decision(seed, run.questions[0]), **budgets
                )
            else:
                work = app.resume(run.id, **budgets)
    return events


@pytest.mark.parametrize("first", range(0, 60, 20))
async def test_no_run_or_agent_within_one_is_billed_past_its_budgets(tmp_path_factory, first):
    events = []
    for seed in range(first, first + 20):
        events += await spend(tmp_path_factory.mktemp("project"), seed, with_one_model)
    assert {event.reason for event in events if isinstance(event, Stalled)} >= TOTALS


@pytest.mark.parametrize("first", range(100, 160, 20))
async def test_no_run_is_billed_past_its_budgets_with_mixed_models_and_fallbacks(tmp_path_factory, first):
    events = []
    for seed in range(first, first + 20):
        events += await spend(tmp_path_factory.mktemp("project"), seed, with_mixed_models)
    assert {event.reason for event in events if isinstance(event, Stalled)} >= TOTALS
    asked = [event for event in events if isinstance(event, Asked)]
    assert {event.model for event in asked} == {"main", "spare", "cheap"}
    assert any(first.at == second.at and first.model != second.model for first, second in pairwise(asked))


async def test_no_request_is_billed_past_its_budgets(tmp_path):
    (tmp_path / "axon.toml").write_text(f"max_output = 1500\n{PRICES}")
    exhausted = set()
    for seed in range(60):
        model = RandomModel(seed, fault_rate=0.4)
        budgets = random_budgets(random.Random(seed), 16_000)
        app = axon.Axon(tmp_path, model=model, tools=RecordingTools().functions)
        try:
            await app.request("@job", output="{ total: number }", retries=5, **as_options(budgets))
        except BudgetExhausted as error:
            exhausted.add(error.budget)
        except (ModelError, OutputError):
            pass
        assert not exceeded(budgets, model.bill), f"seed {seed}"
    assert exhausted >= TOTALS


@pytest.mark.parametrize("seed", range(4))
async def test_a_hundred_questions_at_once_use_most_of_a_budget_and_no_more(tmp_path, seed):
    class Asking(RandomModel):
        refusal = PromptRefused  # Any other would stop the job.

        def reply(self, messages):
            if "@job" not in messages[1].text:
                return answer("const result = 1")
            questions = 'Array.from({ length: 100 }, (_, n) => ask<number>(`Count ${n}`, "").catch(() => 0))'
            return answer(f"const result = await Promise.all({questions})")

    model = Asking(seed, fault_rate=0.1)
    budgets = Budgets(max_tokens=20_000)
    with pytest.raises(BudgetExhausted):
        await axon.Axon(tmp_path, model=model).request("@job", output="number[]", **as_options(budgets))
    assert not exceeded(budgets, model.bill)
    assert sum(charge.tokens for charge in model.bill) > 10_000
