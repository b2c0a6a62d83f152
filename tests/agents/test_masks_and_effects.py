"""Masks neither repeat, drop nor misdirect an effect, and the real values stay out of what the run shows."""

from typing import Annotated
from urllib.parse import quote

import pytest
from pydantic import AfterValidator, Field

import axon
from axon.testing import answer, look

ANN, BOB = "ann@example.com", "bob@example.net"
SPACED, PLAIN, LOWER = "DE89 3704 0044 0532 0130 00", "DE89370400440532013000", "de89370400440532013000"
REVEALING = "redact: [email, phone, iban] reveal: [pay, pay_spaced, create, mail, sms, look_up]"


@pytest.fixture
def office(sample):
    """The sample project, with tools that take personal data. The agent `A` has the shield, and `Open` has none."""

    @axon.once("iban", "month")
    def pay(iban: str, month: str = "May") -> None:
        sample.effects.append(f"pay {iban}")

    @axon.once("iban")
    def pay_spaced(iban: Annotated[str, Field(pattern=" ")]) -> None:
        sample.effects.append(f"pay {iban}")

    @axon.once("title")
    def book(title: str, note: str = "") -> None:
        sample.effects.append(f"book {title}")

    @axon.once("name")
    def create(name: str) -> str:
        sample.effects.append(f"create {name}")
        return f"{name}@example.com"

    def mail(to: str) -> None:
        sample.effects.append(f"mail {to}")

    def sms(text: str, *, to: Annotated[str, AfterValidator(lambda to: "49" + to.replace(" ", "")[1:])]) -> None:
        sample.effects.append(f"sms {to}")

    def look_up(address: str) -> str:
        raise RuntimeError(f"404 for https://crm.example/{address}.json and https://crm.example/{quote(address)}")

    @axon.untrusted
    @axon.read_only
    def inbox() -> str:
        return sample.pages["inbox"]

    def declare(shield=REVEALING, more="", goal="Help."):
        tools = "tools: [read, pay, pay_spaced, book, create, mail, sms, look_up, inbox]"
        sample.declare(f"""
            shield S {{ {shield} }}
            agent A {{ goal: "{goal}" {tools} shield: S }}
            agent Open {{ {tools} }}
            {more}""")

    tools = [pay, pay_spaced, book, create, mail, sms, look_up, inbox]
    sample.open = lambda *replies: sample.app(*replies, tools=[*sample.tools(), *tools])
    sample.shield = declare
    sample.pages |= {"ann": ANN, "bob": BOB, "iban": PLAIN}
    declare()
    return sample


def caught(call):
    """A reply whose answer is the call's error, if it throws."""
    return answer(f"let result = 'made'\ntry {{ await {call} }} catch (error) {{ result = String(error) }}")


@pytest.mark.parametrize(
    "calls",
    [
        [("A", PLAIN), ("A", SPACED), ("A", LOWER)],
        [("A", SPACED), ("A", LOWER), ("Open", SPACED), ("Open", PLAIN)],
        [("Open", SPACED), ("A", SPACED)],
        [("Open", PLAIN), ("A", SPACED)],
    ],
)
async def test_the_spellings_of_a_revealed_value_share_one_key(office, calls):
    for agent, spelling in calls:
        office.pages["iban"] = spelling
        run = await office.open(caught("pay(await read('iban'))")).run(agent, "go")
        assert run.output == "made"
    assert office.effects == [f"pay {calls[0][1]}"]


async def test_another_spelling_is_refused_under_a_key_that_was_first_used_with_no_mask(office):
    for agent, spelling in [("Open", SPACED), ("A", SPACED), ("A", LOWER)]:
        office.pages["iban"] = spelling
        run = await office.open(caught("pay(await read('iban'))")).run(agent, "go")
    assert "other arguments" in run.output
    assert office.effects == [f"pay {SPACED}"]


async def test_spellings_share_a_key_where_the_tool_refuses_the_plain_one(office):
    for spelling in (SPACED, SPACED.lower()):
        run = await office.open(caught("pay_spaced('[iban:1]')")).run("A", f"Pay {spelling}.")
        assert run.output == "made"
    assert office.effects == [f"pay {SPACED}"]


async def test_the_other_parameters_of_a_key_still_tell_calls_apart(office):
    for month in ("May", "may"):
        await office.open(caught(f"pay(await read('iban'), '{month}')")).run("A", "go")
    assert office.effects == [f"pay {PLAIN}"] * 2


