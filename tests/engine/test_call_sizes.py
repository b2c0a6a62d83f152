"""The cap on a call's output, the count of its input, and what follows a bill above its reservation."""

from decimal import Decimal

import pytest

import axon
from axon.events import Stalled
from axon.models import Completion, ProviderFault, Tokens
from axon.testing import answer, look
from tests.provider import failure

ANSWER = answer("const result = 42")


class Reasoner(axon.Model):
    """A model that needs `needs` tokens of output for each reply, and bills a token for four bytes of input."""

    name = "scripted"

    def __init__(self, needs=50, replies=(), bill=None, **attributes):
        vars(self).update(attributes)
        self.needs = needs
        self.replies = list(replies)
        self.bill = bill
        self.caps = []

    def tokens_in(self, messages):
        return sum(len(message.text) for message in messages) // 4

    async def complete(self, messages, *, max_output, repair, on_text):
        self.caps.append(max_output)
        read = self.tokens_in(messages)
        if self.window and read + (max_output or 0) > self.window:
            raise ProviderFault("Too high.", transient=True, billed="nothing", output_limit=self.window - read)
        if max_output and max_output < self.needs:
            return Completion("", cut_off=True, tokens=Tokens(read, max_output))
        reply = self.replies.pop(0) if self.replies else ANSWER
        if isinstance(reply, Completion):
            return reply
        return Completion(reply, cut_off=False, tokens=self.bill or Tokens(read, self.needs))


class CountingReasoner(Reasoner):
    counts = 0

    async def count_input(self, messages):
        self.counts += 1
        return self.tokens_in(messages)


def open_app(sample, model):
    sample.apps.append(axon.Axon(sample.root, model=model, tools=sample.tools()))
    return sample.apps[-1]


# The cap


async def test_the_cap_grows_after_a_cut_off_at_no_iteration_and_stays_grown(sample):
    model = Reasoner(needs=12_000)
    app = open_app(sample, model)
    for _ in range(2):
        assert await app.request("Sum.", output=int, max_cost=100, max_iterations=1, retries=0) == 42
    assert model.caps == [8192, 32_768, 32_768]


@pytest.mark.parametrize(
    ("attributes", "cap"),
    [
        ({"reasons": True}, 32_768),
        ({"reasons": True, "max_output": 16_000}, 16_000),
        ({"thinking_budget": 40_000}, 48_192),
        ({"max_output": 500}, 500),
    ],
)
async def test_the_first_cap_follows_what_is_known_of_the_model(sample, attributes, cap):
    model = Reasoner(**attributes)
    await open_app(sample, model).request("Sum.", output=int, max_tokens=10**6)
    assert model.caps == [cap]


async def test_the_cap_never_grows_past_the_models_limit_and_the_error_names_that(sample):
    model = Reasoner(needs=20_000, max_output=16_000)
    with pytest.raises(axon.OutputError, match="max_output"):
        await open_app(sample, model).request("Sum.", output=int, max_tokens=10**6, retries=0)
    assert model.caps == [8192, 16_000]


async def test_a_grown_cap_stays_within_the_budget(sample):
    model = Reasoner(needs=30_000)
    with pytest.raises(axon.BudgetExhausted):
        await open_app(sample, model).request("Sum.", output=int, max_tokens=32_000)
    assert len(model.caps) == 2
    assert sum(model.caps) < 32_000


async def test_a_cut_off_far_below_the_cap_is_not_tried_again_with_a_higher_one(sample):
    model = Reasoner(replies=[Completion("<script>", cut_off=True, tokens=Tokens(400, 100))])
    assert await open_app(sample, model).request("Sum.", output=int, max_tokens=10**6) == 42
    assert model.caps == [8192, 8192]


async def test_a_budget_with_no_room_for_the_thinking_budget_makes_no_call(sample):
    model = Reasoner(thinking_budget=10_000)
    with pytest.raises(axon.BudgetExhausted, match="at least 10,032 of output"):
        await open_app(sample, model).request("Sum.", output=int, max_tokens=9000)
    assert not model.caps


@pytest.mark.parametrize(("window", "words"), [(8192, 1), (16_384, 7000), (16_384, 11_000)])
async def test_the_cap_fits_the_window_at_the_first_call(sample, window, words):
    model = Reasoner(window=window)
    assert await open_app(sample, model).request("Sum." + " word" * words, output=int, max_tokens=10**6) == 42
    assert len(model.caps) == 1


