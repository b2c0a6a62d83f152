"""Two reviewers, each in a browser of their own, on SQLite and on a cluster."""

import re
import signal
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from axon.testing import answer, look
from tests.cluster.clustering import Cluster
from tests.provider import Provider
from tests.service.browsing import INJECTION, ServedShop, button, posts, press, visit, watched_page, without_news
from tests.service.serving import until

pytestmark = pytest.mark.timeout(300)  # The first test on the cluster also waits for its servers to start.

PAY = answer('const result = await Pay("ada", 240)')


@contextmanager
def shop_on_cluster(request, root, provider):
    database_url = request.getfixturevalue("postgres").start().create_database()
    cluster = Cluster(root, database_url, request.getfixturevalue("temporal").start().address, provider)
    (root / "bank.axon").unlink()  # The shop's declarations take the place of the bank's.
    with ServedShop(root, provider, cluster.env) as service:
        worker = cluster.spawn()
        try:
            until(lambda: "Working on" in worker.log.read_text(), seconds=120)
            yield service
        finally:
            worker.kill()
            worker.wait()


@pytest.fixture(scope="module", params=["sqlite", "cluster"])
def service(request, browser, tmp_path_factory):
    root = tmp_path_factory.mktemp("shop")
    with Provider([]) as provider:
        shop = shop_on_cluster(request, root, provider) if request.param == "cluster" else ServedShop(root, provider)
        with shop as service:
            service.tokens = {name: service.add_token(name, "review") for name in ("ann", "bob")}
            yield service


@pytest.fixture
def ann(browser, service):
    service.reset()
    with watched_page(browser, service) as page:
        yield page


@pytest.fixture
def bob(browser, service):
    with watched_page(browser, service) as page:
        yield page


@pytest.fixture
def both_open(service, ann, bob):
    """A function that starts a run, and opens it for both reviewers once it waits for them."""

    def both_open(name, *replies, **options):
        id = service.begin(name, *replies, **options)
        assert service.settled(id)["status"] == "escalated"
        visit(ann, service, f"review/{id}", service.tokens["ann"])
        visit(bob, service, f"review/{id}", service.tokens["bob"])
        for page in (ann, bob):
            expect(page.locator(".question").first).to_be_visible()
        return id

    return both_open


def cards(page):
    return page.locator(".question")


def test_a_decided_card_stays_in_place_and_says_who_decided(service, ann, bob, both_open):
    id = both_open("Cashier", answer('await Pay("ada", 5); const result = await Pay("ada", 50000)'))
    expect(button(bob, "Approve")).to_be_enabled()
    button(bob, "Approve").hover()
    place = cards(bob).bounding_box()

    press(ann, "Approve")
    expect(cards(bob)).to_contain_text(["Approved by ann", "50000"])
    expect(button(cards(bob).last, "Approve")).to_be_enabled()
    assert cards(bob).first.bounding_box() == place
    bob.mouse.down()
    bob.mouse.up()
    bob.keyboard.press("Enter")

    press(cards(bob).last, "Deny")
    expect(cards(ann)).to_contain_text(["Approved by ann", "Denied by bob"])
    assert [sent.post_data_json for sent in posts(bob)] == [{"question": "/0/1/1/approval", "deny": True}]
    service.settled(id)
    assert service.take_effects() == [["ada", 5]]


def test_a_reviewer_who_is_too_late_is_told_who_decided(service, ann, bob, both_open):
    both_open("Cashier", PAY)
    with without_news(bob):
        press(ann, "Approve")
        expect(ann.locator(".outcome")).to_contain_text("paid")
        press(bob, "Deny")
        expect(cards(bob)).to_contain_text(re.compile("not recorded.*approved by ann"))
    expect(cards(bob)).to_contain_text(re.compile("Approved by ann.*Your decision came too late"))
    assert service.take_effects() == [["ada", 240]]


def test_a_stuck_agent_goes_on_with_both_guidance_and_a_budget(service, ann, bob, both_open):
    both_open("Thrifty", lambda prompt: f"Heard: {'Be brief' in prompt}")
    ann.get_by_label("Guidance").fill("Be brief")
    tokens = cards(ann).get_by_label("Tokens")
    tokens.fill("60")
    expect(ann.locator(".question .warning")).to_contain_text("Tokens: 60 is still too small")
    enough = re.search(r"a total of ([\d,]+)", cards(ann).inner_text())[1]
    tokens.fill(enough)
    expect(cards(ann)).not_to_contain_text("too small")
    press(ann, "Continue")
    expect(bob.locator(".outcome")).to_contain_text("Heard: True")
    expect(cards(bob)).to_contain_text(re.compile("Guided by ann.*Be brief"))
    expect(bob.locator(".budget", has_text="Tokens")).to_contain_text(f"of {enough}")


