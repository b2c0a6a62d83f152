"""A fork of a cluster's client makes runs, and never enters Temporal's SDK itself."""

import asyncio
import signal
import textwrap

from tests.cluster.clustering import until
from tests.project.programs import reports

HELPERS = """
import logging
import temporalio.client, temporalio.runtime

def run():
    return asyncio.run(app.run("Talker", "Hi")).output

def forbid_sdk():
    temporalio.client.Client.connect = temporalio.runtime.Runtime.__init__ = None

os.register_at_fork(after_in_child=forbid_sdk)

def queue_processes():
    found = []
    for child in psutil.Process().children():
        try:
            if "axon.cluster.queue_process" in child.cmdline():
                found.append(child)
        except psutil.NoSuchProcess:
            pass
    return found

def report_warnings():
    handler = logging.Handler()
    handler.emit = lambda record: report(record.getMessage())
    logging.getLogger("axon").addHandler(handler)

app = axon.Axon()
"""


async def reported(cluster, program):
    return await asyncio.to_thread(reports, cluster.root, {}, HELPERS + textwrap.dedent(program))


async def test_a_fork_and_its_own_fork_make_runs_and_the_parent_needs_no_helper(cluster):
    await cluster.start()
    program = """
        def say():
            report([run(), len(queue_processes())])

        def child():
            say()
            in_fork(say)()
            say()

        say()
        in_fork(child)()
        say()
    """
    assert await reported(cluster, program) == [["Hello.", helpers] for helpers in (0, 1, 1, 1, 0)]


async def test_runs_that_start_together_share_one_helper_which_ends_when_the_app_closes(cluster):
    await cluster.start()
    program = """
        async def many():
            async with app:
                runs = await asyncio.gather(*[app.run("Talker", "Hi") for _ in range(10)])
                report([[each.output for each in runs], len(queue_processes())])

        def child():
            asyncio.run(many())
            until(lambda: not queue_processes())
            report(run())

        run()
        in_fork(child)()
    """
    assert await reported(cluster, program) == [[["Hello."] * 10, 1], "Hello."]


async def test_the_helper_of_a_forks_own_fork_ends_when_the_app_closes(cluster):
    await cluster.start()
    program = """
        async def run_and_close():
            async with app:
                await app.run("Talker", "Hi")
                report(len(queue_processes()))

        def grandchild():
            asyncio.run(run_and_close())
            until(lambda: not queue_processes())
            report(len(queue_processes()))

        def child():
            run()
            in_fork(grandchild)()

        in_fork(child)()
    """
    assert await reported(cluster, program) == [1, 0]


async def test_a_helper_that_was_killed_is_started_again(cluster):
    await cluster.start()
    program = """
        def child():
            run()
            [first] = queue_processes()
            first.kill()
            until(lambda: not first.is_running())
            report([run(), len(queue_processes())])

        in_fork(child)()
    """
    assert await reported(cluster, program) == [["Hello.", 1]]


async def test_a_wrong_setting_is_said_plainly_and_stores_no_run(cluster):
    program = """
        def child():
            os.environ["TEMPORAL_NAMESPACE"] = "nowhere"
            try:
                run()
            except axon.StorageError as error:
                report(str(error))

        in_fork(child)()
    """
    [message] = await reported(cluster, program)
    assert "Namespace nowhere is not found" in message
    assert await cluster.journal.runs() == []


async def test_the_helpers_warnings_reach_the_forks_log(cluster):
    program = """
        async def ask_for_workers():
            queue = await app.project.queue()
            await queue.warn_if_unserved()

        report_warnings()
        in_fork(lambda: asyncio.run(ask_for_workers()))()
    """
    assert await reported(cluster, program) == [
        "No worker serves this project, so the run waits. `axon worker` starts one."
    ]


async def test_a_run_that_is_announced_in_an_outage_gets_a_warning_and_no_error(cluster, temporal):
    program = """
        async def wake_in_outage():
            queue = await app.project.queue()
            pathlib.Path("connected").touch()
            until(pathlib.Path("stopped").exists)
            await queue.wake("first")
            [helper] = queue_processes()
            helper.kill()
            await queue.wake("second")

        report_warnings()
        in_fork(lambda: asyncio.run(wake_in_outage()))()
    """
    messages = asyncio.create_task(reported(cluster, program))
    await until((cluster.root / "connected").exists)
    await asyncio.to_thread(temporal.stop, signal.SIGKILL)
    (cluster.root / "stopped").touch()
    assert await messages == [
        f"Temporal is unreachable. Run {run} is stored, and starts when it is back." for run in ("first", "second")
    ]
