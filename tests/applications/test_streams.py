"""What a stream shows its reader, however the model's reply is cut into pieces."""

import asyncio
import random

import pytest

import axon
from axon.engine.reader import ReaderText
from axon.engine.replies import Prose, read_reply
from axon.events import Ended, Text, Withdrawn
from axon.position import ROOT
from axon.testing import ScriptedModel, answer, look
from tests.applications.desk import Reply, open_app

HIDDEN = "HIDDEN"


def standing(events):
    """The text as a reader has it who follows each withdrawal."""
    text = ""
    for event in events:
        if isinstance(event, Text):
            text += event.text
        elif isinstance(event, Withdrawn):
            text = ""
    return text


def ever_shown(events):
    return "".join(event.text for event in events if isinstance(event, Text))


def cuts_of(reply):
    yield [reply]
    yield list(reply)
    for seed in range(30):
        places = sorted(random.Random(seed).sample(range(len(reply) + 1), min(4, len(reply))))
        yield [reply[start:end] for start, end in zip([0, *places], [*places, len(reply)], strict=True)]


@pytest.mark.parametrize(
    ("reply", "shown_while_written"),
    [
        ("  It is on its way.\n", "It is on its way."),
        ("1 < 2, and [this](a) is `code`.", "1 < 2, and [this](a) is `code`."),
        ("[1] says so.", "[1] says so."),
        ("Use:\n```python\nprint(1)\n```\nThat is all.", "Use:\n```python\nprint(1)\n```\nThat is all."),
        ("سلام 👩‍👩‍👧 雪.", "سلام 👩‍👩‍👧 雪."),
        (f"<think>{HIDDEN} <b>x</b></think>\n\nYes.", "Yes."),
        (f"[THINK]{HIDDEN}[/THINK]Yes.", "Yes."),
        (f"◁think▷{HIDDEN}◁/think▷Yes.", "Yes."),
        (f"<|channel|>analysis<|message|>{HIDDEN}<|end|><|channel|>final<|message|>Yes.", "Yes."),
        (f"<think>{HIDDEN}", ""),
        (f"<think>a</think><script>{HIDDEN}</script>", ""),
        (f"<script>{HIDDEN}</script><template>{{{{ {HIDDEN} }}}}</template>", ""),
        (f"Let me look.\n<script>{HIDDEN}</script>", "Let me look."),
        (f"Let me look.\n```ts\n{HIDDEN}\n```\n<template>{{{{ a }}}}</template>", "Let me look."),
        (f"Let me look.\n```\n{HIDDEN}\n```\n<template>{{{{ a }}}}</template>", "Let me look."),
        (f"Sure.\n[TOOL_CALLS]{HIDDEN}", "Sure."),
        (f'{{"name": "pay", "arguments": {{"a": "{HIDDEN}"}}}}', ""),
        (f'[{{"name": "pay", "arguments": {{"a": "{HIDDEN}"}}}}]', ""),
        (f'```json\n{{"name": "pay", "arguments": {{"a": "{HIDDEN}"}}}}\n```', ""),
        (f'~~~json\n{{"name": "pay", "arguments": {{"a": "{HIDDEN}"}}}}\n~~~', ""),
        (f"Sure.\n```tool_code\npay({HIDDEN})\n```", "Sure."),
        (f"```python\ndefault_api.pay({HIDDEN})\n```", "```python"),
        ("It takes ~3 days, ~~not~~ five.", "It takes ~3 days, ~~not~~ five."),
        ("Yes. <done/>", "Yes."),
        ("Write to <ines@example.com> today.", "Write to"),
    ],
)
def test_only_prose_is_shown_and_it_ends_as_the_answer(reply, shown_while_written):
    read = read_reply(reply, typed=False, tools=["pay"])
    final = read.text if isinstance(read, Prose) else None
    for pieces in cuts_of(reply):
        events = []
        reader = ReaderText(events.append)
        feed = reader.open_reply(ROOT / 0)
        for piece in pieces:
            feed(piece)
        assert ever_shown(events) == shown_while_written, pieces
        reader.end_with(final)
        assert standing(events) == (final or "")
        assert final is None or ever_shown(events) == final


def helper(text: str) -> str:
    return text


