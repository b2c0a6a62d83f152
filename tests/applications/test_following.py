"""Getting a run by its id, and following one that any process may be working on."""

import asyncio
import contextvars

import pytest

import axon
from axon.events import Accepted, Ended, Text
from axon.position import ROOT
from axon.runs.runner import Runner
from axon.runs.submission import RunRequest
from axon.testing import ScriptedModel, answer, look
from tests.applications.desk import Reply, User, open_app, refund_tool
from tests.applications.test_streams import standing

CHAT = axon.Agent("Chat")


class PausingModel(ScriptedModel):
    """A model that writes "It is on", and gives its reply once `may_go_on` is set."""

    def __init__(self):
        super().__init__("It is on its way.")
        self.may_go_on = asyncio.Event()

    async def complete(self, messages, *, on_text, **options):
        on_text("It is on")
        await self.may_go_on.wait()
        on_text(" its way.")
        return await super().complete(messages, on_text=None, **options)


async def read_up_to_text(events):
    seen = [await anext(events)]
    while not isinstance(seen[-1], Text):
        seen.append(await anext(events))
    return seen


async def stored_run(app, name="Chat", **fields):
    """A run that no process works on."""
    return await Runner(app.project).submit(await app.project.declarations(), RunRequest(name, "Hi.", **fields))


async def interrupted_stream(sample):
    """Returns the id of a run whose process stopped while "It is on" was its draft."""
    sample.apps.append(app := axon.Axon(sample.root, model=PausingModel(), agents=[CHAT]))
    run = await stored_run(app, streams=True)
    work = asyncio.create_task(Runner(app.project).work(run.id))
    await read_up_to_text(app.follow(run.id))
    work.cancel()
    await asyncio.gather(work, return_exceptions=True)
    return run.id


async def test_get_run_gives_the_output_its_agents_type(sample):
    agents = [axon.Agent("A", output=Reply)]
    run = await open_app(sample, answer("const result = { refunded: 5 }"), agents=agents).run("A")
    assert await open_app(sample, agents=agents).get_run(run.id) == run
    assert (await open_app(sample).get_run(run.id)).output == {"refunded": 5}
    with_another_type = open_app(sample, agents=[axon.Agent("A", output=User)])
    assert (await with_another_type.get_run(run.id)).output == {"refunded": 5}


async def test_an_unknown_run_is_an_error(sample):
    app = open_app(sample)
    for attempt in (app.get_run("nope"), anext(app.follow("nope"))):
        with pytest.raises(axon.UnknownRun):
            await attempt


async def test_start_gives_the_run_and_loses_no_event(sample):
    app = open_app(sample, "Hello.", agents=[CHAT])
    stream = app.stream("Hi.", agent=CHAT)
    run = await stream.start()
    assert [each.id for each in await app.runs()] == [run.id]
    assert (standing([event async for event in stream]), (await stream.start()).output) == ("Hello.", "Hello.")


async def test_start_raises_for_a_run_that_is_refused(sample):
    with pytest.raises(axon.UnknownName):
        await open_app(sample).stream("Hi.", agent="Nobody").start()


async def test_a_follower_sees_the_answer_that_another_process_is_streaming(sample):
    model = PausingModel()
    sample.apps.append(writer := axon.Axon(sample.root, model=model, agents=[CHAT]))
    stream = writer.stream("Hi.", agent=CHAT)
    await read_up_to_text(stream)
    events = open_app(sample).follow(stream.run.id, take_over=True)
    seen = await read_up_to_text(events)
    assert (type(seen[0]), standing(seen)) == (Accepted, "It is on")
    model.may_go_on.set()
    seen += [event async for event in events]
    assert (standing(seen), seen[-1]) == ("It is on its way.", Ended(ROOT, "done", "It is on its way."))


async def test_a_run_that_has_parked_is_followed_to_one_ending(sample):
    agents = [axon.Agent("A", tools=[axon.Tool(refund_tool(sample), risk="destructive")])]
    app = open_app(sample, look('await refund(7, "5")'), "Done.", agents=agents)
    run = await app.run("A", context=User("u1"))
    assert [event async for event in app.follow(run.id)][-1].status == "escalated"
    await app.review(run.id, approve=True)
    events = [event async for event in app.follow(run.id)]
    assert (standing(events), [event.status for event in events if isinstance(event, Ended)]) == ("Done.", ["done"])


async def test_a_follower_takes_an_interrupted_run_over_only_if_it_is_told_to(sample):
    id = await interrupted_stream(sample)
    app = open_app(sample, "Tomorrow.", agents=[CHAT])
    onlooker = app.follow(id)
    seen = await read_up_to_text(onlooker)
    assert sample.calls == 0
    assert standing([event async for event in app.follow(id, take_over=True)]) == "Tomorrow."
    assert standing(seen + [event async for event in onlooker]) == "Tomorrow."


async def test_a_run_that_was_taken_over_has_none_of_the_followers_variables_and_outlasts_it(sample):
    who = contextvars.ContextVar("who", default="nobody")
    started, may_end = asyncio.Event(), asyncio.Event()

    async def whoami() -> str:
        started.set()
        await may_end.wait()
        return who.get()

    app = open_app(sample, answer("const result = await whoami()"), agents=[axon.Agent("Chat", tools=[whoami])])
    run = await stored_run(app)

    async def read():
        who.set("the follower")
        async for _ in app.follow(run.id, take_over=True):
            pass

    reader = asyncio.create_task(read())
    await started.wait()
    reader.cancel()
    await asyncio.gather(reader, return_exceptions=True)
    may_end.set()
    assert standing([event async for event in app.follow(run.id)]) == "nobody"


async def test_a_follower_that_cannot_take_over_is_told_why(sample):
    run = await stored_run(open_app(sample, agents=[axon.Agent("Chat", tools=sample.tools())]))
    with pytest.raises(axon.UnknownName, match="no longer has"):
        async for _ in open_app(sample).follow(run.id, take_over=True):
            pass


async def test_a_caller_that_takes_its_run_back_is_shown_the_answer_once(sample):
    id = await interrupted_stream(sample)
    app = open_app(sample, "Tomorrow.", agents=[CHAT])
    events = []
    await Runner(app.project)._wait_for(await app.get_run(id), events.append, may_take_over=True)
    assert standing(events) == "Tomorrow."
