"""What the console's page of a run shows of an unknown cost, and of a run that was cancelled in a call."""

import re

import pytest
from playwright.sync_api import expect

from tests.provider import Provider
from tests.service.browsing import visit, watched_page
from tests.service.serving import Serving, until

FILES = {
    "axon.toml": '[prices."openai:priced"]\ninput = 10\noutput = 10\n',
    "team.axon": """
        agent Unpriced { goal: "Greet" }
        agent Priced { goal: "Greet"  model: "openai:priced"  max_tokens: 90000 }
        flow Both(text: String) -> String { step A { Priced(text) }  step B { Unpriced(text) }  return B.output }
    """,
}


def reply(prompt):
    if "TAKE-AGES" in prompt:
        return {"text": "Hello.", "delay": 600}
    return "Hello."


@pytest.fixture(scope="module")
def provider():
    with Provider([reply], repeat=True) as provider:
        yield provider


@pytest.fixture(scope="module")
def service(provider, tmp_path_factory):
    with Serving(tmp_path_factory.mktemp("team"), FILES, provider.env) as service:
        yield service


@pytest.fixture
def page(browser, service):
    with watched_page(browser, service) as page:
        yield page


def used(page, label):
    """The figure that the page gives for what was used of one budget."""
    return page.locator(".budget", has_text=label).locator(".figure b")


def test_a_cost_is_unknown_only_in_the_lanes_that_called_a_model_with_no_price(page, service):
    run = service.settled(service.submit("Both", {"text": "Hi"}))
    whole, priced, unpriced = service.get(f"/v1/runs/{run['id']}/usage")
    assert whole["usage"] == run["usage"]
    assert priced["budgets"] == {"max_iterations": 25, "max_tokens": 90000, "max_time": None, "max_cost": None}

    visit(page, service, f"runs/{run['id']}")
    expect(used(page, "Cost")).to_have_text(re.compile(r"^0\.\d+ USD \+ unknown$"))
    page.get_by_label("Lane").select_option(unpriced["at"])
    expect(used(page, "Cost")).to_have_text("unknown")
    page.get_by_label("Lane").select_option(priced["at"])
    expect(used(page, "Cost")).to_have_text(re.compile(r"^0\.\d+ USD$"))


def test_a_run_that_is_cancelled_in_a_call_shows_its_time_and_an_estimate_of_the_call(page, service, provider):
    id = service.submit("Priced", "TAKE-AGES")
    until(lambda: any("TAKE-AGES" in prompt for prompt in provider.prompts))
    visit(page, service, f"runs/{id}")
    expect(used(page, "Tokens")).to_have_text("0")
    seconds = service.get(f"/v1/runs/{id}")["usage"]["seconds"]
    until(lambda: service.get(f"/v1/runs/{id}")["usage"]["seconds"] > seconds + 1)

    usage = service.http.post(f"/v1/runs/{id}/cancel").json()["usage"]
    assert usage["tokens"] > 0
    expect(used(page, "Tokens")).to_have_text(f"{usage['tokens']:,} (estimated)")
    expect(used(page, "Cost")).to_have_text(re.compile(r"^0\.\d*[1-9]\d* USD \(estimated\)$"))
    expect(used(page, "Time")).to_have_text(re.compile(r"^[1-9]"))
