"""A question's card in Chromium: what it shows, what it offers to whom, and which presses it takes."""

import re

import pytest
from playwright.sync_api import expect

from axon.testing import answer
from tests.provider import Provider
from tests.service.browsing import (
    INJECTION,
    ServedShop,
    button,
    posts,
    press,
    tab_to,
    visit,
    watched_page,
    without_news,
)

PAY = answer('const result = await Pay("ada", 240)')
PAY_TWICE = answer('await Pay("ada", 5); const result = await Pay("ada", 50000)')


@pytest.fixture(scope="module")
def service(browser, tmp_path_factory):
    with Provider([]) as provider, ServedShop(tmp_path_factory.mktemp("shop"), provider) as service:
        service.tokens = {"ann": service.add_token("ann", "review"), "app": service.add_token("app", "run")}
        yield service


def open_run(page, service, *replies, name="Cashier", token="ann", **options):
    id = service.begin(name, *replies, **options)
    service.settled(id)
    visit(page, service, f"review/{id}", service.tokens[token])
    expect(page.locator(".facts").first).to_contain_text(id)
    return id


def test_a_question_shows_its_tool_its_arguments_by_name_its_rule_and_its_expiry(page, service):
    open_run(page, service, PAY)
    expect(page.locator(".subject figcaption")).to_have_text("Pay")
    expect(page.locator(".arguments dt")).to_have_text(["to", "amount", "currency"])
    expect(page.locator(".arguments dd")).to_have_text(['"ada"', "240", '"EUR"'])
    expect(page.locator(".message")).to_contain_text("amount > 1")
    expect(page.locator(".deadline")).to_contain_text(re.compile("Expires in [23] days"))


def test_a_question_shows_where_each_doubtful_value_came_from(page, service):
    script = 'const text = await Inbox(); await Mail(text, ["me@example.org", text + "!"], text); const result = 1'
    open_run(page, service, answer(script), name="Triage")
    to, copies, body = (page.locator(".arguments dd").nth(number).locator(".origin") for number in range(3))
    expect(to).to_have_text("This came from Inbox, which is untrusted.")
    expect(copies).to_have_text('"<b>eve</b>@evil.example!" was computed after untrusted content from Inbox.')
    expect(body).to_have_count(0)


def test_an_integer_past_what_javascript_holds_is_shown_with_its_own_digits(page, service):
    open_run(page, service, answer("const result = await Close()"))
    expect(page.locator(".arguments dd")).to_have_text("12345678901234567891")
    expect(page.locator(".entry", has_text="Asked a reviewer")).to_contain_text("account: 12345678901234567891")


def test_a_long_argument_is_in_view_while_it_is_changed(page, service):
    open_run(page, service, answer('const result = await Pay("ada of number 7, ".repeat(9), 240)'))
    press(page, "Change…")
    assert page.locator(".editor textarea").first.evaluate("field => field.scrollHeight <= field.clientHeight")


def test_held_content_cannot_be_approved_before_it_is_shown(page, service):
    page.route("**/held?*", lambda route: None)  # It is never answered.
    open_run(page, service, name="Guarded", input=INJECTION)
    expect(button(page, "Deny")).to_be_enabled()
    expect(button(page, "Approve")).to_be_disabled()
    expect(page.locator(".subject")).not_to_contain_text("Only a reviewer")


def test_a_call_is_approved_with_changed_arguments(page, service):
    open_run(page, service, PAY, "You get 120.")
    press(page, "Change…")
    expect(button(page, "Approve")).to_be_disabled()
    for amount, said in [("240", "No argument is changed"), ("half", "must be JSON"), ("[]", "Nothing was recorded")]:
        page.get_by_label("amount").fill(amount)
        press(page, "Approve with changes")
        expect(page.locator(".question .fault")).to_contain_text(said)
    page.get_by_label("amount").fill("120")
    expect(page.locator(".changes")).to_have_text("amount240120")
    press(page, "Approve with changes")
    expect(page.locator(".outcome")).to_contain_text("You get 120.")
    verdict = page.locator(".entry", has_text="Approved with changes by ann")
    expect(verdict).to_contain_text(re.compile("asked.*amount: 240.*changed.*amount: 120"))
    assert posts(page)[-1].post_data_json["arguments"] == {"amount": 120}
    assert service.take_effects() == [["ada", 120]]


def test_changes_that_were_not_sent_do_not_read_as_approved(page, service):
    id = open_run(page, service, PAY)
    press(page, "Change…")
    page.get_by_label("amount").fill("120")
    service.http.post(f"/v1/runs/{id}/review", json={"approve": True})
    expect(page.locator(".receipt")).to_contain_text(re.compile("Approved.*What you typed is no part of it"))
    expect(page.get_by_text("Your changes")).to_be_hidden()
    expect(page.get_by_label("amount")).to_have_value("120")


def test_changes_that_lose_to_an_approval_with_the_same_token_came_too_late(page, service):
    id = open_run(page, service, PAY)
    press(page, "Change…")
    page.get_by_label("amount").fill("120")
    with without_news(page):
        as_ann = {"Authorization": f"Bearer {service.tokens['ann']}"}
        service.http.post(f"/v1/runs/{id}/review", json={"approve": True}, headers=as_ann)
        press(page, "Approve with changes")
        expect(page.locator(".question .fault")).to_contain_text("Your decision on this question was not recorded")
    expect(page.locator(".receipt")).to_contain_text(re.compile("Approved by ann.*came too late"))
    expect(page.get_by_text("Your changes")).to_be_hidden()