async def test_a_server_that_refuses_the_cap_gets_the_one_that_it_names(sample, monkeypatch):
    refusal = (
        "This model's maximum context length is 8192 tokens. However, you requested 8692 tokens "
        "(500 in the messages, 8192 in the completion). Please reduce the length of the messages or completion."
    )
    sample.serve(failure(400, refusal), ANSWER)
    for name, value in sample.provider.env.items():
        monkeypatch.setenv(name, value)
    assert await open_app(sample, None).request("Sum.", output=int, max_tokens=10**6) == 42
    assert sample.provider.requests[1]["max_tokens"] <= 8192 - 500


async def test_one_gateway_timeout_does_not_use_up_a_small_budget(sample, monkeypatch):
    sample.serve(failure(504, "timeout", {"Retry-After": "0"}), ANSWER)
    for name, value in sample.provider.env.items():
        monkeypatch.setenv(name, value)
    assert await axon.Axon(sample.root).request("Sum.", output=int, max_tokens=8000) == 42


# The input


async def test_a_prompt_whose_bytes_do_not_fit_is_counted_and_no_other(sample):
    model = CountingReasoner()
    app = open_app(sample, model)
    await app.request("Sum.", output=int, max_tokens=32_000)
    await app.request("word " * 8000, output=int)
    assert model.counts == 0
    assert await app.request("word " * 8000, output=int, max_tokens=32_000) == 42
    assert model.counts == 1


async def test_a_prompt_whose_bytes_do_not_fit_a_spending_limit_is_counted(sample):
    sample.write("axon.toml", "[prices.scripted]\ninput = 10\noutput = 10\n[spending]\ndaily = 0.3")
    assert await open_app(sample, CountingReasoner()).request("word " * 8000, output=int) == 42


async def test_a_prompt_that_cannot_be_counted_is_refused_with_the_room_that_it_needs(sample):
    sample.declare("agent A { max_tokens: 32000  on_stuck: hibernate  return: Int }")
    app = open_app(sample, Reasoner())
    run = await app.run("A", "word " * 8000)
    assert (run.status, run.usage.tokens) == ("hibernated", 0)
    assert "has 32,000 left, and the next call needs room for 4" in run.error
    assert (await app.resume(run.id, max_tokens=50_000)).result() == 42


async def test_a_conversation_is_compacted_to_the_limit_on_input(sample):
    sizes = []

    class Measuring(Reasoner):
        def tokens_in(self, messages):
            sizes.append(super().tokens_in(messages))
            return sizes[-1]

    looks = [look(f'console.log("{number} ".repeat(3000))') for number in range(10)]
    model = Measuring(replies=looks, window=400_000, max_input=8000)
    assert await open_app(sample, model).request("Sum.", output=int) == 42
    assert max(sizes) < 8000


@pytest.mark.parametrize("budget", ["max_tokens", "max_cost"])
@pytest.mark.parametrize("tokens", [10, 2500], ids=["refused", "cut off"])
async def test_a_stall_says_what_budget_is_enough_for_the_next_call(sample, budget, tokens):
    sample.write("axon.toml", "[prices.scripted]\ninput = 1000000\noutput = 1000000")  # A token costs 1.
    sample.declare(f"agent A {{ return: Int  {budget}: {tokens} }}")
    model = Reasoner(needs=2000)
    app = open_app(sample, model)
    run = await app.run("A", "Sum.")
    [stall] = await sample.events(run, Stalled)
    assert (stall.reason, bool(model.caps)) == (budget, tokens > 10)
    assert (await app.review(run.id, guide="Be brief.", **{budget: int(Decimal(stall.enough))})).result() == 42


# The bill


@pytest.mark.parametrize(
    ("budget", "bill", "words"),
    [
        ("max_tokens: 500000", Tokens(400, 40_000), "billed 40,400 tokens"),
        ("max_cost: 50", Tokens(400, 20, dollars=Decimal(3)), "billed 3 for"),
    ],
)
async def test_a_bill_above_its_reservation_stalls_and_a_resume_keeps_the_reply(sample, budget, bill, words):
    sample.declare(f"agent A {{ tools: [charge]  return: Int  {budget} }}")
    model = Reasoner(replies=[answer("const result = await charge(5)")], bill=bill)
    app = open_app(sample, model)
    run = await app.run("A", "Pay.")
    assert (run.status, run.stuck_on, sample.effects) == ("escalated", budget.partition(":")[0], [])
    assert words in run.questions[0].message
    assert words in (await sample.events(run, Stalled))[0].detail
    assert (await app.review(run.id, approve=True)).result() == 1
    assert len(model.caps) == 1


