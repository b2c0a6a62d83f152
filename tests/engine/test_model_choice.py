"""Named models, a model for each agent, step and question, and fallbacks, against providers that speak HTTP."""

import socket
from decimal import Decimal

import httpx2
import pytest

import axon
from axon.engine import attempts
from axon.events import Asked, Text
from axon.models import Completion, Tokens
from axon.testing import ScriptedModel, answer, look
from tests.provider import Provider, failure

ONE = answer("const result = 1")
DOWN = failure(503, "down")
ASKS = answer('const result = await ask<number>("How many?", "three")')


@pytest.fixture
def serve(sample, monkeypatch):
    """Adds a named model with a server of its own to axon.toml. The first is the project's default."""
    monkeypatch.setattr(attempts, "FIRST_WAIT", 0.001)
    lines = []

    def serve(name, *replies, settings="", price=1, url=None):
        provider = sample.stack.enter_context(Provider(replies, repeat=True))
        if not lines:
            lines.append(f'model = "{name}"')
        lines.append(f'[models.{name}]\nmodel = "openai:{name}"\nbase_url = "{url or provider.url}/v1"\n{settings}')
        if price:
            lines.append(f"[prices.{name}]\ninput = {price}\noutput = {price}")
        sample.write("axon.toml", "\n".join(lines))
        return provider

    return serve


def open_app(sample, **options):
    sample.apps.append(axon.Axon(sample.root, tools=sample.tools(), **options))
    return sample.apps[-1]


async def models_asked(sample, run):
    return [event.model.removeprefix("openai:") for event in await sample.events(run, Asked)]


class Fixed(axon.Model):
    """A user's own model, written as the manual says."""

    name = "fixed"

    async def complete(self, messages, *, max_output, repair, on_text):
        return Completion(ONE, cut_off=False, tokens=Tokens(100, 20))


# Choosing


async def test_an_agent_and_its_questions_have_their_own_models_and_one_bill(sample, serve):
    serve("usual")
    strong = serve("strong", ASKS, price=10)
    cheap = serve("cheap", answer("const result = 3"))
    sample.declare("agent A { model: strong  ask_model: cheap  return: Int  max_cost: 1 }")
    run = await open_app(sample).run("A", "Count.")
    assert (run.result(), await models_asked(sample, run)) == (3, ["strong", "cheap"])
    assert run.usage.tokens == strong.billed + cheap.billed
    assert run.usage.cost == Decimal(strong.billed * 10 + cheap.billed) / 10**6


async def test_a_question_goes_to_its_agents_model_but_a_child_to_the_default(sample, serve):
    serve("usual", "Done.")
    serve("strong", answer('await Child("go"); const result = await ask<number>("How many?", "")'), ONE)
    sample.declare("agent A { model: strong  tools: [Child]  return: Int }\nagent Child { }")
    run = await open_app(sample).run("A", "Count.")
    assert await models_asked(sample, run) == ["strong", "usual", "strong"]


async def test_a_shield_keeps_its_own_agents_judge_in_a_child(sample, serve):
    serve("usual", "Done.")
    serve("strong", answer('const result = await Child("go")'))
    judge = serve("judge", "0")
    sample.declare(
        "shield S { scan: [toxicity] }\n"
        "agent A { model: strong  ask_model: judge  shield: S  tools: [Child]  return: String }\n"
        "agent Child { ask_model: usual }"
    )
    run = await open_app(sample).run("A", "Greet.")
    asked = await sample.events(run, Asked)
    assert run.result() == "Done."
    assert {event.model for event in asked if event.at.name == "judge"} == {"openai:judge"}
    assert len(judge.prompts) == len(asked) - 2


