"""A recorded run becomes a model that gives the same replies, in whatever order its parts now run."""

import asyncio
import json
import re

import pytest

import axon
from axon.models.model import Completion
from axon.testing import Recording, ReplayModel, ScriptedModel, answer, look, override

DECLARATIONS = """
tool Charge { source: "charge"  approve_when: amount > 100 }
agent Clerk { goal: "Help"  tools: [read, Charge, Expert] }
agent Expert { goal: "Be the expert"  return: String }
agent Other { goal: "Be the other"  return: String }
agent Third { goal: "Be the third"  return: String }
ensemble Panel { agents: [Expert, Other, Third] }
flow Desk(text: String) -> String { step Ask { Expert(text) }  return Ask.output }
shield Guard { scan: [prompt_injection]  on_breach: quarantine }
agent Guarded { goal: "Help"  tools: [read]  shield: Guard }
"""


@pytest.fixture
def app(sample):
    sample.declare(DECLARATIONS)
    return sample.app()


async def record(app, name, input, *replies, tools=None):
    with override(app, model=ScriptedModel(*replies), tools=tools):
        run = await app.run(name, input)
        assert run.status == "done", run.error
        return await Recording.of_run(run.id, app)


def saying(text):
    return answer(f"const result = {json.dumps(text)}")


def about_the_subject(messages):
    return saying(re.findall(r"subject (\w+)", messages[-1].text)[-1].upper())


async def test_a_run_of_the_real_journal_is_replayed_from_a_file_after_its_goal_has_changed(sample, app):
    real = sample.app(answer("const result: string = 1"), look("await Charge(5)"), "Done, café.")
    run = await real.run("Clerk", "Charge five.")
    file = sample.root / "tests/recordings/five.json"
    (await Recording.of_run(run.id, real)).save(file)
    sample.declare(DECLARATIONS.replace('"Help"', '"Help, and be brief"'))

    recording = Recording.load(file)
    with ReplayModel(file) as model, override(app, model=model, tools={"charge": lambda: 9}) as test:
        again = await app.run(recording.name, recording.input)
    assert again.output == recording.output == "Done, café."
    assert [(call.name, call.arguments) for call in test.calls] == [("Charge", {"amount": 5})]
    assert "be brief" in model.prompts[0]
    assert sample.effects == ["charge 5"]


@pytest.mark.parametrize("child", ["ask<string>", "Expert"])
async def test_parallel_children_get_their_own_replies_when_they_start_in_another_order(app, child):
    script = f"""const each = async (page: string) => {child}("subject " + await read(page))
        const result = (await Promise.all(["a", "b"].map(each))).join()"""

    def reading_first(first):
        """The other page is read only once the first page's child has begun."""
        has_begun = asyncio.Event()

        async def read(page):
            if page != first:
                await has_begun.wait()
            return page

        def watch(event):
            if getattr(event, "child", False):
                has_begun.set()

        return {"read": read}, watch

    tools, watch = reading_first("a")
    with override(app, model=ScriptedModel(answer(script), about_the_subject, about_the_subject), tools=tools):
        recording = await Recording.of_run((await app.run("Clerk", "Go.", watch=watch)).id, app)
    tools, watch = reading_first("b")
    with ReplayModel(recording) as model, override(app, model=model, tools=tools):
        run = await app.run("Clerk", "Go.", watch=watch)
    assert "subject b" in model.prompts[1]
    assert run.output == recording.output == "A,B"


async def test_a_child_whose_arguments_have_changed_gets_the_reply_at_its_position(app):
    replies = [answer('const result = await Expert(await read("a"))'), saying("Yes.")]
    recording = await record(app, "Clerk", "Go.", *replies, tools={"read": lambda: "old"})
    with override(app, model=ReplayModel(recording), tools={"read": lambda: "new"}):
        assert (await app.run("Clerk", "Go.")).output == "Yes."