def test_an_expired_question_reads_as_expired_and_not_as_a_denial_by_someone(page, service):
    id = open_run(page, service, answer('const result = await Hurry().catch(() => "too late")'))
    expect(page.locator(".run")).to_contain_text("Expired")
    service.http.post(f"/v1/runs/{id}/resume")  # The service may have been quicker.
    expect(page.locator(".outcome")).to_contain_text("too late")
    expect(page.locator(".entry", has_text="Expired, and counted as denied")).to_contain_text("Hurry")


def test_a_token_is_offered_only_what_its_role_may_do(page, service):
    id = open_run(page, service, name="Guarded", token="app", input=INJECTION)
    expect(page.locator(".receipt")).to_contain_text("Your token has the role run. To decide")
    expect(page.locator(".question").get_by_role("button")).to_have_count(0)
    expect(button(page, "Cancel run")).to_be_visible()
    assert not any("/held?" in request.url for request in page.sent)

    visit(page, service, f"runs/{service.submit('Sleeper')}", service.tokens["app"])
    expect(page.get_by_role("form", name="Resume")).to_contain_text("To resume a run")
    expect(button(page, "Resume")).to_be_hidden()

    visit(page, service, f"runs/{id}", service.tokens["ann"])
    expect(button(page, "Approve")).to_be_enabled()
    expect(page.get_by_text("Your token has the role review. To cancel a run")).to_be_visible()
    expect(button(page, "Cancel run")).to_be_hidden()


def test_a_button_that_comes_under_a_resting_pointer_refuses_the_first_click(page, service):
    open_run(page, service, PAY)
    button(page, "Approve").hover()
    open_run(page, service, answer('const result = await Pay("eve", 50000)'))
    expect(button(page, "Approve")).to_be_enabled()
    page.mouse.down()
    page.mouse.up()
    expect(page.locator(".question .fault")).to_contain_text("came under your pointer")
    assert posts(page) == []
    page.mouse.down()
    page.mouse.up()
    expect(page.locator(".outcome")).to_contain_text("paid")


def test_the_second_click_of_a_double_click_decides_nothing(page, service):
    open_run(page, service, PAY)
    expect(button(page, "Approve")).to_be_enabled()
    button(page, "Approve").hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    press(page, "Deny")
    expect(page.locator(".receipt")).to_contain_text("Denied by ann")
    assert len(posts(page)) == 1


def test_a_button_that_has_just_moved_takes_no_press_and_says_so(page, service):
    open_run(page, service, PAY)
    expect(button(page, "Approve")).to_be_enabled()
    button(page, "Approve").evaluate("""button => {
        button.closest(".question").style.marginTop = "40px";
        button.click();
    }""")
    expect(page.locator(".question .fault")).to_contain_text("only just appeared or moved, so nothing was sent")
    press(page, "Deny")
    expect(page.locator(".receipt")).to_contain_text("Denied by ann")
    assert len(posts(page)) == 1


def test_a_button_that_was_moved_by_typing_in_its_form_takes_a_press_at_once(page, service):
    open_run(page, service, "Awake.", name="Sleeper")
    expect(button(page, "Resume")).to_be_enabled()
    form = page.get_by_role("form", name="Resume")
    form.get_by_label("Iterations").press_sequentially("3\n")  # The digit takes away the warning above the button.
    expect(page.locator(".outcome")).to_contain_text("Awake.")


def test_the_focus_never_falls_on_a_new_button_and_a_held_key_presses_none(page, service):
    open_run(page, service, PAY_TWICE)
    expect(button(page, "Approve")).to_be_enabled()
    tab_to(page, button(page, "Approve"))
    page.keyboard.down("Enter")
    second = page.locator(".question").nth(1)
    expect(button(second, "Approve")).to_be_enabled()
    expect(page.locator(".question").first).to_be_focused()
    tab_to(page, button(second, "Approve"))
    page.keyboard.down("Enter")  # It was never released, so this is a repeat.
    page.keyboard.up("Enter")
    press(second, "Deny")
    expect(second).to_contain_text("Denied by ann")
    assert (len(posts(page)), service.take_effects()) == (2, [["ada", 5]])


def test_a_cancelled_run_closes_its_card_and_takes_held_content_off_it(page, service):
    id = open_run(page, service, name="Guarded", input=INJECTION)
    expect(page.locator(".exact")).to_contain_text(INJECTION)
    service.http.post(f"/v1/runs/{id}/cancel")
    expect(page.locator(".receipt")).to_contain_text(re.compile("No longer open.*cancelled"))
    assert INJECTION not in page.content()


def test_a_question_that_is_asked_anew_gets_a_card_of_its_own(browser, tmp_path):
    with Provider([]) as provider, ServedShop(tmp_path, provider) as service:
        id = service.begin("Clerk", answer('const result = await Refund("ada", "bea")'))
        service.settled(id)
        service.stop()
        tools = tmp_path / "src/tools/shop.py"
        tools.write_text(tools.read_text().replace("refund(to: str, note: str)", "refund(note: str, to: str)"))
        service.start()
        with watched_page(browser, service) as page:
            visit(page, service, f"review/{id}")
            press(page, "Approve")
            expect(page.locator(".question")).to_contain_text(
                [re.compile('to"ada".*Approved'), re.compile('has changed.*to"bea"')]
            )
            press(page, "Go to the open question")
            expect(page.locator(".question").last).to_be_focused()
        assert service.take_effects() == []
