"""Flows, agents as tools, and strategies of the user's own."""

import pytest

from axon import ProjectError
from axon.testing import answer, look

TRIAGE = """
type Finding { claim: String  confidence: Float(0..1) }
agent Checker { return: Bool }
flow Triage(texts: List<String>, floor: Float) -> List<String> {
    let kept = []
    for text in texts {
        step Read { given: text  ask: "What does this claim?"  output: Finding }
        if Read.output.confidence >= floor { kept = kept + [Read.output.claim] }
        else {
            step Check { Checker("Is ${Read.output.claim} true?") }
            if Check.output { step Note { send(text) } }
        }
    }
    return kept
}
"""


def finding(claim, confidence):
    return answer(f"const result = {{ claim: '{claim}', confidence: {confidence} }}")


async def test_a_flow_runs_its_steps_branches_and_loops(sample):
    sample.declare(TRIAGE)
    app = sample.app(finding("a", 7), finding("a", 0.9), finding("b", 0.1), answer("const result = true"))
    run = await app.run("Triage", {"texts": ["one", "two"], "floor": 0.5})
    assert (run.status, run.output, sample.effects) == ("done", ["a"], ["send two"])
    assert "Is b true?" in sample.last_told


@pytest.mark.parametrize("input", ["words", '{"texts": 1, "floor": 1}', {"texts": []}, {"text": [], "floor": 1}])
async def test_a_flows_input_is_checked_before_the_run_exists(sample, input):
    sample.declare(TRIAGE)
    with pytest.raises(ProjectError, match="Triage"):
        await sample.app().run("Triage", input)
    assert await sample.app().runs() == []


@pytest.mark.parametrize(("type", "input", "output"), [("String", "42", "42"), ("Int", "42", 42), ("Int", 42, 42)])
async def test_text_is_read_as_json_only_where_the_type_asks_for_it(sample, type, input, output):
    sample.declare(f"flow Same(x: {type}) -> {type} {{ return x }}")
    assert (await sample.app().run("Same", input)).output == output


async def test_equal_steps_in_a_flows_loop_each_run(sample):
    sample.declare("flow F() { for n in [1, 1] { step Pay { charge(n) } } }")
    assert (await sample.app().run("F")).status == "done"
    assert sample.effects == ["charge 1", "charge 1"]


async def test_a_step_that_fails_fails_the_flow(sample):
    sample.declare("flow F() { step A { refuse() } step B { charge(1) } }")
    run = await sample.app().run("F")
    assert (run.status, sample.effects) == ("failed", ["refuse"])
    assert "the bank is closed" in run.error


async def test_a_child_draws_on_its_parents_budgets(sample):
    sample.declare("agent Child { tools: [read] }\nagent A { tools: [Child] max_tokens: 5000 on_stuck: hibernate }")
    loops = [look(f"console.log({n})") for n in range(25)]
    run = await sample.app(look("try { await Child('go') } catch {}"), *loops).run("A", "go")
    assert (run.status, run.stuck_on) == ("hibernated", "max_tokens")
    assert run.usage.tokens <= 5000


async def test_a_parked_child_parks_and_resumes_its_parent(sample):
    sample.declare("""
        agent Child { tools: [charge] max_iterations: 1 on_stuck: hibernate return: Int }
        agent A { tools: [Child, send] return: Int }""")
    parent = answer("await send('first')\nconst result = await Child('go') + 100")
    run = await sample.app(parent, look("const receipt = await charge(5)")).run("A", "go")
    assert run.status == "hibernated"
    assert (await sample.app(answer("const result = receipt")).resume(run.id, max_iterations=2)).output == 102
    assert sample.effects == ["send first", "charge 5"]
    assert len(await sample.app().runs()) == 1


async def test_a_reviewers_answer_stands_for_the_child_that_asked(sample):
    sample.declare("agent Child { max_iterations: 0 return: Int }\nagent A { tools: [Child] return: List<Int> }")
    run = await sample.app(answer("const result = [await Child('go')]")).run("A", "go")
    assert (await sample.app().review(run.id, answer=4)).output == [4]


