"""The console in Chromium: signing in, and the page of one run."""

import json
import re
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from axon.testing import answer, look
from axon.usage import DEFAULT_ITERATIONS
from tests.provider import Provider
from tests.service.browsing import HOSTILE, INJECTION, ServedShop, button, posts, press, tab_to, visit
from tests.service.serving import until

REFUND = answer('const result = await Refund("ada", "")')


@pytest.fixture(scope="module")
def service(browser, tmp_path_factory):
    with Provider([]) as provider, ServedShop(tmp_path_factory.mktemp("shop"), provider) as service:
        yield service


def test_the_token_comes_from_the_form_or_the_address_and_stays_in_the_tab(page, service):
    page.goto(service.url)
    for token in ("wrông", service.token):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(
            page.get_by_text("live" if token == service.token else "refused that token", exact=False)
        ).to_be_visible()
    press(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0
    page.goto(f"{service.url}/#token={service.token}")
    page.get_by_role("link", name="Agents").click()
    expect(page.locator(".agents li", has_text="Sleeper")).to_contain_text("0 restarts")
    page.go_back()
    assert (page.url, page.context.cookies(), page.evaluate("localStorage.length")) == (f"{service.url}/", [], 0)


def test_a_run_is_followed_as_it_happens(page, service):
    visit(page, service, "runs")
    id = service.begin("Clerk", look("shop.missing()"), answer('const result = await shop.wait("go")'))
    page.locator(f"a[href$='{id}']").click()
    call = page.locator(".entry", has_text="Call shop.wait")
    expect(call).to_contain_text('shop.wait("go")')
    expect(page.locator(".entry", has_text="Rejected")).to_contain_text(re.compile("shop.missing.*not exist", re.S))
    expect(page.locator(".state")).to_have_text("running")
    (service.root / "go").touch()
    expect(call).to_contain_text('"waited"')
    expect(page.locator(".outcome")).to_contain_text("waited")
    tokens = service.settled(id)["usage"]["tokens"]
    figures = [f"2 of {DEFAULT_ITERATIONS}", f"{tokens:,} of 90,000", re.compile("s no limit"), "unknown no limit"]
    expect(page.locator(".budget .figure")).to_have_text(figures)

    page.get_by_label("Status").select_option("blocked")
    expect(page.get_by_text("No run matches.")).to_be_visible()
    press(page, "Verify chain")
    expect(page.locator(".run > header")).to_contain_text("whole")
    with closing(sqlite3.connect(next((service.root / ".axon").glob("*.db")))) as database, database:
        database.execute("UPDATE chain SET tag = 'changed' WHERE run = ? AND seq = 3", [id])
    press(page, "Verify chain")
    expect(page.get_by_text("row 3 was changed")).to_be_visible()


def test_a_call_is_shown_in_full_and_approved_by_keyboard(page, service):
    to = "ada\u202e\u200b\U000e0041"
    id = service.begin("Clerk", answer(f'const result = await Refund({json.dumps(to)}, "x".repeat(9000) + "END")'))
    [question] = service.settled(id)["questions"]
    visit(page, service, "review")
    tab_to(page, page.locator(f"a[href$='{id}']"))
    page.keyboard.press("Enter")
    expect(page.locator(".exact")).to_have_text(['"adaU+202E U+200B U+E0041"', f'"{"x" * 9000}END"'])
    expect(button(page, "Approve")).to_be_enabled()
    tab_to(page, page.get_by_role("button", name="Approve"))
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    expect(page.locator(".outcome")).to_contain_text("refunded")
    [sent] = posts(page)
    assert (sent.post_data_json, service.take_effects()) == ({"question": question["at"], "approve": True}, [to])
    tab_to(page, page.get_by_role("link", name="Next in the queue"))
    page.keyboard.press("Enter")
    expect(page.get_by_text("Nothing waits for a review.")).to_be_visible()


def test_a_hostile_tool_result_is_text(page, service):
    id = service.begin("Clerk", answer("const result = await shop.page(true)"))
    visit(page, service, f"runs/{id}")
    expect(page.locator(".outcome pre")).to_have_text(HOSTILE)
    expect(page.locator(".entry", has_text="Call shop.page")).to_contain_text(json.dumps(HOSTILE))
    assert (page.locator("main img, main script, #planted, [style]").count(), page.title()) == (0, "Axon")


def test_updates_leave_the_focus_and_a_draft_alone(page, service):
    id = service.begin("Clerk", REFUND, "Understood.")
    visit(page, service, f"runs/{id}")
    press(page, "Guide…")
    page.keyboard.type("Ask for the ")
    other = service.submit("Sleeper")
    expect(page.locator(f"a[href$='{other}']")).to_contain_text("hibernated")
    service.http.post(f"/v1/runs/{id}/review", json={"deny": True})
    expect(page.locator(".receipt")).to_contain_text("Denied")
    expect(page.locator(".outcome")).to_contain_text("Understood.")
    page.keyboard.type("receipt")
    expect(page.get_by_label("Guidance")).to_have_value("Ask for the receipt")
    expect(button(page, "Send guidance")).to_be_hidden()


def test_guidance_reaches_the_model(page, service):
    id = service.begin("Clerk", REFUND, lambda prompt: f"Heard: {'Ask for the receipt' in prompt}")
    visit(page, service, f"review/{id}")
    press(page, "Guide…")
    page.keyboard.type("Ask for the receipt")
    press(page, "Send guidance")
    expect(page.locator(".outcome")).to_contain_text("Heard: True")


def test_what_a_shield_holds_is_shown_and_denied_on_a_narrow_screen(page, service):
    id = service.begin("Guarded", look("console.log(await shop.page(false))"), "It was withheld.")
    page.set_viewport_size({"width": 360, "height": 700})
    visit(page, service, f"review/{id}")
    expect(page.locator(".exact")).to_contain_text(INJECTION)
    expect(page.locator(".entry", has_text="Shield Guard stopped").first).to_contain_text("prompt_injection")
    assert page.locator("html, .pane").evaluate_all("all => all.every(e => e.scrollWidth <= e.clientWidth)")
    press(page, "Deny")
    expect(page.locator(".outcome")).to_contain_text("It was withheld.")
    expect(page.locator(".question")).not_to_contain_text(INJECTION)


def test_a_split_vote_is_shown_and_answered_with_a_checked_value(page, service):
    def vote(prompt):
        return answer(f"const result = {{ fair: {json.dumps('say-true' in prompt)} }}")

    id = service.begin("Panel", vote, vote)
    visit(page, service, f"review/{id}")
    expect(page.locator(".members li")).to_have_text([re.compile("^Yes.*true"), re.compile("^No.*false")])
    expect(page.get_by_text("quorum of 2 missed")).to_be_visible()
    press(page, "No")
    expect(page.get_by_text("Budgets of No")).to_be_visible()
    expect(page.locator(".timeline")).not_to_contain_text("Yes")
    press(page, "Answer…")
    for text, said in [("yes", "must be JSON"), ('{"fair": 1}', "wrong type"), ('{"fair": true}', "Answered")]:
        page.get_by_label("Answer", exact=True).fill(text)
        press(page, "Send answer")
        expect(page.locator(".question")).to_contain_text(said)
    assert service.settled(id)["output"] == {"fair": True}


def test_a_parked_run_is_resumed_with_new_budgets_or_cancelled(page, service):
    id = service.begin("Sleeper", "Awake.")
    visit(page, service, f"runs/{id}")
    expect(page.locator(".budget.bad")).to_contain_text("Iterations stuck here")
    form = page.get_by_role("form", name="Resume")
    form.get_by_label("Iterations").fill("3")
    form.get_by_label("Time").fill("soon")
    press(page, "Resume")
    expect(form).to_contain_text("max_time must be a length of time")
    form.get_by_label("Time").fill("5m")
    press(page, "Resume")
    expect(page.locator(".outcome")).to_contain_text("Awake.")
    expect(page.locator(".budget .figure")).to_contain_text(["1 of 3", "of 5 min"])

    id = service.submit("Sleeper")
    visit(page, service, f"runs/{id}")
    expect(page.locator(".state")).to_contain_text("hibernated")
    press(page, "Cancel run")
    press(page, "Cancel it")
    until(lambda: service.get(f"/v1/runs/{id}")["status"] == "cancelled")
    expect(page.locator(".state")).to_have_text("cancelled")


def test_a_run_of_thousands_of_rows_is_paged_and_searched(page, service):
    calls = "await Promise.all(Array.from({ length: 1200 }, (_, i) => shop.echo(`item ${i}.`)))"
    id = service.begin("Clerk", answer(f"const result = ({calls}).length"))
    assert service.settled(id)["status"] == "done"
    visit(page, service, f"runs/{id}")
    expect(page.locator(".entry").last).to_contain_text("Run done")
    assert page.locator(".entry").count() <= 200
    press(page, "First")
    expect(page.locator(".entry").first).to_contain_text("Accepted")
    page.get_by_label("Find in the timeline").fill("ITEM 777.")
    expect(page.locator(".entry")).to_have_text([re.compile(r'shop.echo\("item 777."\).*result"item 777."')])


def test_a_hibernated_run_says_when_its_budget_is_still_too_small(page, service):
    visit(page, service, f"runs/{service.submit('Sleeper')}")
    form = page.get_by_role("form", name="Resume")
    expect(form).to_contain_text("Iterations: 0 is still too small")
    form.get_by_label("Iterations").fill("2")
    expect(form).not_to_contain_text("too small")


def test_a_flow_shows_its_input_unless_a_shield_stopped_it(page, service):
    id = service.begin("Open", "Hello.", input={"text": "Order 7"})
    visit(page, service, f"runs/{id}")
    expect(page.locator(".input")).to_contain_text('"text": "Order 7"')
    service.settled(id)
    id = service.begin("Shielded", "Hello.", input={"text": "Order 7"})
    service.settled(id)
    visit(page, service, f"runs/{id}")
    expect(page.locator(".input")).to_contain_text('"text": "Order 7"')
    id = service.begin("Shielded", input={"text": INJECTION})
    service.settled(id)
    visit(page, service, f"runs/{id}")
    expect(page.locator(".input")).to_contain_text("Withheld")


def test_the_search_finds_what_is_on_the_screen(page, service):
    id = service.begin("Clerk", answer('const result = await shop.echo("a" + "b")'))
    visit(page, service, f"runs/{id}")
    expect(page.locator(".entry").last).to_contain_text("Run done")
    for typed, titles in [
        ("passed the compiler", ["Script"]),
        ("call shop.echo returned", ["Call shop.echo"]),
        ('shop.echo("a" + "b")', ["Model", "Script"]),  # The model's reply is folded.
        ('shop.echo("ab")', ["Call shop.echo"]),
        ("Run done", ["Run done"]),
        ("checked", []),  # The kind of a row, which the page does not show.
    ]:
        page.get_by_label("Find in the timeline").fill(typed)
        expect(page.locator(".entry .head > b")).to_have_text(titles)


def test_the_filter_for_tool_calls_has_a_call_that_was_held_back(page, service):
    echo = 'await shop.echo("once")'
    id = service.begin("Clerk", look(echo), look(echo), "Done.")
    visit(page, service, f"runs/{id}")
    page.get_by_label("Show", exact=True).select_option("Tool calls")
    expect(page.locator(".entry")).to_contain_text(["returned", "held back"])


def test_emoji_and_persian_stay_whole_except_in_arguments(page, service):
    persian = "\u0645\u06cc\u200c\u062e\u0648\u0627\u0647\u0645\u200f"
    family = "\U0001f468\u200d\U0001f469\u200d\U0001f467"
    scotland = "\U0001f3f4\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f"
    ordinary = f"{persian} {family} \u2764\ufe0f 1\ufe0f\u20e3 {scotland} 5\u00a0kg"
    text = f"{ordinary} a\u200db \u202e \U0001f3f4\U000e0041"
    id = service.begin("Clerk", answer(f"const result = await shop.echo({json.dumps(text)})"))
    visit(page, service, f"runs/{id}")
    expect(page.locator(".outcome .unseen")).to_have_text(["U+200D", "U+202E", "U+E0041"])
    assert page.locator(".outcome pre").text_content().startswith(ordinary)
    call = page.locator(".entry", has_text="Call shop.echo").locator(".labelled").first
    expect(call.locator(".unseen")).to_contain_text(["U+200C", "U+200F", "U+200D", "U+FE0F", "U+E0067", "U+00A0"])


def test_a_run_is_back_after_a_proxy_has_lost_the_service_and_gone_once_it_is_pruned(page, service):
    id = service.begin("Clerk", "Hello.")
    visit(page, service, f"runs/{id}")
    expect(page.locator(".outcome")).to_contain_text("Hello.")
    page.route("**/v1/**", lambda route: route.fulfill(status=404, body="404 page not found"))
    expect(page.locator(".run")).to_contain_text("The service answered 404.")
    page.unroute_all(behavior="ignoreErrors")
    expect(page.locator(".outcome")).to_contain_text("Hello.")

    service.axon("prune", id, check=True)
    expect(page.locator(".run")).to_contain_text("There is no run")
    expect(page.locator(".run")).not_to_contain_text("Hello.")
