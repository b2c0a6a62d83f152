"""`Agent`, `Tool` and `Shield` in Python become the declarations that a `.axon` file gives."""

import importlib.util
import inspect
import subprocess
import sys
from datetime import timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel

import axon
from axon.lang.fields import FIELDS
from axon.project.definitions import AgentFields, ShieldFields, ToolFields
from axon.testing import answer, look
from tests.applications.desk import Reply, User, open_app, refund_tool

ANA = User("u1")


def pay(order: int, amount: float) -> str:
    return "paid"


def test_python_has_every_field_of_the_three_blocks():
    assert {*AgentFields.__annotations__, "return"} == set(FIELDS["agent"])
    assert {*ToolFields.__annotations__, "source"} == set(FIELDS["tool"])
    assert set(ShieldFields.__annotations__) == set(FIELDS["shield"])


async def test_the_two_forms_give_the_same_program(sample):
    tool = axon.Tool(
        pay, name="Pay", once=["order"], approve_when="total(amount) > 5", expires=timedelta(days=3), timeout=0.25
    )
    shield = axon.Shield("Guard", scan=["jailbreak"], redact=["email"], on_breach="deflect", allow_tools=[tool])
    agent = axon.Agent(
        "A",
        goal='Say "hi" ${x}\n\\',
        tools=[tool],
        shield=shield,
        output="string[]",
        on_stuck="forge",
        max_tokens=32_000,
        max_time="5m",
        max_cost=0.1,
    )
    from_python = (await open_app(sample, agents=[agent]).project.declarations()).registry.program
    sample.declare(r"""
        tool Pay { source: "pay"  once: [order]  approve_when: total(amount) > 5  expires: 3d  timeout: 250ms }
        shield Guard { scan: [jailbreak]  redact: [email]  on_breach: deflect  allow_tools: [Pay] }
        agent A {
            goal: "Say \"hi\" ${x}\n\\"  tools: [Pay]  shield: Guard  return: "string[]"  on_stuck: forge
            max_tokens: 32000  max_time: 5m  max_cost: 0.1
        }""")
    assert from_python == (await open_app(sample, tools=[pay]).project.declarations()).registry.program


async def test_python_and_files_name_each_other(sample):
    sample.declare("""
        type Score { value: Int(0..9) }
        agent Clerk { tools: [Pay]  shield: Guard  return: Int }
        flow Both() -> Score { step One { Boss("Go.") }  return One.output }""")
    app = open_app(
        sample,
        answer('const result = { value: await Clerk("Pay.") }'),
        answer("await Pay(1, 5)\nconst result = 12"),
        answer("const result = { value: 9 }"),
        tools=[axon.Tool(pay, name="Pay")],
        shields=[axon.Shield("Guard", scan=["jailbreak"])],
        agents=[axon.Agent("Boss", tools=["Clerk"], output="Score")],
    )
    assert (await app.run("Both")).result() == {"value": 9}


async def test_an_agent_runs_by_its_object_and_calls_another(sample):
    clerk = axon.Agent("Clerk", goal="Count refunds.", output=Reply)
    boss = axon.Agent("Boss", tools=[clerk], output=list[Reply])
    replies = [answer(f"const result = {value}") for value in ('[await Clerk("Go.")]', "{ refunded: 999 }")]
    app = open_app(sample, *replies, answer("const result = { refunded: 5 }"), agents=[boss])
    assert (await app.run(boss, "Go.")).result() == [Reply(refunded=5)]
    with pytest.raises(axon.UnknownName, match="not the project's"):
        await app.run(axon.Agent("Boss"))


async def test_a_function_of_an_agent_is_not_offered_to_a_request_unless_it_is_named(sample):
    app = open_app(sample, "No.", "Yes.", agents=[axon.Agent("A", tools=[pay])])
    await app.request("Pay.")
    assert "function pay" not in sample.last_told
    await app.request("Pay.", tools=[pay])
    assert "function pay" in sample.last_told


