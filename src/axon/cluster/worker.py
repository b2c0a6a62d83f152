"""One worker of a cluster, as `axon worker` runs it."""

import asyncio
import logging
from collections.abc import Callable
from datetime import timedelta

from temporalio.service import RPCError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from axon.cluster.activities import RunActivities
from axon.cluster.heartbeats import Heartbeats
from axon.cluster.queue import TemporalQueue
from axon.cluster.schedules import Schedules
from axon.cluster.workflows import HEARTBEAT_TIMEOUT, RunWorkflow, SweepWorkflow, TickWorkflow
from axon.engine.stops import Latch
from axon.errors import StorageError
from axon.runs import validation
from axon.runs.execution import Drained
from axon.runs.interfaces import ProgramVersion
from axon.runs.runner import Runner
from axon.service.process_setup import DRAIN_SECONDS, STOP_SIGNALS, handle_signals, reset_signals
from axon.usage import Budgets

_RELEASE_SECONDS = 5
"""How long the runs get to release their leases, once the time to drain is over."""

_log = logging.getLogger(__name__)


async def run_worker(
    runner: Runner,
    declarations: ProgramVersion,
    queue: TemporalQueue,
    *,
    concurrency: int,
    on_ready: Callable[[], None],
) -> None:
    """Works on the runs that Temporal hands out, `concurrency` at a time, until a signal drains the worker."""
    # A worker that lacks a key, say, would take its part of the runs and fail them all.
    for name in declarations.registry.kinds:
        await validation.make_ready(declarations.registry, name, Budgets())
    latch = Latch()
    heartbeats = Heartbeats(runner.journal.database)
    schedules = Schedules(runner, declarations, queue)
    await runner.journal.prepare()
    await heartbeats.prepare()
    try:
        await schedules.synchronize()
    except RPCError as error:
        raise StorageError(f"Temporal did not take the project's schedules: {error}") from None
    worker = _temporal_worker(queue, RunActivities(runner, heartbeats, latch), schedules, concurrency)

    closing = asyncio.Event()
    handle_signals(STOP_SIGNALS, closing.set)
    working = asyncio.create_task(worker.run())
    signalled = asyncio.create_task(closing.wait())
    beating = asyncio.create_task(heartbeats.beat())
    on_ready()
    await asyncio.wait([working, signalled, beating], return_when=asyncio.FIRST_COMPLETED)
    if working.done() and working.exception():
        raise StorageError("Temporal has turned this worker away. Check its key and its namespace.")

    _log.info("Draining. A second signal stops at once; other workers go on with the runs either way.")
    reset_signals(STOP_SIGNALS)
    latch.trip(Drained())
    # While a server is unreachable, the shutdown could wait for ever.
    await asyncio.wait([asyncio.create_task(worker.shutdown())], timeout=DRAIN_SECONDS + _RELEASE_SECONDS)
    signalled.cancel()
    beating.cancel()


def _temporal_worker(queue: TemporalQueue, runs: RunActivities, schedules: Schedules, concurrency: int) -> Worker:
    return Worker(
        queue.client,
        task_queue=queue.name,
        workflows=[RunWorkflow, TickWorkflow, SweepWorkflow],
        activities=[runs.work, schedules.tick, schedules.sweep],
        max_concurrent_activities=concurrency,
        # The workflows run none of the user's code, and the sandbox would import their module anew for each run.
        workflow_runner=UnsandboxedWorkflowRunner(),
        build_id="axon",  # The default is a hash of every loaded module, which is slow.
        disable_eager_activity_execution=True,  # It would keep an ensemble's members together.
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=3),
        max_heartbeat_throttle_interval=HEARTBEAT_TIMEOUT / 2,
        graceful_shutdown_timeout=timedelta(seconds=DRAIN_SECONDS),
    )
