"""What a caller makes of a child that forged its answer, was deflected, or met an outage."""

import pytest

from axon import ModelError, ProjectError
from axon.models.model import PromptRefused
from axon.testing import answer, look

CARD = "Card 4111 1111 1111 1111"
FORGER = "agent Forger { return: Int max_iterations: 0 on_stuck: forge }\n"
DEFLECTED = 'shield S { scan: [pii_leak] on_breach: deflect deflect_message: "No." }\nagent Child { shield: S }\n'
SEVEN = answer("const result = 7")


@pytest.mark.parametrize(
    ("callers", "replies"),
    [
        ("flow Top(x: String) -> Int { step A { Forger(x) } return A.output + 1 }", []),
        ("agent Top { tools: [Forger] return: Int }", [answer("const result = (await Forger('x')) + 1")]),
        (
            "flow Mid(x: String) -> Int { step A { Forger(x) } return A.output }\n"
            "agent Top { tools: [Mid] return: Int }",
            [answer("const result = (await Mid('x')) + 1")],
        ),
    ],
)
async def test_a_run_that_rests_on_a_forged_answer_is_forged(sample, callers, replies):
    sample.declare(FORGER + callers)
    run = await sample.app(*replies, SEVEN).run("Top", "x")
    assert (run.status, run.stuck_on, run.output) == ("forged", "max_iterations", 8)


async def test_a_forge_that_gave_no_answer_does_not_mark_its_caller(sample):
    sample.declare(FORGER + "agent Top { tools: [Forger] return: Int }")
    run = await sample.app(answer("const result = await Forger('x').catch(() => 0)"), "No idea.").run("Top", "x")
    assert (run.status, run.output) == ("done", 0)


@pytest.mark.parametrize(("quorum", "status"), [(2, "done"), (3, "forged")])
async def test_a_forged_vote_counts_only_where_the_quorum_needed_it(sample, quorum, status):
    others = "agent B { return: Int }\nagent C { return: Int }\n"
    sample.declare(f"{FORGER}{others}ensemble E {{ agents: [Forger, B, C] quorum: {quorum} }}")
    run = await sample.app(SEVEN, SEVEN, SEVEN).run("E", "x")
    assert (run.status, run.output) == (status, 7)


async def test_a_deflected_child_blocks_a_flow_before_its_next_step(sample):
    sample.declare(DEFLECTED + "flow Post(x: String) { step T { Child(x) } step P { send(T.output) } }")
    run = await sample.app().run("Post", CARD)
    assert (run.status, sample.effects) == ("blocked", [])
    assert "No." in run.error


async def test_an_agent_sees_its_deflected_child_as_an_error(sample):
    sample.declare(DEFLECTED + "agent Top { tools: [Child] return: String }")
    run = await sample.app(answer(f"const result = await Child('{CARD}').catch((e) => `caught ${{e}}`)")).run(
        "Top", "x"
    )
    assert (run.status, run.output.startswith("caught Error: The shield S stopped")) == ("done", True)


async def test_deflections_are_no_votes(sample):
    sample.declare(DEFLECTED + "agent Twin { shield: S }\nensemble E { agents: [Child, Twin] }")
    assert (await sample.app().run("E", CARD)).status == "blocked"


@pytest.mark.parametrize(
    ("member", "refused"),
    [
        ("tools: [read, Send]", None),
        ("tools: [read, Pay] shield: NoCharges", None),
        ("tools: [charge]", "charge"),
        ("tools: [Once]", "Once"),
        ("tools: [Pay]", "charge"),
        ("tools: [Helper]", "charge"),
    ],
)
async def test_an_ensembles_members_reach_only_read_only_and_repeatable_tools(sample, member, refused):
    sample.declare(f"""
        tool Send {{ source: "send" effects: <repeat> }}
        tool Once {{ source: "wait" once: [seconds] }}
        shield NoCharges {{ deny_tools: [charge] }}
        flow Pay() {{ step C {{ charge(1) }} }}
        agent Helper {{ tools: [Helper, Pay] }}
        agent A {{ {member} }}
        agent B {{}}
        ensemble E {{ agents: [A, B] }}""")
    if refused:
        with pytest.raises(ProjectError, match=f"(?s)`A` can reach `{refused}`.*answer in a flow"):
            await sample.app().run("E", "x")
    else:
        assert (await sample.app("Yes.", "Yes.").run("E", "x")).status == "done"


def raising(error):
    def reply(_):
        raise error

    return reply


REFUNDS = "for (const n of [1, 2]) if (await ask<boolean>('Refund?', n).catch(() => false)) await charge(n)"
YES = answer("const result = true")


@pytest.mark.parametrize("runner", ["agent", "saved script"])
async def test_an_outage_inside_ask_cannot_be_caught_and_can_be_resumed(sample, runner):
    replies = [YES, raising(ModelError("Down."))]
    if runner == "agent":
        sample.declare("agent refunds { tools: [charge] return: Int }")
        replies.insert(0, answer(f"{REFUNDS}\nconst result = 1"))
    else:
        types = "// @input\ntype Input = null\n// @output\ntype Output = number"
        sample.write("scripts/refunds.axon.ts", f"{types}\n// @script\n{REFUNDS}\nconst result = 1")
    run = await sample.app(*replies).run("refunds")
    assert (run.status, run.stuck_on) == ("failed", "provider")
    assert ((await sample.app(YES).resume(run.id)).status, sample.effects) == ("done", ["charge 1", "charge 2"])


async def test_a_question_that_the_provider_will_not_take_is_an_error_in_the_script(sample):
    await sample.app(look(REFUNDS), raising(PromptRefused("Too long.")), YES, "Done.").request("go")
    assert sample.effects == ["charge 2"]


@pytest.mark.parametrize(("status", "said", "exit"), [(400, "context_length_exceeded", 0), (401, "No key.", 1)])
def test_a_providers_error_is_sorted_by_whether_it_blames_the_prompt(sample, status, said, exit):
    script = "const result = await ask<number>('How many?').catch(() => 0)"
    sample.serve(answer(script), {"status": status, "body": f'{{"error": {{"message": "{said}"}}}}'})
    assert sample.command("request", "go", "--output", "number", status=exit).stdout == "0\n" * (not exit)


async def test_the_warning_about_a_call_in_doubt_is_given_once_however_deep_the_call_was(sample):
    sample.declare("""
        tool Slow { source: "wait" timeout: 100ms }
        flow Inner() { step S { Slow(600) } }
        flow Middle() { step S { Inner() } }
        flow Outer() { step S { Middle() } }""")
    assert (await sample.app().run("Outer")).error.count("may have acted") == 1
