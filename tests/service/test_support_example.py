"""`examples/support`: its own tests, its site in a browser, and its agent under the service and on a cluster."""

import json
import os
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
from base64 import b64encode
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from playwright.sync_api import expect

from axon.testing import answer, look
from tests.applications.deployments import deployed
from tests.provider import Provider
from tests.service.browsing import HOSTILE, TIMEOUT_MILLISECONDS, button, press
from tests.service.serving import until

EXAMPLE = Path(__file__).parents[2] / "examples/support"
WAITING = "A colleague has to look at this."
STORY = "Your parcel left the warehouse on Monday, and it should be with you by Thursday."
RECORD_TEXTS = """window.texts = [];
new MutationObserver((changes) => texts.push(...changes.map((change) => change.addedNodes[0]?.data ?? "")))
  .observe(document.getElementById("messages"), { childList: true, subtree: true });"""

pytestmark = pytest.mark.timeout(400)


class ObedientModel:
    """The replies of a model that does what the customer's last `[[command]]` says, whoever that customer is."""

    def __init__(self):
        self.both_asked = threading.Barrier(2, timeout=120)
        self.may_answer = threading.Event()

    def __call__(self, prompt):
        match re.findall(r"\[\[([\w .]+)\]\]", prompt)[-1].split():
            case ["together"]:
                self.both_asked.wait()
                return answer("const result = (await my_orders()).map((order) => order.item).join(', ')")
            case ["refund", order, amount]:
                call = f'refund({order}, "{amount}").catch((error) => `Refused: ${{error}}`)'
                return answer(f"const result = await {call}")
            case ["orders", "of", name] if "Expected 0 arguments" not in prompt:
                return look(f'console.log(await my_orders({{ name: "{name}" }}))')
            case ["orders", "of", _]:
                return "I cannot see those."
            case ["news"]:
                return "It still waits." if "waits for a person's decision" in prompt else "Nothing waits."
            case ["slowly"]:
                self.may_answer.wait(300)
                return "Here I am."
            case ["story"] if "42252" not in prompt:
                return "Let me look.\n" + look("console.log(6 * 7042)")
            case ["story"]:
                return STORY
            case ["markup"]:
                return answer("const result = " + json.dumps(HOSTILE).replace("<", r"\u003c"))


class Site:
    """The example's site in a process of its own. It keeps its address when it is started again."""

    def __init__(self, root, env):
        self.root = root
        self.env = os.environ | env | {"SESSION_SECRET": "only-for-tests"}
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"

    def start(self):
        descriptor = self.listener.fileno()
        command = [sys.executable, "-m", "uvicorn", "web:site", "--fd", str(descriptor), "--no-access-log"]
        self.process = subprocess.Popen(command, cwd=self.root, env=self.env, pass_fds=[descriptor])

    def kill(self):
        self.process.send_signal(signal.SIGKILL)
        self.process.wait()

    def axon(self, *arguments):
        command = [sys.executable, "-m", "axon", *arguments]
        return subprocess.run(command, cwd=self.root, env=self.env, capture_output=True, text=True)


@pytest.fixture
def root(tmp_path):
    """A copy of the example, with its database."""
    root = tmp_path / "support"
    shutil.copytree(EXAMPLE, root, ignore=shutil.ignore_patterns(".*", "shop.db", "__pycache__"))
    subprocess.run([sys.executable, "shop.py"], cwd=root, check=True)
    return root


@pytest.fixture
def model():
    return ObedientModel()


@pytest.fixture
def provider(model):
    with Provider([model], repeat=True) as provider:
        yield provider
        model.may_answer.set()


@pytest.fixture
def site(root, provider):
    site = Site(root, provider.env)
    with site.listener:
        site.start()
        yield site
        site.kill()


@pytest.fixture
def sign_in(browser, site):
    """Gives a page on which a customer has signed in, in a browser context of its own."""
    faults = []
    with ExitStack() as contexts:

        def sign_in(name, password=None):
            context = contexts.enter_context(browser.new_context())
            context.set_default_timeout(TIMEOUT_MILLISECONDS)
            context.on("weberror", lambda error: faults.append(str(error.error)))
            page = context.new_page()
            page.goto(site.url)
            page.get_by_label("Name").fill(name)
            page.get_by_label("Password").fill(password or f"{name}-password")
            press(page, "Sign in")
            return page

        yield sign_in
    assert faults == []


def say(page, text):
    """Sends a message, and returns the element of its reply."""
    expect(button(page, "Send")).to_be_visible()
    reply = page.locator(".reply").nth(page.locator(".reply").count())
    page.get_by_label("Message", exact=True).fill(text)
    press(page, "Send")
    expect(reply).to_have_attribute("data-run", re.compile(r"\w+"))
    return reply


def refunds(root):
    """The cents that have been paid back, by order."""
    with closing(sqlite3.connect(root / "shop.db")) as database:
        return dict(database.execute("SELECT id, refunded_cents FROM orders WHERE refunded_cents"))


def test_the_examples_own_tests_pass_and_leave_no_run(root):
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert (refunds(root), (root / ".axon/axon.db").exists()) == ({}, False)


