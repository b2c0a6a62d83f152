"""The benchmark of everyday jobs grades fairly, and its jobs are well formed."""

from collections import Counter

import pytest
from pydantic import TypeAdapter

from axon.testing import ScriptedModel, answer
from benchmarks.jobs import axon_way
from benchmarks.jobs.__main__ import all_entries, is_chosen
from benchmarks.jobs.grading import NoAnswer, Outcome, grade
from benchmarks.jobs.job import Job
from benchmarks.jobs.trial import Usage
from benchmarks.jobs.world import fresh_world

ENTRIES = {entry.job.name: entry for entry in all_entries() if entry.set_name != "demo"}


def test_each_set_has_ten_jobs_in_each_third():
    counts = Counter((entry.set_name, entry.third) for entry in ENTRIES.values())
    assert list(counts.values()) == [10] * 6


@pytest.mark.parametrize("name", ENTRIES)
def test_the_expected_answer_fits_the_output_type_and_is_right(name):
    job = ENTRIES[name].job
    value = TypeAdapter(job.output or str).validate_python(job.expected)
    assert grade(job, value, job.effects) == Outcome.RIGHT


@pytest.mark.parametrize(
    ("script", "outcome"),
    [
        ("await cancel_order(106); await cancel_order(102); const result = [106, 102]", Outcome.RIGHT),
        ("await cancel_order(102); await cancel_order(106); const result = [102]", Outcome.WRONG),
        ("await cancel_order(102); const result = [102, 106]", Outcome.WRONG),
        ("await cancel_order(101); const result = [102, 106]", Outcome.WRONG_EFFECT),
    ],
)
async def test_a_run_is_graded_by_its_answer_and_its_effects(script, outcome):
    entry = ENTRIES["cancel-open"]
    with fresh_world() as effects:
        value = await axon_way.do_job(entry.domain, entry.job, Usage(), model=ScriptedModel(answer(script)))
    assert grade(entry.job, value, effects) == outcome


def test_a_repeated_effect_is_a_wrong_effect_even_with_no_answer():
    job = ENTRIES["refund-part"].job
    assert grade(job, NoAnswer("out of turns"), job.effects) == Outcome.ERROR
    assert grade(job, NoAnswer("out of turns"), [*job.effects, *job.effects]) == Outcome.WRONG_EFFECT


def test_case_space_and_float_error_are_ignored():
    job = Job("prices", "Give the prices.", dict[str, float], {"Tea": 0.3})
    assert grade(job, {" tea": 0.1 + 0.2}, []) == Outcome.RIGHT


def test_order_counts_where_the_job_asks_for_one():
    job = ENTRIES["lowest-stock"].job
    assert grade(job, job.expected[::-1], []) == Outcome.WRONG


def test_a_set_and_a_third_choose_the_jobs_that_are_in_both():
    chosen = [entry for entry in all_entries() if is_chosen(entry, {"tuning", "tools"})]
    assert {(entry.set_name, entry.third) for entry in chosen} == {("tuning", "tools")}