FAULTS = [
    (lambda: axon.Agent("A", max_cst=1), "has no field `max_cst`", "did you mean `max_cost`"),
    (lambda: axon.Agent("A", output_type=int), "no field `output_type`", "its `output`"),
    (lambda: axon.Agent("A", max_cost=-1), "cannot be negative", ""),
    (lambda: axon.Agent("A", max_cost=float("nan")), "`max_cost` cannot take this float", ""),
    (lambda: axon.Agent("A", max_tokens=True), "`max_tokens` cannot take this bool", ""),
    (lambda: axon.Agent("A", max_time="5 minutes"), "expected a duration", "write `5m`"),
    (lambda: axon.Agent("A", strategy="reflection"), "is not a strategy", "reflexion"),
    (lambda: axon.Agent("A", tools=["pya"]), "there is no tool", ""),
    (lambda: axon.Agent("A", tools=pay), "`tools` cannot take this function", ""),
    (lambda: axon.Agent("A", tools=[lambda: 1]), "cannot be a tool", ""),
    (lambda: axon.Agent("A", output="{ a: strng }"), "strng", ""),
    (lambda: axon.Agent("A", output=subprocess.Popen), "JSON cannot carry", ""),
    (lambda: axon.Agent("A", model="strnog"), "there is no model called", ""),
    (lambda: axon.Agent("My agent"), "`My agent` cannot be a name", ""),
    (lambda: axon.Agent("A", shield=axon.Shield(scan=["injection"])), "is not a scan", ""),
    (lambda: axon.Agent("A", tools=[pay], shield=axon.Shield(deny_tools=[pay])), "which its shield", ""),
    (lambda: axon.Agent("A", tools=[axon.Tool(pay, once=["ordr"])]), "cannot act once", ""),
    (lambda: axon.Agent("A", tools=[axon.Tool(pay, once="order")]), "expected a list", ""),
    (lambda: axon.Agent("A", tools=[axon.Tool(pay, approve_when="amont > 1")]), "no parameter `amont`", "amount"),
    (lambda: axon.Agent("A", tools=[axon.Tool(pay, approve_when="amount >")]), "expected", ""),
    (lambda: axon.Agent("A", tools=[axon.Tool(pay, approve_when="")]), "expected", ""),
    (lambda: axon.Agent("A", tools=[axon.Tool(pay, approve_when="true  timeout: 1s")]), "more than a rule", ""),
    (lambda: axon.Agent("A", tools=[axon.Tool(pay, approve_when=True)]), "takes a rule", ""),
    (lambda: axon.Agent("A", tools=[axon.Tool(pay, approve_when=lambda cost: 1)]), "the rule takes `cost`", ""),
    (lambda: axon.Agent("A", tools=[axon.Tool(pay, timeout=1), axon.Tool(pay, timeout=2)]), "declared twice", ""),
]


@pytest.mark.parametrize(("make", "message", "hint"), FAULTS)
async def test_a_fault_names_its_file_and_line(sample, make, message, hint):
    with pytest.raises(axon.DeclarationError) as raised:
        await open_app(sample, agents=[make()]).run("A", "Go.")
    text = str(raised.value)
    assert f"{__file__}:{make.__code__.co_firstlineno}:" in text
    assert message in text
    assert hint in text


class Basket(BaseModel):
    prices: list[Decimal]


async def test_a_rule_may_be_a_function_of_the_python_arguments_and_the_context(sample):
    def buy(ctx: axon.Context[User], basket: Basket, note: str = "") -> None:
        sample.effects.append(basket.prices)

    async def is_large(ctx, basket):
        return sum(basket.prices) > {"u1": 10}[ctx.data.id]

    agent = axon.Agent("A", tools=[axon.Tool(buy, approve_when=is_large)])
    script = look('await buy({ prices: ["4", "6"] }); await buy({ prices: ["4", "7"] })')
    run = await open_app(sample, script, agents=[agent]).run("A", context=ANA)
    assert (sample.effects, run.questions[0].message) == (
        [[4, 6]],
        "buy needs an approval when `is_large` says so. Make this call?",
    )

    failed = await open_app(sample, script, agents=[agent]).run("A", context=User("user-7731"))
    assert "that rule failed" in failed.questions[0].message
    assert "user-7731" not in failed.questions[0].message


async def test_a_rule_that_returns_nothing_asks(sample):
    agent = axon.Agent("A", tools=[axon.Tool(pay, approve_when=lambda amount: None)])
    assert (await open_app(sample, look("await pay(1, 5)"), agents=[agent]).run("A")).stuck_on == "approval"


async def test_a_run_whose_rule_function_is_gone_asks_about_every_call(sample):
    agent = axon.Agent("A", tools=[axon.Tool(pay, approve_when=lambda amount: amount > 100)])
    run = await open_app(sample, look("await pay(1, 500); await pay(2, 5)"), agents=[agent]).run("A")
    later = await open_app(sample, agents=[axon.Agent("A", tools=[pay])]).review(run.id, approve=True)
    assert later.questions[0].named_arguments == {"order": 2, "amount": 5}


