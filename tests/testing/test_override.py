"""`override` gives an existing project a temporary store, one model, and fakes under the real tools' rules."""

import asyncio
import tempfile
from dataclasses import dataclass
from decimal import Decimal
from unittest.mock import AsyncMock, Mock

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

import axon
from axon.events import Ended
from axon.testing import RecordedCall, ScriptedModel, answer, look, override


@dataclass
class User:
    id: str


def refund(ctx: axon.Context[User], order: int, amount: Decimal) -> int:
    raise SystemError("the real refund ran")


@axon.read_only
def price(order: int, currency: str = "EUR") -> int:
    return order * 10


@pytest.fixture
async def app(tmp_path):
    tools = [price, axon.Tool(refund, once=["order"], approve_when="amount > 100")]
    agent = axon.Agent("Support", goal="Help.", tools=tools, output=int, max_cost=0.5)
    async with axon.Axon(tmp_path, agents=[agent]) as app:
        yield app


def refunding(amount):
    return answer(f'const result = await refund(7, "{amount}");')


async def support(app):
    return await app.run("Support", "Broken.", context=User("u1"))


async def test_a_fake_gets_the_parsed_arguments_and_the_context_that_it_names(app):
    seen = []

    def fake(amount, ctx):
        seen.append((ctx.data, amount))
        return 5

    with override(app, model=ScriptedModel(refunding("20.50")), tools={"refund": fake}):
        run = await support(app)
    assert run.output == 5
    assert seen == [(User("u1"), Decimal("20.50"))]


async def test_the_calls_of_real_and_faked_tools_are_recorded_by_name(app):
    model = ScriptedModel(look("console.log(await price(7));"), refunding(70))
    with override(app, model=model, tools={"refund": lambda: 1}) as test:
        await support(app)
    assert "70" in model.prompts[1]
    assert test.calls == [
        RecordedCall("price", {"order": 7, "currency": "EUR"}),
        RecordedCall("refund", {"order": 7, "amount": Decimal(70)}),
    ]


async def test_a_fake_waits_for_the_real_tools_approval(app):
    with override(app, model=ScriptedModel(refunding(250)), tools={"refund": lambda: 1}) as test:
        run = await support(app)
        assert (run.status, test.calls) == ("escalated", [])
        run = await app.review(run.id, approve=True)
    assert (run.status, len(test.calls)) == ("done", 1)


async def test_a_key_holds_within_an_override_and_not_in_the_next(app):
    for result in (1, 2):
        with override(
            app, model=ScriptedModel(refunding(5), refunding(5)), tools={"refund": Mock(return_value=result)}
        ) as test:
            outputs = [(await support(app)).output, (await support(app)).output]
        assert (outputs, len(test.calls)) == ([result, result], 1)


async def test_an_override_leaves_nothing_in_the_project(app, tmp_path):
    with override(app, model=ScriptedModel(refunding(5)), tools={"refund": AsyncMock(return_value=1)}):
        run = await support(app)
        assert (run.status, [each.id for each in await app.runs()]) == ("done", [run.id])
    assert list(tmp_path.iterdir()) == []
    assert await app.runs() == []


