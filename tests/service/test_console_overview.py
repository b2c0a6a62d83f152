"""The console's list of runs, its overview and its header, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.journal.past_runs import Call, store_run, write_store
from tests.provider import Provider
from tests.service.browsing import HOSTILE, press, visit, watched_page
from tests.service.serving import Serving, write

FILES = {
    "axon.toml": """
        [prices."openai:mock-1"]
        input = 10
        output = 10
        [spending]
        daily = 8
        monthly = 100
        tenant_monthly = 10
    """,
    "team.axon": "agent Clerk {}\nagent Stuck { max_iterations: 0 }",
}


def store_history(sql):
    """Spending in March 2020, and enough runs in June 2020 for three pages."""
    store_run(sql, "2020-03-01T12:00", Call("2020-03-01T12:00", "2"), name="Clerk", tenant="north", input="Order 1")
    store_run(sql, "2020-03-02T12:00", Call("2020-03-02T12:00", "4"), name="Clerk", tenant="south", input="Order 2")
    store_run(sql, "2020-03-03T12:00", Call("2020-03-03T12:00", None), name="Local", tenant="a&b,c", input=HOSTILE)
    store_run(sql, "2020-03-04T12:00", name="Clerk", tenant="north", input="Order 4")
    for period, tenant, amount in [("2020-03-02", "", "8"), ("2020-03", "", "10"), ("2020-03", "south", "8")]:
        sql("INSERT INTO spending VALUES (?, ?, ?)", period, tenant, amount)
    for number in range(110):
        store_run(sql, f"2020-06-01T{number // 60:02}:{number % 60:02}", tenant="bulk", input=f"Item {number}.")


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    root = tmp_path_factory.mktemp("overview")
    write_store(root, store_history)
    with Provider(["Hello."], repeat=True) as provider, Serving(root, FILES, provider.env) as service:
        yield service


@pytest.fixture
def page(browser, service):
    with watched_page(browser, service) as page:
        yield page


def previews(page):
    return page.locator(".rows .preview")


def table_row(page, table, heading):
    row = page.get_by_role("table", name=table).get_by_role("row")
    return row.filter(has=page.get_by_role("rowheader", name=heading, exact=True))


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    press(page, "Sign in")


def test_a_row_has_its_tenant_the_start_of_its_input_as_text_and_a_date(page, service):
    visit(page, service, "runs?name=Local")
    row = page.locator(".rows a")
    expect(row.locator(".tenant")).to_have_text("a&b,c")
    expect(row.locator(".preview")).to_have_text(HOSTILE)
    expect(row.locator("time")).to_have_text(re.compile(r"^[34] Mar 2020, \d\d:\d\d$"))
    expect(row).to_contain_text("cost unknown")
    assert page.locator("main img, main script, #planted").count() == 0


def test_filters_are_in_the_address_and_outlast_a_reload_and_the_back_button(page, service):
    visit(page, service, "runs")
    page.get_by_text("Any tenant").click()
    for tenant in ("north", "a&b,c"):
        page.get_by_role("checkbox", name=tenant).check()
    expect(previews(page)).to_have_text(["Order 4", HOSTILE, "Order 1"])
    page.get_by_label("Status").select_option("done")
    page.get_by_label("Name").select_option("Clerk")
    page.get_by_label("To", exact=True).fill("2020-03-03")
    expect(previews(page)).to_have_text(["Order 1"])
    previews(page).click()
    expect(page.locator(".run")).to_be_visible()

    page.reload()
    expect(previews(page)).to_have_text(["Order 1"])
    expect(page.locator(".tenants summary")).to_have_text("Tenants: north, a&b,c")
    for label, value in {"Status": "done", "Name": "Clerk", "To": "2020-03-03"}.items():
        expect(page.get_by_label(label, exact=True)).to_have_value(value)
    page.go_back()
    page.go_back()
    expect(previews(page)).to_have_text(["Order 4", "Order 1"])
    expect(page.get_by_label("To", exact=True)).to_have_value("")
    page.get_by_role("link", name="Clear filters").click()
    expect(previews(page)).to_have_count(50)


def test_a_pasted_link_outlasts_signing_in_and_its_days_are_those_of_the_browser(browser, service):
    with browser.new_context(timezone_id="Pacific/Auckland") as context:
        page = context.new_page()
        page.goto(f"{service.url}/#/runs?from=2020-03-02&to=2020-03-03")
        sign_in(page, service.token)
        expect(previews(page)).to_have_text(["Order 2", "Order 1"])
        expect(page.locator(".rows time")).to_have_text(["3 Mar 2020, 01:00", "2 Mar 2020, 01:00"])


def test_a_date_can_be_typed(page, service):
    visit(page, service, "runs?name=Clerk&tenant=north")
    expect(previews(page)).to_have_count(2)
    page.get_by_label("From").press_sequentially("03032020")
    expect(previews(page)).to_have_text(["Order 4"])
    expect(page.get_by_label("From")).to_have_value("2020-03-03")


def test_a_malformed_filter_and_a_page_that_is_gone_are_left_out(page, service):
    visit(page, service, "runs?tenant=south&status=constructor&from=2020-02-31&to=soon&before=gone")
    expect(previews(page)).to_have_text(["Order 2"])


def test_older_runs_are_shown_from_their_top(page, service):
    visit(page, service, "runs?tenant=bulk")
    for button, first in [("Older", "Item 59."), ("Newest", "Item 109.")]:
        press(page, button)
        expect(previews(page).first).to_have_text(first)
        assert page.locator(".side").evaluate("side => side.scrollTop") == 0


def test_the_next_in_the_queue_passes_the_filters(page, service):
    second, first, _ = [service.settled(service.submit("Stuck", tenant=t))["id"] for t in ("east", "east", "west")]
    visit(page, service, f"review/{first}?tenant=east")
    for following in (f"/{second}", ""):
        press(page, "Deny")
        expect(page.get_by_role("link", name="Next in the queue")).to_be_visible()
        service.settled(re.search(r"review/(\w+)", page.url)[1])
        page.get_by_role("link", name="Next in the queue").click()
        expect(page).to_have_url(f"{service.url}/#/review{following}?tenant=east")
    expect(page.get_by_text("No run matches.")).to_be_visible()


def test_a_change_of_filters_leaves_the_open_run_alone(page, service):
    id = service.settled(service.submit("Clerk", "Hi", tenant="reader"))["id"]
    visit(page, service, f"runs/{id}")
    page.get_by_label("Find in the timeline").fill("Hello")
    page.get_by_label("Status").select_option("blocked")
    expect(page.get_by_text("No run matches.")).to_be_visible()
    expect(page.get_by_label("Find in the timeline")).to_have_value("Hello")


def test_an_agent_that_was_added_since_the_page_loaded_lists_only_its_runs(page, service):
    visit(page, service, "runs")
    expect(page.get_by_label("Name")).to_contain_text("Clerk")
    write(service.root, {"late.axon": "agent Late {}"})
    service.settled(service.submit("Late", "Newly added"))
    page.get_by_label("Name").focus()
    expect(page.get_by_label("Name")).to_contain_text("Late")
    page.get_by_role("link", name="Agents").click()
    page.get_by_role("link", name="Late", exact=True).click()
    expect(previews(page)).to_have_text(["Newly added"])


def test_spending_is_plotted_beside_its_limit_and_is_in_tables(page, service):
    visit(page, service, "overview?month=2020-04")
    page.get_by_role("link", name="Earlier month").click()
    expect(page.get_by_role("region", name="The month")).to_contain_text(
        re.compile("March 2020at least 10.00 USD10% of 100.00 USD1 call with no price")
    )
    drawing = page.get_by_role("img", name="Spending by day")
    first, second = [bar.bounding_box() for bar in drawing.locator(".in-runs").all()]
    assert second["height"] == pytest.approx(2 * first["height"], abs=1)
    top, limit = (drawing.locator(part).bounding_box()["y"] for part in (".in-no-run", ".limit"))
    assert top == pytest.approx(limit, abs=2)
    expect(drawing.locator(".unknown")).to_have_count(1)

    page.get_by_text("Show as a table").click()
    expect(table_row(page, "by day", "2020-03-02").locator("td")).to_have_text(
        ["8.00 USD", "4.00 USD", "100% of 8.00 USD"]
    )
    expect(table_row(page, "by day", "2020-03-03")).to_contain_text("unknown")
    expect(table_row(page, "by agent", "Clerk")).to_contain_text("6.00 USD")
    expect(table_row(page, "by agent", "In no kept run")).to_contain_text("4.00 USD")
    expect(table_row(page, "by tenant", "south")).to_contain_text("80% of 10.00 USD")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.locator("html, .sheet").evaluate_all("all => all.every(e => e.scrollWidth <= e.clientWidth)")

    page.get_by_role("link", name="south").click()
    expect(page.get_by_role("region", name="The month")).to_contain_text("8.00 USD80% of 10.00 USD")


def test_new_spending_appears_and_leaves_the_focus_alone(page, service):
    def spend(sql):
        store_run(sql, "2019-01-01T12:00", Call("2019-01-01T12:00", "3"), tenant="steady")

    write_store(service.root, spend)
    visit(page, service, "overview?month=2019-01")
    page.get_by_role("link", name="steady").focus()
    write_store(service.root, spend)
    expect(table_row(page, "by tenant", "steady")).to_contain_text("6.00 USD")
    expect(page.get_by_role("link", name="steady")).to_be_focused()


def test_the_age_of_the_oldest_question_leads_to_it(page, service):
    run = service.settled(service.submit("Stuck", tenant="slow"))
    backdate = "UPDATE runs SET created = ?, questions = replace(questions, ?, ?) WHERE id = ?"
    long_ago = "2020-07-01T00:00:00.000000+00:00"
    write_store(service.root, lambda sql: sql(backdate, long_ago, run["questions"][0]["asked"], long_ago, run["id"]))
    visit(page, service, "overview")
    expect(page.get_by_role("region", name="Oldest open question")).to_contain_text(re.compile(r"\d,\d{3} days"))
    expect(page.get_by_role("navigation")).to_contain_text(re.compile(r"oldest \d,\d{3} days"))
    page.get_by_role("link", name="Open it").click()
    expect(page.locator(".run")).to_contain_text(run["id"])


def test_a_tenant_sees_who_it_is_and_only_its_own(page, service):
    page.goto(f"{service.url}/#/overview?month=2020-03")
    sign_in(page, service.add_token("Nora", "review", "north"))
    expect(page.get_by_role("banner")).to_contain_text("Nora review · tenant north")
    expect(page.get_by_role("region", name="The month")).to_contain_text("2.00 USD20% of 10.00 USD")
    assert not re.search("south|Local|of 100.00|Daily limit", page.locator("main").text_content())
    page.goto(f"{service.url}/#/runs?tenant=south")
    expect(page.get_by_text("This token is only for the tenant north.")).to_be_visible()
    page.get_by_role("link", name="Clear filters").click()
    expect(previews(page)).to_have_text(["Order 4", "Order 1"])


def test_a_wrong_or_revoked_token_is_told_so_and_leaves_nothing_on_the_page(page, service):
    page.goto(f"{service.url}/#/runs?name=Clerk&to=2020-04-01")
    sign_in(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("It is wrong, or it was revoked.")
    sign_in(page, service.add_token("Leaver", "admin"))
    expect(previews(page)).to_have_count(3)
    service.axon("token", "revoke", "Leaver", check=True)
    expect(page.get_by_role("alert")).to_contain_text("Your token no longer works. It was revoked")
    assert not re.search("Order|Leaver", page.locator("body").text_content())
    sign_in(page, service.add_token("Sam", "run", "south"))
    expect(previews(page)).to_have_text(["Order 2"])
