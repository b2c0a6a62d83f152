"""What a run knows of the runs that it continues: their events, and what has become of those that were parked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

from axon.cache import LruCache
from axon.engine import prompts
from axon.engine.call_reports import calls_made, spelled
from axon.engine.conversation import MAIN_THREAD
from axon.engine.trust.labels import first_source
from axon.events import Accepted, Ended, Escalated, Event, Posed, Reviewed
from axon.journal.chain import Row
from axon.journal.journal import Journal
from axon.journal.runs import WITH_OUTPUT, Run
from axon.position import ROOT
from axon.runs.decisions import describe_decision
from axon.runs.reading import accepted_in

_ANSWER_CHARACTERS = 2_000
_CACHED_RUNS = 1_024
_CACHED_RUN_CHARACTERS = 64_000

_ended_runs: WeakKeyDictionary[Journal, LruCache[str, Sequence[Row]]] = WeakKeyDictionary()
"""For each journal, the rows of runs that can no longer change, so that a chat does not read them at each message."""


@dataclass(frozen=True)
class EarlierRuns:
    """The conversation before a run."""

    events: Sequence[Sequence[Event]] = ()
    """Those of each run, oldest run first, as they stood when the next run began. They never change."""
    news: str = ""
    """What the model is told of the runs that had not finished by then."""
    source_of_news: str | None = None
    """The source of any untrusted content that the `news` may derive from."""


async def read_earlier_runs(journal: Journal, accepted: Accepted) -> EarlierRuns:
    """Returns the conversation that the run with this first event continues."""
    events: list[Sequence[Event]] = []
    news: list[str] = []
    source_of_news = None
    last_told = ""
    """A later run has given the model all the news up to this time."""
    while accepted.after:
        rows = await _rows_of(journal, accepted.after, has_ended=accepted.after_rows is None)
        seen = rows[: accepted.after_rows]
        events.append([row.event for row in seen])
        if accepted.after_rows is not None:
            run = await journal.run(accepted.after)
            if not run.finished or run.updated > last_told:
                news.append(_news_of(run, rows, accepted.after_rows))
                source_of_news = source_of_news or first_source(row.event for row in rows)
        last_told = max(last_told, _time_of_news(seen))
        accepted = accepted_in(rows, accepted.after)
    return EarlierRuns(events[::-1], prompts.join(*news[::-1]), source_of_news)


async def _rows_of(journal: Journal, id: str, *, has_ended: bool) -> Sequence[Row]:
    """The rows of an earlier run. Sealed content may yet be hidden or erased, so a run with any is always read anew."""
    cache = _ended_runs.setdefault(journal, LruCache(_CACHED_RUNS))
    if cached := cache.get(id):
        return cached
    rows = await journal.rows(id)
    is_small = sum(len(row.text) for row in rows) <= _CACHED_RUN_CHARACTERS
    if has_ended and is_small and _has_ended_with_nothing_sealed(rows):
        cache.put(id, rows)
    return rows


def _has_ended_with_nothing_sealed(rows: Sequence[Row]) -> bool:
    if not rows or not isinstance(rows[-1].event, Ended):
        return False
    return not any("sealed" in row.data for row in rows)


def _time_of_news(rows: Sequence[Row]) -> str:
    """The time up to which a run's conversation has the news, or "" if it has none.

    The run read the news at some moment between its first row and its task, so only the first is certain.
    """
    if any(isinstance(row.event, Posed) and row.event.thread == MAIN_THREAD for row in rows):
        return rows[0].time
    return ""


def _news_of(run: Run, rows: Sequence[Row], seen: int) -> str:
    """What has happened in a run since its first `seen` rows, and what it still waits for."""
    events = [row.event for row in rows]
    questions = {event.at: event for event in events if isinstance(event, Escalated)}
    lines = [
        f"{_subject_of(questions[event.at])} {describe_decision(replace(event, by=None))}."
        for event in events[seen:]
        if isinstance(event, Reviewed) and event.at in questions
    ]
    lines += [f"{_subject_of(question)} waits for a person's decision." for question in run.questions]
    if run.status in WITH_OUTPUT:
        lines.append(f"It ended with the answer: {prompts.cut(prompts.text(run.output), _ANSWER_CHARACTERS)}")
    elif not run.questions:
        lines.append(f"It is now {run.status}.")
    form = "earlier_ended" if run.finished else "earlier_waits"
    calls = calls_made(events, ROOT) if rows[seen:] else ""
    return prompts.join(prompts.fill(form, state=prompts.data("state", "\n".join(lines))), calls)


def _subject_of(question: Escalated) -> str:
    if question.reason in ("approval", "doubt") and question.tool:
        return f"The call {spelled(question.tool, question.arguments)}"
    return "The work"
