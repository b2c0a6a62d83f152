import asyncio
import signal
from contextlib import suppress

import pytest
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError

from axon.cluster.workflows import HEARTBEAT_TIMEOUT
from axon.events import Claimed, Escalated
from axon.runs.crashes import MAX_DEATHS_AT_STEP
from axon.runs.decisions import ReviewDecision
from tests.cluster.clustering import scripted_reply, until

pytestmark = pytest.mark.timeout(900)


async def test_200_runs_come_through_kills_a_freeze_and_restarts_of_both_servers(cluster, postgres, temporal):
    cluster.provider.replies = [lambda prompt: {"delay": 0.3, **as_table(scripted_reply(prompt))}]
    first, second, third = await cluster.start(3, concurrency=8)
    orders = [("Refunder", "<<Refund e{}>>"), ("Spender", "<<spend>>"), *[("Payer", "<<bank.pay e{}>>")] * 6] * 25
    journal, ids, doubted = cluster.journal, [], set()

    async def submit(count):
        for name, input in orders[len(ids) : len(ids) + count]:
            ids.append(await cluster.submit(name, input.format(len(ids))))

    async def amid_work(worker):
        """Submits 30 runs, and returns while the worker has an effect under way."""
        submitting, seen = asyncio.create_task(submit(30)), len(cluster.effects())
        while not any(pid == worker.pid for _, pid in cluster.effects()[seen:]) and not submitting.done():
            await asyncio.sleep(0.001)
        return submitting

    async def all_decided():
        for run in await journal.runs(status="escalated"):
            if run.stuck_on == "approval":
                await cluster.runner.review(run.id, ReviewDecision("approve", by="ann"))
            else:
                assert run.stuck_on == "doubt"
                doubted.add(run.id)
                await cluster.runner.review(run.id, ReviewDecision("answer", "checked", by="ann"))
        return {run.status for run in await journal.runs()}.isdisjoint({"running", "escalated"})

    submitting = await amid_work(first)
    first.kill()
    await submitting
    [fourth] = await cluster.start(concurrency=8)
    submitting = await amid_work(second)
    second.send_signal(signal.SIGSTOP)
    await submitting
    submitting = await amid_work(third)
    await asyncio.to_thread(postgres.crash)
    await asyncio.to_thread(postgres.start)
    await submitting
    submitting = await amid_work(third)
    await asyncio.to_thread(temporal.stop, signal.SIGKILL)
    await asyncio.to_thread(temporal.start)
    await submitting
    await asyncio.sleep(HEARTBEAT_TIMEOUT.total_seconds())
    second.send_signal(signal.SIGCONT)
    submitting = await amid_work(third)
    third.kill()
    await submitting
    await cluster.start(concurrency=8)
    await submit(len(orders))
    await until(all_decided, 600)

    runs, effects = [await journal.run(id) for id in ids], cluster.counts()
    assert len(runs) == len(await journal.runs()) == 200
    assert max(effects.values()) == 1
    for number, run in enumerate(runs):
        assert await journal.verify(run.id) == []
        if run.name == "Spender":
            assert (run.status, run.stuck_on, run.usage.tokens <= 12000) == ("hibernated", "max_tokens", True)
        elif run.id in doubted:
            assert (run.status, run.output) == ("done", "checked")
        else:
            assert (run.status, run.output, effects[f"e{number}"]) == ("done", f"e{number}", 1)
    assert cluster.provider.billed <= sum(run.usage.tokens for run in runs)
    moved = [run for run in runs if run.name == "Payer" and len(await cluster.events(run.id, Claimed)) > 1]
    assert moved
    assert (second.poll(), fourth.poll(), await journal.owners()) == (None, None, set())
    print(f"{len(moved)} payments moved, and {len(doubted)} calls were in doubt")


def as_table(reply):
    return reply if isinstance(reply, dict) else {"text": reply}


async def test_a_worker_that_was_given_up_for_dead_writes_no_row_and_starts_no_effect(cluster):
    [frozen] = await cluster.start()
    cluster.provider.replies = [
        lambda prompt: (frozen.send_signal(signal.SIGSTOP), scripted_reply(prompt))[1],
        scripted_reply,
    ]
    id = await cluster.submit("Payer", "<<bank.pay once>>")
    await until(lambda: cluster.provider.prompts)
    [heir] = await cluster.start()
    assert (await cluster.settled(id)).output == "once"
    rows = await cluster.journal.rows(id)
    frozen.send_signal(signal.SIGCONT)  # The model's reply is waiting for it.
    await cluster.stop(heir)
    assert (await cluster.settled(await cluster.submit("Talker"))).status == "done"
    assert await cluster.stop(frozen) == 0
    assert (await cluster.journal.rows(id), cluster.effects()) == (rows, [("once", heir.pid)])


async def hand_out_anew(cluster, id):
    """Ends the first attempt at a run's activity, and returns whether a worker has started another.

    A restarted Temporal ends it for its missed heartbeats, unless the worker's next heartbeat comes first.
    """
    workflow = await cluster.workflow(id)
    [work] = (await workflow.describe()).raw_description.pending_activities
    if work.attempt == 1:
        client = (await cluster.project.queue()).client
        attempt = client.get_async_activity_handle(workflow_id=workflow.id, run_id=None, activity_id=work.activity_id)
        with suppress(RPCError):  # Temporal has just ended it itself.
            await attempt.fail(ApplicationError("It missed its heartbeats."))
    return work.attempt > 1 and work.HasField("last_started_time")


async def test_a_long_outage_of_temporal_puts_no_call_in_doubt_and_loses_no_run(cluster, temporal, capfd):
    await cluster.start(2)
    hold = cluster.hold("slow")
    slow = await cluster.submit("Payer", "<<bank.pay slow>>")
    await until(cluster.effects)
    await asyncio.to_thread(temporal.stop, signal.SIGKILL)
    outage = asyncio.create_task(asyncio.sleep(HEARTBEAT_TIMEOUT.total_seconds() + 1))
    meanwhile = await cluster.submit("Talker")
    await outage
    await asyncio.to_thread(temporal.start)

    await until(lambda: hand_out_anew(cluster, slow))
    assert (await cluster.settled(meanwhile)).status == "done"
    hold.unlink()
    assert (await cluster.settled(slow)).output == "slow"
    assert (await cluster.events(slow, Escalated), cluster.counts()) == ([], {"slow": 1})
    assert capfd.readouterr().out == ""  # A command's JSON goes there.


async def test_a_run_that_kills_its_workers_fails_and_its_neighbour_does_not(cluster):
    cluster.provider.replies = [
        lambda prompt: scripted_reply(prompt) if "poison" in prompt else {"text": "Hi.", "delay": 3}
    ]
    neighbour, crashing = await cluster.submit("Talker"), await cluster.submit("Payer", "<<bank.peek poison>>")

    async def both_ended():
        if all(worker.poll() is not None for worker in cluster.workers):
            cluster.spawn()
        return not await cluster.journal.count("running")

    await until(both_ended, 600)
    run = await cluster.journal.run(crashing)
    assert (run.status, "died" in run.error, len(cluster.workers)) == ("failed", True, MAX_DEATHS_AT_STEP + 1)
    assert (await cluster.journal.run(neighbour)).status == "done"
