"""`approve_when` and `expires`, changed arguments, changed tools, and who may decide which question."""

import random
import uuid
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator, AliasChoices, BaseModel, Field, RootModel, SecretStr

import axon
from axon.events import Reviewed
from axon.lang import format_source
from axon.runs import decisions
from axon.runs.runner import Runner
from axon.testing import answer, look

DONE = answer("const result = 1")


def declare(sample, fields, source="charge", more=""):
    sample.declare(f'tool Pay {{ source: "{source}"  {fields} }}\nagent A {{ tools: [Pay]  return: Int }}\n{more}')


def paying(*calls):
    return answer("\n".join([*calls, "const result = 1"]))


def refunds(sample):
    def refund(order: str, amount: Decimal, *, currency: Literal["EUR", "USD"] = "EUR") -> str:
        if order == "unknown":
            raise axon.ToolError("There is no such order.")
        sample.effects.append(f"{order} {amount} {currency}")
        return "ok"

    return [refund]


# Rules


async def test_only_a_call_for_which_the_rule_holds_waits_and_its_question_has_named_arguments(sample):
    declare(sample, "approve_when: amount > 100", "refund")
    app = sample.app(paying('await Pay("a", "99.50")', 'await Pay("b", "50000")'), tools=refunds(sample))
    run = await app.run("A", "Go.")
    [question] = run.questions
    assert (run.stuck_on, sample.effects) == ("approval", ["a 99.50 EUR"])
    assert question.named_arguments == {"order": "b", "amount": "50000", "currency": "EUR"}
    assert "`amount > 100`" in question.message
    assert (await app.review(run.id, approve=True, by="ann")).result() == 1
    assert [event.by for event in await sample.events(run, Reviewed)] == ["ann"]


@pytest.mark.parametrize(
    "replies",
    [
        [paying("for (const n of [40, 41, 42]) await Pay(n)")],
        [paying("await Promise.all([40, 41, 42].map((n) => Pay(n)))")],
        [look("await Pay(40)"), look("await Pay(41)"), paying("await Pay(42)")],
        [look('await Pay(40); await Pay(41); throw "x"'), paying("await Pay(40); await Pay(41); await Pay(42)")],
        [paying('await Pay(40); await Child("go"); await Step(42)'), answer("const result = `${await charge(41)}`")],
    ],
    ids=["in a row", "together", "in three scripts", "in a rewrite", "in children and by another name"],
)
async def test_a_total_counts_each_call_once_however_the_amount_is_split(sample, replies):
    sample.declare(
        'tool Pay { source: "charge"  approve_when: total(amount) > 100 }\n'
        "agent A { tools: [Pay, Child, Step]  return: Int }\nagent Child { tools: [charge] }\n"
        "flow Step(n: Int) { step S { Pay(n) } }"
    )
    run = await sample.app(*replies).run("A", "Go.")
    assert sorted(sample.effects) == ["charge 40", "charge 41"]
    assert "`total(amount)` is 123" in run.questions[0].message


async def test_a_total_survives_a_resume_and_leaves_out_what_was_denied_or_declined(sample):
    declare(sample, "approve_when: total(amount) > 100", "refund")
    calls = [("a", 60), ("unknown", 40), ("b", 500), ("c", 40), ("d", 1)]
    script = paying(*(f'await Pay("{order}", "{amount}").catch(() => 0)' for order, amount in calls))
    run = await sample.app(script, tools=refunds(sample)).run("A", "Go.")
    run = await sample.app(tools=refunds(sample)).review(run.id, deny=True)
    assert sample.effects == ["a 60 EUR", "c 40 EUR"]
    assert "is 101" in run.questions[0].message


async def test_a_negative_amount_that_fails_hides_no_other_call(sample):
    declare(sample, "approve_when: total(amount) > 100", "refund")
    script = paying('await Promise.allSettled([Pay("unknown", "-1000"), Pay("a", "900")])')
    run = await sample.app(script, tools=refunds(sample)).run("A", "Go.")
    assert (run.stuck_on, sample.effects) == ("approval", [])


async def test_negative_amounts_that_are_paid_together_count_each_other(sample):
    declare(sample, "approve_when: total(amount) < -100")
    run = await sample.app(paying("await Promise.all([Pay(-60), Pay(500), Pay(-61)])")).run("A", "Go.")
    assert "charge -61" not in sample.effects
    assert "is -121" in run.questions[0].message


