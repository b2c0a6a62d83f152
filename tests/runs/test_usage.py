"""What a run, and each lane of it, says that it has used."""

import asyncio
import json
from decimal import Decimal

import pytest

from axon.events import Asked, Billed
from axon.testing import answer, look
from tests.provider import Provider, failure
from tests.service.serving import Serving, until

HANG = {"text": "Hello.", "delay": 600}
PRICED = '[prices."openai:mock-1"]\ninput = 10\noutput = 10\n'
FREE = '[prices."openai:mock-1"]\ninput = 0\noutput = 0\n'
STATED_COST = {"text": "Hello.", "usage": {"prompt_tokens": 5, "completion_tokens": 1, "cost": 0.25}}


@pytest.mark.parametrize(
    ("prices", "reply", "flags", "summary", "cell"),
    [
        ("", "Hello.", (False, False), "tokens, cost unknown, ", " unknown"),
        (FREE, "Hello.", (True, False), "tokens, ", " 0.0000"),
        ("", STATED_COST, (True, False), "6 tokens, 0.25 USD, ", " 0.2500"),
        (FREE, {"text": "Hello.", "usage": False}, (True, True), "(an estimated ", " ~0.0000"),
    ],
)
def test_the_commands_say_when_a_cost_is_unknown_or_an_estimate(sample, prices, reply, flags, summary, cell):
    sample.write("axon.toml", prices)
    sample.declare("agent A {}")
    sample.serve(reply)
    told = sample.command("run", "A", "Hi").stderr
    [run] = json.loads(sample.command("runs", "--json").stdout)
    assert (run["usage"]["cost_known"], run["usage"]["estimated"]) == flags
    assert summary in told.splitlines()[-1]
    assert ("unknown" in told) == (not run["usage"]["cost_known"])
    assert sample.command("runs").stdout.rstrip().endswith(cell)


def test_a_request_says_that_the_cost_of_its_call_is_unknown(sample):
    sample.write("axon.toml", "")
    sample.serve("Hello.")
    assert "out, cost unknown" in sample.command("request", "Hi").stderr


def test_a_call_that_the_provider_refused_is_free_whatever_its_price(sample):
    sample.write("axon.toml", "")
    sample.declare("agent A {}")
    sample.serve(failure(400, "no"))
    run = json.loads(sample.command("run", "A", "Hi", "--json", status=1).stdout)
    assert (run["usage"]["cost"], run["usage"]["cost_known"]) == ("0", True)


@pytest.mark.parametrize("owner", ["living", "dead"])
def test_axon_cancel_charges_the_parallel_calls_of_children(tmp_path, owner):
    files = {"axon.toml": PRICED, "a.axon": "ensemble Panel { agents: [A, B] }\nagent A {}\nagent B {}"}
    with Provider([HANG], repeat=True) as provider, Serving(tmp_path, files, provider.env) as service:
        id = service.submit("Panel", "Hi", max_tokens=100_000)
        until(lambda: len(provider.prompts) == 2)
        began = service.get(f"/v1/runs/{id}")["usage"]["seconds"]
        seen = until(lambda: (now := service.get(f"/v1/runs/{id}")["usage"]["seconds"]) > began + 1 and now)
        if owner == "dead":
            service.stop(9)
        assert service.axon("cancel", id).returncode == 0
        if owner == "dead":
            service.start()

        usage = service.get(f"/v1/runs/{id}")["usage"]
        asked = [row["data"] for row in service.get(f"/v1/runs/{id}/audit") if row["data"]["kind"] == "asked"]
        assert usage["tokens"] == sum(call["tokens"] for call in asked) > 0
        assert Decimal(usage["cost"]) == sum(Decimal(call["cost"]) for call in asked) > 0
        assert (usage["estimated"], usage["seconds"] >= seen) == (True, True)
        assert service.get(f"/v1/runs/{id}/verify")["whole"]
        whole, *members = service.get(f"/v1/runs/{id}/usage")
        assert whole["usage"] == usage
        assert {lane["at"] + "/0/1": lane["usage"]["tokens"] for lane in members} == {
            call["at"]: call["tokens"] for call in asked
        }
        assert all(0 < lane["usage"]["seconds"] <= usage["seconds"] for lane in members)


async def test_a_run_that_is_cancelled_in_a_tool_call_keeps_its_time_and_its_exact_tokens(sample):
    sample.declare("agent A { tools: [wait] }")
    app = sample.app(look("await wait(600)"))
    work = asyncio.create_task(app.run("A", "go"))
    await sample.waiting.wait()
    [running] = await app.runs()
    await sample.app().cancel(running.id)
    run = await work
    assert run.usage.seconds > running.usage.seconds
    assert (run.usage.tokens, run.usage.estimated) == (running.usage.tokens, False)
    assert len(await sample.events(run, Billed)) == len(await sample.events(run, Asked)) == 1


async def test_an_agents_tokens_include_its_childs_and_its_iterations_do_not(sample):
    sample.declare("agent Boss { tools: [Aide]  max_cost: 1.50 }\nagent Aide { max_iterations: 3 }")
    app = sample.app(answer('const result = await Aide("Hi")'), look("console.log(1)"), "Hello.")
    run = await app.run("Boss", "go")
    boss, aide = await app.project.journal.lane_usage(run.id)
    assert [(lane.name, lane.usage.iterations, lane.budgets.max_iterations) for lane in (boss, aide)] == [
        ("Boss", 1, 25),
        ("Aide", 2, 3),
    ]
    assert 0 < aide.usage.tokens < boss.usage.tokens == run.usage.tokens
    assert 0 < aide.usage.seconds <= boss.usage.seconds == run.usage.seconds


async def test_a_lane_says_what_it_is_stuck_on_until_it_is_given_more(sample):
    sample.declare("agent A { max_iterations: 1  on_stuck: hibernate }")
    app = sample.app(look("console.log(1)"), "Hello.")
    run = await app.run("A", "go")
    [stuck] = await app.project.journal.lane_usage(run.id)
    await app.resume(run.id, max_iterations=5)
    [done] = await app.project.journal.lane_usage(run.id)
    assert [(lane.stuck_on, lane.usage.iterations, lane.budgets.max_iterations) for lane in (stuck, done)] == [
        ("max_iterations", 1, 1),
        (None, 2, 5),
    ]
