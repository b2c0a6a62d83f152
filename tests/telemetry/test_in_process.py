"""With a global tracer provider, requests and runs in process emit their spans under the caller's."""

import asyncio
import subprocess
import sys

import pytest
from opentelemetry import baggage, context, trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import axon
from axon.events import Text
from axon.runs.runner import Runner
from axon.runs.submission import RunRequest
from axon.service import telemetry
from axon.testing import answer, look

DECLARATIONS = """
tool Refund { source: "refund"  risk: destructive }
agent Clerk { goal: "Help"  tools: [find, Refund] }
flow Desk(text: String) -> String { step Ask { Clerk(text) }  return Ask.output }
"""
FIND = answer('const result = await find("secret argument")')
REFUND = answer("const result = await Refund(7)")
CHAT = "chat scripted"
FOUND = ("execute_tool find", ["SELECT"])


class Traced:
    """An application's own provider, with tools that make spans as an instrumented client would."""

    def __init__(self, sample):
        self.sample = sample
        self.exporter = InMemorySpanExporter()
        self.provider = TracerProvider(shutdown_on_exit=False)
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.span = self.provider.get_tracer("shop").start_as_current_span
        self.baggage_in_tools = []

    def app(self, *replies):
        @axon.read_only
        def find(text: str) -> str:
            with self.span("SELECT"):
                self.baggage_in_tools.append(dict(baggage.get_all()))
                return text

        async def refund(order: int) -> str:
            with self.span("POST"):
                self.baggage_in_tools.append(dict(baggage.get_all()))
                return "refunded"

        return self.sample.app(*replies, tools=[find, refund])

    @property
    def spans(self):
        return sorted(self.exporter.get_finished_spans(), key=lambda span: span.start_time)

    def tree(self, parent=None):
        children = [span for span in self.spans if (span.parent and span.parent.span_id) == parent]
        return [(span.name, below) if (below := self.tree(span.context.span_id)) else span.name for span in children]


@pytest.fixture
def traced(sample, monkeypatch):
    sample.declare(DECLARATIONS)
    traced = Traced(sample)
    # `set_tracer_provider` works once in a process, and would reach every later test.
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", traced.provider)
    return traced


async def by_request(app):
    await app.request("secret prompt")


async def by_request_sync(app):
    app.request_sync("secret prompt")


async def by_stream(app):
    assert [event async for event in app.stream("secret prompt") if isinstance(event, Text)]


async def by_run(app):
    await app.run("Clerk", "secret prompt")


async def by_stream_of_run(app):
    assert [event async for event in app.stream("secret prompt", agent="Clerk")]


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (by_request, "request"),
        (by_request_sync, "request"),
        (by_stream, "request"),
        (by_run, "Clerk"),
        (by_stream_of_run, "Clerk"),
    ],
)
async def test_spans_nest_from_the_caller_down_to_a_tools_own_and_hold_no_content(traced, call, name):
    with traced.span("handler") as handler:
        await call(traced.app(look('await find("secret argument")'), "secret answer"))
        assert trace.get_current_span() is handler
    assert traced.tree() == [("handler", [(f"invoke_agent {name}", [CHAT, FOUND, CHAT])])]
    assert "secret" not in "".join(span.to_json() for span in traced.spans)


@pytest.mark.parametrize("call", [by_request, by_run])
async def test_content_is_on_the_spans_when_it_is_asked_for(traced, monkeypatch, call):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    await call(traced.app("secret answer"))
    assert "secret prompt" in traced.spans[0].attributes["gen_ai.input.messages"]
    assert "secret answer" in traced.spans[0].attributes["gen_ai.output.messages"]


async def test_the_writing_of_a_saved_script_is_traced_as_a_request(traced):
    await traced.app(FIND).compile("Find it.")
    assert traced.tree() == [("invoke_agent request", [CHAT])]


async def test_a_models_own_spans_go_under_its_call(traced):
    def reply(messages):
        with traced.span("POST"):
            return "Hello."

    await traced.app(reply).request("Hi.")
    assert traced.tree() == [("invoke_agent request", [(CHAT, ["POST"])])]


async def test_parallel_calls_each_have_their_own_spans_under_them(traced):
    script = 'const result = (await Promise.all([find("a"), find("b"), find("c")])).join()'
    await traced.app(answer(script)).run("Desk", {"text": "Go."})
    agent = ("invoke_agent Clerk", [CHAT, FOUND, FOUND, FOUND])
    assert traced.tree() == [("invoke_workflow Desk", [("execute_tool Clerk", [agent])])]


async def test_callers_at_the_same_time_each_get_their_own_spans(traced):
    app = traced.app(FIND, FIND)

    async def handle():
        with traced.span("handler"):
            await app.run("Clerk", "Go.")

    await asyncio.gather(handle(), handle())
    assert traced.tree() == [("handler", [("invoke_agent Clerk", [CHAT, FOUND])])] * 2