@pytest.mark.parametrize("policy", ["retry", "forge"])
async def test_no_policy_calls_again_after_a_bill_above_its_reservation(sample, policy):
    sample.declare(f"agent A {{ max_tokens: 60000  on_stuck: {policy} }}")
    run = await open_app(sample, Reasoner(bill=Tokens(400, 40_000))).run("A", "Sum.")
    assert (run.status, run.usage.tokens, "billed 40,400" in run.error) == ("exhausted", 40_400, True)


async def test_a_stated_cost_counts_towards_a_spending_limit_though_the_price_is_zero(sample):
    sample.write("axon.toml", "[prices.scripted]\ninput = 0\noutput = 0\n[spending]\ndaily = 1")
    model = Reasoner(bill=Tokens(400, 20, dollars=Decimal(2)))
    app = open_app(sample, model)
    for words in ("billed 2 for", "has 0 left"):
        with pytest.raises(axon.BudgetExhausted, match=words):
            await app.request("Sum.", output=int)
    assert len(model.caps) == 1


async def test_a_request_raises_for_a_bill_above_its_reservation_and_only_under_a_budget(sample):
    app = open_app(sample, Reasoner(bill=Tokens(400, 40_000)))
    with pytest.raises(axon.BudgetExhausted, match="billed 40,400 tokens"):
        await app.request("Sum.", output=int, max_tokens=5000)
    assert await app.request("Sum.", output=int) == 42


async def test_a_model_whose_cap_leaves_out_reasoning_takes_no_budget_of_tokens_or_money(sample):
    sample.declare("agent A { max_cost: 1 }")
    model = Reasoner(cap_covers_reasoning=False)
    app = open_app(sample, model)
    for work in (app.run("A", "Sum."), app.request("Sum.", max_tokens=5000)):
        with pytest.raises(axon.ConfigError, match="reasoning"):
            await work
    assert not model.caps
    assert await app.request("Sum.", output=int, max_time=60) == 42


@pytest.mark.parametrize(
    ("currency", "bill", "cost"),
    [
        ("USD", Tokens(1000, 0, dollars=Decimal(7)), "7"),
        ("EUR", Tokens(1000, 0, dollars=Decimal(7)), "1"),
        ("USD", Tokens(1000, 0, rate_factor=Decimal(2)), "2"),
        ("USD", Tokens(1000, 0, rate_factor=Decimal("0.5")), "1"),
    ],
)
async def test_own_rates_give_way_to_a_stated_cost_in_their_currency_and_get_no_discount(sample, currency, bill, cost):
    sample.write("axon.toml", f'currency = "{currency}"\n[prices.scripted]\ninput = 1000\noutput = 1000')
    sample.declare("agent A { return: Int }")
    assert (await open_app(sample, Reasoner(bill=bill)).run("A", "Sum.")).usage.cost == Decimal(cost)


async def test_a_native_tool_call_is_sent_back_and_its_text_is_no_answer(sample):
    call = Completion("Let me check the notes.", cut_off=False, tokens=Tokens(400, 20), called_tool=True)
    events = []
    assert await open_app(sample, Reasoner(replies=[call, "Maria."])).request("Who?", watch=events.append) == "Maria."
    assert any("<script>" in line for event in events for line in getattr(event, "diagnostics", ()))


async def test_a_model_that_copies_its_own_last_reply_finds_no_note_of_ours_there(sample):
    class Copying(Reasoner):
        async def complete(self, messages, **options):
            if own := [message.text for message in messages if message.role == "assistant"]:
                return Completion(own[-1], cut_off=False, tokens=None)
            return await super().complete(messages, **options)

    cut_off = Completion("Mar", cut_off=True, tokens=Tokens(400, 20))
    app = open_app(sample, Copying(replies=[cut_off, cut_off, "Maria."]))
    conversation = axon.Conversation()
    with pytest.raises(axon.OutputError):
        await app.request("Who?", conversation=conversation, retries=0)
    assert await app.request("Who?", conversation=conversation) == "Maria."
