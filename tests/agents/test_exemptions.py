"""What `pii_leak` passes: the kinds under `allow`, and the caller's own contact details."""

import pytest

from axon.shields import Detector, Evidence, Scanner
from axon.testing import answer, look

CARD = "4111 1111 1111 1111"
IBAN = "DE89 3704 0044 0532 0130 00"
KIM = "I am Kim@Example.org, on +44 20 7946 0958."


def declare(sample, shield=""):
    sample.declare(f"""
        shield S {{ scan: [pii_leak] {shield} }}
        tool Pay {{ source: "charge" risk: destructive }}
        agent Child {{ shield: S }}
        agent Open {{ tools: [read, Child] }}
        agent A {{ tools: [read, send, Pay, Child] shield: S }}
        flow F(text: String) -> String {{ step Use {{ Child(text) }} return Use.output }}""")


@pytest.mark.parametrize(
    ("text", "status"),
    [
        (f"Pay {IBAN}, and tell ann@example.com or +1 415 555 2671.", "done"),
        (f"Tell ann@example.com of {CARD}.", "blocked"),
        ("ann@example.com has the SSN 536-90-4399.", "blocked"),
    ],
)
async def test_only_the_allowed_kinds_pass(sample, text, status):
    declare(sample, "allow: [email, phone, iban]")
    sample.pages["page"] = text
    run = await sample.app(answer("const result = await read('page')\nawait send(result)")).run("A", "go")
    assert run.status == status


async def test_sanitizing_leaves_what_is_no_leak(sample):
    declare(sample, "allow: [iban] on_breach: sanitize_and_retry")
    sample.pages["page"] = f"{IBAN}; {CARD}; kim@example.org; ann@example.com"
    run = await sample.app(answer("const result = await read('page')")).run("A", KIM)
    assert run.output == f"{IBAN}; [card]; kim@example.org; [email]"


async def test_a_stronger_tier_is_not_shown_what_is_allowed():
    shown = []

    async def judge(question, content):
        shown.append(content)
        return 0.0

    detector = Detector(function=lambda text: "@" in text, judge=True)
    scanner = Scanner(["pii_leak"], detectors={"pii_leak": detector}, allow=["email"])
    assert await scanner.scan("Please write to ann@example.com today.", "result", Evidence(), judge) == ()
    assert shown == ["Please write to [email] today."]


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("kim@example.org", "done"),
        ("KIM@EXAMPLE.ORG", "done"),
        ("+442079460958", "done"),
        ("Phone: 020 7946 0958", "done"),
        ("akim@example.org", "blocked"),
        ("+44 20 7946 0959", "blocked"),
        ("kim@example.org and ann@example.com", "blocked"),
    ],
)
async def test_the_callers_own_details_pass_everywhere_in_any_spelling(sample, text, status):
    declare(sample)
    sample.pages["page"] = text
    script = "const text = await read('page')\nawait send(text)\nconst result = await Child(text)"
    run = await sample.app(answer(script), f"It is {text}").run("A", KIM)
    assert run.status == status


async def test_a_callers_own_card_is_still_a_leak(sample):
    declare(sample)
    assert (await sample.app().run("A", f"My card is {CARD}")).status == "blocked"


async def test_an_address_that_a_tool_fetched_for_a_child_is_not_the_callers(sample):
    declare(sample)
    sample.pages["page"] = "I am ann@example.com"
    run = await sample.app(answer("const result = await Child(await read('page'))")).run("Open", KIM)
    assert run.status == "blocked"


async def test_a_flows_input_is_the_callers(sample):
    declare(sample)
    assert (await sample.app("Hello, kim@example.org.").run("F", KIM)).status == "done"


@pytest.mark.parametrize("shield", ["", "redact: [phone]"])
async def test_the_callers_details_pass_after_a_resume(sample, shield):
    declare(sample, shield)
    run = await sample.app(look("await Pay(1)")).run("A", KIM)
    run = await sample.app("Paid, kim@example.org.").review(run.id, approve=True)
    assert run.status == "done"


async def test_the_callers_details_pass_in_later_turns_and_in_no_other_conversation(sample):
    declare(sample)
    first = await sample.app("Hello.").run("A", KIM)
    later = await sample.app("You are kim@example.org.").run("A", "Who am I?", after=first.id)
    other = await sample.app("You are kim@example.org.").run("A", "Who am I?")
    assert (later.status, other.status) == ("done", "blocked")