async def test_each_step_of_a_flow_has_its_model(sample, serve, monkeypatch):
    usual = serve("usual", "a")
    serve("cheap", "b")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{usual.url}/v1")
    steps = 'step A { ask: "a" }\nstep B { model: cheap\nask: "b" }\nstep C { ask: "c"  model: "openai:quoted" }'
    sample.declare(f"flow F() -> String {{\n{steps}\nreturn B.output }}")
    run = await open_app(sample).run("F")
    assert (run.result(), await models_asked(sample, run)) == ("b", ["usual", "cheap", "quoted"])


async def test_axon_model_is_the_default_and_an_agent_or_a_request_overrules_it(sample, serve, monkeypatch):
    for name in ("usual", "strong", "cheap"):
        serve(name, name)
    monkeypatch.setenv("AXON_MODEL", "cheap")
    sample.declare("agent Plain { }\nagent Choosy { model: strong }")
    app = open_app(sample)
    assert [(await app.run(name, "Hi.")).result() for name in ("Plain", "Choosy")] == ["cheap", "strong"]
    assert [await app.request("Hi."), await app.request("Hi.", model="usual")] == ["cheap", "usual"]


async def test_a_scripted_model_answers_for_every_model_so_a_test_reaches_no_server(sample, serve):
    strong = serve("strong")
    sample.declare('agent A { model: strong  ask_model: "anthropic:other"  return: Int }')
    with ScriptedModel(ASKS, answer("const result = 3"), "Hello.") as model:
        app = open_app(sample, model=model)
        assert (await app.run("A", "Count.")).result() == 3
        assert await app.request("Hi.", model="strong") == "Hello."
    assert not strong.paths


async def test_a_users_own_model_has_a_name_a_price_and_can_be_a_fallback(sample, serve):
    serve("usual", DOWN, settings='fallback = ["mine"]\n[prices.mine]\ninput = 1\noutput = 5')
    sample.declare("agent A { return: Int  max_cost: 1 }")
    run = await open_app(sample, models={"mine": Fixed()}).run("A", "Count.")
    assert (run.result(), run.usage.cost) == (1, Decimal("0.0002"))


def test_what_is_not_a_model_is_refused(sample):
    with pytest.raises(axon.ConfigError, match=r"Subclass axon\.Model"):
        axon.Axon(sample.root, models={"mine": "openai:x"})


async def test_a_project_reads_its_keys_once_and_gives_each_server_only_its_own(sample, serve, monkeypatch):
    bare = serve("bare", "a")
    keyed = serve("keyed", "b", settings='api_key_env = "SPARE_KEY"')
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-openai")
    monkeypatch.setenv("SPARE_KEY", "first")
    app = open_app(sample)
    monkeypatch.setenv("SPARE_KEY", "second")
    await app.request("Hi.")
    await app.request("Hi.", model="keyed")
    assert "authorization" not in bare.headers[0]
    assert keyed.headers[0]["authorization"] == "Bearer first"


async def test_the_modules_functions_follow_a_corrected_key(sample, serve, monkeypatch):
    keyed = serve("keyed", "a", settings='api_key_env = "SPARE_KEY"')
    monkeypatch.chdir(sample.root)
    for key in ("first", "second"):
        monkeypatch.setenv("SPARE_KEY", key)
        await axon.request("Hi.")
    assert [headers["authorization"] for headers in keyed.headers] == ["Bearer first", "Bearer second"]


# Mistakes