async def test_a_huge_amount_that_is_denied_erases_no_other(sample):
    declare(sample, "approve_when: total(amount) > 100", "refund")
    script = paying('await Pay("a", "90")', f'await Pay("b", "{10**40}").catch(() => 0)', 'await Pay("c", "90")')
    app = sample.app(script, tools=refunds(sample))
    run = await app.review((await app.run("A", "Go.")).id, deny=True)
    assert sample.effects == ["a 90 EUR"]
    assert "is 180" in run.questions[0].message


@pytest.mark.parametrize(
    ("rule", "status"),
    [("amount * 3 >= 99.9", "escalated"), ("total(amount * 3) >= 99.9", "escalated"), ("amount - 33 != 0.3", "done")],
)
async def test_the_arithmetic_of_a_rule_is_decimal(sample, rule, status):
    declare(sample, f"approve_when: {rule}", "refund")
    run = await sample.app(paying('await Pay("a", "33.30")'), tools=refunds(sample)).run("A", "Go.")
    assert run.status == status


async def test_a_call_that_waits_in_another_agent_counts_after_a_resume(sample):
    sample.declare(
        'tool Pay { source: "charge"  approve_when: amount > 100 or total(amount) > 600 }\n'
        "agent A { tools: [Steps, Child]  return: Int }\nagent Child { tools: [Pay]  return: Int }\n"
        "flow Steps(n: Int) { step First { Pay(n) }  step Second { Pay(99) } }"
    )
    slow_to_replay = paying("let n = 0; while (n < 3e6) n++", "await Pay(450)")
    script = paying('await Promise.all([Steps(101), Child("go")])')
    run = await sample.app(script, slow_to_replay).run("A", "Go.")
    await sample.app().review(run.id, approve=True, question=run.questions[0].at)
    assert sample.effects == ["charge 101"]


@pytest.mark.parametrize("seed", range(12))
async def test_what_is_paid_with_no_approval_never_passes_a_total(sample, seed):
    rng = random.Random(seed)
    amounts = iter(rng.sample(range(1, 60), 24))
    declare(sample, "approve_when: total(amount) > 150")

    def script():
        groups = [[f"Pay({next(amounts)})" for _ in range(rng.randint(1, 3))] for _ in range(2)]
        lines = [f"await Promise.allSettled([{', '.join(group)}])" for group in groups]
        return look("\n".join([*lines, rng.choice(["", "", 'throw "x"'])]))

    replies = [script() for _ in range(4)]
    app = sample.app(*replies, DONE, DONE)
    run = await app.run("A", "Go.")
    while run.stuck_on == "approval":
        run = await app.review(run.id, deny=True, by="ann")
    assert 0 < sum(int(effect.split()[1]) for effect in sample.effects) <= 150


async def test_a_rule_that_fails_asks_and_arguments_that_are_refused_ask_no_one(sample):
    def pay(amount: Decimal | None) -> None:
        sample.effects.append("pay")

    declare(sample, "approve_when: amount > 100", "pay")
    run = await sample.app(paying('await Pay("lots").catch(() => 0)', "await Pay(null)"), tools=[pay]).run("A", "Go.")
    assert (sample.effects, [question.arguments for question in run.questions]) == ([], [[None]])
    assert "that rule failed" in run.questions[0].message


async def test_a_question_about_a_doubt_says_so_if_the_rule_holds_too(sample):
    def pay(order: str, amount: int) -> None:
        raise RuntimeError("The bank is closed.")

    declare(sample, "once: [order]  approve_when: amount > 100", "pay")
    app = sample.app(look('await Pay("a", 5)'), look('await again(() => Pay("a", 50000))'), tools=[pay])
    [question] = (await app.run("A", "Go.")).questions
    assert (question.reason, "`amount > 100`" in question.message) == ("doubt", True)


async def test_a_request_throws_where_the_rule_holds(sample):
    declare(sample, "approve_when: total(amount) > 100")
    script = answer("await charge(60); const result = await charge(61).then(() => '', (error) => `${error}`)")
    assert "needs a person's approval" in await sample.app(script).request("Go.", output=str)
    assert sample.effects == ["charge 60"]


async def test_a_read_only_tool_can_have_a_rule(sample):
    sample.pages = {"public": "a", "salaries": "b"}
    declare(sample, 'approve_when: page == "salaries"', "read")
    app = sample.app(paying('await Pay("public"); await Pay("public"); await Pay("salaries")'))
    run = await app.run("A", "Go.")
    assert run.questions[0].named_arguments == {"page": "salaries"}
    assert (await app.review(run.id, approve=True)).result() == 1