async def test_a_child_that_gives_up_throws_in_its_parents_script(sample):
    sample.declare("agent Child { max_tokens: 0 on_stuck: retry }\nagent A { tools: [Child] }")
    assert (await sample.app(look("await Child('go')"), "It gave up.").run("A", "go")).status == "done"
    assert "max_tokens" in sample.last_told


async def test_calls_nest_to_a_stated_depth(sample):
    def recurse(messages):
        return "Too deep." if "deep" in messages[-1].text else answer("const result = await A('go')")

    sample.declare("agent A { tools: [A] }")
    assert (await sample.app(*[recurse] * 20).run("A", "go")).output == "Too deep."
    assert "at most 16 deep" in sample.last_told


async def psyche(sample, body, fields, *replies):
    sample.write("src/ways.py", f"async def way(mind):\n{body}")
    sample.declare(f'psyche P {{ source: "ways.way" }}\nagent A {{ strategy: custom psyche: P {fields} }}')
    return await sample.app(*replies).run("A", "go")


async def test_a_psyche_cannot_catch_a_budget_and_go_on(sample):
    body = """
    for _ in range(5):
        try:
            await mind.act("Work.")
        except BaseException:
            pass
    return "I got round it."
    """
    run = await psyche(sample, body, "max_iterations: 2 on_stuck: hibernate", *["Worked."] * 5)
    assert (run.status, sample.calls) == ("hibernated", 2)


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("    return 'a'", "wrong type"),
        ("    1 / 0", "ZeroDivisionError"),
        ("    import asyncio\n    raise asyncio.CancelledError", "CancelledError"),
    ],
)
async def test_a_psyche_that_raises_or_returns_the_wrong_type_fails_the_run(sample, body, error):
    run = await psyche(sample, body, "return: Int")
    assert run.status == "failed"
    assert error in run.error


async def test_a_psyches_error_passes_the_shield(sample):
    sample.write("shield.axon", "shield S { redact: [email] }")
    run = await psyche(sample, "    raise LookupError('no ann@firm.org')", "shield: S")
    assert (run.status, run.error) == ("failed", "The psyche P raised LookupError: no [email:1]")


@pytest.mark.parametrize("name", ["Asks", "Calls", "Panel"])
async def test_a_callers_max_iterations_reaches_steps_and_members(sample, name):
    sample.declare("""
        agent A {}
        agent B {}
        flow Asks() { step One { ask: "Why?" } }
        flow Calls() { step One { A("Why?") } }
        ensemble Panel { agents: [A, B] }""")
    run = await sample.app().run(name, max_iterations=0)
    assert (run.stuck_on, sample.calls) == ("max_iterations", 0)
    if run.resumable:
        assert (await sample.app("So.", "So.").resume(run.id, max_iterations=1)).status == "done"


async def test_a_psyche_that_cannot_be_loaded_is_a_diagnostic(sample):
    sample.declare('psyche P { source: "ways.gone" }\nagent A { return: "{ n: nubmer }" }')
    with pytest.raises(ProjectError, match=r"(?s)axon-E028.*shop.axon:1.*axon-E027.*shop.axon:2"):
        await sample.app().run("A")


async def test_a_run_can_continue_an_earlier_one_of_its_tenant(sample):
    sample.declare("agent A { tools: [charge] }")
    first = await sample.app(look("const receipt = await charge(5)"), "Charged.").run("A", "Charge five.")
    second = await sample.app(answer("const result = receipt")).run("A", "Which receipt?", after=first.id, output=int)
    assert (second.output, sample.effects) == (1, ["charge 5"])
    assert "Charge five." in sample.last_told
    with pytest.raises(ProjectError, match="tenant"):
        await sample.app().run("A", "Which receipt?", after=first.id, tenant="other")
