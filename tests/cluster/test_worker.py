import asyncio
import json
import threading

import pytest

from axon.events import Claimed, Counted, Started, Voted
from axon.runs.decisions import ReviewDecision
from axon.usage import Budgets
from tests.cluster.clustering import Cluster, scripted_reply, until
from tests.servers import free_port
from tests.service.serving import Serving

pytestmark = pytest.mark.timeout(400)

PANEL = "ensemble Panel { agents: [A, B, C] }\nagent A {}\nagent B {}\nagent C {}"


async def test_the_ordinary_commands_run_review_and_cancel_on_workers(cluster):
    [worker] = await cluster.start()
    assert "axon-W008" in worker.log.read_text()
    parked = await cluster.axon("run", "Refunder", "<<Refund top-secret>>", "--json")
    assert parked.returncode == 3, parked.stderr
    id = json.loads(parked.stdout)["id"]
    await (await cluster.workflow(id)).result()  # Nothing of a parked run is left on any worker.
    histories = [await (await cluster.workflow(id)).fetch_history()]
    done = await cluster.axon("review", id, "--approve")
    assert (done.returncode, json.loads(done.stdout)) == (0, "top-secret")
    assert cluster.effects() == [("top-secret", worker.pid)]
    histories.append(await (await cluster.workflow(id)).fetch_history())
    told = b"".join(event.SerializeToString() for history in histories for event in history.events)
    assert id.encode() in told
    assert b"secret" not in told

    cluster.hold("slow")
    id = await cluster.submit("Payer", "<<bank.pay slow>>")
    await until(lambda: cluster.counts()["slow"])
    assert (await cluster.axon("cancel", id)).returncode == 0
    await (await cluster.workflow(id)).result()
    assert (await cluster.journal.rows(id))[-1].tag == "run:cancelled"
    assert not (cluster.root / ".axon").exists()


async def test_a_run_that_parked_on_one_worker_is_approved_through_the_api_and_finishes_on_another(cluster):
    with Serving(cluster.root, {}, cluster.env) as service:
        assert service.health("Refunder")["state"] == "down"
        [first] = await cluster.start()
        id = service.submit("Refunder", "<<Refund r1>>")
        assert service.settled(id)["stuck_on"] == "approval"
        assert service.health("Refunder")["state"] == "up"
        assert await cluster.stop(first) == 0
        assert service.http.post(f"/v1/runs/{id}/review", json={"approve": True}).is_success
        [second] = await cluster.start()
        assert service.settled(id)["output"] == "r1"
    assert cluster.effects() == [("r1", second.pid)]
    assert len(cluster.provider.prompts) == 1


async def test_a_review_that_lands_as_the_workflow_ends_is_not_lost(cluster):
    await cluster.start()
    queue = await cluster.project.queue()
    await queue.client.get_schedule_handle(f"{queue.name}/sweep").pause()

    async def approve_at_once(number):
        id = await cluster.submit("Refunder", f"<<Refund r{number}>>")
        while (await cluster.journal.run(id)).status == "running":
            await asyncio.sleep(0.002 * number)
        await cluster.runner.review(id, ReviewDecision("approve", by="ann"))
        return (await cluster.settled(id)).output

    assert [await approve_at_once(number) for number in range(8)] == [f"r{number}" for number in range(8)]


async def test_a_run_that_was_stored_but_never_started_is_started(cluster, monkeypatch):
    async def die_first(id):
        pass

    monkeypatch.setattr(await cluster.project.queue(), "wake", die_first)
    id = await cluster.submit("Talker")
    await cluster.start()
    assert (await cluster.settled(id)).output == "Hello."


async def test_a_worker_takes_no_more_than_its_concurrency_and_drains_on_sigterm(cluster):
    [first] = await cluster.start(concurrency=1)
    hold = cluster.hold("a")
    a = await cluster.submit("Payer", "<<bank.pay a>>")
    await until(cluster.effects)
    b = await cluster.submit("Payer", "<<bank.pay b>>")
    await asyncio.sleep(1)
    first.terminate()
    await until(lambda: "Draining" in first.log.read_text())
    hold.unlink()
    assert await asyncio.to_thread(first.wait, 90) == 0
    assert await cluster.events(b, Claimed) == []
    [second] = await cluster.start()
    assert [(await cluster.settled(id)).output for id in (a, b)] == ["a", "b"]
    assert cluster.effects() == [("a", first.pid), ("b", second.pid)]


async def test_projects_that_share_a_temporal_keep_to_their_own_runs(cluster, postgres, tmp_path_factory):
    await cluster.start()
    place = tmp_path_factory.mktemp("other"), postgres.create_database(), cluster.env["AXON_TEMPORAL"]
    async with Cluster(*place, cluster.provider) as other:
        id = await other.submit("Talker")
        assert (await cluster.settled(await cluster.submit("Talker"))).status == "done"
        assert not await (await other.project.queue()).is_served()
        assert len((await (await other.workflow(id)).fetch_history()).events) == 3  # Started, woken, and waiting.