async def test_a_parked_run_keeps_the_declarations_that_it_started_with(sample):
    def desk(goal, limit, *replies):
        tool = axon.Tool(refund_tool(sample), approve_when=f"amount > {limit}")
        return open_app(sample, *replies, agents=[axon.Agent("A", goal=goal, tools=[tool])])

    run = await desk("Old goal.", 100, look('await refund(1, "200")')).run("A", context=ANA)
    later = await desk("New goal.", 900, look('await refund(2, "300")')).review(run.id, approve=True)
    assert (later.stuck_on, "Old goal." in sample.last_told) == ("approval", True)


async def test_a_line_that_moves_is_no_new_version(sample):
    first = await open_app(sample, agents=[axon.Agent("A")]).project.declarations()
    second = await open_app(sample, agents=[axon.Agent("A")]).project.declarations()
    assert first.digest == second.digest
    assert __file__ not in str(first.stored)


def test_mypy_knows_the_output_type(tmp_path):
    (tmp_path / "shop.py").write_text(
        inspect.cleandoc("""
        from dataclasses import dataclass
        import axon

        @dataclass
        class Reply:
            text: str

        def refund(ctx: axon.Context[Reply], order: int) -> str:
            return ctx.data.text

        support = axon.Agent("Support", tools=[axon.Tool(refund, once=["order"])], output=Reply, max_cost=0.5)
        app = axon.Axon(agents=[support])

        async def main() -> None:
            reveal_type((await app.run(support, "Hi", context=Reply(""))).result())
            reveal_type((await app.run(axon.Agent("Chat"), "Hi")).result())
            reveal_type((await app.run("Support", "Hi", output=list[int])).output)
            reveal_type((await app.run("Support", "Hi")).output)
            reveal_type(app.stream("Hi", agent=support).run.result())
            axon.Agent("A", strategy="reflection")
        """)
    )
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "shop.py"]
    lines = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout.splitlines()
    revealed = [line.split('"')[1].replace("builtins.", "") for line in lines if "Revealed type" in line]
    assert revealed == ["shop.Reply", "str", "list[int]", "Any", "shop.Reply"]
    assert {line.split(":")[1] for line in lines if ": error:" in line} == {"20"}


BANK = """
def refund(order: int, amount: int) -> int:
    return amount

class Till:
    def refund(self, order: int, amount: int) -> int:
        return amount

till = Till()
"""


@pytest.fixture(params=["bank.refund", "till.refund"])
def imported(sample, request, monkeypatch):
    """The name of a function in a tool file, and the copy that an application gets by importing that file."""
    sample.write("src/tools/bank.py", BANK)
    spec = importlib.util.spec_from_file_location("the_bank", sample.root / "src/tools/bank.py")
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, "the_bank", module)
    spec.loader.exec_module(module)
    return request.param, {"bank.refund": module.refund, "till.refund": module.till.refund}[request.param]


async def test_a_function_that_is_imported_from_a_tool_file_keeps_its_rules(sample, imported):
    name, function = imported
    sample.declare(f'tool Refund {{ source: "{name}" approve_when: amount > 100 }}')
    app = open_app(sample, look("await refund(7, 900)"), agents=[axon.Agent("A", tools=[function])])
    assert (await app.run("A")).stuck_on == "approval"


async def test_a_function_that_is_imported_from_a_tool_file_keeps_its_keys(sample, imported):
    name, function = imported
    sample.declare(f'tool Refund {{ source: "{name}" once: [order] }}')
    await open_app(sample, look(f"await {name}(7, 5)"), "Done.").request("Go.", tools=[function])
    await open_app(sample, look("await refund(7, 6)"), "Done.", agents=[axon.Agent("A", tools=[function])]).run("A")
    assert "was called for this one with other arguments" in sample.last_told


async def test_a_request_takes_only_the_projects_own_functions_and_tools(sample):
    def orders_of(customer):
        def orders() -> str:
            return customer

        return orders

    of_ana = axon.Tool(orders_of("ana"), name="Orders")
    app = open_app(sample, answer("const result = await Orders()"), tools=[of_ana])
    for other in (orders_of("ben"), axon.Tool(of_ana.source, risk="destructive")):
        with pytest.raises(axon.UnknownName, match="not one of the project's"):
            await app.request("Go.", tools=[other])
    assert await app.request("Go.", tools=[of_ana]) == "ana"
