"""One worker: takes runs from Temporal until a signal drains it."""

import asyncio
import logging
import signal
from collections.abc import Callable
from datetime import timedelta

from temporalio.service import RPCError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from axon.cluster.activities import Shifts
from axon.cluster.chores import Chores
from axon.cluster.pulses import Pulses
from axon.cluster.workflows import HEARTBEAT_TIMEOUT, RunWorkflow, SweepWorkflow, TickWorkflow
from axon.engine.stops import Drained, Latch
from axon.errors import StorageError
from axon.project.declarations import Declarations
from axon.project.dispatch import TemporalQueue
from axon.project.runner import Runner
from axon.runs import validation
from axon.service.processes import DRAIN_SECONDS
from axon.service.signals import handle_signals
from axon.usage import Budgets

_LET_GO_SECONDS = 5

_log = logging.getLogger(__name__)


async def work(
    runner: Runner, declarations: Declarations, dispatch: TemporalQueue, concurrency: int, on_ready: Callable[[], None]
) -> None:
    # A worker that lacks a key, say, would take its share of the runs and fail them all.
    for name in declarations.registry.kinds:
        await validation.make_ready(declarations.registry, name, Budgets())
    latch, pulses, chores = Latch(), Pulses(runner.journal.database), Chores(runner, declarations, dispatch)
    await runner.journal.prepare()
    await pulses.prepare()
    try:
        await chores.schedule()
    except RPCError as error:
        raise StorageError(f"Temporal did not take the project's schedules: {error}") from None
    worker = Worker(
        dispatch.client,
        task_queue=dispatch.queue,
        workflows=[RunWorkflow, TickWorkflow, SweepWorkflow],
        activities=[Shifts(runner, pulses, latch).work, chores.tick, chores.sweep],
        max_concurrent_activities=concurrency,
        # The workflows run none of the user's code, and the sandbox would import their module anew for each run.
        workflow_runner=UnsandboxedWorkflowRunner(),
        build_id="axon",  # The default is a hash of every loaded module, which is slow.
        disable_eager_activity_execution=True,  # It would keep an ensemble's members together.
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=3),
        max_heartbeat_throttle_interval=HEARTBEAT_TIMEOUT / 2,
        graceful_shutdown_timeout=timedelta(seconds=DRAIN_SECONDS),
    )
    closing = asyncio.Event()
    handle_signals([signal.SIGTERM, signal.SIGINT], closing.set)
    running, *others = (asyncio.create_task(each) for each in (worker.run(), closing.wait(), pulses.beat()))
    on_ready()
    await asyncio.wait([running, *others], return_when=asyncio.FIRST_COMPLETED)
    if running.done() and running.exception():
        raise StorageError("Temporal has turned this worker away. Check its key and its namespace.")
    _log.info("Draining. A second signal stops at once; other workers go on with the runs either way.")
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)
    latch.trip(Drained())
    # With a server away, the hand-over could wait for ever.
    await asyncio.wait([asyncio.create_task(worker.shutdown())], timeout=DRAIN_SECONDS + _LET_GO_SECONDS)
    for task in others:
        task.cancel()