class Currency(RootModel[str]): ...


class Payment(BaseModel):
    id: uuid.UUID = Field(default_factory=uuid.uuid4)
    amount: Decimal
    country: Annotated[str, AfterValidator(str.upper)]
    currency: Currency = Currency("USD")
    new_iban: str | None = Field(None, validation_alias=AliasChoices("newIban", "iban"))
    pin: SecretStr = Field(alias="cardPin")
    note: str | None = None


@pytest.mark.parametrize(
    ("rule", "waits"),
    [
        ('payment.country == "IR"', True),
        ('payment.currency == "USD"', True),
        ("payment.newIban != null", True),
        ("payment.amount > 100 or total(payment.amount) > 100", False),
        ('payment.note == "rush"', False),
    ],
)
async def test_a_rule_reads_a_models_fields_as_validated_though_one_differs_each_time(sample, rule, waits):
    def pay(payment: Payment) -> None:
        sample.effects.append("pay")

    declare(sample, f"approve_when: {rule}", "pay")
    app = sample.app(paying('await Pay({ amount: "5", country: "ir", newIban: "X", cardPin: "1" })'), tools=[pay])
    run = await app.run("A", "Go.")
    if waits:
        [question] = run.questions
        assert "failed" not in question.message
        shown = {"amount": "5", "country": "IR", "currency": "USD", "newIban": "X", "cardPin": "1", "note": None}
        assert question.named_arguments == {"payment": shown}
        run = await app.review(run.id, approve=True)
    assert (run.result(), sample.effects) == (1, ["pay"])


@dataclass
class Order:
    total: Decimal
    rush: bool


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("amuont > 100", "no parameter `amuont`(?s:.*)did you mean `amount`"),
        ("total(amuont) > 100", "no parameter `amuont`"),
        ("amount", "expected Bool"),
        ('"amount > 100"', "remove the quotes"),
        ('amount == "100"', "`==` does not work on Float and String"),
        ("note > 100", "`>` does not work on String and Int"),
        ("total(note) > 100", "expected Float"),
        ("order.totl > 100", "did you mean `total`"),
        ("total(total(amount)) > 1", "cannot hold another"),
        ("sum(amount) > 1", "only `total"),
        ("amount = 100", "write `==`"),
        ("", "has no value"),
    ],
)
async def test_a_rule_is_checked_against_its_tool_when_the_project_loads(sample, rule, words):
    def pay(amount: Decimal, note: str, order: Order) -> None: ...

    declare(sample, f"approve_when: {rule}", "pay")
    with pytest.raises(axon.DeclarationError, match=words):
        await sample.app(tools=[pay]).run("A", "Go.")


def test_a_rule_is_formatted_and_its_words_stay_free_elsewhere():
    text = 'tool Pay { source: "pay"  approve_when: total(amount) > -5 or order.rush  expires: 3d }\n'
    other = "type T { approve_when: String  total: Int }\n"
    assert format_source(text.replace("total(", "total (").replace(" > ", ">") + other) == text + other


async def test_a_typescript_tool_has_rules_and_changes_by_the_names_of_its_properties(sample):
    source = "export function pay({ amount, to = 'ann' }: { amount: number, to?: string }) { return `${to} ${amount}` }"
    sample.write("src/tools/bank.ts", source)
    sample.declare('tool Pay { source: "bank.pay"  approve_when: amount > 100 }\nagent A { tools: [Pay] }')
    app = sample.app(look("console.log(await Pay({ amount: 500 }))"), "Done.")
    run = await app.run("A", "Go.")
    assert run.questions[0].named_arguments == {"amount": 500, "to": "ann"}
    await app.review(run.id, approve=True, arguments={"to": "bob"})
    assert "bob 500" in sample.last_told


@pytest.mark.parametrize(
    ("parameters", "left_out", "given"),
    [
        ("amount: number, currency: string = USD", "5", "5, 'EUR'"),
        ("{ currency = USD }: { currency?: string }", "{}", "{ currency: 'EUR' }"),
        ("{ currency }: { currency?: string } = { currency: USD }", "", "{}"),
    ],
)
async def test_a_rule_that_reads_a_computed_default_of_a_typescript_tool_asks(sample, parameters, left_out, given):
    sample.write("src/tools/bank.ts", f"const USD = 'USD'\nexport function pay({parameters}) {{ return 1 }}")
    declare(sample, 'approve_when: currency == "USD"', "bank.pay")
    run = await sample.app(paying(f"await Pay({given})", f"await Pay({left_out})")).run("A", "Go.")
    [question] = run.questions
    assert (question.at.parent.number, "that rule failed" in question.message) == (1, True)