@pytest.mark.parametrize("crossing", ["input", "result"])
def test_deleted_content_leaves_every_page(service, ann, bob, both_open, crossing):
    if crossing == "input":
        id = both_open("Guarded", "It was withheld.", input=INJECTION)
    else:
        id = both_open("Guarded", look("console.log(await shop.page(false))"), "It was withheld.")
    expect(bob.locator(".exact")).to_contain_text(INJECTION)
    bob.locator(".exact").click()
    place = cards(bob).bounding_box()
    press(ann, "Deny")
    for page in (ann, bob):
        expect(cards(page)).to_contain_text(re.compile("It was deleted.*Denied by ann"))
        assert INJECTION not in page.content()
    assert cards(bob).bounding_box() == pytest.approx(place, abs=1)
    service.settled(id)


def test_each_verdict_on_parallel_calls_names_its_call_and_its_reviewer(service, ann, bob, both_open):
    calls = 'await Promise.allSettled(["ada", "bea", "cy"].map((to) => Pay(to, 9)))'
    id = both_open("Cashier", answer(f"const result = ({calls}).length"))
    press(cards(ann).nth(1), "Approve")
    expect(cards(bob).nth(1)).to_contain_text("Approved by ann")
    service.settled(id)
    press(cards(bob).first, "Deny")
    for page in (ann, bob):
        expect(cards(page)).to_contain_text([re.compile("ada.*Denied by bob"), re.compile("bea.*by ann"), "cy"])
        verdicts = page.locator(".entry", has_text=re.compile("by (ann|bob)"))
        expect(verdicts).to_contain_text(
            [re.compile('Approved by ann.*Pay\\(to: "bea"'), re.compile('Denied by bob.*Pay\\(to: "ada"')]
        )
        expect(button(cards(page).last, "Approve")).to_be_enabled()
    assert service.take_effects() == [["bea", 9]]


def test_a_card_of_held_arguments_names_its_tool(service, ann, bob, both_open):
    id = both_open("Guarded", look('await shop.echo("ada" + "@" + "gmail.com")'), "It was withheld.")
    expect(ann.locator(".subject")).to_contain_text(re.compile("Held arguments of shop.echo.*ada@gmail.com"))
    press(ann, "Deny")
    expect(bob.locator(".entry", has_text="Denied by ann")).to_contain_text("Held arguments of shop.echo")
    service.settled(id)


def test_a_decision_is_sent_while_many_tabs_follow_running_runs(service, ann, bob, both_open):
    running = []
    for _ in range(7):
        running.append(service.begin("Cashier", answer('const result = await shop.wait("never")')))
        tab = ann.context.new_page()
        visit(tab, service, f"runs/{running[-1]}", service.tokens["ann"])
        expect(tab.locator(".timeline")).to_contain_text("Call shop.wait")
    both_open("Cashier", PAY)
    press(ann, "Approve")
    expect(bob.locator(".outcome")).to_contain_text("paid")
    for id in running:
        service.http.post(f"/v1/runs/{id}/cancel")
    expect(tab.locator(".state")).to_have_text("cancelled")


def test_the_header_says_when_the_service_hangs_or_refuses(service, ann, bob, both_open):
    both_open("Cashier", PAY)
    headers = [page.locator("#connection") for page in (ann, bob)]
    service.process.send_signal(signal.SIGSTOP)
    try:
        for header in headers:
            expect(header).to_contain_text("does not answer")
    finally:
        service.process.send_signal(signal.SIGCONT)
    for header in headers:
        expect(header).to_have_text("live")
    ann.context.set_offline(True)
    expect(headers[0]).to_contain_text("cannot be reached")


def drop_the_response(route):
    route.fetch()
    route.abort()


@pytest.mark.parametrize("times", [1, None], ids=["once", "always"])
def test_a_decision_whose_response_is_lost_is_shown_as_made(service, ann, bob, both_open, times):
    both_open("Cashier", PAY)
    ann.route("**/review", drop_the_response, times=times)
    press(ann, "Approve")
    for page in (ann, bob):
        expect(page.locator(".outcome")).to_contain_text("paid")
        expect(cards(page)).to_contain_text("Approved by ann")
        expect(cards(page)).not_to_contain_text(re.compile("reached|not known|too late"))
    assert len({sent.headers["idempotency-key"] for sent in posts(ann)}) == 1
    assert service.take_effects() == [["ada", 240]]
    ann.unroute_all(behavior="ignoreErrors")


def test_a_decision_that_may_not_have_arrived_is_sent_again_with_the_same_key(service, ann, bob, both_open):
    both_open("Cashier", PAY)
    ann.route("**/review", lambda route: route.abort())
    press(ann, "Approve")
    expect(cards(ann)).to_contain_text("It is not known yet whether this took effect")
    ann.unroute_all()
    press(ann, "Approve")
    expect(bob.locator(".outcome")).to_contain_text("paid")
    assert len({sent.headers["idempotency-key"] for sent in posts(ann)}) == 1
    assert service.take_effects() == [["ada", 240]]
