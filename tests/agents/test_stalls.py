import pytest

from axon import ProjectError
from axon.events import Billed
from axon.testing import answer, look

WRONG = answer("const result = 'a'")


def looks(count, size=1):
    return [look(f"console.log({n}, 'x'.repeat({size}))") for n in range(count)]


async def test_the_default_cap_is_25_iterations_and_the_default_policy_escalates(sample):
    sample.declare("agent A { tools: [read] }")
    run = await sample.app(*looks(30)).run("A", "go")
    assert (run.status, run.stuck_on, sample.calls) == ("escalated", "max_iterations", 25)


async def test_an_agent_counts_rejections_in_a_row(sample):
    sample.declare("agent A { tools: [read] return: Int }")
    assert (await sample.app(WRONG, WRONG, *looks(1), WRONG, WRONG, answer("const result = 1")).run("A")).output == 1
    assert (await sample.app(WRONG, WRONG, WRONG).run("A")).stuck_on == "no_progress"


async def test_an_agent_that_repeats_itself_and_sees_nothing_new_is_stuck(sample):
    sample.declare("agent A { tools: [read] }")
    assert (await sample.app(*looks(1) * 9).run("A", "go")).stuck_on == "no_progress"
    assert sample.calls == 3


async def test_polling_that_sees_something_new_is_progress(sample):
    sample.declare("agent A { tools: [charge] }")
    run = await sample.app(*[look("console.log(await again(() => charge(1)))")] * 5, "Done.").run("A", "go")
    assert run.status == "done"


async def test_retry_happens_once_and_repeats_no_effect(sample):
    sample.declare("agent A { tools: [charge] max_iterations: 1 on_stuck: retry }")
    run = await sample.app(*[look("await charge(5)")] * 3).run("A", "go")
    assert (run.status, run.stuck_on, sample.calls, sample.effects) == ("exhausted", "max_iterations", 2, ["charge 5"])
    assert "charge(5) -> 1" in sample.last_told


async def test_forge_fits_what_was_gathered_into_the_headroom(sample):
    def reply(messages):
        return "Enough." if "no budget" in messages[-1].text else look(f"console.log({sample.calls}, 'x'.repeat(4000))")

    sample.declare("agent A { tools: [read] max_tokens: 12000 on_stuck: forge }")
    run = await sample.app(*[reply] * 25).run("A", "go")
    assert (run.status, run.output, run.stuck_on) == ("forged", "Enough.", "max_tokens")
    assert sum(bill.input_tokens + bill.output_tokens for bill in await sample.events(run, Billed)) <= 12000


async def test_a_forged_answer_is_checked_like_any_other(sample):
    sample.declare("agent A { tools: [read] max_iterations: 1 on_stuck: forge return: Int }")
    run = await sample.app(*looks(1), WRONG).run("A", "go")
    assert (run.status, run.output) == ("exhausted", None)


async def test_resuming_with_no_more_budget_parks_again_at_no_cost(sample):
    sample.declare("agent A { tools: [read] max_iterations: 1 on_stuck: hibernate }")
    run = await sample.app(*looks(1)).run("A", "go")
    assert (await sample.app().resume(run.id)).status == "hibernated"
    assert (await sample.app("Done.").resume(run.id, max_iterations=2)).output == "Done."


async def test_the_deadline_cuts_a_wait_and_the_call_in_doubt_is_not_made_again(sample):
    sample.declare("agent A { tools: [wait] max_time: 1s on_stuck: hibernate }")
    run = await sample.app(look("await wait(60)")).run("A", "go")
    assert (await sample.app("Done.").resume(run.id, max_time="1m")).status == "done"
    assert sample.effects == ["wait"]
    assert "may have acted" in sample.last_told


@pytest.fixture
async def escalated(sample):
    sample.declare("agent A { tools: [charge] max_iterations: 1 return: Int(1..9) }")
    return await sample.app(look("const receipt = await charge(5)")).run("A", "go")


async def test_guidance_reaches_the_model_with_the_variables_intact(sample, escalated):
    run = await sample.app(answer("const result = receipt")).review(escalated.id, guide="Give the receipt.")
    assert (run.status, run.output, sample.effects) == ("done", 1, ["charge 5"])
    assert "Give the receipt." in sample.last_told


async def test_approval_and_more_budget_both_let_a_stuck_agent_go_on(sample, escalated):
    assert (await sample.app(*looks(1)).review(escalated.id, approve=True)).status == "escalated"
    assert (await sample.app(answer("const result = 2")).resume(escalated.id, max_iterations=5)).output == 2


async def test_a_denial_fails_a_stuck_run(sample, escalated):
    run = await sample.app().review(escalated.id, deny=True)
    assert run.status == "failed"
    assert "reviewer" in run.error


@pytest.mark.parametrize("wrong", ["seven", 1.5, 10, None])
async def test_a_reviewers_answer_is_checked_and_a_wrong_one_changes_nothing(sample, escalated, wrong):
    before = await sample.app().audit(escalated.id)
    with pytest.raises(ProjectError, match="wrong type"):
        await sample.app().review(escalated.id, answer=wrong)
    assert await sample.app().audit(escalated.id) == before
    assert (await sample.app().review(escalated.id, answer=7)).output == 7


@pytest.mark.parametrize("verdicts", [{}, {"approve": True, "deny": True}, {"guide": " "}])
async def test_a_review_is_exactly_one_verdict(sample, escalated, verdicts):
    with pytest.raises(ProjectError):
        await sample.app().review(escalated.id, **verdicts)


async def test_a_run_keeps_the_declarations_that_it_started_with(sample, escalated):
    sample.declare("agent Other {")
    assert (await sample.app(answer("const result = receipt")).resume(escalated.id, max_iterations=5)).output == 1


async def test_a_run_whose_tool_is_gone_waits_until_it_is_back(sample, escalated):
    with pytest.raises(ProjectError, match="charge"):
        await sample.app(tools=[]).resume(escalated.id, max_iterations=5)
    assert (await sample.app().runs())[0].status == "escalated"


async def test_a_forged_answer_is_marked_so_though_a_reviewer_answered_for_a_child(sample):
    sample.declare("agent Child { max_iterations: 0 }\nagent A { tools: [Child] max_iterations: 1 on_stuck: forge }")
    run = await sample.app(look("console.log(await Child('go'))")).run("A", "go")
    run = await sample.app("My best guess.").review(run.id, answer="Ask someone else.")
    assert (run.status, run.output) == ("forged", "My best guess.")
