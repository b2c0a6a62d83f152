import pytest

from axon.errors import ModelError
from axon.models.model import Completion
from axon.models.prices import Tokens
from axon.testing import ScriptedModel, answer, look
from tests.models.calls import CHAT, call


async def test_replies_come_in_order_and_prompts_are_kept():
    with ScriptedModel("one", lambda messages: messages[-1].text.upper()) as model:
        assert [(await call(model)).text for _ in range(2)] == ["one", "SAY HELLO TO EVERYONE."]
    assert model.prompts == ["Be brief.\nSay hello to everyone."] * 2


async def test_running_out_shows_what_the_model_was_last_told():
    with pytest.raises(ModelError, match=r"no reply left for call 1(.|\n)*Say hello"):
        await call(ScriptedModel())


def test_a_reply_that_is_left_over_fails_the_block():
    with pytest.raises(AssertionError, match="unused"), ScriptedModel("unused"):
        pass


def test_a_left_over_reply_hides_no_other_error():
    with pytest.raises(KeyError), ScriptedModel("unused"):
        raise KeyError


async def test_the_cap_is_honoured_and_usage_stays_within_the_bound():
    model, pieces = ScriptedModel("你好" * 10), []
    completion = await call(model, max_output=2, on_text=pieces.append)
    assert completion == Completion("你好", True, Tokens(model.input_bound(CHAT), 2))
    assert pieces == ["你好"]


def test_a_list_of_replies_is_refused_with_the_fix():
    with pytest.raises(TypeError, match="ScriptedModel"):
        ScriptedModel(["one", "two"])


def test_an_answer_is_a_look_with_a_template():
    assert look("f()") == '<script lang="ts">\nf()\n</script>'
    assert answer("f()") == look("f()") + '\n<template lang="json">{{ result }}</template>\n<done/>'
