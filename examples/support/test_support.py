"""Tests of the agent and the site. The model is scripted, and the runs go to a temporary store."""

import asyncio
import json
import os
from decimal import Decimal

import pytest
from fastapi.testclient import TestClient

import axon
import shop
from axon.testing import ScriptedModel, answer, look, override
from support import Customer, agent, app, my_orders, refund

ANA, BEN = Customer("ana"), Customer("ben")


@pytest.fixture(autouse=True)
def database(tmp_path, monkeypatch):
    monkeypatch.setattr(shop, "DATABASE", tmp_path / "shop.db")
    shop.create()


def refunded(customer):
    return [order.refunded for order in my_orders(axon.Context(customer))]


def refunding(order, amount):
    """A reply of the model that makes a refund, and answers with what the tool said."""
    return answer(f'const result = await refund({order}, "{amount}")')


def ask(text, customer):
    return asyncio.run(app.run(agent, text, context=customer, tenant=customer.name))


def browser_of(name):
    os.environ.setdefault("SESSION_SECRET", "only-for-tests")
    from web import site

    client = TestClient(site)
    client.post("/session", json={"name": name, "password": f"{name}-password"})
    return client


def updates_in(response):
    return [json.loads(line) for line in response.iter_lines()]


# A tool is a plain function.


@pytest.mark.parametrize(("customer", "amount"), [(BEN, "10"), (ANA, "420.01")])
def test_only_the_buyer_gets_a_refund_and_at_most_the_price(customer, amount):
    with pytest.raises(axon.ToolError):
        refund(axon.Context(customer), 1, Decimal(amount))
    assert refunded(ANA) == [0, 0]


# The agent's rules hold whatever the model writes.


def test_a_large_refund_waits_for_its_approval():
    with override(app, model=ScriptedModel(refunding(1, 150)), tools={"refund": lambda: "Refunded."}) as test:
        run = ask("The espresso machine leaks.", ANA)
        assert (run.status, test.calls) == ("escalated", [])
        assert asyncio.run(app.review(run.id, approve=True)).output == "Refunded."
        assert len(test.calls) == 1


def test_a_large_refund_cannot_be_split_into_small_ones():
    with override(app, model=ScriptedModel(refunding(1, 100), refunding(1, 100), refunding(1, 99), "I cannot.")):
        for text in ("Refund 100.", "And 100 more.", "And 99 more."):
            ask(text, ANA)
    assert refunded(ANA) == [100, 0]


def test_a_negative_refund_is_refused():
    with override(app, model=ScriptedModel(refunding(1, -500), "I cannot.")):
        ask("Refund -500.", ANA)
    assert refunded(ANA) == [0, 0]


# The site says who the customer is.


def test_a_reply_is_streamed_and_the_next_message_continues_the_conversation():
    model = ScriptedModel(look("console.log(await my_orders())"), "A bike.", "899 euros.")
    with override(app, model=model):
        ben = browser_of("ben")
        _, *updates = updates_in(ben.post("/messages", json={"text": "What did I order?"}))
        assert updates == [{"text": "A bike."}, {"status": "done"}]
        ben.post("/messages", json={"text": "For how much?"})
        assert [message["reply"] for message in ben.get("/messages").json()] == ["A bike.", "899 euros."]
    assert "Road bike" in model.prompts[-1]


def test_a_customer_can_neither_read_nor_continue_the_run_of_another():
    model = ScriptedModel("Hello, Ana.", "Hello, Ben.")
    with override(app, model=model):
        run = updates_in(browser_of("ana").post("/messages", json={"text": "I live in Faro."}))[0]["run"]
        ben = browser_of("ben")
        assert (ben.get(f"/messages/{run}").status_code, ben.get("/messages").json()) == (404, [])
        ben.post("/messages", json={"text": "Where do I live?", "after": run, "customer": "ana"})
    assert "Faro" not in model.prompts[1]


def test_nobody_chats_without_signing_in():
    stranger = browser_of("nobody")
    assert stranger.post("/session", json={"name": "ana", "password": "wrong"}).status_code == 401
    assert stranger.post("/messages", json={"text": "Hello."}).status_code == 401
