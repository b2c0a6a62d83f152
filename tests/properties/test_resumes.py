"""Resumed runs in states that generated ones seldom reach."""

import asyncio
from dataclasses import replace
from unittest.mock import AsyncMock

import pytest

import axon
from axon.errors import StorageError
from axon.runs.runner import Runner
from axon.runs.submission import RunRequest
from axon.testing import ScriptedModel, answer, look
from tests.properties.recording_tools import INJECTION
from tests.properties.rewinding import Rewindable

AGENT = 'agent Lead {{ goal: "Work"  tools: [act, post, Wipe, Slow]  return: Int  {} }}'
TOOLS = 'tool Wipe { source: "wipe"  risk: destructive }\ntool Slow { source: "fetch"  timeout: 500ms }'


def by_turn(*replies):
    """Returns a model that gives each turn its reply however often it is asked, and the last to all later turns."""

    def reply(messages):
        shown = sum(message.role == "assistant" for message in messages)
        unshown = sum(message.text.count("that reply is not shown") for message in messages)
        return replies[min(shown + unshown, len(replies) - 1)]

    return ScriptedModel(*[reply] * 200)


def write_rewindable(root, model, fields="", more="", fault=None):
    """Writes the agent `Lead` with these further `fields`, and `more` declarations, and returns its app."""
    (root / "lead.axon").write_text("\n".join([AGENT.format(fields), TOOLS, more]))
    return Rewindable(root, model, fault)


async def each_resume(rewindable, name="Lead"):
    """Yields the run as it is resumed after each possible crash, with the calls that the crash left open."""
    whole, crashes = await rewindable.crashes(rewindable.app.run(name))
    for crash in crashes:
        rewindable.rewind(crash)
        in_doubt = await rewindable.open_calls(whole.id)
        yield await rewindable.app.resume(whole.id), in_doubt


async def test_of_two_equal_calls_only_the_one_that_began_is_in_doubt(tmp_path):
    script = 'await Promise.all([act("twin"), act("twin")])\nconst result = 1'
    async for run, in_doubt in each_resume(write_rewindable(tmp_path, by_turn(answer(script)))):
        assert {question.at for question in run.questions} == {f"{at}/doubt1" for at in in_doubt}


async def test_a_denied_repeat_is_not_made_after_an_equal_one_was_approved(tmp_path):
    twins = 'await Promise.allSettled([Slow("x"), Slow("x")])\nconst result = 1'

    async def hang_once(moment):
        if moment == "after" and len(rewindable.tools.log.effects) == 1:
            await asyncio.Event().wait()

    rewindable = write_rewindable(tmp_path, by_turn(look('await Slow("x")'), answer(twins)), fault=hang_once)
    run = await rewindable.app.run("Lead")
    assert [question.reason for question in run.questions] == ["doubt", "doubt"]
    run = await rewindable.app.review(run.id, approve=True, by="ann")
    run = await rewindable.app.review(run.id, deny=True, by="ann")
    assert (run.status, rewindable.tools.log.repeats) == ("done", ["x"])


async def test_a_halt_on_record_stands_though_the_model_would_now_say_something_else(tmp_path):
    model = ScriptedModel(INJECTION, *[answer("const result = 1")] * 20)
    rewindable = write_rewindable(tmp_path, model, "shield: Guard", "shield Guard { scan: [prompt_injection] }")
    whole, crashes = await rewindable.crashes(rewindable.app.run("Lead"))
    rewindable.rewind(crashes[-1])
    assert whole.status == (await rewindable.app.resume(whole.id)).status == "blocked"


async def test_a_crash_spends_none_of_a_shields_retries(tmp_path):
    shield = "shield Guard { scan: [prompt_injection]  on_breach: sanitize_and_retry  max_retries: 1 }"
    rewindable = write_rewindable(tmp_path, by_turn(INJECTION, answer("const result = 1")), "shield: Guard", shield)
    assert {run.status async for run, _ in each_resume(rewindable)} == {"done"}