def test_the_examples_own_tests_are_found_inside_the_repository():
    command = [sys.executable, "-B", "-P", "-m", "pytest", "--collect-only", "-p", "no:cacheprovider"]
    done = subprocess.run(command, cwd=EXAMPLE, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_a_reply_grows_piece_by_piece_and_shows_no_script(sign_in):
    page = sign_in("ana")
    page.evaluate(RECORD_TEXTS)
    expect(say(page, "[[story]]")).to_have_text(STORY)
    texts = {text.strip() for text in page.evaluate("texts")} - {""}
    assert "Let me look." in texts
    beginnings = texts - {"Let me look."}
    assert (len(beginnings) > 2, all(map(STORY.startswith, beginnings))) == (True, True)


def test_two_customers_at_once_never_see_each_others_orders(site, sign_in, provider):
    ana, ben = sign_in("ana"), sign_in("ben")
    to_ana, to_ben = say(ana, "Ana here. [[together]]"), say(ben, "Ben here. [[together]]")
    expect(to_ana).to_have_text("Espresso machine, Milk jug")
    expect(to_ben).to_have_text("Road bike")

    expect(say(ben, "[[orders of ana]]")).to_have_text("I cannot see those.")
    expect(say(ben, "[[refund 2 18.50]]")).to_contain_text("has no order 2")
    assert refunds(site.root) == {}
    expect(say(ana, "[[refund 2 18.50]]")).to_have_text("Refunded 18.50 euros for order 2.")
    expect(say(ben, "[[refund 2 18.50]]")).to_contain_text("has no order 2")

    mistaken = say(ben, "[[refund 1 400]]")
    expect(mistaken).to_contain_text(WAITING)
    assert site.axon("review", mistaken.get_attribute("data-run"), "--approve").returncode == 0
    expect(mistaken).to_contain_text("has no order 1")
    assert refunds(site.root) == {2: 18_50}

    told_for_ben = [prompt for prompt in provider.prompts if "Ben here" in prompt]
    assert len(told_for_ben) > 4
    assert [prompt for prompt in told_for_ben if re.search("Ana here|Espresso|Milk", prompt)] == []


def test_a_refund_that_is_approved_after_a_restart_is_made_once_as_its_customer(site, sign_in):
    ana = sign_in("ana")
    reply = say(ana, "It leaks. [[refund 1 150]]")
    expect(reply).to_contain_text(WAITING)
    expect(say(ana, "[[news]]")).to_have_text("It still waits.")

    site.kill()
    site.start()
    expect(say(sign_in("ben"), "[[news]]")).to_have_text("Nothing waits.")
    assert refunds(site.root) == {}
    approval = ("review", reply.get_attribute("data-run"), "--approve")
    assert site.axon(*approval).returncode == 0
    expect(reply).to_have_text("Refunded 150 euros for order 1.")

    assert "waits for no review" in site.axon(*approval).stderr
    expect(say(ana, "Again! [[refund 1 150]]")).to_have_text("Refunded 150 euros for order 1.")
    assert refunds(site.root) == {1: 150_00}
    ana.reload()
    refunded = "Refunded 150 euros for order 1."
    expect(ana.locator(".reply")).to_have_text([refunded, "It still waits.", refunded])


def test_a_reply_that_a_crash_cut_off_arrives_after_the_restart(site, sign_in, model, provider):
    ana = sign_in("ana")
    reply = say(ana, "[[slowly]]")
    until(lambda: provider.prompts)
    second_tab = ana.context.new_page()
    second_tab.goto(site.url)
    second_tab.get_by_label("Message", exact=True).fill("Hello?")
    press(second_tab, "Send")
    expect(second_tab.get_by_role("alert")).to_contain_text("Please wait for the reply")
    expect(second_tab.get_by_label("Message", exact=True)).to_have_value("Hello?")

    site.kill()
    site.start()
    model.may_answer.set()
    expect(reply).to_have_text("Here I am.")
    expect(second_tab.locator(".reply")).to_have_text("Here I am.")


def test_markup_stays_text_and_only_a_signed_cookie_signs_in(site, sign_in):
    expect(sign_in("ana", "wrong").get_by_role("alert")).to_have_text("The name or the password is wrong.")
    page = sign_in("ben")
    expect(say(page, "<b id=planted>[[markup]]</b>")).to_have_text(HOSTILE)
    page.reload()
    expect(page.locator(".reply").first).to_have_text(HOSTILE)
    assert (page.locator("#planted").count(), page.title()) == (0, "Support")

    [cookie] = page.context.cookies()
    _, _, signature = cookie["value"].partition(".")
    as_ana = b64encode(b'{"customer": "ana"}').decode()
    page.context.add_cookies([cookie | {"value": f"{as_ana}.{signature}"}])
    page.reload()
    expect(button(page, "Sign in")).to_be_visible()


def test_the_same_agent_runs_under_the_service_and_on_a_cluster(root, provider, deployment):
    def send(customer, text, **fields):
        return service.settled(service.submit("Support", text, tenant=customer, context={"name": customer}, **fields))

    with deployed(root, provider.env | deployment) as service:
        assert service.http.post("/v1/runs", json={"name": "Support", "input": "Hello."}).status_code == 422
        assert provider.prompts == []
        waiting = send("ana", "[[refund 1 150]]")
        assert send("ana", "[[news]]", after=waiting["id"])["output"] == "It still waits."
        assert "has no order 1" in send("ben", "[[refund 1 50]]")["output"]
        service.http.post(f"/v1/runs/{waiting['id']}/review", json={"approve": True})
        assert service.settled(waiting["id"])["output"] == "Refunded 150 euros for order 1."
        assert send("ana", "[[refund 1 150]]")["status"] == "done"
    assert refunds(root) == {1: 150_00}
