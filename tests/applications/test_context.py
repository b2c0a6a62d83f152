"""The caller's context: tools get it, and the model, the chain and other callers never do."""

import contextvars
import json
from dataclasses import dataclass
from datetime import date

import pytest
from pydantic import BaseModel, Field, SecretStr

import axon
from axon.testing import answer, look
from tests.applications.desk import User, open_app, refund_tool

ANA = User("user-7731")
REFUND = answer('const result = await refund(7, "240")')


def support(sample, **fields):
    return axon.Agent("Support", tools=[axon.Tool(refund_tool(sample), **fields)], output=int)


async def test_a_tool_gets_the_context_in_any_parameter_and_the_model_sees_none(sample):
    seen = []

    def first(ctx: axon.Context[User], a: int) -> None:
        seen.append((ctx, a))

    async def middle(a: int, who: "axon.Context[User]", b: int = 2, *rest: int) -> None:
        seen.append((who, a, b, rest))

    def keyword(a: int, *, ctx: axon.Context | None = None, b: int = 0) -> None:
        seen.append((ctx, a, b))

    script = look("await first(1); await middle(1, 2, 3); await keyword(1, { b: 2 })")
    app = open_app(sample, script, "Done.", agents=[axon.Agent("A", tools=[first, middle, keyword])])
    run = await app.run("A", "Go.", context=ANA, tenant="acme", session="s")
    typed = axon.Context(ANA, "acme", "s", run.id)
    assert seen == [(typed, 1), (typed, 1, 2, (3,)), (axon.Context({"id": ANA.id}, "acme", "s", run.id), 1, 2)]
    assert not any(word in sample.told for word in (ANA.id, "ctx", "who", "User"))
    assert ANA.id not in json.dumps([row.as_json() for row in await app.audit(run.id)])


async def test_a_script_cannot_make_up_a_context(sample):
    @dataclass
    class Order:
        by: axon.Context[User]

    def place(order: Order) -> None: ...

    with pytest.raises(axon.ToolDefinitionError, match="whole annotation"):
        await open_app(sample, tools=[place]).request("Go.")


async def test_an_approved_call_runs_as_the_caller_and_sees_no_variable_of_the_reviewer(sample):
    signed_in = contextvars.ContextVar("signed_in", default=None)
    seen, watched = [], set()

    def pay(ctx: axon.Context[User], amount: int) -> None:
        seen.append((ctx.data, signed_in.get()))

    agent = axon.Agent("A", tools=[axon.Tool(pay, approve_when="amount > 100")])
    signed_in.set("customer")
    run = await open_app(sample, look("await pay(5); await pay(900)"), agents=[agent]).run("A", "Go.", context=ANA)
    signed_in.set("reviewer")
    later = open_app(sample, "Done.", agents=[agent])
    await later.review(run.id, approve=True, watch=lambda event: watched.add(signed_in.get()))
    assert seen == [(ANA, "customer"), (ANA, None)]
    assert watched == {"reviewer"}


async def test_children_get_the_context(sample):
    sample.declare('flow Settle() -> Int { step Ask { Support("Refund 7.") }  return Ask.output }')
    run = await open_app(sample, REFUND, agents=[support(sample)]).run("Settle", context=ANA)
    assert (run.result(), sample.effects) == (240, [(ANA.id, 7, 240)])


async def test_a_request_takes_a_context(sample):
    app = open_app(sample, REFUND, tools=[refund_tool(sample)])
    assert await app.request("Refund 7.", output=int, context={"id": "u1"}) == 240
    assert sample.effects == [("u1", 7, 240)]


async def test_the_context_is_deleted_with_its_run(sample):
    app = open_app(sample, REFUND, agents=[support(sample, risk="destructive", once=["order"])])
    run = await app.run("Support", "Refund 7.", context=ANA)
    assert ANA.id in sample.stored
    await app.review(run.id, approve=True)
    await app.prune(run.id)
    assert ANA.id not in sample.stored


class Session(BaseModel):
    id: str
    token: SecretStr


class Excluding(BaseModel):
    id: str
    role: str = Field("admin", exclude=True)


@pytest.mark.parametrize(
    ("context", "message"),
    [
        (None, "`refund` needs the caller's context"),
        ({"name": "Ana"}, "does not fit the tool `refund`: context.id: Field required"),
        ({"id": 7}, "context.id: Input should be a valid string"),
        ("user-1", "does not fit the tool `refund`"),
        (object(), "must be JSON"),
        ({"id": float("nan")}, "NaN"),
        (Session(id="u1", token="hunter2"), "a field of this one is lost"),
        (Excluding(id="u1", role="guest"), "a field of this one is lost"),
    ],
)
async def test_a_missing_or_misshapen_context_is_refused_before_any_model_call(sample, context, message):
    app = open_app(sample, tools=[refund_tool(sample)], agents=[axon.Agent("Support", tools=["refund"])])
    with pytest.raises(axon.InvalidInput, match=message):
        await app.run("Support", "Refund 7.", context=context)
    with pytest.raises(axon.InvalidInput, match=message):
        await app.request("Refund 7.", context=context)
    assert (sample.calls, await app.runs()) == (0, [])


class Member(BaseModel):
    member_id: str = Field(serialization_alias="memberId")
    since: date


async def test_a_model_comes_back_equal(sample):
    def whoami(ctx: axon.Context[Member]) -> bool:
        return ctx.data == member

    member = Member(member_id="m1", since=date(2020, 1, 2))
    app = open_app(sample, answer("const result = await whoami()"), tools=[whoami])
    assert await app.request("Go.", output=bool, context=member)


async def test_a_run_whose_context_no_longer_fits_stays_parked(sample):
    run = await open_app(sample, REFUND, agents=[support(sample, risk="destructive")]).run("Support", context=ANA)

    def refund(ctx: axon.Context[Member], order: int, amount: str) -> int: ...

    later = open_app(sample, agents=[axon.Agent("Support", tools=[refund], output=int)])
    with pytest.raises(axon.InvalidInput, match="does not fit"):
        await later.review(run.id, approve=True)
    assert [each.status for each in await later.runs()] == ["escalated"]


@pytest.mark.parametrize("amount", ["240", "5"])
async def test_a_key_tells_another_caller_nothing_of_its_call(sample, amount):
    agent = support(sample, once=["order"])
    await open_app(sample, REFUND, agents=[agent]).run("Support", context=ANA)
    tries = look(f'console.log(await refund(7, "{amount}").then(() => "GOT IT", (error) => error.message))')
    await open_app(sample, tries, answer("const result = 0"), agents=[agent]).run("Support", context=User("u2"))
    observation = sample.last_told.rpartition("<observation>")[2]
    assert "this one is used up" in observation
    assert "240" not in observation

    again = await open_app(sample, REFUND, agents=[agent]).run("Support", context=ANA)
    assert (again.result(), sample.effects) == (240, [(ANA.id, 7, 240)])
