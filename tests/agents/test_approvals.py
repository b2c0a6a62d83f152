import pytest

from axon import ProjectError
from axon.testing import answer, look


@pytest.fixture(autouse=True)
def declared(sample):
    sample.declare("""
        tool Pay { source: "charge" risk: destructive }
        tool Slow { source: "wait" timeout: 100ms }
        flow Settle(n: Int) { step S { charge(n) } }
        agent A { tools: [Pay, charge, send, Settle, Slow] }""")


@pytest.mark.parametrize("name", ["Pay", "charge", "Settle"])
async def test_a_destructive_call_parks_by_any_name_and_resumes_with_no_model_call(sample, name):
    run = await sample.app(answer(f"await send('a')\nawait {name}(500)\nconst result = 'paid'")).run("A", "go")
    assert (run.status, sample.effects) == ("escalated", ["send a"])
    assert [list(question.arguments) for question in run.questions] == [[500]]
    assert (await sample.app().review(run.id, approve=True)).output == "paid"
    assert sample.effects == ["send a", "charge 500"]


async def test_an_approval_covers_one_call(sample):
    run = await sample.app(answer("await Pay(5)\nawait Pay(5)\nconst result = 'paid'")).run("A", "go")
    assert (await sample.app().review(run.id, approve=True)).status == "escalated"
    assert sample.effects == ["charge 5"]


async def test_resuming_approves_nothing(sample):
    run = await sample.app(look("await Pay(5)")).run("A", "go")
    assert (await sample.app().resume(run.id, max_iterations=99)).status == "escalated"
    assert sample.effects == []


async def test_parallel_calls_each_get_their_own_decision_and_a_denial_is_an_error_in_the_script(sample):
    script = "const all = await Promise.allSettled([Pay(1), Pay(2)])\nconst result = all.map((each) => each.status)"
    run = await sample.app(answer(script)).run("A", "go", output="string[]")
    first, second = run.questions
    run = await sample.app().review(run.id, approve=True, question=second.at)
    assert [question.at for question in run.questions] == [first.at]
    with pytest.raises(ProjectError, match="was approved"):
        await sample.app().review(run.id, approve=True, question=second.at)
    assert (await sample.app().review(run.id, deny=True, question=first.at)).output == ["rejected", "fulfilled"]
    assert sample.effects == ["charge 2"]


async def test_a_call_that_timed_out_is_made_again_only_on_a_reviewers_word(sample):
    run = await sample.app(look("await Slow(60)"), look("await Slow(60)")).run("A", "go")
    assert (run.status, run.stuck_on, sample.effects) == ("escalated", "doubt", ["wait"])
    assert (await sample.app("Done.").review(run.id, approve=True)).status == "done"
    assert sample.effects == ["wait", "wait"]