@pytest.mark.parametrize(
    ("declaration", "words"),
    [
        ("agent A { model: stronk }", "did you mean `strong`"),
        ("agent A { ask_model: other }", r"add \[models.other\] to axon.toml"),
        ('agent A { model: "opneai:x" }', "did you mean `openai`"),
        ('agent A { model: "openai:" }', "name the model after the colon"),
        ("agent A { model: 5 }", "expected a model"),
        ('flow A() { step S { ask: "a"  model: stronk } }', "no model called `stronk`"),
        ('flow A() { step S { send("a")  model: strong } }', "either asks or makes one call"),
    ],
)
async def test_a_declaration_that_names_no_model_fails_its_check(sample, serve, declaration, words):
    serve("strong")
    sample.declare(declaration)
    with pytest.raises(axon.DeclarationError, match=words):
        await open_app(sample).run("A")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ('model = "stronk"\n[models.strong]\nmodel = "local:"', "Did you mean `strong`"),
        ('model = "a"\n[models.a]\nmodel = "openai:a"\nfallback = ["b"]', r"Add \[models.b\]"),
        ('[models.a]\nmodel = "openai:a"\nfallback = "b"', "must be a list"),
        ('[models.a]\nmodel = "openai:a"\nfallback = ["a"]', "itself as its fallback"),
        ('model = "a"\n[models.a]\nwindow = 5', "needs model ="),
        ('[models.a]\nmodel = "gpt"', "names a provider and a model"),
        ('[models.a]\nmodel = "openai:a"\napi_key = "sk-secret"', "must hold no key"),
        ('[models.a]\nmodel = "openai:a"\nbaseurl = "x"', "Did you mean `base_url`"),
        ('[models.a]\nmodel = "openai:a"\napi = "rest"', "'chat' or 'responses'"),
        ('[models.a]\nmodel = "openai:a"\n[models.a.options]\nwindow = 5', r"Put it under \[models.a\]"),
        ('model = "a"\nwindow = 5\n[models.a]\nmodel = "openai:a"', r"Put it in \[models.a\]"),
        ('model = "openai:a"\nfallback = ["b"]', r"in a table \[models.NAME\]"),
        ('model = "a"\n[models.a]\nmodel = "openai:a"\napi_key_env = "NOT_SET"', r"\[models.a\].*NOT_SET"),
        ('[models.a]\nmodel = "openai:a"\n[prices.A]\ninput = 1\noutput = 1', r"Write \[prices.a\]"),
        ('[models]\na = "openai:a"', "must be a table"),
        ('[models.gpt-4.1]\nmodel = "openai:a"', "needs quotes"),
        ("spending = 50", "must be a table"),
        ("[spending]\nweekly = 5", "daily, monthly, tenant_monthly"),
        ("[spending]\ndaily = -5", "greater than or equal to 0"),
    ],
)
async def test_a_mistake_in_the_settings_is_named_before_a_run_is_stored(sample, settings, words):
    sample.write("axon.toml", settings)
    sample.declare("agent A { }")
    with pytest.raises(axon.ConfigError, match=words) as raised:
        await open_app(sample).run("A", "Hi.")
    assert "sk-secret" not in str(raised.value)


async def test_an_empty_base_url_sends_nothing_to_another_server(sample, serve, monkeypatch):
    other = serve("other", "Done.")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{other.url}/v1")
    monkeypatch.setenv("SPARE_URL", " ")
    sample.write("axon.toml", 'model = "a"\n[models.a]\nmodel = "openai:a"\nbase_url = "${SPARE_URL}"')
    with pytest.raises(axon.ConfigError, match="`base_url` is empty"):
        await open_app(sample).request("Hi.")
    assert not other.paths


@pytest.mark.parametrize(
    "settings",
    [
        'model = "strnog"\n[models.strong]\nmodel = "local:"',
        '[models.a]\nmodel = "opnai:x"',
        '[models.a]\nmodel = "local:"\nfallback = ["sprae"]',
        '[models.a]\nmodel = "openai:a"\noptions = { n = 2 }',
    ],
)
def test_axon_check_finds_a_mistake_in_the_models(sample, settings):
    sample.write("axon.toml", settings)
    assert "model" in sample.command("check", status=2).stderr


@pytest.mark.parametrize(("outcome", "words"), [(ConnectionError("gone"), "ConnectionError: gone"), ("1", "not str")])
async def test_a_fault_in_a_users_own_model_fails_the_run_so_that_it_can_be_resumed(sample, outcome, words):
    class Faulty(Fixed):
        async def complete(self, messages, **options):
            if isinstance(outcome, Exception):
                raise outcome
            return outcome

    sample.declare("agent A { return: Int }")
    run = await open_app(sample, model=Faulty()).run("A", "Count.")
    assert words in run.error
    assert (await open_app(sample, model=Fixed()).resume(run.id)).result() == 1


