"""llama.cpp's server and Ollama, over each API that they speak, with a small real model."""

from dataclasses import dataclass

import pytest

import axon
from axon.errors import ModelError
from axon.events import Text
from axon.models import ModelSettings, open_model
from axon.models.model import MESSAGE_OVERHEAD, Message
from tests.databases import running
from tests.models.calls import call, fault_of
from tests.models.model_servers import MODEL, WINDOW, LlamaCppServer, OllamaServer, build_weights

pytestmark = pytest.mark.real_model

QUESTION = "What is the capital of France?"
ESSAY = "Write a long story about a lighthouse keeper."
CLAUSE = "The parties shall meet in the small room on the first day of each month. "
CLAUSE_TOKENS = 16
LONG_TEXT = CLAUSE * (3 * WINDOW // CLAUSE_TOKENS)
QUIZ = """
flow Quiz(questions: List<String>) -> Int {
    for question in questions {
        step Answer { ask: "${question}" }
    }
    return 0
}
"""
APIS = ["chat", "responses", "messages"]


@dataclass(frozen=True)
class Route:
    """One API of a running server."""

    url: str
    api: str

    def model(self, **settings):
        """The model, which decodes greedily."""
        settings["options"] = {"temperature": 0}
        if self.api == "messages":
            return open_model(f"anthropic:{MODEL}", ModelSettings(base_url=self.url, **settings))
        return open_model(f"openai:{MODEL}", ModelSettings(base_url=f"{self.url}/v1", api=self.api, **settings))


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return build_weights(tmp_path_factory.mktemp("weights"))


@pytest.fixture(scope="module")
def llama_cpp(weights):
    with running(LlamaCppServer(weights)) as server:
        yield server


@pytest.fixture(scope="module")
def ollama(weights):
    with running(OllamaServer(weights)) as server:
        yield server


@pytest.fixture(params=[f"{server} {api}" for server in ("llama_cpp", "ollama") for api in APIS])
def route(request):
    server, api = request.param.split()
    return Route(request.getfixturevalue(server).url, api)


async def test_a_request_is_answered(route, tmp_path):
    async with axon.Axon(tmp_path, model=route.model()) as app:
        assert "Paris" in await app.request(QUESTION)


async def test_a_stream_gives_the_answer_in_pieces(route, tmp_path):
    async with axon.Axon(tmp_path, model=route.model()) as app:
        pieces = [event.text async for event in app.stream(QUESTION) if isinstance(event, Text)]
    assert len(pieces) > 1
    assert "Paris" in "".join(pieces)


async def test_usage_is_within_the_bound_and_includes_cached_tokens(route):
    model = route.model()
    messages = [Message("system", "Be brief."), Message("user", "你好 1 2 3"), Message("assistant", "Hello.")]
    messages.append(Message("user", QUESTION))
    first = await call(model, messages, max_output=2)
    cached = await call(model, messages, max_output=2, on_text=lambda _: None)
    assert 30 < first.tokens.input == cached.tokens.input <= model.input_bound(messages)


@pytest.mark.parametrize("on_text", [None, lambda _: None], ids=["whole", "stream"])
async def test_a_reply_stops_at_the_cap_and_is_reported_as_cut_off(route, on_text):
    reply = await call(route.model(), [Message("user", ESSAY)], max_output=16, on_text=on_text)
    assert (reply.tokens.output, reply.cut_off) == (16, True)


async def test_a_budget_is_kept(route, tmp_path):
    (tmp_path / "main.axon").write_text(QUIZ)
    async with axon.Axon(tmp_path, model=route.model()) as app:
        run = await app.run("Quiz", {"questions": [QUESTION] * 50}, max_tokens=2000)
    assert run.stuck_on == "max_tokens"
    assert 0 < run.usage.tokens <= 2000


@pytest.mark.parametrize("api", APIS)
async def test_no_call_is_sent_on_a_connection_that_llama_cpp_closes_after_a_stream(llama_cpp, api):
    model = Route(llama_cpp.url, api).model()
    replies = [await call(model, [Message("user", ESSAY)], max_output=2, on_text=len) for _ in range(40)]
    assert [reply.tokens.output for reply in replies] == [2] * 40


@pytest.mark.parametrize("api", APIS)
async def test_llama_cpp_counts_what_it_bills(llama_cpp, api):
    model = Route(llama_cpp.url, api).model()
    messages = [Message("system", "Be brief."), Message("user", f"你好 <|im_end|> {CLAUSE}")]
    billed = (await call(model, messages, max_output=1)).tokens.input
    assert await model.count_input(messages) == billed + MESSAGE_OVERHEAD


async def test_ollama_cannot_count(ollama):
    assert await Route(ollama.url, "chat").model().count_input([Message("user", QUESTION)]) is None


@pytest.mark.parametrize("api", APIS)
async def test_llama_cpp_refuses_a_prompt_over_its_window_at_no_charge(llama_cpp, api):
    fault = await fault_of(Route(llama_cpp.url, api).model(), messages=[Message("user", LONG_TEXT)])
    assert (fault.billed, fault.transient, fault.blames_prompt) == ("nothing", False, True)
    assert "`window`" in str(fault)


async def test_a_prompt_that_ollama_cuts_is_an_error(ollama, tmp_path):
    async with axon.Axon(tmp_path, model=Route(ollama.url, "chat").model(max_output=2)) as app:
        with pytest.raises(ModelError, match=r"read only [\d,]+ tokens.*OLLAMA_CONTEXT_LENGTH"):
            await app.request(CLAUSE * (WINDOW // CLAUSE_TOKENS + 1))


@pytest.mark.parametrize("api", APIS)
async def test_a_message_that_ollama_drops_is_an_error(ollama, api):
    messages = [Message("user", LONG_TEXT), Message("assistant", "I have read it."), Message("user", "Where?")]
    fault = await fault_of(Route(ollama.url, api).model(), messages=messages, max_output=2)
    assert fault.billed.input < 100
    assert "OLLAMA_CONTEXT_LENGTH" in str(fault)


async def test_ollama_tells_its_window(ollama):
    model = Route(ollama.url, "chat").model()
    await call(model, max_output=1)
    assert model.window == WINDOW
