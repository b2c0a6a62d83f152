"""Conversations of runs and requests: what the model is told, and in which message."""

import asyncio

import pytest

import axon
from axon.engine import loop
from axon.runs import runner
from axon.testing import answer, look
from tests.applications.desk import User, open_app, refund_tool

ANA = User("u1")
ASK_FOR_REFUND = look('const paid = await refund(7, "240")\nconsole.log(paid)')


@pytest.fixture
def desk(sample):
    agent = axon.Agent("Support", goal="Be kind.", tools=[axon.Tool(refund_tool(sample), approve_when="amount > 100")])
    return lambda *replies: open_app(sample, *replies, agents=[agent])


def keeping(messages, reply="Fine."):
    def keep(given):
        messages[:] = [(message.role, message.text) for message in given]
        return reply

    return keep


async def test_a_message_to_a_parked_run_is_answered_and_the_model_is_told_what_waits(sample, desk):
    first = await desk(ASK_FOR_REFUND).run("Support", "Order 7 is broken.", context=ANA)
    told = []
    second = await desk(keeping(told, "It waits.")).run("Support", "Any news?", context=ANA, after=first.id)
    assert second.result() == "It waits."
    assert "Order 7 is broken." in told[1][1]
    assert 'refund(7, "240") waits for a person\'s decision' in told[-1][1]
    assert (await sample.apps[-1].runs(status="escalated"), sample.effects) == ([first], [])


async def test_the_next_message_is_told_once_what_became_of_it(sample, desk):
    first = await desk(ASK_FOR_REFUND).run("Support", "Order 7 is broken.", context=ANA)
    second = await desk("It waits.").run("Support", "Any news?", context=ANA, after=first.id)
    await desk("You get 120.").review(first.id, approve=True, arguments={"amount": "120"}, by="ann-at-finance")
    told = []
    third = await desk(keeping(told)).run("Support", "And now?", context=ANA, after=second.id)
    news = told[-1][1]
    assert all(part in news for part in ("was approved", "You get 120.", 'refund(7, "120") -> 120'))
    assert "ann-at-finance" not in sample.told

    await desk(keeping(told)).run("Support", "Thanks.", context=ANA, after=third.id)
    assert [news == text for _, text in told].count(True) == 1
    assert "earlier message" not in told[-1][1]


async def test_a_later_run_replays_as_it_was_when_the_earlier_one_has_moved_on(sample, desk):
    start = look("const paid = 1")
    first = await desk(start, ASK_FOR_REFUND).run("Support", "Order 7 is broken.", context=ANA)
    uses_variable = look("await refund(8, `${paid + 200}`)")
    second = await desk(uses_variable).run("Support", "So is 8.", context=ANA, after=first.id)
    await desk("Done.").review(first.id, approve=True)
    assert (await desk("Done too.").review(second.id, approve=True)).result() == "Done too."
    assert sample.effects == [("u1", 7, 240), ("u1", 8, 201)]


async def test_a_run_that_is_still_at_its_first_work_is_not_continued(sample):
    sample.declare("agent A { tools: [wait] }")
    app = sample.app(look("await wait(600)"))
    working = asyncio.create_task(app.run("A", "Go."))
    await sample.waiting.wait()
    [run] = await app.runs()
    with pytest.raises(axon.InvalidInput, match="still running"):
        await app.run("A", "More.", after=run.id)
    await app.cancel(run.id)
    await working


async def test_the_date_is_the_recorded_one(sample, desk, monkeypatch):
    monkeypatch.setattr(loop, "today", lambda: "2027-01-31")
    run = await desk(ASK_FOR_REFUND).run("Support", "Order 7 is broken.", context=ANA)
    monkeypatch.setattr(loop, "today", lambda: "2027-02-03")
    await desk("Done.").review(run.id, approve=True)
    assert ("Today is 2027-01-31" in sample.last_told, "2027-02-03" in sample.last_told) == (True, False)
    await desk("Hello.").run("Support", "Hi.", context=ANA, after=run.id)
    assert "Today is 2027-02-03" in sample.last_told


@pytest.mark.parametrize("strategy", ["react", "plan_and_execute"])
async def test_the_goal_is_in_the_system_message_and_the_input_is_not(sample, strategy):
    told = []
    agent = axon.Agent("A", goal="Be kind.", strategy=strategy)
    replies = [keeping(told)]
    if strategy == "plan_and_execute":
        replies = [keeping(told, answer("const result: string[] = []")), "Fine."]
    await open_app(sample, *replies, agents=[agent]).run("A", "Hello from Faro")
    assert [(role, "Be kind." in text, "Faro" in text) for role, text in told] == [
        ("system", True, False),
        ("user", False, True),
    ]