async def test_only_the_models_under_a_cost_budget_need_a_price(sample, serve):
    serve("usual", "Done.", price=None)
    serve("priced", "Done.")
    serve("guarded", "Done.", settings='fallback = ["usual"]')
    sample.declare(
        "agent Outer { tools: [Inner] }\nagent Inner { model: priced  max_cost: 1 }\n"
        "agent Parent { model: priced  tools: [Outer]  max_cost: 1 }\nagent Guarded { model: guarded  max_cost: 1 }"
    )
    app = open_app(sample)
    assert (await app.run("Outer", "Hi.")).status == "done"
    for name in ("Parent", "Guarded"):
        with pytest.raises(axon.ConfigError, match="none is known for openai:usual"):
            await app.run(name, "Hi.")


# Fallbacks


async def test_a_fallback_answers_when_the_attempts_run_out_and_the_next_call_starts_afresh(sample, serve):
    serve("main", *[DOWN] * 4, "Done.", settings='fallback = ["spare"]')
    serve("spare", look("console.log(1)"))
    sample.declare("agent A { tools: [query] }")
    run = await open_app(sample).run("A", "Go.")
    assert (run.result(), await models_asked(sample, run)) == ("Done.", [*["main"] * 4, "spare", "main"])


async def test_an_unreachable_model_or_a_long_wait_leads_on_at_once_through_each_fallback(sample, serve):
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        serve("main", settings='fallback = ["busy"]', url=f"http://127.0.0.1:{unserved.getsockname()[1]}")
        serve("busy", failure(429, "later", {"Retry-After": "3600"}), settings='fallback = ["main", "last"]')
        serve("last", "Done.")
        sample.declare("agent A { }")
        run = await open_app(sample).run("A", "Go.")
    assert (run.result(), await models_asked(sample, run)) == ("Done.", ["main", "busy", "last"])


@pytest.mark.parametrize(
    "reply", [failure(401, "bad key"), failure(402, "no credit"), {"text": "No", "finish": "content_filter"}]
)
async def test_no_fallback_follows_a_bad_key_or_a_refusal(sample, serve, reply):
    serve("main", reply, settings='fallback = ["spare"]')
    spare = serve("spare", "Done.")
    with pytest.raises(axon.ModelError):
        await open_app(sample).request("Go.")
    assert not spare.paths


async def test_no_fallback_follows_a_spent_budget_though_it_would_fit(sample, serve):
    serve("main", "Done.", settings='fallback = ["spare"]', price=1000)
    spare = serve("spare", "Done.")
    with pytest.raises(axon.BudgetExhausted):
        await open_app(sample).request("Go.", max_cost=0.05)
    assert not spare.paths


async def test_when_all_fail_the_error_has_each_reason_and_the_run_can_be_resumed(sample, serve):
    serve("main", failure(503, "main is down"), settings='fallback = ["spare"]')
    serve("spare", *[failure(500, "spare is down")] * 4, "Done.")
    sample.declare("agent A { }")
    app = open_app(sample)
    run = await app.run("A", "Go.")
    assert (run.stuck_on, "main is down" in run.error, "spare is down" in run.error) == ("provider", True, True)
    assert (await app.resume(run.id)).result() == "Done."


