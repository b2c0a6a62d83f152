"""The queue of a cluster, which tells Temporal that a stored run waits for work."""

import logging
import re
from contextlib import suppress
from datetime import timedelta
from functools import cache

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig, TelemetryFilter
from temporalio.service import RPCError

from axon.errors import StorageError
from axon.runs.interfaces import ProjectParts

RUN_WORKFLOW = "axon.run"
WAKE_SIGNAL = "wake"
UNREACHABLE_WARNING = "Temporal is unreachable. Run %s is stored, and starts when it is back."

_TIMEOUT = timedelta(seconds=5)
_CONNECT_TIMEOUT = timedelta(seconds=20)

_log = logging.getLogger(__name__)


class TemporalQueue:
    """The `RunQueue` of a cluster: a client of Temporal, and the `name` of the project's task queue there.

    That name also begins the id of each of the project's workflows and schedules.
    """

    workers_only = True

    def __init__(self, client: Client, name: str) -> None:
        self.client = client
        self.name = name

    @staticmethod
    async def of(project: ProjectParts) -> "TemporalQueue":
        """Returns the queue of a project that is known to be in a cluster."""
        queue = await project.queue()
        assert isinstance(queue, TemporalQueue)
        return queue

    @staticmethod
    async def connect(address: str, name: str) -> "TemporalQueue":
        """Connects to Temporal. The namespace, key and TLS settings come from Temporal's own variables and files."""
        key = None
        try:
            settings = ClientConfig.load_client_connect_config()
            settings["target_host"] = address
            key = settings.get("api_key")
            queue = TemporalQueue(await Client.connect(**settings, runtime=_runtime()), name)
            await queue.is_served(_CONNECT_TIMEOUT)  # Connecting alone proves neither the namespace nor the key.
        except (RPCError, RuntimeError, ValueError, OSError) as error:
            reason = str(error)
            if key:
                reason = reason.replace(key, "…")
            raise StorageError(
                f"Cannot use Temporal at {address}: {_innermost_message(reason)}\n"
                "Check that it is running, and AXON_TEMPORAL, TEMPORAL_NAMESPACE, TEMPORAL_TLS_* and TEMPORAL_API_KEY "
                "(which turns TLS on)."
            ) from None
        return queue

    def workflow_id(self, run: str) -> str:
        """Returns the id of the workflow for the run with this id."""
        return f"{self.name}/run/{run}"

    async def wake(self, run: str) -> None:
        """Starts the run's workflow, or has it look again: Temporal lets no workflow end with a signal unread."""
        try:
            await self.client.start_workflow(
                RUN_WORKFLOW,
                run,
                id=self.workflow_id(run),
                task_queue=self.name,
                start_signal=WAKE_SIGNAL,
                rpc_timeout=_TIMEOUT,
            )
        except RPCError:
            _log.warning(UNREACHABLE_WARNING, run)

    async def warn_if_unserved(self) -> None:
        """Logs a warning if the project has no worker."""
        with suppress(RPCError):  # `wake` has told of the outage.
            if not await self.is_served():
                _log.warning("No worker serves this project, so the run waits. `axon worker` starts one.")

    async def is_served(self, timeout: timedelta = _TIMEOUT) -> bool:
        """Returns whether a worker has asked for work in the last few minutes."""
        request = DescribeTaskQueueRequest(
            namespace=self.client.namespace,
            task_queue=TaskQueue(name=self.name),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        response = await self.client.workflow_service.describe_task_queue(request, retry=True, timeout=timeout)
        return bool(response.pollers)


@cache
def _runtime() -> Runtime:
    """Returns the runtime that holds Temporal's threads in this process.

    The default runtime writes its warnings to standard output, among a command's JSON.
    """
    errors = LoggingConfig(TelemetryFilter("ERROR", "ERROR"), LogForwardingConfig(logging.getLogger("temporalio")))
    return Runtime(telemetry=TelemetryConfig(logging=errors))


def _innermost_message(reason: str) -> str:
    """Returns the one message that helps, of the nested Rust errors that the SDK spells out."""
    messages: list[str] = re.findall(r'(?:message|error): "([^"]+)"', reason)
    return messages[-1] if messages else reason
