"""Tells a cluster's Temporal that a stored run waits for work."""

import logging
import os
import re
import secrets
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

from axon.errors import ProjectError, StorageError
from axon.storage.database import Database, Sql

WORKFLOW = "axon.run"
WAKE = "wake"

_PATIENCE = timedelta(seconds=5)
_FIRST_PATIENCE = timedelta(seconds=20)

_log = logging.getLogger(__name__)


class TemporalQueue:
    """`queue` is the project's task queue, and begins the id of each of its workflows and schedules."""

    def __init__(self, client: Client, queue: str) -> None:
        self.client, self.queue = client, queue

    @staticmethod
    async def connect(address: str, database: Database) -> "TemporalQueue":
        """The namespace, key and TLS settings are those of Temporal's own environment configuration."""
        if not re.fullmatch(r"([\w.-]+|\[[\w:.]+\]):\d{1,5}", address := address.strip()):
            raise ProjectError("AXON_TEMPORAL is not like host:7233. A key goes in TEMPORAL_API_KEY.")
        await database.migrate("cluster", [_name_queue])
        [(queue,)] = await database.read(lambda sql: sql("SELECT queue FROM cluster"))
        key = None
        try:
            settings = ClientConfig.load_client_connect_config()
            settings["target_host"], key = address, settings.get("api_key")
            dispatch = TemporalQueue(await Client.connect(**settings, runtime=_runtime(os.getpid())), queue)
            await dispatch.is_served(_FIRST_PATIENCE)  # Connecting alone proves neither the namespace nor the key.
        except (RPCError, RuntimeError, ValueError, OSError) as error:
            reason = str(error).replace(key, "…") if key else str(error)
            raise StorageError(
                f"Cannot use Temporal at {address}: {_gist(reason)}\n"
                "Check that it is running, and AXON_TEMPORAL, TEMPORAL_NAMESPACE, TEMPORAL_TLS_* and TEMPORAL_API_KEY "
                "(which turns TLS on)."
            ) from None
        return dispatch

    def workflow_id(self, run: str) -> str:
        return f"{self.queue}/run/{run}"

    async def wake(self, run: str) -> None:
        """Starts the run's workflow, or has it look again: Temporal lets none end with a signal unread."""
        try:
            await self.client.start_workflow(
                WORKFLOW, run, id=self.workflow_id(run), task_queue=self.queue, start_signal=WAKE, rpc_timeout=_PATIENCE
            )
        except RPCError:
            _log.warning("Temporal is away. Run %s is stored, and starts when it is back.", run)

    async def warn_if_unserved(self) -> None:
        with suppress(RPCError):  # `wake` has told of the outage.
            if not await self.is_served():
                _log.warning("No worker serves this project, so the run waits. `axon worker` starts one.")

    async def is_served(self, patience: timedelta = _PATIENCE) -> bool:
        """Whether a worker has asked for work in the last few minutes."""
        question = DescribeTaskQueueRequest(
            namespace=self.client.namespace,
            task_queue=TaskQueue(name=self.queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        answer = await self.client.workflow_service.describe_task_queue(question, retry=True, timeout=patience)
        return bool(answer.pollers)


@cache
def _runtime(process: int) -> Runtime:
    """Temporal's threads for the process with this id: a forked child cannot use its parent's.

    The default runtime writes its warnings to standard output, among a command's JSON.
    """
    errors = LoggingConfig(TelemetryFilter("ERROR", "ERROR"), LogForwardingConfig(logging.getLogger("temporalio")))
    return Runtime(telemetry=TelemetryConfig(logging=errors))


def _name_queue(sql: Sql) -> None:
    # The name lives with the runs, so that projects which share a Temporal never take each other's work.
    sql("CREATE TABLE cluster (queue TEXT NOT NULL)")
    sql("INSERT INTO cluster VALUES (?)", f"axon-{secrets.token_hex(6)}")


def _gist(reason: str) -> str:
    """The SDK spells out its nested Rust errors. The innermost message is the one that helps."""
    messages: list[str] = re.findall(r'(?:message|error): "([^"]+)"', reason)
    return messages[-1] if messages else reason