async def test_a_fallback_gets_a_prompt_that_fits_its_own_window(sample, serve):
    looks = [look(f'console.log("{number} ".repeat(3000))') for number in range(5)]
    main = serve("main", *looks, DOWN, settings='fallback = ["small"]')
    small = serve("small", "Done.", settings="window = 8192")
    sample.declare("agent A { tools: [query] }")
    assert (await open_app(sample).run("A", "Go.")).result() == "Done."
    assert len(main.prompts[-1]) > 30_000 > 2 * len(small.prompts[0])
    roles = [message["role"] for message in small.requests[0]["messages"]]
    assert roles == ["system", *["user", "assistant"] * (len(roles) // 2 - 1), "user"]


async def test_a_small_fallback_takes_nothing_from_the_history_of_the_first_model(sample, serve):
    looks = [look(f'console.log("{number} ".repeat(3000))') for number in range(4)]
    main = serve("main", *looks, *[DOWN] * 4, "Done.", settings='fallback = ["small"]')
    serve("small", look("console.log(9)"), settings="window = 8192")
    sample.declare("agent A { tools: [query] }")
    assert (await open_app(sample).run("A", "Go.")).result() == "Done."
    assert main.prompts[-1].startswith(main.prompts[-2])


@pytest.mark.parametrize("max_tokens", [8000, 20_000, 25_000, 100_000])
async def test_gateway_timeouts_leave_the_fallback_some_budget(sample, serve, max_tokens):
    serve("main", failure(504, "timeout"), settings='fallback = ["spare"]')
    serve("spare", "Done.")
    assert await open_app(sample).request("Go.", max_tokens=max_tokens) == "Done."


async def test_a_fallback_with_no_key_is_found_before_the_first_call(sample, serve):
    main = serve("main", "Done.", settings='fallback = ["openai:gpt-6.2-sol"]')
    sample.declare("agent A { }")
    app = open_app(sample)
    for work in (app.run("A", "Go."), app.request("Go.")):
        with pytest.raises(axon.ModelError, match="OPENAI_API_KEY"):
            await work
    assert not main.paths


async def test_a_fallback_that_cannot_be_loaded_leaves_the_run_resumable(sample, serve):
    class Unloadable(Fixed):
        loads_weights = True

        async def prepare(self):
            raise axon.ConfigError("It needs an extra.")

    serve("main", *[DOWN] * 4, "Done.", settings='fallback = ["mine"]')
    sample.declare("agent A { }")
    app = open_app(sample, models={"mine": Unloadable()})
    run = await app.run("A", "Go.")
    assert ("down" in run.error, "extra" in run.error) == (True, True)
    assert (await app.resume(run.id)).result() == "Done."


@pytest.mark.parametrize(
    ("events", "attempts"),
    [
        (['error: {"code": 500, "message": "out of memory"}'], 4),
        (['data: {"object": "error", "message": "out of memory", "code": 500}'], 4),
        (['data: {"choices": [{"delta": {}, "finish_reason": null, "error": {"code": 502}}]}'], 4),
        ([], 4),
        (['data: {"choices": [{"finish_reason": "stop", "native_finish_reason": "RECITATION"}]}'], 1),
        (['data: {"error": {"code": "content_filter"}}'], 1),
        (['data: {"error": {"code": "data_inspection_failed"}}'], 1),
    ],
)
async def test_half_a_reply_is_never_the_answer_and_a_refusal_is_final(sample, serve, events, attempts):
    events = ['data: {"choices": [{"delta": {"content": "The dose is 5 mg, unless"}}]}', *events, "data: [DONE]"]
    body = "".join(f"{event}\n\n" for event in events)
    main = serve("main", {"body": body, "headers": {"Content-Type": "text/event-stream"}})
    with pytest.raises(axon.ModelError):
        await open_app(sample).request("Go.")
    assert len(main.prompts) == attempts


# Streams


@pytest.mark.parametrize("error", [ValueError("closed"), axon.InvalidInput("closed"), httpx2.ConnectError("closed")])
async def test_what_a_watcher_raises_is_no_fault_of_the_model(sample, serve, error):
    first = serve("first", "Hello.", settings='fallback = ["spare"]')
    spare = serve("spare", "Hello.")

    def watch(event):
        if isinstance(event, Text):
            raise error

    with pytest.raises(type(error)) as raised:
        async for _ in open_app(sample).stream("Greet me.", watch=watch):
            pass
    assert raised.value is error
    assert (len(first.prompts), spare.prompts) == (1, [])
