"""A process that runs for long gives each new run the declarations as they are now."""

from datetime import UTC, datetime

from axon.project.project import Project
from axon.runs.runner import Runner
from axon.service import daemons
from axon.service.cron import CronScheduler
from tests.service.serving import Serving, write
from tests.service.test_mcp import host

FILES = {
    "a.axon": """
        flow Pay() { step S { bank.pay() } }
        daemon D { listen "due" { step S { bank.pay() } }  listen "cron:0 * * * *" { step S { bank.pay() } } }""",
    "src/tools/bank.py": "def pay() -> None: ...",
}
RULE = {"policies/money.axon": 'tool P { source: "bank.pay"  risk: destructive }\nflow New() -> Int { return 1 }'}
FAULTY = {"policies/money.axon": 'tool P { source: "bank.pay"  risk: destructiv }'}


def test_the_service_applies_a_new_rule_and_starts_nothing_while_it_has_a_fault(tmp_path):
    with Serving(tmp_path, FILES, {}) as service:
        assert service.settled(service.submit("Pay"))["status"] == "done"
        write(tmp_path, FAULTY)
        for path in ("/v1/runs", "/v1/events/due"):
            refused = service.http.post(path, json={"name": "Pay"})
            assert (refused.status_code, "policies/money.axon" in refused.json()["detail"]) == (503, True)
        assert [each["name"] for each in service.get("/v1/agents")["agents"]] == ["D", "Pay"]
        write(tmp_path, RULE)
        [heard] = service.http.post("/v1/events/due").json()
        assert [service.settled(id)["stuck_on"] for id in (service.submit("Pay"), heard["id"])] == ["approval"] * 2
        assert service.settled(service.submit("New"))["output"] == 1
        assert service.health("New")["state"] == "up"


async def test_the_mcp_server_applies_a_new_rule_and_starts_nothing_while_it_has_a_fault(tmp_path):
    write(tmp_path, FILES)
    async with host(tmp_path) as client:
        assert (await client.call_tool("Pay", {})).meta["axon/status"] == "done"
        write(tmp_path, FAULTY)
        refused = await client.call_tool("Pay", {})
        assert refused.is_error and "policies/money.axon" in refused.content[0].text
        write(tmp_path, RULE)
        assert (await client.call_tool("Pay", {})).meta["axon/status"] == "escalated"
        assert {tool.name for tool in (await client.list_tools()).tools} == {"Pay", "New"}


async def test_a_tick_applies_a_new_rule(tmp_path):
    write(tmp_path, FILES)
    runner = Runner(Project(tmp_path))
    woken = []
    runner.project.local_queue.listen(woken.append)
    scheduler = CronScheduler(runner)
    for hour, edit in enumerate([{}, {}, RULE]):
        write(tmp_path, edit)
        await scheduler.advance(datetime(2026, 6, 1, hour, tzinfo=UTC))
    stuck_on = [(await runner.work(id)).stuck_on for id in woken]
    await runner.project.close()
    assert stuck_on == [None, "approval"]


async def test_a_tick_finds_its_listener_after_an_edit_has_moved_or_removed_it(tmp_path):
    write(tmp_path, FILES)
    project, noon = Project(tmp_path), datetime(2026, 6, 1, 12, tzinfo=UTC)
    runner, [schedule] = Runner(project), daemons.schedules((await project.declarations()).registry.program)
    write(tmp_path, {"a.axon": 'daemon D { listen "due" { return 1 } }'})
    assert await daemons.tick(runner, await project.declarations(), schedule, noon) is None
    write(tmp_path, {"a.axon": 'daemon D { listen "cron:0 * * * *" { return 2 }  listen "due" { return 1 } }'})
    run = await daemons.tick(runner, await project.declarations(), schedule, noon)
    assert (await runner.work(run.id)).output == 2
    await project.close()
