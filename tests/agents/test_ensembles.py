import asyncio
import re

import pytest

from axon import ProjectError, repeatable
from axon.testing import answer, look

ONE = answer("const result = 1")


async def panel(sample, fields, votes, output="unknown"):
    """Each member knows its vote by its goal, so the order of their calls does not matter."""

    def vote(messages):
        said = votes[re.search(r"I am (\w)", messages[0].text)[1]]
        return answer(f"const result = {said}") if output else said

    agents = "\n".join(f'agent {name} {{ goal: "I am {name}" on_stuck: retry }}' for name in votes)
    sample.declare(f"{agents}\nensemble E {{ agents: [{', '.join(votes)}] {fields} }}")
    return await sample.app(*[vote] * 30).run("E", "go", output=output)


@pytest.mark.parametrize(
    ("fields", "votes", "winner"),
    [
        ("", {"A": "{ n: 5, ok: true }", "B": "{ n: 4, ok: true }", "C": "{ ok: true, n: 4.0 }"}, {"n": 4, "ok": True}),
        ("aggregation: weighted weights: [3, 1, 1]", {"A": "1", "B": "2", "C": "2"}, 1),
        ("aggregation: byzantine", {"A": "1", "B": "2", "C": "2", "D": "2"}, 2),
        ("", {"A": "nonsense", "B": "2", "C": "2"}, 2),
    ],
)
async def test_checked_values_are_compared_and_a_member_that_fails_abstains(sample, fields, votes, winner):
    run = await panel(sample, fields, votes)
    assert (run.status, run.output) == ("done", winner)


@pytest.mark.parametrize(
    ("fields", "votes"),
    [
        ("", {"A": "1", "B": "true", "C": "'1'"}),
        ("quorum: 3", {"A": "1", "B": "1", "C": "2"}),
        ("aggregation: byzantine", {"A": "1", "B": "1", "C": "1", "D": "2", "F": "2"}),
        ("", {"A": "1", "B": "nonsense", "C": "nonsense"}),
    ],
)
async def test_with_no_quorum_the_run_escalates_and_shows_the_dissent(sample, fields, votes):
    run = await panel(sample, fields, votes)
    assert (run.status, run.stuck_on) == ("escalated", "quorum")
    assert all(name in run.questions[0].message for name in votes)
    assert (await sample.app().review(run.id, approve=True)).output == 1


async def test_prose_agrees_up_to_case_spacing_and_a_full_stop(sample):
    assert (await panel(sample, "", {"A": "In  Paris.", "B": "in paris", "C": "Lyon"}, None)).output == "In  Paris."


async def test_members_run_at_the_same_time(sample):
    everyone = asyncio.Barrier(2)

    @repeatable
    async def meet() -> None:
        await everyone.wait()

    sample.declare("agent A { tools: [meet] }\nagent B { tools: [meet] }\nensemble E { agents: [A, B] }")
    app = sample.app(*[answer("await meet()\nconst result = 1")] * 2, tools=[meet])
    assert (await app.run("E", "go", output="number")).output == 1


async def test_an_outage_of_every_member_fails_the_run_and_it_can_be_resumed(sample):
    sample.declare("agent A {}\nagent B {}\nagent C {}\nensemble E { agents: [A, B, C] }")
    run = await sample.app().run("E", "go")
    assert (run.status, run.stuck_on) == ("failed", "provider")
    assert (await sample.app("Yes.", "Yes.").resume(run.id)).output == "Yes."


@pytest.mark.parametrize(
    ("shield", "status"),
    [
        ("scan: [pii_leak]", "blocked"),
        ("scan: [pii_leak] on_breach: quarantine", "escalated"),
        ("redact: [card]", "escalated"),
    ],
)
async def test_an_input_that_the_members_shields_stop_is_kept_nowhere(sample, shield, status):
    sample.declare(f"shield S {{ {shield} }}\nagent A {{ shield: S }}\nagent B {{ shield: S }}")
    sample.write("panel.axon", "ensemble E { agents: [A, B] }")
    run = await sample.app("Yes.", "No.").run("E", "My card is 4111 1111 1111 1111")
    assert run.status == status
    if "redact" not in shield:  # The value of a mask is held until the run ends.
        assert "4111 1111" not in sample.stored
    if run.resumable:
        assert (await sample.app().review(run.id, approve=True)).status == "done"
    assert "4111 1111" not in sample.stored + sample.told


@pytest.mark.parametrize(("quorum", "ending"), [(2, ("done", 1)), (3, ("exhausted", None))])
async def test_a_member_that_uses_up_the_budget_cannot_undo_a_quorum(sample, quorum, ending):
    def reply(messages):
        return look(f"console.log({len(messages)}, 'x '.repeat(9000))") if "Dawdle" in messages[0].text else ONE

    sample.declare(f"""
        agent A {{}}
        agent B {{}}
        agent C {{ goal: "Dawdle" tools: [read] }}
        ensemble E {{ agents: [A, B, C] quorum: {quorum} }}""")
    run = await sample.app(*[reply] * 30).run("E", "go", output="number", max_tokens=30_000)
    assert (run.status, run.output) == ending
    assert "ensemble:E:budget_exhausted" in await sample.tags(run)


async def test_a_reviewers_answer_for_an_ensemble_passes_its_members_shields(sample):
    sample.declare("shield S { scan: [pii_leak] }\nagent A {}\nagent B { shield: S }\nensemble E { agents: [A, B] }")
    run = await sample.app("Yes.", "No.").run("E", "go")
    with pytest.raises(ProjectError, match="would stop"):
        await sample.app().review(run.id, answer="Use 4111 1111 1111 1111")
    assert (await sample.app().review(run.id, answer="Maybe.")).output == "Maybe."