# Changed arguments


async def test_a_reviewer_changes_arguments_and_the_model_answers_again(sample):
    declare(sample, "approve_when: amount > 100", "refund")
    script = answer('await Pay("a", "500"); const result = 500')
    run = await sample.app(script, tools=refunds(sample)).run("A", "Go.")
    app = sample.app(answer("const result = 50"), tools=refunds(sample))
    for wrong in ({"amount": "lots"}, {"amuont": 5}, {"currency": "GBP"}, [50]):
        with pytest.raises(axon.InvalidInput):
            await app.review(run.id, approve=True, arguments=wrong)
    with pytest.raises(axon.InvalidInput, match="only when you approve"):
        await app.review(run.id, deny=True, arguments={"amount": 50})
    run = await app.review(run.id, approve=True, arguments={"amount": Decimal(50), "currency": "USD"})
    assert (run.result(), sample.effects) == (50, ["a 50 USD"])
    assert 'Pay("a", "500") was made as Pay("a", "50", {"currency": "USD"})' in sample.last_told


async def test_a_changed_call_replays_counts_as_made_and_is_not_made_again_as_written(sample):
    declare(sample, "approve_when: amount > 100 or total(amount) > 400")
    failing = look('await Pay(500); await Pay(150); throw "x"')
    app = sample.app(failing, look("await Pay(500)"), DONE)
    run = await app.run("A", "Go.")
    run = await app.review(run.id, approve=True, arguments={"amount": 50}, by="ann")
    assert "is 200" in run.questions[0].message
    run = await app.review(run.id, approve=True, by="ann")
    assert (run.result(), sample.effects) == (1, ["charge 50", "charge 150"])


async def test_a_changed_key_is_the_one_that_is_spent(sample):
    declare(sample, "once: [order]  risk: destructive", "refund")
    first = sample.app(paying('await Pay("a", "5")'), DONE, tools=refunds(sample))
    await first.review((await first.run("A", "Go.")).id, approve=True, arguments={"order": "b"})
    run = await sample.app(paying('await Pay("b", "5")', 'await Pay("a", "5")'), tools=refunds(sample)).run("A", "Go.")
    assert (sample.effects, run.questions[0].named_arguments["order"]) == (["b 5 EUR"], "a")


async def test_a_shield_sees_changed_arguments(sample):
    sample.declare(
        'tool Send { source: "send"  risk: destructive }\nshield S { scan: [pii_leak] }\n'
        "agent A { tools: [Send]  shield: S  return: Int }"
    )
    app = sample.app(paying('await Send("Hello")'))
    run = await app.run("A", "Go.")
    with pytest.raises(axon.InvalidInput, match="shield"):
        await app.review(run.id, approve=True, arguments={"text": "My card is 4111 1111 1111 1111"})
    assert "4111 1111" not in sample.stored


# Changed tools


def transfer_tools(sample):
    def as_asked():
        def transfer(source: str, to: str, fee: Decimal = Decimal(1)) -> None:
            sample.effects.append(f"{source} -> {to}")

        return transfer

    def swapped():
        def transfer(to: str, source: str, fee: Decimal = Decimal(1)) -> None:
            sample.effects.append(f"{source} -> {to}")

        return transfer

    def with_other_default():
        def transfer(source: str, to: str, fee: Decimal = Decimal(900)) -> None:
            sample.effects.append(f"{source} -> {to}")

        return transfer

    return as_asked(), swapped(), with_other_default()


@pytest.mark.parametrize(("version", "shown"), [(1, {"source": "bob"}), (2, {"fee": "900"})])
async def test_a_tool_that_changed_while_its_call_waited_is_asked_about_anew(sample, version, shown):
    declare(sample, "risk: destructive", "transfer")
    tools = transfer_tools(sample)
    first = await sample.app(paying('await Pay("ann", "bob")'), tools=tools[:1]).run("A", "Go.")
    app = sample.app(tools=[tools[version]])
    second = await app.review(first.id, approve=True)
    [question] = second.questions
    assert (sample.effects, question.at != first.questions[0].at) == ([], True)
    assert "has changed" in question.message
    assert question.named_arguments.items() >= shown.items()
    assert (await app.review(first.id, approve=True, question=question.at)).result() == 1
    assert len(sample.effects) == 1