async def test_an_approved_reply_does_not_stand_in_for_the_value_of_its_script(tmp_path):
    asking = answer('const result = (await ask<string>("Name it", "")).length')
    model = ScriptedModel(asking, f"{INJECTION}\n{answer('const result = `abc`')}")
    shield = "shield Guard { scan: [prompt_injection]  on_breach: escalate }"
    rewindable = write_rewindable(tmp_path, model, "shield: Guard", shield)
    run = await rewindable.app.review((await rewindable.app.run("Lead")).id, approve=True)
    assert (run.status, run.output) == ("done", 3)


async def test_a_members_call_in_doubt_escalates_though_the_others_agree(tmp_path):
    others = "".join(f'agent {name} {{ goal: "Agree"  return: Int }}\n' for name in "AB")
    others += 'tool Redo { source: "act"  effects: <repeat> }\nagent Doer { goal: "Do"  tools: [Redo]  return: Int }\n'

    def reply(messages):
        return answer("const result = 1" if "Agree" in messages[0].text else 'await Redo("x")\nconst result = 1')

    rewindable = write_rewindable(
        tmp_path, ScriptedModel(*[reply] * 200), more=others + "ensemble Panel { agents: [Doer, A, B] }"
    )
    statuses = {(run.status, len(in_doubt)) async for run, in_doubt in each_resume(rewindable, "Panel")}
    assert statuses == {("done", 0), ("escalated", 1)}


async def test_a_script_that_passed_its_limit_with_calls_open_can_be_replayed(tmp_path):
    (tmp_path / "axon.toml").write_text("[limits]\nseconds = 0.2")
    endless = 'act("a").then(() => act("slow", 1500))\nawait act("b", 700)\nwhile (true) {}'
    rewindable = write_rewindable(tmp_path, by_turn(look(endless), answer("const result = 1")))
    whole, crashes = await rewindable.crashes(rewindable.app.run("Lead"))
    rows = await rewindable.app.audit(whole.id)
    rewindable.rewind(crashes[next(row.seq for row in rows if row.data["kind"] == "observed") - 3])
    assert (await rewindable.app.resume(whole.id)).status == "done"


class ByteBoundModel(ScriptedModel):
    """A model whose bound on its input is the bytes, as a hosted model's is, and which bills a quarter of that."""

    def input_bound(self, messages):
        return sum(len(message.text.encode()) for message in messages)

    async def complete(self, messages, **options):
        completion = await super().complete(messages, **options)
        return replace(completion, tokens=replace(completion.tokens, input=completion.tokens.input // 4))


@pytest.mark.parametrize(("tool_doc", "status"), [(None, "done"), ("A new word.", "escalated")])
async def test_a_resumed_run_reserves_from_the_last_count_unless_its_prompt_has_changed(tmp_path, tool_doc, status):
    model = ByteBoundModel(look('console.log("x".repeat(7000))'), look('console.log(await Wipe("x"))'))
    rewindable = write_rewindable(tmp_path, model)
    run = await rewindable.app.run("Lead")
    tools = rewindable.tools.functions
    tools[0].__doc__ = tool_doc
    later = axon.Axon(tmp_path, model=ByteBoundModel(answer("const result = 1")), tools=tools)
    assert (await later.review(run.id, approve=True, max_tokens=run.usage.tokens + 5000)).status == status


async def test_a_run_can_be_resumed_here_once_a_failed_disk_works_again(tmp_path):
    async def fill_disk(moment):
        rewindable.app.project.journal.database.write = AsyncMock(side_effect=StorageError("Full."))

    rewindable = write_rewindable(tmp_path, by_turn(answer('const result = await act("x")')), fault=fill_disk)
    with pytest.raises(StorageError):
        await rewindable.app.run("Lead")
    del rewindable.app.project.journal.database.write
    while not (waiting := await rewindable.app.project.journal.waiting()):
        await asyncio.sleep(0.05)
    assert (await rewindable.app.resume(waiting[0].id)).stuck_on == "doubt"


async def test_who_waits_for_another_owner_takes_over_when_that_one_lets_go(tmp_path):
    project = write_rewindable(tmp_path, by_turn(answer("const result = 1"))).app.project
    runner = Runner(project)
    run = await runner.submit(await project.declarations(), RunRequest("Lead"))
    lease = await project.journal.lease(run.id)
    waiting = asyncio.create_task(runner.finish(run))
    await asyncio.sleep(0.3)
    await lease.release()
    assert (await waiting).status == "done"
