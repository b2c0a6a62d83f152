"""A project that is closed or replaced leaves no descriptor, thread or process behind, and cuts off no work."""

import asyncio

import pytest

from axon import ProjectError
from axon.testing import look
from tests.project.programs import MCP_SERVER, reports

SUM = {"a.axon": "flow Sum(n: Int) -> Int { return n + 1 }"}


def test_a_closed_axon_holds_no_descriptor_and_no_thread(tmp_path):
    program = """
        closed = []

        async def use():
            async with axon.Axon() as app:
                await app.run("Sum", {"n": 1})
            closed.append(app)

        for times in (1, 5):
            for _ in range(times):
                asyncio.run(use())
            report([psutil.Process().num_fds(), threading.active_count(), os.listdir(".axon/owners")])
        report(asyncio.run(closed[0].run("Sum", {"n": 2})).output)
    """
    first, later, reused = reports(tmp_path, SUM, program)
    assert (later, later[2], reused) == (first, [], 3)


def test_a_closed_store_holds_no_descriptor_and_no_thread(tmp_path, location):
    program = """
        from axon.storage.postgres import Postgres
        from axon.storage.sqlite import Sqlite

        async def use():
            await asyncio.gather(*(database.write(lambda sql: sql("SELECT 1")) for _ in range(4)))
            await asyncio.gather(*(database.read(lambda sql: sql("SELECT 1")) for _ in range(4)))
            await database.close()

        place = os.environ["PLACE"]
        database = Postgres(place) if "://" in place else Sqlite(pathlib.Path(place))
        for _ in range(2):
            report([psutil.Process().num_fds(), threading.active_count()])
            asyncio.run(use())
    """
    before, after = reports(tmp_path, {}, program, PLACE=str(location))
    assert after == before


async def test_a_run_under_way_keeps_its_lease_when_its_axon_is_closed(sample):
    sample.declare("agent A { tools: [wait] }")
    app = sample.app(look("await wait(100)"))
    work = asyncio.create_task(app.run("A", "go"))
    await sample.waiting.wait()
    await app.project.close()
    [running] = await sample.app().runs()
    with pytest.raises(ProjectError, match="already running"):
        await sample.app().resume(running.id)
    await sample.app().cancel(running.id)
    assert (await work).status == "cancelled"


def test_an_edit_ends_the_old_tools_processes_once_their_work_is_done(tmp_path):
    flow = """flow F(held: Bool) -> List<Int> {
        step Before { counter.next() }
        step Wait { gate.wait(held) }
        step After { counter.next() }
        step Echo { odd.echo() }
        return [Before.output, After.output]
    }"""
    gate = """
import asyncio, pathlib
async def wait(held: bool) -> None:
    while held and not pathlib.Path("released").exists():
        pathlib.Path("waiting").touch()
        await asyncio.sleep(0.02)
"""
    program = """
        def edit(start):
            pathlib.Path("src/tools/counter.ts").write_text(f"let n = {start}\\nexport const next = () => ++n")

        def processes():
            return len(psutil.Process().children())

        async def main():
            edit(0)
            await axon.run("F", {"held": False})
            for_one_project = processes()
            held = asyncio.create_task(axon.run("F", {"held": True}))
            await asyncio.to_thread(until, pathlib.Path("waiting").exists)
            for start in (10, 20, 30):
                edit(start)
                report((await axon.run("F", {"held": False})).result())
            pathlib.Path("released").touch()
            report((await held).result())
            until(lambda: processes() == for_one_project and len(os.listdir(".axon/owners")) == 1)

        asyncio.run(main())
    """
    files = {**MCP_SERVER, "a.axon": flow, "src/tools/gate.py": gate}
    assert reports(tmp_path, files, program) == [[11, 12], [21, 22], [31, 32], [3, 4]]