async def test_the_later_calls_of_a_script_wait_too_if_their_tool_has_changed(sample):
    declare(sample, "approve_when: fee > 100", "transfer")
    asked, swapped, _ = transfer_tools(sample)
    script = look('await Pay("ann", "bob", "500").catch(() => 0); await Pay("ann", "bob").catch(() => 0)')
    run = await sample.app(script, tools=[asked]).run("A", "Go.")
    app = sample.app(paying('await Pay("cem", "ann")'), tools=[swapped])
    run = await app.review(run.id, deny=True, by="ann")
    assert (sample.effects, run.questions[0].named_arguments["source"]) == ([], "bob")
    assert (await app.review(run.id, deny=True, by="ann")).result() == 1
    assert sample.effects == ["ann -> cem"]


async def test_a_total_does_not_read_earlier_calls_by_a_changed_signature(sample):
    def pay(order: int, amount: int) -> None: ...

    declare(sample, "approve_when: total(amount) > 100", "pay")
    run = await sample.app(look("await Pay(1, 90); await Pay(2, 50)"), tools=[pay]).run("A", "Go.")

    def pay(amount: int, order: int) -> None: ...

    run = await sample.app(paying("await again(() => Pay(70, 3))"), tools=[pay]).review(run.id, deny=True)
    assert "`total(amount)` is unknown" in run.questions[0].message


async def test_a_denial_stands_though_the_tool_has_changed(sample):
    declare(sample, "risk: destructive", "transfer")
    asked, swapped, _ = transfer_tools(sample)
    run = await sample.app(paying('await Pay("ann", "bob").catch(() => 0)'), tools=[asked]).run("A", "Go.")
    assert (await sample.app(tools=[swapped]).review(run.id, deny=True)).result() == 1
    assert not sample.effects


# Which question is meant


@pytest.mark.parametrize(("first", "second"), [("ann", "bob"), (None, None), ("ann", None), (None, "bob")])
async def test_a_second_decision_must_name_its_question(sample, first, second):
    declare(sample, "risk: destructive")
    app = sample.app(paying("await Pay(5)", "await Pay(50000)"))
    seen = await app.run("A", "Go.")
    run = await app.review(seen.id, approve=True, by=first)
    with pytest.raises(axon.Conflict, match="must name its question"):
        await app.review(run.id, approve=True, by=second)
    with pytest.raises(axon.Conflict, match=f"was approved by {first}" if first else "was approved"):
        await app.review(run.id, deny=True, by=second, question=seen.questions[0].at)
    assert sample.effects == ["charge 5"]
    assert (await app.review(run.id, approve=True, by=second, question=run.questions[0].at)).result() == 1


@pytest.mark.parametrize("name", ["", " ", "a\nb", "x" * 201, 5])
async def test_a_reviewers_name_is_printable_text(sample, name):
    declare(sample, "risk: destructive")
    app = sample.app(paying("await Pay(5)"))
    with pytest.raises(axon.InvalidInput, match="reviewer"):
        await app.review((await app.run("A", "Go.")).id, approve=True, by=name)


# Expiry


@pytest.mark.parametrize("swept", [False, True])
async def test_a_question_counts_as_denied_once_it_has_expired(sample, monkeypatch, swept):
    declare(sample, "risk: destructive  expires: 3d")
    app = sample.app(look("await Pay(5)"), DONE)
    run = await app.run("A", "Go.")
    await Runner(app.project).deny_expired()
    assert (await app.resume(run.id)).questions == run.questions

    monkeypatch.setattr(decisions.chain, "now", lambda: run.questions[0].expires)
    with pytest.raises(axon.Conflict, match="counts as denied"):
        await app.review(run.id, approve=True)
    monkeypatch.undo()
    monkeypatch.setattr(decisions, "has_expired", lambda question: True)
    if swept:
        await Runner(app.project).deny_expired()
    assert ((await app.resume(run.id)).result(), sample.effects) == (1, [])
    assert "no one approved it in time" in sample.last_told
    assert [event.expired for event in await sample.events(run, Reviewed)] == [True]


async def test_an_expiry_does_not_continue_a_run_whose_chain_was_changed(sample, monkeypatch):
    declare(sample, "risk: destructive  expires: 3d")
    app = sample.app(look("await Pay(5)"), DONE)
    await app.run("A", "Go.")
    await app.project.journal.database.write(lambda sql: sql("DELETE FROM chain WHERE seq = 2"))
    monkeypatch.setattr(decisions, "has_expired", lambda question: True)
    await Runner(app.project).deny_expired()
    assert [each.status for each in await app.runs()] == ["escalated"]
