"""Prompts that a server cuts short with no error. test_real_servers.py has the real Ollama."""

import inspect
import json

import pytest

from axon.models import ModelSettings, open_model
from axon.models.model import Message, PromptRefused
from axon.models.prices import Tokens
from axon.models.truncation import fewest_tokens
from tests.models.calls import call, fault_of
from tests.models.stub_server import StubServer

SENTENCE = "The parties shall meet in the small room on the first day of each month. "
CONTRACT = [Message("user", SENTENCE * 1000)]
TEXTS = {
    "prose": SENTENCE * 50,
    "contractions": "I'm sure it's what they've said, isn't it? " * 50,
    "code": inspect.getsource(json.decoder),
    "json": json.dumps([{"id": n, "name": "Ines", "tags": ["a", "b"]} for n in range(50)], indent=8),
    "chinese": "中华人民共和国的首都是北京，我们明天一起去图书馆看书。" * 50,
    "japanese": "ありがとうございました。よろしくお願いいたします。" * 50,
    "hindi": "भारत एक विशाल देश है और यहाँ अनेक भाषाएँ बोली जाती हैं। " * 50,
    "vietnamese": "Người Việt Nam có thể sử dụng nhiều ngôn ngữ. " * 50,
    "spaces": "a" + " " * 5000 + "b",
    "lines": "\n" * 5000,
    "dashes": "-" * 5000,
    "underscores": "_" * 5000,
    "one letter": "a" * 5000,
    "one character": "哈" * 5000,
    "digits": "1 " * 2500,
}


def reply_that_counts(input_tokens, **fields):
    usage = {"prompt_tokens": input_tokens, "completion_tokens": 1} | fields.pop("usage", {})
    choice = {"message": {"content": "No."}, "finish_reason": "stop"}
    return {"/v1/chat/completions": {"choices": [choice], "usage": usage, **fields}}


def ollama(input_tokens, context):
    loaded = [{"name": "other:latest", "context_length": 1}, {"name": "small:latest", "context_length": context}]
    return StubServer(reply_that_counts(input_tokens, system_fingerprint="fp_ollama") | {"/api/ps": {"models": loaded}})


def model_at(server, **settings):
    return open_model("openai:small", ModelSettings(base_url=f"{server.url}/v1", **settings))


@pytest.mark.real_model
@pytest.mark.parametrize(
    "repository", ["HuggingFaceTB/SmolLM3-3B", "HuggingFaceTB/SmolLM2-135M-Instruct", "FacebookAI/xlm-roberta-base"]
)
def test_no_real_tokenizer_goes_below_the_bound(repository):
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json")).compile()
    for kind, text in TEXTS.items():
        assert fewest_tokens([Message("user", text)]) <= len(tokenizer.encode(text, add_special_tokens=False).ids), kind


@pytest.mark.parametrize("kind", TEXTS)
async def test_a_server_that_estimates_its_count_is_believed(serve, spec, kind):
    serve("Yes.")
    assert (await call(spec, [Message("user", TEXTS[kind] * 20)])).text == "Yes."


def test_reasoning_that_a_template_may_remove_is_not_counted():
    assert fewest_tokens([Message("assistant", f"<think>{SENTENCE}</think>")]) == 0


async def test_a_prompt_that_cannot_fit_is_not_sent(serve, spec):
    provider = serve("Yes.")
    with pytest.raises(PromptRefused, match=r"at least 11,250 tokens.*window of 4,096"):
        await call(spec, CONTRACT, window=4096)
    assert provider.requests == []


async def test_a_count_that_is_too_low_is_a_billed_fault_of_the_prompt():
    with StubServer(reply_that_counts(2050)) as server:
        fault = await fault_of(model_at(server), messages=CONTRACT)
    assert (fault.billed, fault.transient, fault.blames_prompt) == (Tokens(2050, 1), False, True)
    assert all(word in str(fault) for word in ("2,050", "OLLAMA_CONTEXT_LENGTH", "num_ctx", "`window`"))
    assert len(server.requests) == 1


async def test_a_fixed_count_for_a_short_prompt_is_let_pass():
    with StubServer(reply_that_counts(10)) as server:
        assert (await call(model_at(server), [Message("user", SENTENCE * 120)])).text == "No."


async def test_a_count_that_leaves_out_the_cache_is_let_pass():
    with StubServer(reply_that_counts(10, usage={"prompt_tokens_details": {"cached_tokens": 16_000}})) as server:
        assert (await call(model_at(server), CONTRACT)).text == "No."


async def test_a_prompt_that_fills_ollamas_context_was_cut_whatever_its_words():
    with ollama(input_tokens=4096, context=4096) as server:
        fault = await fault_of(model_at(server), messages=[Message("user", "-" * 500_000)])
    assert "context is 4,096 tokens" in str(fault)


@pytest.mark.parametrize(("setting", "window"), [(None, 4096), (32_768, 4096), (1000, 1000)])
async def test_the_window_is_at_most_ollamas_context(setting, window):
    with ollama(input_tokens=20, context=4096) as server:
        await call(model := model_at(server, window=setting))
    assert model.window == window


async def test_a_long_prompt_is_answered_once_ollamas_context_is_raised():
    with ollama(input_tokens=20, context=4096) as server, ollama(input_tokens=16_000, context=32_768) as raised:
        await call(model := model_at(server))
        server.documents = raised.documents
        assert (await call(model, CONTRACT)).text == "No."
    assert model.window == 32_768