@pytest.mark.parametrize(
    ("shield", "call"),
    [
        ("redact: [email]", "book('invoice of ' + await read('ann'))"),
        ("redact: [email]", "book(('invoice of ' + await read('ann')).toUpperCase())"),
        ("scan: [pii_leak] on_breach: sanitize_and_retry", "book('invoice of ' + await read('ann'))"),
        ("scan: [pii_leak] on_breach: sanitize_and_retry", "mail(await read('ann'))"),
    ],
)
async def test_a_mask_that_would_stand_in_a_key_or_for_an_argument_is_refused(office, shield, call):
    office.shield(shield)
    run = await office.open(caught(call)).run("A", "go")
    assert "`reveal`" in run.output
    assert office.effects == []


async def test_a_mask_may_stand_beside_a_key(office):
    await office.open(caught("book('card:12', 'for ' + await read('ann'))")).run("A", "go")
    assert office.effects == ["book card:12"]


@pytest.mark.parametrize(
    "changed", ["to.toUpperCase()", "encodeURIComponent(to)", "to.slice(0, -1)", "`A <${to.replace(':', ': ')}>`"]
)
async def test_a_changed_mask_is_refused(office, changed):
    run = await office.open(caught(f"read('ann').then(to => mail({changed}))")).run("A", "go")
    assert "has been changed" in run.output
    assert office.effects == []


async def test_a_mask_with_no_number_is_refused_inside_a_revealed_text(office):
    run = await office.open(caught("mail('Ann <[email]>')")).run("A", "go")
    assert "no real value" in run.output
    assert office.effects == []


@pytest.mark.parametrize(("shield", "is_told"), [(REVEALING, True), ("scan: [prompt_injection]", False)])
async def test_the_model_is_told_of_masks_only_under_a_shield_that_redacts(office, shield, is_told):
    office.shield(shield)
    await office.open("Hello.").run("A", "go")
    assert ("is a mask" in office.told) == is_told


async def test_a_keyed_result_keeps_its_mask_in_its_own_run_only(office):
    failing = answer("if (await create('ann')) throw new Error('bug')\nconst result = ''")
    rewrite = caught("mail(await create('ann'))")
    await office.open(failing, rewrite).run("A", "go")
    run = await office.open(rewrite).run("A", f"I am {BOB}")
    assert "no real value" in run.output
    assert office.effects == ["create ann", f"mail {ANN}"]


async def test_a_held_value_is_masked_where_it_has_no_label_also_after_a_resume(office):
    office.shield(more='tool Post { source: "mail" risk: destructive }')
    office.pages["outbox"] = "555-0134: delivered"
    script = answer("await mail('x')\nconst result = await read('outbox')")
    run = await office.open(script).run("A", "Mobile: 555 0134. Was 5550134 reached?")
    run = await office.open().review(run.id, approve=True)
    assert run.output == "[phone:1]: delivered"
    assert "0134" not in office.told


async def test_a_tools_error_does_not_show_a_real_value_in_a_url(office):
    await office.open(look("await look_up('[email:1]')"), "Not found.").run("A", ANN)
    assert "https://crm.example/[email:1].json and https://crm.example/[email:1]" in office.last_told


async def test_a_question_shows_the_mask_of_a_value_that_a_validator_rewrote(office):
    office.shield(more='tool Text { source: "sms" risk: destructive }')
    run = await office.open(caught("sms('Hi', { to: '[phone:1]' })")).run("A", "Mobile: 0171 2345678")
    assert run.questions[0].named_arguments == {"text": "Hi", "to": "[phone:1]"}
    await office.open().review(run.id, approve=True)
    assert office.effects == ["sms 491712345678"]
    assert "1712345678" not in office.stored


@pytest.mark.parametrize(("written", "status"), [(ANN, "done"), (ANN.title(), "done"), (BOB, "escalated")])
async def test_a_mask_of_a_value_in_the_context_is_trusted(office, written, status):
    office.pages["inbox"] = written
    run = await office.open(caught("mail(await inbox())")).run("A", "go", context={"owner": ANN})
    assert run.status == status


@pytest.mark.parametrize(("literal", "effects"), [(ANN, [f"mail {ANN}"]), ("[email:1]", [])])
async def test_a_clean_script_vouches_for_a_value_that_it_spells_out_and_not_for_a_mask(office, literal, effects):
    office.shield(goal=f"Report to {ANN}.")
    office.pages["inbox"] = BOB
    await office.open(caught(f"inbox().then(() => mail('{literal}'))")).run("A", "go")
    assert office.effects == effects


async def test_a_mask_of_a_flows_literal_is_trusted(office):
    office.shield(more=f'flow F() {{ shield: S step Read {{ inbox() }} step Write {{ mail("{ANN}") }} }}')
    office.pages["inbox"] = BOB
    run = await office.open().run("F")
    assert (run.status, office.effects) == ("done", [f"mail {ANN}"])
