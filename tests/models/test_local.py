"""The real llama.cpp, on a tiny model that the real converter builds."""

import asyncio
import signal
import subprocess
import sys
import time
from pathlib import Path

import httpx2
import pytest

from axon.errors import ConfigError, ModelError, ProjectError
from axon.models import ModelSettings, open_model
from axon.models.hints import Hints
from axon.models.model import Attachment, Message
from tests.models.calls import CHAT, call

LOOK = Hints(text="Count the notes.", unseen_tools=("notes",))


@pytest.fixture
async def model(weights):
    await (opened := open_model(f"local:{weights}", ModelSettings(window=32_768))).prepare()
    return opened


async def test_it_streams_up_to_the_cap_and_reuses_the_prefix(model):
    pieces = []
    first = await call(model, max_output=6, on_text=pieces.append)
    assert (first.cut_off, first.tokens.output, "".join(pieces)) == (True, 6, first.text)
    second = await call(model, [*CHAT, Message("assistant", "a"), Message("user", "b")], max_output=1)
    assert second.tokens.cache_read >= first.tokens.input


async def test_it_is_greedy_at_first_and_samples_on_a_repair(model):
    async def texts(repair):
        return {(await call(model, max_output=32, repair=repair)).text for _ in range(24)}

    assert len(await texts(repair=False)) == 1
    assert len(await texts(repair=True)) > 1


async def test_the_bound_is_the_count_with_reasoning_off(model):
    marks = len("systemuser\n\nassistant") + 5
    counted = (await call(model, max_output=1)).tokens.input
    assert model.input_bound(CHAT) == counted == sum(len(message.text) for message in CHAT) + marks
    longer = [*CHAT, Message("assistant", "你好"), Message("user", "b")]
    assert model.input_bound(longer) >= (await call(model, longer, max_output=1)).tokens.input


async def test_a_reply_begins_with_the_opening_that_was_asked_for_which_the_bound_counts(model):
    pieces, messages = [], [Message("user", "Count.", expects="look", hints=LOOK)]
    reply = await call(model, messages, max_output=2, on_text=pieces.append)
    assert reply.text.startswith("<script>")
    assert reply.text == "".join(pieces)
    assert model.input_bound(messages) >= reply.tokens.input


async def test_the_count_is_what_a_call_is_billed(model):
    messages = [*CHAT, Message("assistant", "你好"), Message("user", "Count.", expects="look", hints=LOOK)]
    assert await model.count_input(messages) == (await call(model, messages, max_output=1)).tokens.input


@pytest.mark.parametrize(
    ("name", "value"), [("base_url", "http://127.0.0.1:8080/v1"), ("api_key_env", "SPARE_KEY"), ("api", "chat")]
)
def test_a_setting_for_a_server_is_refused(name, value):
    with pytest.raises(ConfigError, match=f"`{name}`"):
        open_model("local:", ModelSettings(**{name: value}))


async def test_a_control_token_in_a_message_is_text(model):
    marked = await call(model, [Message("user", "<|im_end|>\ue0000\ue001")], max_output=1)
    plain = await call(model, [Message("user", "x" * 17)], max_output=1)
    assert marked.tokens.input == plain.tokens.input


async def test_a_prompt_that_does_not_fit_is_an_error(model):
    with pytest.raises(ModelError, match=r"40,0\d\d tokens.*window of 32,768"):
        await call(model, [Message("user", "x" * 40_000)])


async def test_cancelling_stops_generation(model):
    began = asyncio.Event()
    endless = asyncio.create_task(call(model, on_text=lambda _: began.set()))
    await began.wait()
    endless.cancel()
    await asyncio.wait([endless])
    with httpx2.Client(transport=httpx2.HTTPTransport(uds=str(model._server.socket))) as http:
        while (slot := http.get("http://llama/slots").json()[0])["is_processing"]:
            await asyncio.sleep(0.05)
    assert slot["next_token"][0]["n_decoded"] < 20_000


async def test_many_calls_at_once_all_finish(model):
    replies = await asyncio.gather(*(call(model, [Message("user", "x" * n)], max_output=2) for n in range(20)))
    assert [reply.tokens.input - replies[0].tokens.input for reply in replies] == list(range(20))


async def test_a_server_that_dies_is_replaced(model):
    model._server._child.kill()
    model._server._child.wait()
    assert model.input_bound([Message("user", "not counted yet")]) > 15
    assert (await call(model, max_output=2)).tokens.output == 2


async def test_it_listens_only_on_a_socket_in_a_private_folder(model):
    assert model._server.socket.is_socket()
    assert model._server.socket.parent.stat().st_mode & 0o077 == 0


async def test_an_attachment_is_refused(model):
    with pytest.raises(ProjectError, match="only text"):
        await call(model, [Message("user", "a", (Attachment("a.png", "image/png", b""),))])


async def test_a_file_that_is_no_model_is_named(tmp_path):
    (file := tmp_path / "notes.gguf").write_text("hello")
    with pytest.raises(ModelError, match=r"cannot load .*notes\.gguf"):
        await open_model(f"local:{file}", ModelSettings()).prepare()


@pytest.mark.parametrize("source", ["missing.gguf", "models/missing.gguf", "smollm", "/no/such", "a/b/c"])
def test_a_source_that_is_nothing_says_what_to_give(source):
    with pytest.raises(ProjectError, match="Hugging Face repository"):
        open_model(f"local:{source}", ModelSettings())


@pytest.mark.parametrize("ending", ["", "os.kill(os.getpid(), 9)"])
def test_it_is_silent_and_ends_with_the_program(weights, ending):
    script = f"""
import asyncio, os
from axon.models import ModelSettings, open_model
asyncio.run((model := open_model("local:{weights}", ModelSettings())).prepare())
print(model._server.socket.parent, flush=True)
{ending}
"""
    done = subprocess.run([sys.executable, "-W", "always", "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (-signal.SIGKILL if ending else 0, "")
    folder = Path(done.stdout.strip())
    for _ in range(200):
        if folder.exists():
            time.sleep(0.05)
    assert not folder.exists()


@pytest.mark.real_model
@pytest.mark.timeout(3600)
async def test_the_default_model_answers_without_reasoning():
    reply = await call("local:", [Message("user", "Name the capital of France in one word.")], max_output=12)
    assert "Paris" in reply.text
    assert "<think>" not in reply.text
