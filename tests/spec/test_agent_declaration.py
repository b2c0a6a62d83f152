"""Each statement of the specification of `agent`, in its order. Supervisor and daemons: tests/service."""

import pytest

from axon import ProjectError
from axon.events import Billed, Posed, Stalled, Started
from axon.testing import answer, look

RESEARCH = """
tool WebSearch { source: "query" }
tool CorpusQuery { source: "read" effects: <read> }
memory ClientNotes { store: persistent retrieval: exact }
shield HallucinationShield { scan: [hallucination] on_breach: halt }
agent ResearchAssistant {
    goal: "Answer the user's question, retrieving evidence from the corpus."
    tools: [WebSearch, CorpusQuery]
    memory: ClientNotes
    strategy: react
    on_stuck: retry
    shield: HallucinationShield
    max_iterations: 8
    max_tokens: 32000
    max_time: 5m
    max_cost: 1.50
}
"""


def looks(count):
    return [look(f"console.log({n})") for n in range(count)]


async def test_the_research_assistant_runs_as_written(sample):
    sample.declare(RESEARCH)
    sample.pages["bridge"] = "The bridge was opened in 1932."
    evidence = look("console.log(await CorpusQuery('bridge'))")
    run = await sample.app(evidence, "It opened in 1932.").run("ResearchAssistant", "When did the bridge open?")
    assert (run.status, run.output) == ("done", "It opened in 1932.")
    invented = await sample.app(evidence, "It opened in 1957.").run("ResearchAssistant", "When did the bridge open?")
    assert (invented.status, invented.output) == ("blocked", None)


async def test_every_field_is_optional_and_react_is_the_default(sample):
    sample.declare("agent Bare {}")
    run = await sample.app("Hello.").run("Bare", "hi")
    assert (run.status, run.output) == ("done", "Hello.")
    assert [started.strategy for started in await sample.events(run, Started)] == ["react"]


@pytest.mark.parametrize(
    ("declaration", "complaint"),
    [
        ("flow F() { agent A {} }", "top-level"),
        ("agent A { goal: win }", "goal"),
        ("agent A { tools: charge }", "list"),
        ("agent A { memory: Nowhere }", "Nowhere"),
        ("agent A { strategy: reflection }", "reflexion"),
        ("agent A { strategy: custom }", "psyche"),
        ("agent A { on_stuck: panic }", "hibernate"),
        ("agent A { shield: Nowhere }", "Nowhere"),
        ("agent A { max_iterations: -1 }", "max_iterations"),
        ("agent A { max_tokens: 1.5 }", "max_tokens"),
        ("agent A { max_time: 5 }", "max_time"),
        ('agent A { max_cost: "a lot" }', "max_cost"),
    ],
)
async def test_a_declaration_outside_the_grammar_costs_no_model_call(sample, declaration, complaint):
    sample.declare(declaration)
    with pytest.raises(ProjectError, match=complaint):
        await sample.app().run("A", "go")
    assert sample.calls == 0
    assert not (sample.root / ".axon").exists()


async def test_a_flow_runs_once_and_an_agent_until_its_goal_is_met(sample):
    sample.declare('agent A { tools: [read] }\nflow F() -> String { step S { ask: "Hi" }\nreturn S.output }')
    assert (await sample.app("Once.").run("F")).usage.iterations == 1
    assert (await sample.app(*looks(4), "Met.").run("A", "go")).usage.iterations == 5


async def test_the_goal_stands_verbatim_in_the_chain_and_in_the_planners_prompt(sample):
    goal = "Count <all> of 'them', 你好 & $more."
    sample.declare(f'agent A {{ goal: "{goal}" strategy: plan_and_execute }}')
    run = await sample.app(answer('const result = ["count"]'), "Two.").run("A", "go")
    assert goal in sample.model.prompts[0]
    assert (await sample.events(run, Posed))[0].purpose == "plan"
    assert (await sample.events(run, Started))[0].goal == goal