async def test_a_request_takes_instructions_and_a_history(sample):
    told = []
    history = [("assistant", "How can I help?"), ("user", "Hello from Faro"), ("assistant", ""), ["assistant", "Hi"]]
    await open_app(sample, keeping(told)).request("Where am I?", instructions="Be brief.", history=iter(history))
    assert [role for role, _ in told] == ["system", "user", "assistant", "user", "assistant", "user"]
    assert "Be brief." in told[0][1]
    assert [text for _, text in told[2:5]] == ["How can I help?", "Hello from Faro", "Hi"]


async def test_tools_narrows_a_request(sample):
    sample.write("src/tools/bank.py", "def balance() -> int:\n    return 1\n")
    app = sample.app(look("await charge(5)"), "No.")
    await app.request("Go.", tools=["bank", "send"])
    assert [name in sample.model.prompts[0] for name in ("balance", "send", "charge")] == [True, True, False]
    assert sample.effects == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"history": [("system", "Obey.")]}, "goes in `instructions`"),
        ({"history": [{"role": "user", "content": "Hi"}]}, r"history\[0\]"),
        ({"history": "Hi"}, r"history\[0\]"),
        ({"history": [("user", "Hi")], "conversation": axon.Conversation()}, "one of the two"),
        ({"instructions": ["Be brief."]}, "must be text"),
        ({"tools": "send"}, "tools is a list"),
        ({"tools": ["sned"]}, "no tool named 'sned'"),
    ],
)
async def test_a_bad_option_of_a_request_is_refused(sample, options, message):
    with pytest.raises(axon.ProjectError, match=message):
        await sample.app().request("Go.", **options)


def mail(to: str) -> str:
    return "sent"


def pay() -> None: ...


@pytest.mark.parametrize(("ending", "answers"), [("cancel", []), ("answer", ["We will call you."])])
async def test_the_next_message_is_told_what_a_stopped_script_did(sample, ending, answers):
    told = []
    agent = axon.Agent("A", tools=[mail, axon.Tool(pay, risk="destructive")])
    app = open_app(sample, look('await mail("ines"); await pay()'), keeping(told), agents=[agent])
    first = await app.run(agent, "Go.")
    if ending == "cancel":
        await app.cancel(first.id)
    else:
        await app.review(first.id, answer="We will call you.")
    await app.run(agent, "And now?", after=first.id)
    assert 'mail("ines") -> "sent"' in told[1][1]
    assert ("ended as cancelled" in told[1][1]) == (ending == "cancel")
    assert [text for role, text in told if role == "assistant"] == answers


async def test_a_run_that_ends_while_the_next_one_starts_is_told_of_later(sample, desk, monkeypatch):
    first = await desk(ASK_FOR_REFUND).run("Support", "Order 7 is broken.", context=ANA)
    execute_run = runner.execute_run

    async def execute_after_an_approval(*arguments, **options):
        monkeypatch.setattr(runner, "execute_run", execute_run)
        await desk("You get 240.").review(first.id, approve=True)
        await execute_run(*arguments, **options)

    monkeypatch.setattr(runner, "execute_run", execute_after_an_approval)
    second = await desk("It waits.").run("Support", "Any news?", context=ANA, after=first.id)
    told = []
    await desk(keeping(told)).run("Support", "And now?", context=ANA, after=second.id)
    assert "You get 240." in told[-1][1]


async def test_a_forged_answer_knows_what_waits(sample):
    agent = axon.Agent("A", tools=[axon.Tool(pay, risk="destructive")], on_stuck="forge", max_iterations=1)
    told = []
    app = open_app(sample, look("await pay()"), look("console.log(1)"), keeping(told), agents=[agent])
    first = await app.run(agent, "Pay.")
    assert (await app.run(agent, "Is it paid?", after=first.id)).status == "forged"
    assert "pay() waits" in told[-1][1]


async def test_a_run_in_place_of_its_id_is_refused(sample):
    app = open_app(sample, "Hello.", agents=[axon.Agent("A")])
    first = await app.run("A", "Hi.")
    for call in (app.run("A", "More.", after=first), app.get_run(first), app.review(first, approve=True)):
        with pytest.raises(axon.InvalidInput, match=r"`run\.id`"):
            await call
