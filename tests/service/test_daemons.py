"""Events and ticks are handled once, whenever the service runs."""

import json
import signal
from datetime import UTC, datetime, timedelta

import pytest

from axon.journal.journal import RequestKey
from axon.lang.program import Cron
from axon.position import INPUT
from axon.project.project import Project
from axon.runs.runner import Runner
from axon.service import daemons
from axon.service.cron import CronScheduler, newest_tick
from tests.provider import Provider
from tests.service.serving import Serving, until, write

NOON = datetime(2026, 6, 1, 12, tzinfo=UTC)
HOURLY = 'listen "cron:0 * * * * Europe/Paris" as time { return time }'
MAIL = 'listen "mail" as message { step Keep { post.keep(message) } }'
TOOLS = {
    "src/tools/post.py": "def keep(text: str) -> None:\n    with open('kept', 'a') as file:\n        file.write(text)"
}


@pytest.fixture
async def load(tmp_path):
    """Reads the project afresh, as a restart does."""
    projects = []

    async def load(*listeners):
        write(tmp_path, {"a.axon": f"daemon D {{ {' '.join(listeners)} }}", **TOOLS})
        projects.append(project := Project(tmp_path))
        return Runner(project), await project.declarations()

    yield load
    for project in projects:
        await project.close()


async def ticks(loaded, *moments):
    """Returns the times of the ticks that a new scheduler starts as it sees these moments."""
    runner, _ = loaded
    woken = []
    runner.project.local_queue.listen(woken.append)
    scheduler = CronScheduler(runner)
    for moment in moments:
        await scheduler.advance(moment)
    return [await runner.journal.held(id, INPUT) for id in woken]


async def test_a_new_schedule_owes_nothing_and_then_ticks_once_each_time(load):
    moments = [NOON + timedelta(minutes=n) for n in (1, 59, 60, 61, 120)]
    assert await ticks(await load(HOURLY), *moments) == ["2026-06-01T15:00:00+02:00", "2026-06-01T16:00:00+02:00"]


async def test_of_the_missed_ticks_the_newest_runs_once(load):
    await ticks(await load(HOURLY), NOON)
    later = NOON + timedelta(days=3, minutes=30)
    assert await ticks(await load(MAIL, HOURLY), later) == ["2026-06-04T14:00:00+02:00"]
    assert await ticks(await load(HOURLY), later) == []


async def test_a_clock_that_is_set_back_repeats_no_tick(load):
    assert len(await ticks(await load(HOURLY), *(NOON + timedelta(hours=n) for n in (0, 1, 2, 0, 1, 2, 3)))) == 3


async def test_a_schedule_that_was_removed_and_comes_back_is_new(load):
    await ticks(await load(HOURLY), NOON)
    await ticks(await load(MAIL), NOON)
    assert await ticks(await load(HOURLY), NOON + timedelta(days=1, minutes=1)) == []


async def test_a_tick_that_is_asked_for_twice_is_one_run(load):
    runner, declarations = await load(HOURLY, HOURLY)
    both = daemons.schedules(declarations.registry.program)
    assert len({(await daemons.tick(runner, declarations, each, NOON)).id for each in both * 2}) == 2


async def test_a_repeated_event_reaches_only_the_listeners_that_lack_it(load):
    request_key = RequestKey("key", "digest")
    [first] = await daemons.emit(*await load(MAIL), "mail", "x", request_key=request_key)
    again, second = await daemons.emit(*await load(HOURLY, MAIL, MAIL), "mail", "x", request_key=request_key)
    assert first.id == again.id != second.id


@pytest.mark.parametrize(
    ("expression", "day", "expected"),
    [
        ("30 2 * * *", "2026-03-29", ["01:00"]),  # 02:30 does not come in Paris, so the tick is at 03:00.
        ("30 2 * * *", "2026-10-25", ["00:30"]),  # It comes twice, and the first counts.
        ("30 * * * *", "2026-03-29", ["00:30", "01:30", "02:30"]),
        ("30 * * * *", "2026-10-25", ["00:30", "01:30", "02:30"]),
    ],
)
def test_ticks_at_a_change_of_clocks(expression, day, expected):
    handled = start = datetime.fromisoformat(f"{day}T00:00Z")
    seen = []
    for minute in range(180):
        if moment := newest_tick(Cron(expression, "Europe/Paris"), handled, start + timedelta(minutes=minute)):
            handled = moment
            seen.append(f"{moment:%H:%M}")
    assert seen == expected


async def test_the_service_handles_what_came_while_it_was_down(load, tmp_path):
    await ticks(await load(MAIL, 'listen "cron:0 0 1 1 *" as time { return time }'), datetime(2020, 6, 1, tzinfo=UTC))
    with Serving(tmp_path, {}, {}) as service:
        [tick] = until(lambda: service.get("/v1/runs", status="done"))
        assert tick["output"] == f"{datetime.now(UTC).year}-01-01T00:00:00+00:00"

        [first] = json.loads(service.axon("emit", "mail", '"a"', "--json").stdout)
        assert service.settled(first["id"])["status"] == "done"
        service.stop(signal.SIGKILL)
        assert "waits for `axon serve`" in service.axon("emit", "mail", "-", input='\ufeff"é"\r\n').stderr
        for arguments, complaint in ((["mial"], "No daemon listens"), (["mail", "text"], "double quotes")):
            refused = service.axon("emit", *arguments)
            assert (refused.returncode, complaint in refused.stderr) == (2, True)

        service.start()
        until(lambda: not service.get("/v1/runs", status="running"))
        assert [run["status"] for run in service.get("/v1/runs")] == ["done"] * 3
        assert (tmp_path / "kept").read_text() == "aé"


def test_only_the_service_needs_to_know_the_model(tmp_path):
    files = {"a.axon": 'agent A { goal: "Read" }\ndaemon D { listen "mail" as m { step S { A(m) }  return S.output } }'}
    with Provider(["Read."]) as provider, Serving(tmp_path, files, {}) as service:
        assert "some agents cannot run" in service.log
        assert service.http.post("/v1/events/mail", json="x").status_code == 422
        service.stop()
        [run] = json.loads(service.axon("emit", "mail", '"x"', "--json").stdout)
        service.env |= provider.env
        service.start()
        assert service.settled(run["id"])["output"] == "Read."