async def test_a_tool_that_is_declared_but_not_listed_is_not_accessible(sample):
    sample.declare('tool Charge { source: "charge" }\nagent A { tools: [read] return: Int }')
    sneak = "const all: Record<string, unknown> = globalThis\nconst f = all.Charge ?? all.charge\n"
    replies = answer("const result = await Charge(1)"), answer(f"{sneak}const result = typeof f === 'function' ? 1 : 0")
    assert (await sample.app(*replies).run("A", "go")).output == 0
    assert sample.effects == []
    assert "Charges the customer" not in sample.told


async def test_an_agent_reads_and_writes_its_memory_across_iterations(sample):
    sample.declare("memory M {}\nagent A { memory: M return: List<String> }")
    app = sample.app(look("await memory.remember('tea at five')"), answer("const result = await memory.recall('tea')"))
    assert (await app.run("A", "go")).output == ["tea at five"]


async def test_react_loops_through_thought_action_and_observation(sample):
    sample.declare("agent A { tools: [read] }")
    run = await sample.app(*looks(2), "Done.").run("A", "go")
    phases = [tag.removeprefix("agent:A:") for tag in await sample.tags(run) if tag.startswith("agent:")]
    changes = [phase for phase, before in zip(phases, [None, *phases], strict=False) if phase != before]
    assert changes == ["plan", "act", "observe", "plan", "act", "observe", "plan", "observe"]


async def test_plan_and_execute_plans_up_front_and_each_step_sees_the_earlier_results(sample):
    sample.declare("agent A { strategy: plan_and_execute tools: [charge] return: Int }")
    plan = answer('const result = ["charge five", "double the receipt"]')
    app = sample.app(
        plan, look("const receipt = await charge(5)"), "Receipt one.", answer("const result = receipt * 2")
    )
    run = await app.run("A", "go")
    assert run.output == 2
    assert [posed.purpose for posed in await sample.events(run, Posed)] == ["plan", "step", "answer"]
    assert "Receipt one." in sample.last_told


async def test_reflexion_plans_executes_critiques_and_revises(sample):
    sample.declare("agent A { strategy: reflexion }")
    fail, passed = (answer(f"const result = {{ passed: {p}, feedback: 'Say why.' }}") for p in ("false", "true"))
    run = await sample.app(answer('const result = ["say"]'), "Yes.", fail, "Yes, because.", passed).run("A", "go")
    assert run.output == "Yes, because."
    assert [p.purpose for p in await sample.events(run, Posed)] == ["plan", "answer", "reflect", "answer", "reflect"]
    assert "agent:A:reflect" in await sample.tags(run)
    assert "Say why." in sample.model.prompts[3]


async def test_custom_is_the_adopters_strategy_through_a_psyche(sample):
    sample.write("src/ways.py", "async def twice(mind):\n    return [await mind.answer(), await mind.answer('Again.')]")
    sample.declare('psyche P { source: "ways.twice" }\nagent A { strategy: custom psyche: P }')
    assert (await sample.app("One.", "Two.").run("A", "go")).output == '["One.", "Two."]'


async def test_retry_resets_the_inner_loop_with_the_same_context(sample):
    sample.declare('agent A { goal: "The goal." tools: [read] max_iterations: 1 on_stuck: retry }')
    run = await sample.app(look("console.log('a dead end')"), "Found.").run("A", "The question.")
    assert (run.status, run.output) == ("done", "Found.")
    assert "The goal." in sample.last_told
    assert "The question." in sample.last_told
    assert "a dead end" not in sample.last_told


async def test_escalate_hands_off_to_a_reviewer(sample):
    sample.declare("agent A { max_iterations: 0 on_stuck: escalate }")
    run = await sample.app().run("A", "go")
    assert [queued.id for queued in await sample.app().runs(status="escalated")] == [run.id]
    assert (await sample.app().review(run.id, answer="By hand.")).output == "By hand."


async def test_forge_constructs_a_candidate_from_the_steps_outputs(sample):
    sample.declare("agent A { tools: [read] max_iterations: 1 on_stuck: forge }")
    sample.pages["b"] = "beta"
    run = await sample.app(look("console.log(await read('b'))"), "It is beta.").run("A", "go")
    assert (run.status, run.output, run.stuck_on) == ("forged", "It is beta.", "max_iterations")
    assert "beta" in sample.last_told
    assert "declare" not in sample.last_told


