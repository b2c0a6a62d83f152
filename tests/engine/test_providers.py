"""The loop against a provider that speaks HTTP, and fails."""

import pytest

import axon
from axon import ModelError
from axon.engine import attempts
from axon.testing import answer, look
from tests.provider import failure

ONE = answer("const result = 1")


@pytest.fixture(params=["openai:mock-1", "anthropic:mock-1"])
def hosted(request, sample, monkeypatch):
    monkeypatch.setattr(attempts, "FIRST_WAIT", 0.001)

    def app(*replies, repeat=False):
        sample.serve(*replies, repeat=repeat)
        for name, value in sample.provider.env.items():
            monkeypatch.setenv(name, value)
        sample.apps.append(axon.Axon(sample.root, model=request.param, tools=sample.tools()))
        return sample.apps[-1]

    return app


async def test_a_providers_fault_spends_no_retry(hosted):
    app = hosted(failure(429, "slow down"), failure(500, "oops"), "", ONE)
    assert await app.request("go", output="number", retries=0) == 1


async def test_a_providers_faults_have_their_own_limit(hosted, sample):
    with pytest.raises(ModelError, match="4 times"):
        await hosted(failure(503, "down"), repeat=True).request("go")
    assert len(sample.provider.prompts) == 4


async def test_a_wait_that_passes_the_deadline_is_not_begun(hosted, sample):
    with pytest.raises(ModelError, match="wait of 300 s"):
        await hosted(failure(429, "later") | {"headers": {"Retry-After": "300"}}).request("go", max_time=100)


async def test_a_bad_key_is_said_once_with_the_fix(hosted, sample):
    with pytest.raises(ModelError, match="_API_KEY"):
        await hosted(failure(401, "bad key"), repeat=True).request("go")
    assert len(sample.provider.prompts) == 1


async def test_a_reply_that_was_cut_off_never_runs(hosted, sample):
    assert await hosted({"text": look("await charge(12)"), "finish": "length"}, ONE).request("go", output="number") == 1
    assert sample.effects == []


async def test_each_prompt_begins_with_the_one_before(hosted, sample):
    await hosted(look("console.log(1)"), answer("const result = 'a'"), ONE).request("go", output="number")
    first, second, third = sample.provider.prompts
    assert third.startswith(second)
    assert second.startswith(first)


async def test_an_attachment_goes_with_the_prompt(hosted, sample):
    sample.write("dot.gif", b"GIF89a\x01\x00\x01\x00\x00\x00\x00;")
    assert await hosted("A dot.").request("What is it?", attachments=[sample.root / "dot.gif"]) == "A dot."
    assert "R0lGODlhAQABAAAAADs=" in str(sample.provider.requests[0])


async def test_an_outage_fails_a_run_but_its_work_can_be_resumed(hosted, sample):
    sample.declare("agent A { tools: [charge] return: Int }")
    app = hosted(look("const receipt = await charge(5)"), *[failure(503, "down")] * 4, answer("const result = receipt"))
    run = await app.run("A", "go")
    assert (run.status, run.stuck_on) == ("failed", "provider")
    assert (await app.resume(run.id)).output == 1
    assert sample.effects == ["charge 5"]