async def test_a_reviewed_run_goes_under_the_reviewers_span_without_their_baggage(traced):
    app = traced.app(look('await find("a")'), REFUND)

    async def as_user(user, work):
        context.attach(baggage.set_baggage("user", user))
        with traced.span(user):
            return await work

    run = await asyncio.create_task(as_user("customer", app.run("Clerk", "Go.")))
    await asyncio.create_task(as_user("reviewer", app.review(run.id, approve=True)))
    assert traced.tree() == [
        ("customer", [("invoke_agent Clerk", [CHAT, FOUND, CHAT])]),
        ("reviewer", [("invoke_agent Clerk", [("execute_tool Refund", ["POST"])])]),
    ]
    assert traced.baggage_in_tools == [{"user": "customer"}, {}]
    assert {span.attributes["axon.run.id"] for span in traced.spans if span.name == "invoke_agent Clerk"} == {run.id}


async def test_a_resumed_run_goes_under_the_resumers_span(traced):
    run = await traced.app().run("Clerk", "Go.")  # The model has no reply, which counts as an outage.
    traced.exporter.clear()
    with traced.span("resume"):
        await traced.app(FIND).resume(run.id)
    assert traced.tree() == [("resume", [("invoke_agent Clerk", [CHAT, FOUND])])]


async def test_a_failed_request_is_an_error_span_with_no_message(traced):
    app = traced.app(answer('const result = "secret"'))
    with pytest.raises(axon.OutputError):
        await app.request("Count.", output=int, retries=0)
    request = traced.spans[0]
    assert (request.attributes["error.type"], request.status.is_ok) == ("OutputError", False)
    assert "secret" not in request.to_json()


async def test_a_cancelled_request_leaves_no_span_open(traced, sample):
    sample.declare("")
    request = asyncio.create_task(sample.app(look("await wait(600)")).request("Wait."))
    await sample.waiting.wait()
    request.cancel()
    await asyncio.wait([request])
    assert traced.tree() == [("invoke_agent request", [CHAT, "execute_tool wait"])]


async def test_a_fault_in_a_span_processor_fails_no_request(traced):
    class Broken(SpanProcessor):
        def on_end(self, span):
            raise RuntimeError("broken")

    traced.provider.add_span_processor(Broken())
    assert await traced.app("Hello.").request("Hi.") == "Hello."


async def work_as_a_service(app, observer):
    runner = Runner(app.project, observer)
    run = await runner.submit(await app.project.declarations(), RunRequest("Clerk", "Go."))
    await runner.work(run.id)


async def test_a_service_that_exports_for_itself_emits_each_span_once(traced):
    observer = telemetry.export([SimpleSpanProcessor(traced.exporter)], [])
    await work_as_a_service(traced.app(FIND), observer)
    assert traced.tree() == [("invoke_agent Clerk", [CHAT, FOUND])]


async def test_a_service_with_no_exporter_uses_the_applications_provider(traced):
    await work_as_a_service(traced.app(FIND), telemetry.from_environment())
    assert traced.tree() == [("invoke_agent Clerk", [CHAT, FOUND])]


WORK = """
import asyncio, sys, axon
from axon.testing import ScriptedModel
app = axon.Axon(model=ScriptedModel("One.", "Two."), agents=[axon.Agent("Greeter")])
app.request_sync("Hi.")
asyncio.run(app.run("Greeter", "Hi."))
"""


def printed_by(script, folder):
    return subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True, stderr=subprocess.STDOUT)


def test_opentelemetry_is_not_imported_unless_the_application_has_done_so(tmp_path):
    script = WORK + "print([name for name in sys.modules if name.startswith('opentelemetry')])"
    assert printed_by(script, tmp_path) == "[]\n"


def test_with_no_provider_the_code_for_spans_is_not_loaded(tmp_path):
    script = "import opentelemetry.trace" + WORK + "print('axon.telemetry.spans' in sys.modules)"
    assert printed_by(script, tmp_path) == "False\n"


def test_a_global_meter_provider_gets_the_metrics_of_requests_and_runs(tmp_path):
    set_up = """
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
reader = InMemoryMetricReader()
trace.set_tracer_provider(TracerProvider())
metrics.set_meter_provider(MeterProvider([reader]))
"""
    report = """
[scope] = [each for each in reader.get_metrics_data().resource_metrics[0].scope_metrics if each.scope.name == "axon"]
points = {metric.name: metric.data.data_points for metric in scope.metrics}
print([point.count for point in points["gen_ai.client.token.usage"]], [point.value for point in points["axon.runs"]])
"""
    assert printed_by(set_up + WORK + report, tmp_path) == "[2, 2] [1]\n"


async def test_a_timer_is_no_tool_span(traced):
    await traced.app(answer('await sleep(1)\nconst result = await find("a")')).request("Wait, and find it.")
    assert [span.name for span in traced.spans if span.name.startswith("execute_tool")] == ["execute_tool find"]
