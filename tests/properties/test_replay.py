"""A run that is cut off after any row of its journal ends as an uncut one does."""

from collections import Counter

import pytest

from axon.memory import Namespace
from tests.properties.random_model import RandomModel
from tests.properties.random_projects import random_decision, write_project
from tests.properties.rewinding import Rewindable


async def finish(app, seed, run, doubts):
    """Resumes and reviews a run until it ends. It approves each first doubt, and adds its question to `doubts`."""
    for _ in range(60):
        if run.status == "hibernated":
            run = await app.resume(run.id, max_iterations=30)
        elif doubt := next((question for question in run.questions if question.at.endswith("/doubt1")), None):
            doubts.append(doubt)
            run = await app.review(run.id, approve=True, question=doubt.at)
        elif run.questions:
            run = await app.review(run.id, question=run.questions[0].at, **random_decision(seed, run.questions[0]))
        else:
            return run
    raise AssertionError("the run parks for ever")


async def cut_and_compare(root, seed, cuts=None):
    """Cuts a run off after every row, or at `cuts` rows spread over it, and compares each resume with the whole."""
    project = write_project(root, seed)
    rewindable = Rewindable(root, RandomModel(seed))
    app = rewindable.app

    async def uncut():
        return await finish(app, seed, await app.run(project.runnable, "@job"), [])

    async with app:
        await app.project.memories.prepare(Namespace("Notes", "default", "", "exact"))  # Going back keeps its tables.
        whole, crashes = await rewindable.crashes(uncut())
        log = rewindable.tools.log
        assert not log.changed, log.changed
        step = len(crashes) // cuts + 1 if cuts else 1
        for number, crash in [*enumerate(crashes)][seed % step :: step]:
            rewindable.rewind(crash)
            in_doubt = await rewindable.open_calls(whole.id)
            doubts = []
            run = await finish(app, seed, await app.resume(whole.id), doubts)
            after = rewindable.tools.log
            where = f"cut {number} of seed {seed}"
            assert (run.status, run.output, run.error) == (whole.status, whole.output, whole.error), where
            assert not after.changed, where
            # Where a shield halts the run, its other lanes stop wherever they are.
            if run.status != "blocked":
                assert after.labels == log.labels, where
                assert {doubt.at.removesuffix("/doubt1") for doubt in doubts} <= in_doubt, where
            approved = Counter(doubt.arguments[0] for doubt in doubts if doubt.arguments)
            assert not Counter(after.repeats) - approved, where


@pytest.mark.parametrize("seed", [1, 9, 11, 14, 17])
async def test_a_short_run_cut_off_after_any_row_has_the_same_result_and_effects(tmp_path, seed):
    await cut_and_compare(tmp_path, seed)


@pytest.mark.parametrize("seed", [0, 2, 3, 4, 5, 6, 7, 10, 12, 13])
async def test_a_long_run_with_children_flows_and_ensembles_cut_off_has_the_same_result_and_effects(tmp_path, seed):
    await cut_and_compare(tmp_path, seed, cuts=5)
