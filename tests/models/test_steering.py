"""The grammars, on the real llama.cpp. The model has random weights, so only a grammar gives its reply any form."""

import itertools
import json
import re
from typing import Literal

import pytest

import axon
from axon import typescript
from axon.models import ModelSettings, open_model
from axon.models.hints import Hints
from axon.models.local.gbnf import not_starting_with, other_than
from axon.models.local.model import DEFAULT_MAX_OUTPUT
from axon.models.model import Message
from tests.models.calls import call


def tiny_model(weights, seed=0):
    return open_model(f"local:{weights}", ModelSettings(options={"temperature": 5, "seed": seed}))


@pytest.mark.parametrize(
    "output",
    [
        '"low" | "high" | null',
        "{ open: boolean, 'a \"b\"': 'é' | 3, inner: { empty: null } }",
        "[boolean, 'x' | 'y']",
        "type Output = { next: Output | null | false }",
    ],
)
@pytest.mark.parametrize("seed", range(2))
async def test_with_no_tools_even_a_random_model_writes_the_type(tmp_path, weights, output, seed):
    events = []
    async with axon.Axon(tmp_path, model=tiny_model(weights, seed)) as app:
        await app.request("Go.", output=output, retries=0, watch=events.append)
    assert any(isinstance(event, axon.events.Answered) for event in events)


@pytest.mark.parametrize("seed", range(4))
async def test_a_look_begins_with_a_call_of_one_of_its_tools(weights, seed):
    message = Message("user", "Go.", expects="look", hints=Hints(unseen_tools=("notes.list", "größe")))
    reply = await call(tiny_model(weights, seed), [message], max_output=16)
    assert re.match(r"<script>\nconsole\.log\(await (notes\.list|größe)\(", reply.text)


@pytest.mark.parametrize(
    ("hints", "head"),
    [
        ({"acting_tools": ("pay",)}, r"// Kind of task: (question|action, with pay(, pay)*)\n// Plan:"),
        ({"unseen_tools": ("read",)}, r"// Further tool to call: (read\n// Plan: call read|none\n// Plan:)"),
        (
            {"unseen_tools": ("read",), "names": ('a "b"\\',)},
            r'// Further tool to call: (read\n// Plan: call read on (each|"a \\"b\\"\\\\")|none\n// Plan:)',
        ),
        (
            {"unseen_tools": ("read", "pay"), "acting_tools": ("pay",)},
            r"// Kind of task: (question\n// Further tool to call: (read|none)|action, with pay(, pay)*)\n// Plan:",
        ),
        ({"variables": ("rows",)}, r"// Plan:.+\nlet result: Output.*\n// These variables .*: rows\n"),
    ],
)
async def test_a_script_begins_with_its_comments(weights, hints, head):
    contract = await typescript.contract("number", typescript.Scope())
    message = Message("user", "Go.", expects="answer", hints=Hints(shape=contract.shape, **hints))
    reply = await call(tiny_model(weights), [message], max_output=420)
    assert re.match(f"<script>\n{head}", reply.text)


@pytest.mark.parametrize("seed", range(2))
async def test_after_records_with_prose_a_script_begins_with_a_choice_of_method(weights, seed):
    contract = await typescript.contract("number", typescript.Scope())
    message = Message("user", "Go.", expects="records", hints=Hints(shape=contract.shape, tools=("reviews",)))
    reply = await call(tiny_model(weights, seed), [message], max_output=100)
    assert re.match(r"<script>\n// This needs (code .*\n// Plan:|my judgement .*\n// The text says that)", reply.text)


@pytest.mark.parametrize("seed", range(6))
async def test_after_several_results_a_script_begins_with_the_choice_of_one(weights, seed):
    contract = await typescript.contract("number", typescript.Scope())
    sources = (("fees", "reading"), ("rows", "answer"))
    hints = Hints(shape=contract.shape, sources=sources, unseen_tools=("open", "pay"), acting_tools=("pay",))
    message = Message("user", "Go.", expects="choice", hints=hints)
    reply = await call(tiny_model(weights, seed), [message], max_output=40)
    choices = r"fees\n// The text says that|rows\n// Kind of task|open\nconsole\.log\(await open\("
    assert re.match(f"<script>\n// The data for this task is in ({choices})", reply.text)


async def test_a_look_at_each_tool_is_a_whole_script(weights):
    message = Message("user", "Go.", expects="look_at_each", hints=Hints(unseen_tools=("a.b", "c")))
    reply = await call(tiny_model(weights), [message], max_output=40)
    assert reply.text == '<script>\nconsole.log("a.b:", await a.b())\nconsole.log("c:", await c())\n</script>'


@pytest.mark.parametrize(("expects", "barred"), [("unfenced", "```"), ("prose", "`"), ("prose", "<")])
async def test_a_model_that_leans_to_fences_and_tags_cannot_write_them(weights, expects, barred):
    options = {"logit_bias": [[barred[0], 50]]}
    model = open_model(f"local:{weights}", ModelSettings(options=options))
    assert barred in (await call(model, [Message("user", "Go.")], max_output=12)).text
    assert barred not in (await call(model, [Message("user", "Go.", expects=expects)], max_output=12)).text


async def test_a_reply_that_runs_on_is_cut_off(weights):
    reply = await call(f"local:{weights}", [Message("user", "Go.")], max_output=None)
    assert (reply.cut_off, reply.tokens.output) == (True, DEFAULT_MAX_OUTPUT)


SHORT_TEXTS = ["".join(letters) for length in range(5) for letters in itertools.product("abc]\n", repeat=length)]


def as_pattern(expression):
    """The regular expression for a GBNF expression that names no rule."""
    pieces = re.findall(r'"(?:[^"\\]|\\.)*"|\S', expression)
    return "".join(re.escape(json.loads(piece)) if len(piece) > 1 else piece for piece in pieces)


def test_a_text_matches_unless_it_has_one_of_the_prefixes():
    prefixes = ("ab", "abc", "ac]", "]")
    pattern = as_pattern(not_starting_with(prefixes))
    for text in SHORT_TEXTS:
        assert bool(re.fullmatch(pattern, text)) == (not text.startswith(prefixes) and "\n" not in text), text


def test_a_text_matches_unless_it_is_one_of_the_words():
    words = ("", "ab", "abc", "]")
    pattern = as_pattern(other_than(words, without="\n"))
    for text in SHORT_TEXTS:
        assert bool(re.fullmatch(pattern, text)) == (text not in words and "\n" not in text), text


@pytest.mark.real_model
@pytest.mark.timeout(3600)
async def test_the_default_model_reads_and_does_not_parse(tmp_path):
    async with axon.Axon(tmp_path, model="local:") as app:
        prompt = "What is the mood of this review? I had heard great things, but the lid cracked on day two."
        assert await app.request(prompt, output=Literal["positive", "negative"]) == "negative"