async def test_a_run_that_no_worker_can_do_is_parked_with_a_reason_that_temporal_never_sees(cluster):
    await cluster.start()
    (cluster.root / "new.axon").write_text("agent New { tools: [confidential.x] }")
    (cluster.root / "src/tools/confidential.py").write_text("def x() -> int:\n    return 1\n")
    run = await cluster.settled(await cluster.submit("New"))
    assert (run.status, "confidential.x" in run.error) == ("hibernated", True)
    history = await (await cluster.workflow(run.id)).fetch_history()
    assert not any(b"confidential" in event.SerializeToString() for event in history.events)


async def test_members_spread_over_workers_unless_they_share_a_budget(cluster):
    (cluster.root / "panel.axon").write_text(PANEL)
    await cluster.start(3, concurrency=1)
    together = threading.Barrier(3)  # With one slot each, it takes three workers to pass.
    cluster.provider.replies = [lambda prompt: (together.wait(120), {"text": "Yes.", "delay": 1})[1]]
    run = await cluster.settled(await cluster.submit("Panel"))
    assert (run.status, run.output, run.usage.tokens) == ("done", "Yes.", cluster.provider.billed)
    events = await cluster.events(run.id, Started | Voted | Counted)
    assert [type(event) for event in events] == [Started] * 4 + [Voted] * 3 + [Counted]
    assert (events[0].name, run.usage.seconds >= 1, await cluster.journal.verify(run.id)) == ("Panel", True, [])

    cluster.provider.replies = [{"text": "Yes.", "greedy": True}]
    run = await cluster.settled(await cluster.submit("Panel", budgets=Budgets(max_tokens=8000)))
    assert await cluster.events(run.id, Claimed) == [Claimed("")]
    assert 0 < run.usage.tokens <= 8000

    cluster.provider.replies, calls = [{"text": "Yes.", "delay": 300}], len(cluster.provider.prompts)
    id = await cluster.submit("Panel")
    await until(lambda: len(cluster.provider.prompts) == calls + 3)
    await cluster.runner.cancel(id)
    await (await cluster.workflow(id)).result()

    cluster.provider.replies = [scripted_reply]
    redo = 'tool Redo { source: "bank.refund"  effects: <repeat> }\n'
    (cluster.root / "panel.axon").write_text(redo + PANEL.replace("{}", "{ tools: [Redo]  return: String }"))
    run = await cluster.settled(await cluster.submit("Panel", "<<Redo r>>"))
    assert [question.lane for question in run.questions] == ["/0", "/1", "/2"]
    for _ in range(2):
        await cluster.runner.review(run.id, ReviewDecision("approve", by="ann"))
        run = await cluster.settled(run.id)
    assert (run.output, cluster.counts()) == ("r", {"r": 2})


@pytest.mark.parametrize(
    ("variables", "complaint"),
    [
        (lambda env: {"AXON_TEMPORAL": f"127.0.0.1:{free_port()}"}, "Cannot use Temporal at 127.0.0.1"),
        (lambda env: {"AXON_TEMPORAL": "me:hunter2@127.0.0.1:1"}, "not like host:7233"),
        (lambda env: {"AXON_TEMPORAL": ""}, "Set both"),
        (lambda env: {"TEMPORAL_NAMESPACE": "nowhere"}, "Namespace nowhere is not found"),
        (lambda env: {"TEMPORAL_API_KEY": "hunter2"}, "Cannot use Temporal"),  # A key turns TLS on.
        (lambda env: {"TEMPORAL_TLS_SERVER_CA_CERT_PATH": "missing.pem"}, "missing.pem"),
        (lambda env: {"AXON_DATABASE_URL": env["AXON_DATABASE_URL"].replace("axon:", "axon:hunter2")}, "password"),
    ],
)
async def test_a_wrong_setting_is_said_plainly_and_stores_no_run(cluster, variables, complaint):
    result = await cluster.axon("run", "Talker", "Hi", **variables(cluster.env))
    assert result.returncode in (1, 2)
    assert complaint in result.stderr
    assert not any(text in result.stderr for text in ("hunter2", "Traceback", "fault in Axon"))
    assert await cluster.journal.runs() == []


async def test_a_model_that_the_workers_would_not_use_is_refused(cluster):
    result = await cluster.axon("run", "Talker", "Hi", "--model", "openai:other")
    assert (result.returncode, "workers' model" in result.stderr, await cluster.journal.runs()) == (2, True, [])


async def test_a_worker_with_no_model_does_not_start(cluster):
    result = await cluster.axon("worker", AXON_MODEL="nonsense")
    assert (result.returncode, "nonsense" in result.stderr) == (2, True)
