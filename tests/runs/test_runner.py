"""The runner's dealings with its caller, its queue, its observer and those who follow a run."""

import asyncio
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

import axon
from axon.runs.interfaces import RunObserver
from axon.runs.reading import follow
from axon.runs.runner import Runner
from axon.runs.submission import RunRequest
from axon.testing import answer, look
from axon.usage import Budgets


@pytest.fixture(autouse=True)
def declared(sample):
    sample.declare("agent A { tools: [wait, read] }")


async def submit(runner):
    return await runner.submit(await runner.project.declarations(), RunRequest("A", "go"))


@pytest.mark.parametrize("first", ["pass", "import axon.runs.runner", "from axon.runs import crashes", "axon.runs"])
def test_axon_runs_is_the_function_although_a_package_has_its_name(tmp_path, first):
    program = f"""
import asyncio, axon
{first}
import axon.runs.reading
from axon import runs
print(asyncio.run(axon.runs()), asyncio.run(runs()))
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[] []\n", "")


async def test_a_tool_that_runs_a_flow_keeps_its_own_idempotency_key(sample):
    sample.declare("flow Inner() { step S { charge(5) } }")
    keys = []

    async def outer() -> None:
        keys.append(axon.idempotency_key())
        assert (await sample.app().run("Inner")).status == "done"
        keys.append(axon.idempotency_key())

    app = sample.app(answer("await outer()\nconst result = 1"), tools=[outer, *sample.tools()])
    await app.request("Go.", output="number")
    assert keys == [keys[0]] * 2


async def test_a_cancellation_that_the_caller_has_caught_does_not_reach_the_run(sample):
    sample.declare("flow F() { step S { waits_for_cancelled() } }")

    async def waits_for_cancelled() -> None:
        future = asyncio.Future()
        future.cancel()
        await future

    async def clean_up():
        asyncio.current_task().cancel()
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(0)
        return await sample.app(tools=[waits_for_cancelled]).run("F")

    assert (await asyncio.create_task(clean_up())).status == "failed"


async def test_a_lost_lease_stops_the_work_but_not_the_callers_task(sample):
    app = sample.app(look("await wait(600)"))

    async def run_and_go_on():
        run = await app.run("A", "go")
        await asyncio.sleep(0)
        return run.status, asyncio.current_task().cancelling()

    caller = asyncio.create_task(run_and_go_on())
    await sample.waiting.wait()
    [run] = await app.runs()
    await app.cancel(run.id)
    assert await caller == ("cancelled", 0)


async def test_the_callers_own_timeout_is_not_taken_for_a_lost_lease(sample):
    app = sample.app(look("await wait(600)"))
    timeout = asyncio.timeout(None)

    async def run_with_timeout():
        async with timeout:
            await app.run("A", "go")

    caller = asyncio.create_task(run_with_timeout())
    await sample.waiting.wait()
    timeout.reschedule(0)
    with pytest.raises(TimeoutError):
        await caller
    assert len(await app.project.journal.waiting()) == 1


async def test_the_queue_is_told_each_time_that_a_run_begins_to_wait(sample):
    runner = Runner(sample.app().project)
    woken = []
    runner.project.local_queue.listen(woken.append)
    run = await submit(runner)
    await runner.park(run.id, "A tool is gone.")
    await runner.resume(run.id, Budgets())
    await runner.cancel(run.id)
    assert woken == [run.id, run.id]


async def test_an_observer_is_given_the_rows_while_it_surrounds_the_lease(sample):
    seen = []

    class Recorder(RunObserver):
        @contextmanager
        def on_lease(self, lease):
            seen.append("enter")
            yield
            seen.append("exit")

        def on_rows(self, run, rows):
            seen.extend(row.data["kind"] for row in rows)

    runner = Runner(sample.app("Hello.").project, Recorder())
    await runner.work((await submit(runner)).id)
    assert (seen[0], "replied" in seen, seen[-2:]) == ("enter", True, ["ended", "exit"])


async def test_a_follower_gets_each_row_once_however_many_pages_they_fill(sample):
    sample.pages["a"] = "text"
    runner = Runner(sample.app(look('for (let n = 0; n < 40; n++) await read("a")'), "Read.").project)
    run = await submit(runner)
    work = asyncio.create_task(runner.work(run.id))
    updates = [update async for update in follow(runner.journal, run.id, after=0)]
    await work
    assert [row for update in updates for row in update.rows] == list(await runner.journal.rows(run.id))
    assert [update.run.status for update in updates if update.is_last] == ["done"]