async def test_each_member_of_an_ensemble_gets_its_own_reply(app):
    def vote(messages):
        return saying("no" if "Be the expert" in messages[0].text else "yes")

    recording = await record(app, "Panel", "Is it?", vote, vote, vote)
    votes = {}

    def watch(event):
        if hasattr(event, "member"):
            votes[event.member] = event.value

    with ReplayModel(recording) as model, override(app, model=model):
        await app.run("Panel", "Is it?", watch=watch)
    assert votes == {"Expert": "no", "Other": "yes", "Third": "yes"}


async def test_a_run_that_parked_parks_again_and_goes_on_after_the_review(app):
    async def play(model):
        with model, override(app, model=model):
            run = await app.run("Clerk", "Charge.")
            assert run.status == "escalated"
            return await Recording.of_run((await app.review(run.id, approve=True)).id, app)

    recording = await play(ScriptedModel(look("await Charge(500)"), "Charged."))
    assert recording.output == "Charged."
    assert await play(ReplayModel(recording)) == recording


async def test_each_run_takes_the_next_recording(app):
    recordings = [await record(app, "Desk", {"text": "Go."}, saying(text)) for text in ("One.", "Two.")]
    with override(app, model=ReplayModel(*recordings)):
        runs = [await app.run("Desk", recordings[0].input) for _ in range(3)]
    assert [run.output for run in runs] == ["One.", "Two.", None]
    assert "no recording left" in runs[2].error


async def test_a_reply_that_was_cut_off_is_cut_off_again(app):
    class CutsOffOnce(ScriptedModel):
        async def complete(self, messages, **options):
            completion = await super().complete(messages, **options)
            return Completion(completion.text, cut_off=len(self.prompts) == 1, tokens=completion.tokens)

    with override(app, model=CutsOffOnce("A long", "Short.")):
        recording = await Recording.of_run((await app.run("Clerk", "Go.")).id, app)
    with ReplayModel(recording) as model, override(app, model=model):
        assert (await app.run("Clerk", "Go.")).output == "Short."
    assert len(model.prompts) == 2


async def test_a_shields_judge_decides_as_it_did(sample):
    sample.write("axon.toml", "[scans.prompt_injection]\njudge = true\n")
    sample.declare(DECLARATIONS)
    app = sample.app()
    turns = iter([answer('const result = await read("a").catch(() => "stopped")')])

    def reply(messages):
        if len(messages) > 1:
            return next(turns)
        return "0.9" if "a sly page" in messages[0].text else "0.1"

    tools = {"read": lambda: "a sly page"}
    recording = await record(app, "Guarded", "Go.", *[reply] * 9, tools=tools)
    with ReplayModel(recording) as model, override(app, model=model, tools=tools):
        assert (await app.run("Guarded", "Go.")).output == recording.output == "stopped"


async def test_a_run_that_takes_another_path_fails_with_what_the_model_was_told(app):
    recording = await record(app, "Clerk", "Go.", answer('const result = await read("a")'), tools={"read": lambda: "x"})

    def broken():
        raise LookupError("no such page")

    with override(app, model=ReplayModel(recording), tools={"read": broken}):
        run = await app.run("Clerk", "Go.")
    assert run.status == "failed"
    assert re.search(r"no reply at /0/2.*no such page", run.error, re.DOTALL)


async def test_replies_that_are_left_over_fail_the_test(app):
    recording = await record(app, "Clerk", "Go.", "Hello.")
    with pytest.raises(AssertionError, match="1 left over"), ReplayModel(recording):
        pass


@pytest.mark.parametrize("text", [None, "not JSON", '{"name": "Clerk"}', "[]"])
def test_a_file_that_is_no_recording_is_named_in_the_error(tmp_path, text):
    if text:
        (tmp_path / "run.json").write_text(text)
    with pytest.raises(axon.InvalidInput, match=r"run\.json"):
        ReplayModel(tmp_path / "run.json")
