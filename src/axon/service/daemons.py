"""Turns an event or a tick into runs, one for each listener. Once they are stored, they are like any other run."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from axon.errors import UnknownName
from axon.journal.journal import RequestKey, digest
from axon.journal.runs import Run
from axon.lang.program import Cron, Program, Topic
from axon.runs import validation
from axon.runs.interfaces import ProgramVersion
from axon.runs.runner import Runner
from axon.runs.submission import DEFAULT_TENANT, RunRequest
from axon.suggestions import did_you_mean
from axon.usage import Budgets
from axon.values import Json


class UnknownTopic(UnknownName):
    """No daemon listens to the topic of an event."""


@dataclass(frozen=True)
class _DaemonListener:
    """One listener of one daemon, with its index among that daemon's listeners."""

    daemon: str
    index: int
    trigger: Topic | Cron
    key: str
    """A name for the listener that stays the same when the daemon gains, loses or reorders other listeners."""


@dataclass(frozen=True)
class Schedule:
    """A daemon's listener that a cron expression triggers."""

    daemon: str
    listener: int
    """The listener's index among those of its daemon."""
    cron: Cron
    key: str
    """A name for the listener that stays the same when the daemon gains, loses or reorders other listeners."""


def schedules(program: Program) -> list[Schedule]:
    """Returns the cron listeners of all the program's daemons."""
    return [
        Schedule(listener.daemon, listener.index, listener.trigger, listener.key)
        for listener in _listeners(program)
        if isinstance(listener.trigger, Cron)
    ]


async def emit(
    runner: Runner,
    declarations: ProgramVersion,
    topic: str,
    payload: Json,
    *,
    tenant: str = DEFAULT_TENANT,
    request_key: RequestKey | None = None,
    needs_model: bool = True,
) -> list[Run]:
    """Submits a run for each listener to the topic, with the payload as its input.

    Each listener spends `request_key` on its own, so a repeat stores just the runs that a crash left out.
    """
    listeners = list(_listeners(declarations.registry.program))
    receivers = [listener for listener in listeners if listener.trigger == Topic(topic)]
    if not receivers:
        raise _unknown_topic(topic, listeners)
    for listener in receivers:  # A listener that refuses the event must do so before another has it.
        await validation.make_ready(declarations.registry, listener.daemon, Budgets(), needs_model=needs_model)

    async def submit(listener: _DaemonListener) -> Run:
        request = RunRequest(listener.daemon, payload, tenant=tenant, listener=listener.index)
        own_key = None
        if request_key:
            own_key = RequestKey(f"event {listener.key} {request_key.key}", request_key.digest)
        return await runner.submit(declarations, request, own_key, needs_model=needs_model)

    return await asyncio.gather(*(submit(listener) for listener in receivers))


async def tick(runner: Runner, declarations: ProgramVersion, schedule: Schedule, moment: datetime) -> Run | None:
    """Submits the run for one tick, or returns None if the schedule is no longer declared.

    There is one run for each schedule and moment, however often it is asked for.
    """
    indexes = {declared.key: declared.listener for declared in schedules(declarations.registry.program)}
    if schedule.key not in indexes:
        return None
    time = moment.astimezone(ZoneInfo(schedule.cron.zone)).isoformat(timespec="seconds")
    request = RunRequest(schedule.daemon, time, listener=indexes[schedule.key])
    return await runner.submit(declarations, request, RequestKey(f"tick {schedule.key} {time}", digest(time)))


def _listeners(program: Program) -> Iterator[_DaemonListener]:
    for daemon in program.daemons.values():
        triggers = [listener.trigger for listener in daemon.listeners]
        for index, trigger in enumerate(triggers):
            words = " ".join(vars(trigger).values())
            equal_before = triggers[:index].count(trigger)
            yield _DaemonListener(daemon.name, index, trigger, f"{daemon.name} {words} {equal_before}")


def _unknown_topic(topic: str, listeners: Sequence[_DaemonListener]) -> UnknownTopic:
    topics = sorted({listener.trigger.name for listener in listeners if isinstance(listener.trigger, Topic)})
    if topics:
        advice = did_you_mean(topic, topics, otherwise=f"The topics are: {', '.join(topics)}.")
    else:
        advice = 'Declare `daemon Name { listen "topic" { … } }`.'
    return UnknownTopic(f"No daemon listens to {topic!r}, so nothing was stored. {advice}")