async def test_hibernate_saves_the_state_and_resumes_later(sample):
    sample.declare("agent A { tools: [charge] max_iterations: 1 on_stuck: hibernate return: Int }")
    run = await sample.app(look("const receipt = await charge(5)")).run("A", "go")
    assert run.status == "hibernated"
    assert (await sample.app(answer("const result = receipt + 10")).resume(run.id, max_iterations=2)).output == 11
    assert sample.effects == ["charge 5"]


@pytest.mark.parametrize(("input", "replies"), [("My SSN is 536-90-4399", ()), ("go", ("Mail ada@lovelace.org",))])
async def test_every_input_and_output_passes_the_shield_before_commitment(sample, input, replies):
    sample.declare("shield S { scan: [pii_leak] }\nagent A { shield: S }")
    assert (await sample.app(*replies).run("A", input)).status == "blocked"
    assert "lovelace" not in sample.stored


@pytest.mark.parametrize(
    ("budget", "limit"),
    [("max_iterations", "2"), ("max_tokens", "3000"), ("max_time", "500ms"), ("max_cost", "0.03")],
)
async def test_the_first_budget_to_trip_triggers_on_stuck_and_is_named_in_the_chain(sample, budget, limit):
    ample = {"max_iterations": "99", "max_tokens": "900000", "max_time": "1h", "max_cost": "99"} | {budget: limit}
    sample.declare(f"agent A {{ tools: [wait] on_stuck: hibernate {' '.join(f'{k}: {v}' for k, v in ample.items())} }}")
    app = sample.app(*([look("await wait(60)")] if budget == "max_time" else looks(99)))
    run = await app.run("A", "go")
    assert (run.status, run.stuck_on) == ("hibernated", budget)
    [row] = [row for row in await app.audit(run.id) if row.tag == "agent:A:budget_exhausted"]
    assert isinstance(row.event, Stalled)
    assert row.event.reason == budget


async def test_tokens_are_summed_across_the_loop(sample):
    sample.declare("agent A { tools: [read] }")
    run = await sample.app(*looks(3), "Done.").run("A", "go")
    bills = await sample.events(run, Billed)
    assert len(bills) == 4
    assert run.usage.tokens == sum(bill.input_tokens + bill.output_tokens for bill in bills)


async def test_the_currency_is_configurable(sample):
    sample.write("axon.toml", 'currency = "JPY"\n[prices.scripted]\ninput = 1000000\noutput = 1000000')
    sample.declare("agent A { max_cost: 5000 }")
    run = await sample.app("Done.").run("A", "go")
    assert run.usage.cost == run.usage.tokens > 0


async def test_each_member_of_an_ensemble_keeps_its_own_budgets_and_lane(sample):
    sample.declare(
        "agent A { max_tokens: 0 on_stuck: retry }\nagent B {}\nagent C {}\nensemble E { agents: [A, B, C] }"
    )
    run = await sample.app("Yes.", "Yes.").run("E", "go")
    assert (run.status, run.output) == ("done", "Yes.")
    assert {"agent:A:budget_exhausted", "agent:B:plan", "agent:C:plan"} <= set(await sample.tags(run))


async def test_react_invokes_flows_as_actions_and_a_step_enacts_a_persona(sample):
    sample.declare("""
        persona Clerk { domain: ["bookkeeping"] tone: precise }
        flow Double(n: Int) -> Int { step Work use Clerk { ask: "Twice ${n}" output: Int } return Work.output }
        agent A { tools: [Double] return: Int }""")
    run = await sample.app(answer("const result = await Double(21)"), answer("const result = 42")).run("A", "go")
    assert run.output == 42
    assert "Twice 21" in sample.last_told
    assert "bookkeeping" in sample.last_told


async def test_an_agent_with_no_shield_is_a_warning_and_in_production_an_error(sample):
    sample.declare("agent A {}")
    assert "warning[axon-W008]" in (await sample.app().project.declarations()).report()
    sample.write("axon.toml", "production = true")
    with pytest.raises(ProjectError, match=r"error\[axon-W008\]"):
        await sample.app().run("A", "go")