async def test_with_no_app_the_modules_functions_are_overridden(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.axon").write_text('agent Greeter { goal: "Greet." }')
    with override(model=ScriptedModel("One.", "Two.", "Three.")):
        assert await axon.request("Hi.") == "One."
        assert axon.request_sync("Hi.") == "Two."
        assert (await axon.run("Greeter", "Hi.")).output == "Three."
    assert not (tmp_path / ".axon").exists()


async def test_a_fake_for_no_tool_is_an_error(app):
    with (
        pytest.raises(axon.UnknownName, match=r"'refnud' to fake. Did you mean"),
        override(app, tools={"refnud": Mock()}),
    ):
        pass


async def test_a_fake_with_a_parameter_that_the_tool_lacks_is_an_error(app):
    with (
        pytest.raises(axon.ToolDefinitionError, match=r"takes `total`.*has: ctx, order, amount"),
        override(app, tools={"refund": lambda total: 1}),
    ):
        pass


def asserts(order):
    assert order == 8, "wrong order"


async def asserts_later(order):
    asserts(order)


@pytest.mark.parametrize(
    ("fake", "message"),
    [(asserts, "wrong order"), (asserts_later, "wrong order"), (lambda: "five", "gave what that tool cannot")],
)
async def test_a_fault_in_a_fake_fails_the_test_though_the_script_catches_it(app, fake, message):
    model = ScriptedModel(answer('const result = await refund(7, "1").catch(() => 0);'))
    with pytest.raises(AssertionError, match=message), override(app, model=model, tools={"refund": fake}):
        await support(app)


async def test_the_model_answers_for_every_model_but_a_wrong_name_is_still_an_error(tmp_path):
    (tmp_path / "axon.toml").write_text('[models.strong]\nmodel = "anthropic:claude-sonnet-5-5"\n')
    app = axon.Axon(tmp_path, models={"own": ScriptedModel("The project's own.")})
    with override(app, model=ScriptedModel("One.", "Two.")):
        assert [await app.request("Hi.", model=name) for name in ("strong", "own")] == ["One.", "Two."]
        with pytest.raises(axon.ConfigError, match="strong"):
            await app.request("Hi.", model="strnog")


async def test_a_model_may_be_given_by_its_name(tmp_path):
    app = axon.Axon(tmp_path, model=ScriptedModel("Default."), models={"own": ScriptedModel("Own.")})
    with override(app, model="own"):
        assert await app.request("Hi.") == "Own."
    assert await app.request("Hi.") == "Default."


async def test_a_cluster_and_notices_in_the_settings_are_left_alone(tmp_path, monkeypatch):
    # None of these could be used, so any attempt would raise before it connects.
    monkeypatch.setenv("AXON_DATABASE_URL", "not a URL")
    settings = '[notify]\nurl = "${NOT_SET}"\nsecret_env = "NOT_SET"\n[spending]\ndaily = 5\n'
    (tmp_path / "axon.toml").write_text(settings)
    app = axon.Axon(tmp_path, agents=[axon.Agent("Greeter")])
    with override(app, model=ScriptedModel("Hello.")):
        assert (await app.run("Greeter", "Hi.")).output == "Hello."
    assert not (tmp_path / ".axon").exists()


def test_a_web_handler_on_another_thread_is_reached(tmp_path):
    app, web = axon.Axon(tmp_path, agents=[axon.Agent("Greeter")]), FastAPI()

    @web.get("/")
    async def greet():
        return (await app.run("Greeter", "Hi.")).output

    with override(app, model=ScriptedModel("Hello.")), TestClient(web) as client:
        assert client.get("/").json() == "Hello."
    assert not (tmp_path / ".axon").exists()


@pytest.fixture
def stores(tmp_path_factory, monkeypatch):
    """Lists the temporary stores that exist."""
    folder = tmp_path_factory.mktemp("stores")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return lambda: list(folder.glob("axon-test-*"))


async def test_the_store_outlasts_a_close_of_the_app_and_ends_with_the_block(app, stores):
    with override(app, model=ScriptedModel(answer("const result = 1"))):
        async with app:
            await support(app)
        assert (len(await app.runs()), len(stores())) == (1, 1)
    assert stores() == []


async def test_a_run_that_outlasts_the_block_keeps_its_fakes_and_its_store_until_it_ends(app, stores):
    has_begun, may_end = asyncio.Event(), asyncio.Event()

    async def fake():
        has_begun.set()
        await may_end.wait()
        return 3

    with override(app, model=ScriptedModel(refunding(5)), tools={"refund": fake}):
        stream = app.stream("Broken.", agent="Support", context=User("u1"))
        await anext(stream)
        await has_begun.wait()
    may_end.set()
    assert [event.output async for event in stream if isinstance(event, Ended)] == [3]
    while stores():
        await asyncio.sleep(0.01)
