"""A cluster's clients may fork, and its workers follow signals and edits."""

import asyncio
from datetime import UTC, datetime

from axon.cluster.schedules import Schedules
from axon.cluster.workflows import Tick
from tests.project.programs import reports
from tests.service.serving import write
from tests.service.test_signals import ignoring_sigint


async def test_a_forked_client_makes_runs_and_a_worker_that_ignores_sigint_drains(cluster):
    with ignoring_sigint():
        [worker] = await cluster.start()
    program = """
        def run():
            report(asyncio.run(app.run("Talker", "Hi")).output)

        app = axon.Axon()
        run()
        in_fork(run)()
        run()
    """
    assert await asyncio.to_thread(reports, cluster.root, {}, program) == ["Hello."] * 3
    assert await cluster.stop(worker) == 0


async def test_a_workers_tick_applies_a_rule_that_is_newer_than_the_worker(cluster):
    write(cluster.root, {"d.axon": 'daemon D { listen "cron:* * * * *" { step S { bank.pay("rent") } } }'})
    schedules = Schedules(cluster.runner, await cluster.project.declarations(), await cluster.project.queue())
    write(cluster.root, {"policies/pay.axon": 'tool Pay { source: "bank.pay"  risk: destructive }'})
    [schedule] = schedules._crons
    await schedules.tick(Tick(schedule, datetime.now(UTC).replace(second=0, microsecond=0).isoformat()))
    [run] = await cluster.journal.runs()
    assert (await cluster.runner.work(run.id)).stuck_on == "approval"