async def events_of(sample, *replies, **fields):
    agent = axon.Agent("Chat", **{"tools": [helper], **fields})
    return [event async for event in open_app(sample, *replies, agents=[agent]).stream("Hi.", agent=agent)]


async def test_a_stream_of_a_run_shows_the_answer_and_ends_with_ended(sample):
    script = look(f'console.log(await ask<string>("{HIDDEN}?"))')
    events = await events_of(sample, f"Let me look.\n{script}", answer(f'const result = "{HIDDEN}"'), "On its way.")
    assert (ever_shown(events), standing(events)) == ("Let me look.\n\nOn its way.", "On its way.")
    assert events[-1] == Ended(ROOT, "done", "On its way.")
    assert [type(event) for event in events].count(Ended) == 1


async def test_an_answer_that_a_script_built_is_shown(sample):
    events = await events_of(sample, answer("const result = `${6 * 7} it is.`"))
    assert ever_shown(events) == "42 it is."


async def test_what_a_child_answers_is_not_shown(sample):
    child = axon.Agent("Child")
    events = await events_of(sample, look('await Child("Go.")'), HIDDEN, "Done.", tools=[child])
    assert ever_shown(events) == "Done."


async def test_a_draft_that_is_revised_is_not_shown(sample):
    plan = answer("const result: string[] = []")
    failed, passed = (answer(f'const result = {{ passed: {is_good}, feedback: "" }}') for is_good in ("false", "true"))
    events = await events_of(sample, plan, HIDDEN, failed, "Better.", passed, strategy="reflexion")
    assert ever_shown(events) == "Better."


async def test_under_a_shield_text_is_shown_once_it_is_scanned(sample):
    masked = await events_of(sample, "Write to ines@example.com.", shield=axon.Shield(redact=["email"]))
    assert ever_shown(masked) == masked[-1].output
    assert "ines@" not in ever_shown(masked)

    stopped = await events_of(sample, "Her card is 4111 1111 1111 1111.", shield=axon.Shield(scan=["pii_leak"]))
    assert (ever_shown(stopped), stopped[-1].status) == ("", "blocked")


async def test_the_stream_has_its_run_and_a_typed_output_is_no_text(sample):
    agent = axon.Agent("Chat", output=Reply)
    stream = open_app(sample, answer("const result = { refunded: 5 }"), agents=[agent]).stream("Hi.", agent=agent)
    events = [event async for event in stream]
    assert (ever_shown(events), events[-1].output, stream.run.result()) == ("", {"refunded": 5}, Reply(refunded=5))


async def test_a_stream_ends_when_its_run_parks(sample):
    events = await events_of(sample, look('await helper("")'), tools=[axon.Tool(helper, risk="destructive")])
    assert (events[-1].status, events[-1].stuck_on) == ("escalated", "approval")


async def test_a_run_goes_on_when_its_reader_is_cancelled(sample):
    started, may_end, ended = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def slow() -> None:
        started.set()
        await may_end.wait()

    app = open_app(sample, look("await slow()"), "Done.", agents=[axon.Agent("Chat", tools=[slow])])
    stream = app.stream("Hi.", agent="Chat")

    async def read():
        try:
            async for _ in stream:
                pass
        finally:
            await stream.aclose()
            ended.set()

    reader = asyncio.create_task(read())
    await started.wait()
    reader.cancel()
    await ended.wait()
    may_end.set()
    while stream.run.status == "running":
        await asyncio.sleep(0.01)
    assert [run.output for run in await app.runs()] == ["Done."]


async def test_a_run_that_is_refused_raises_in_the_loop(sample):
    with pytest.raises(axon.UnknownName):
        await anext(open_app(sample).stream("Hi.", agent="Nobody"))


async def test_the_text_of_a_run_that_is_cancelled_is_withdrawn(sample):
    class Slow(ScriptedModel):
        async def complete(self, messages, *, max_output, repair, on_text):
            on_text("Your refund is")
            await asyncio.Event().wait()

    async with axon.Axon(sample.root, model=Slow(), agents=[axon.Agent("Chat")]) as app:
        stream = app.stream("Hi.", agent="Chat")
        events = []
        async for event in stream:
            events.append(event)
            if isinstance(event, Text) and event.text.strip():
                await app.cancel(stream.run.id)
    assert (ever_shown(events).strip(), standing(events), events[-1].status) == ("Your refund is", "", "cancelled")
