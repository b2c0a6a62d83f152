"""A forked child works, and leaves its parent's runs, stores and tools as they were."""

from tests.project.programs import MCP_SERVER, reports

SUM = {"a.axon": "flow Sum(n: Int) -> Int { return n + 1 }"}


def test_parent_and_child_both_use_the_model_the_tools_and_the_journal(tmp_path):
    files = {
        **MCP_SERVER,
        "a.axon": "agent A { tools: [maths.double, odd.echo, three]  return: Int }",
        "src/tools/maths.ts": "export const double = (n: number) => 2 * n",
    }
    program = """
        def three() -> int:
            return 3

        def run():
            report(asyncio.run(app.run("A", "go")).output)

        reply = answer("await odd.echo()\\nconst result = await maths.double(await three())")
        app = axon.Axon(model=ScriptedModel(reply, reply), tools=[three])
        run()
        in_fork(run)()
        run()
        report([asyncio.run(app.verify(run.id)) for run in asyncio.run(app.runs())])
        report(len(os.listdir(".axon/owners")))
    """
    assert reports(tmp_path, files, program) == [6, 6, 6, [[], [], []], 1]


def test_a_child_keeps_its_runs_when_its_parent_closes_the_store(tmp_path):
    program = """
        def child():
            asyncio.run(app.run("Sum", {"n": 1}))
            pathlib.Path("opened").touch()
            until(pathlib.Path("closed").exists)
            asyncio.run(app.run("Sum", {"n": 2}))
            os._exit(0)

        app = axon.Axon()
        asyncio.run(app.run("Sum", {"n": 0}))
        wait = in_fork(child)
        until(pathlib.Path("opened").exists)
        asyncio.run(app.project.close())
        pathlib.Path("closed").touch()
        wait()
        report([run.output for run in asyncio.run(axon.Axon().runs())])
    """
    assert reports(tmp_path, SUM, program) == [[3, 2, 1]]


def test_a_child_loads_the_tools_that_its_parent_was_still_loading(tmp_path):
    program = """
        from axon.project import project

        async def load_slowly(*arguments, load=project.load_tools, parent=os.getpid()):
            if os.getpid() == parent:
                loading.set()
                await asyncio.sleep(100)
            return await load(*arguments)

        loading, project.load_tools, app = threading.Event(), load_slowly, axon.Axon()
        threading.Thread(target=asyncio.run, args=[app.project.resources()], daemon=True).start()
        loading.wait()
        in_fork(lambda: report(asyncio.run(app.run("Sum", {"n": 1})).output))()
    """
    assert reports(tmp_path, SUM, program) == [2]


def test_forks_amid_writes_lose_none_and_repeat_none(tmp_path, location):
    program = """
        from axon.storage.postgres import Postgres
        from axon.storage.sqlite import Sqlite

        place = os.environ["PLACE"]
        database = Postgres(place) if "://" in place else Sqlite(pathlib.Path(place))

        async def note(writer, times):
            for _ in range(times):
                await database.write(lambda sql: sql("INSERT INTO notes VALUES (?)", writer))
                await database.read(lambda sql: sql("SELECT count(*) FROM notes"))

        async def busy():
            await asyncio.gather(*(note("parent", 50) for _ in range(8)))

        asyncio.run(database.migrate("notes", [lambda sql: sql("CREATE TABLE notes (writer TEXT)")]))
        (parent := threading.Thread(target=asyncio.run, args=[busy()])).start()
        for wait in [in_fork(lambda: asyncio.run(note("child", 10))) for _ in range(4)]:
            wait()
        parent.join()
        in_fork(lambda: asyncio.run(note("child", 10)))()
        asyncio.run(note("parent", 10))
        report(dict(asyncio.run(database.read(lambda sql: sql("SELECT writer, count(*) FROM notes GROUP BY writer")))))
    """
    assert reports(tmp_path, {}, program, PLACE=str(location)) == [{"parent": 410, "child": 50}]


def test_a_tools_worker_neither_frees_a_living_run_nor_keeps_a_dead_one(tmp_path):
    program = """
        from concurrent.futures import ProcessPoolExecutor

        @axon.read_only
        def crunch() -> int:
            if os.getpid() != first:
                pool = ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
                pathlib.Path("draft").write_text(str(pool.submit(os.getpid).result()))
                os.rename("draft", "worker")
                time.sleep(100)
            return 7

        def resume():
            try:
                return asyncio.run(app.resume(asyncio.run(app.runs())[0].id)).output
            except axon.ProjectError as error:
                return "already running" in str(error)

        first = os.getpid()
        app = axon.Axon(model=ScriptedModel(answer("const result = await crunch()")), tools=[crunch])
        owner = multiprocessing.get_context("fork").Process(target=lambda: asyncio.run(app.run("A", "go")))
        owner.start()
        until(pathlib.Path("worker").exists)
        try:
            report(resume())
            owner.kill()
            os.waitpid(owner.pid, 0)
            report(resume())
        finally:
            os.kill(int(pathlib.Path("worker").read_text()), signal.SIGKILL)
    """
    assert reports(tmp_path, {"a.axon": "agent A { tools: [crunch]  return: Int }"}, program) == [True, 7]
