"""Turns an event or a tick into runs, one for each listener. Once they are stored, they are like any other run."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from difflib import get_close_matches
from zoneinfo import ZoneInfo

from axon.errors import ProjectError
from axon.journal.journal import Once, digest
from axon.journal.runs import Run
from axon.lang.program import Cron, Program, Topic
from axon.project.declarations import Declarations
from axon.project.runner import DEFAULT_TENANT, Runner, RunRequest
from axon.runs import validation
from axon.usage import Budgets
from axon.values import Json


class UnknownTopic(ProjectError):
    """No daemon listens to it."""


@dataclass(frozen=True)
class Schedule:
    daemon: str
    listener: int
    cron: Cron
    key: str
    """Stays the same when the daemon gains, loses or reorders other listeners."""


def schedules(program: Program) -> list[Schedule]:
    return [Schedule(name, i, cron, key) for name, i, cron, key in _listeners(program) if isinstance(cron, Cron)]


async def emit(
    runner: Runner,
    declarations: Declarations,
    topic: str,
    payload: Json,
    tenant: str = DEFAULT_TENANT,
    once: Once | None = None,
    *,
    needs_model: bool = True,
) -> list[Run]:
    """Each listener spends `once` on its own, so a repeat stores just the runs that a crash left out."""
    listeners = list(_listeners(declarations.registry.program))
    heard = [(daemon, index, key) for daemon, index, trigger, key in listeners if trigger == Topic(topic)]
    if not heard:
        raise _unknown(topic, sorted({trigger.name for _, _, trigger, _ in listeners if isinstance(trigger, Topic)}))
    for daemon, _, _ in heard:  # A listener that refuses the event must do so before another has it.
        await validation.make_ready(declarations.registry, daemon, Budgets(), needs_model=needs_model)
    return await asyncio.gather(
        *(
            runner.submit(
                declarations,
                RunRequest(daemon, payload, tenant=tenant, listener=index),
                once and Once(f"event {key} {once.key}", once.digest),
                needs_model=needs_model,
            )
            for daemon, index, key in heard
        )
    )


async def tick(runner: Runner, declarations: Declarations, schedule: Schedule, moment: datetime) -> Run | None:
    """One run for each schedule and moment, however often it is asked for. None if the schedule is not declared now."""
    listeners = {each.key: each.listener for each in schedules(declarations.registry.program)}
    if schedule.key not in listeners:
        return None
    time = moment.astimezone(ZoneInfo(schedule.cron.zone)).isoformat(timespec="seconds")
    once = Once(f"tick {schedule.key} {time}", digest(time))
    return await runner.submit(declarations, RunRequest(schedule.daemon, time, listener=listeners[schedule.key]), once)


def _listeners(program: Program) -> Iterator[tuple[str, int, Topic | Cron, str]]:
    for daemon in program.daemons.values():
        triggers = [listener.trigger for listener in daemon.listeners]
        for index, trigger in enumerate(triggers):
            words = " ".join(vars(trigger).values())
            yield daemon.name, index, trigger, f"{daemon.name} {words} {triggers[:index].count(trigger)}"


def _unknown(topic: str, topics: list[str]) -> UnknownTopic:
    close = get_close_matches(topic, topics, 1)
    known = f"The topics are: {', '.join(topics)}." if topics else 'Declare `daemon Name { listen "topic" { … } }`.'
    advice = f"Did you mean `{close[0]}`?" if close else known
    return UnknownTopic(f"No daemon listens to {topic!r}, so nothing was stored. {advice}")
