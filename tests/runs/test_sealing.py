"""What a shield stops or masks is stored nowhere, whichever step of a flow had it first."""

import asyncio
import json

import pytest

import axon
from axon.cluster.migrate import migrate_store
from axon.events import Called, Returned, encode
from axon.journal.journal import Journal
from axon.runs.runner import Runner
from axon.runs.submission import RunRequest
from axon.testing import answer, look

CARD = "4111 1111 1111 1111"
USE = "step Use { A(Get.output) }"

ROADS = {
    "result": (f'step Get {{ read("card") }} {USE}', []),
    "arguments": (f'step Get {{ read("card") }} step Log {{ send(Get.output) }} {USE}', []),
    "business key": (f'step Raw {{ read("card") }} step Get {{ Once(Raw.output) }} {USE}', []),
    "ask": (f'step Raw {{ read("card") }} step Get {{ ask: "Copy it." given: Raw.output }} {USE}', [f"It is {CARD}."]),
    "unshielded agent": (
        f'step Get {{ Open("go") }} {USE}',
        [look("console.log(await read('card'))"), look("await refuse('card')"), f"It is {CARD}."],
    ),
    "agent with another shield": (f'step Get {{ Other("go") }} {USE}', [look("await read('card')"), CARD]),
    "nested flow": (f"step Get {{ Fetch() }} {USE}", []),
    "nested shielded step": ('step Get { read("card") } step Use { Hand(Get.output) }', []),
    "ensemble": ('step Get { read("card") } step Use { Panel(Get.output) }', []),
    "input": ("step Log { send(text) } step Use { A(text) }", []),
}


def declare(sample, body, shield="scan: [pii_leak]"):
    sample.pages |= {"card": f"Pay with {CARD}.", "news": "The roof is mended."}
    sample.write("src/tools/desk.py", "def echo(text: str) -> str: return text")
    sample.declare(f"""
        shield S {{ {shield} }}
        shield T {{ scan: [prompt_injection] }}
        tool Once {{ source: "desk.echo" once: [text] }}
        tool Pay {{ source: "charge" risk: destructive }}
        agent A {{ shield: S }}
        agent B {{ shield: S }}
        ensemble Panel {{ agents: [A, B] }}
        agent Open {{ tools: [read, refuse] }}
        agent Other {{ tools: [read] shield: T }}
        flow Fetch() -> String {{ step Get {{ read("card") }} return Get.output }}
        flow Hand(text: String) {{ step Use {{ A(text) }} }}
        flow F(text: String) {{ step News {{ read("news") }} {body} }}""")


async def results(sample, run):
    return [event.value for event in await sample.events(run, Returned) if event.tool == "read"]


@pytest.mark.parametrize("shield", ["scan: [pii_leak]", "scan: [pii_leak] on_breach: quarantine", "redact: [card]"])
@pytest.mark.parametrize("road", ROADS)
async def test_what_is_stopped_or_masked_is_erased_and_the_rest_stays(sample, road, shield):
    body, replies = ROADS[road]
    declare(sample, body, shield)
    seen = []
    app = sample.app(*replies, "Fine.", "Fine.")
    run = await app.run("F", CARD if road == "input" else "go", watch=seen.append)
    assert run.status == ("done" if "redact" in shield else "blocked")
    everything = [sample.stored, str(run), *map(encode, seen)]
    assert [CARD in text for text in everything] == [False] * len(everything)
    assert (await results(sample, run))[0] == "The roof is mended."
    assert await app.verify(run.id) == []


async def test_a_listener_keeps_nothing_that_its_agent_stopped(sample):
    sample.declare("""
        shield S { scan: [pii_leak] }
        agent A { shield: S }
        daemon D { listen "mail" as mail { step Log { send(mail) } step Use { A(mail) } } }""")
    project = sample.app().project
    runner = Runner(project)
    run = await runner.finish(await runner.submit(await project.declarations(), RunRequest("D", CARD, listener=0)))
    assert (run.status, sample.effects) == ("blocked", [f"send {CARD}"])
    assert CARD not in sample.stored


async def test_a_flow_that_reaches_no_shield_has_no_sealed_row(sample):
    declare(sample, 'step Get { read("card") }')
    app = sample.app()
    rows = await app.audit((await app.run("F", "go")).id)
    assert not any("sealed" in row.data for row in rows)
    assert any(CARD in row.text for row in rows)


async def test_an_input_that_was_put_together_takes_its_parts_with_it(sample):
    declare(sample, 'step X { read("x") } step Y { read("y") } step Use { A("${X.output} ${Y.output}") }')
    sample.pages |= {"x": "4111 1111", "y": "1111 1111"}
    assert (await sample.app().run("F", "go")).status == "blocked"
    assert "1111 1111" not in sample.stored


async def test_an_error_does_not_quote_what_was_stopped(sample):
    body = f'for page in ["card"] {{ step Get {{ read(page) }} {USE} }} step Fail {{ refuse("card") }}'
    declare(sample, body, "scan: [pii_leak] on_breach: quarantine")
    run = await sample.app().run("F", "go")
    assert (run.status, "left out" in run.error) == ("failed", True)
    assert CARD not in sample.stored


async def test_a_parked_run_hides_what_was_stopped_and_resumes_with_the_real_values(sample):
    body = f"""step Get {{ read("card") }} for each in [1] {{ {USE} }}
               step Charge {{ Pay(5) }} step Log {{ send(Get.output) }}"""
    declare(sample, body, "scan: [pii_leak] on_breach: quarantine")
    run = await sample.app().run("F", "go")
    assert (run.status, await results(sample, run)) == ("escalated", ["The roof is mended.", "[sealed]"])
    sample.pages.clear()
    run = await sample.app().review(run.id, approve=True)
    assert (run.status, sample.effects) == ("done", ["charge 5", f"send Pay with {CARD}."])
    assert CARD not in sample.stored


@pytest.mark.parametrize(("decision", "status", "is_kept"), [("approve", "done", True), ("deny", "blocked", False)])
async def test_content_stays_only_if_a_reviewer_lets_it_through(sample, decision, status, is_kept):
    declare(sample, ROADS["result"][0], "scan: [pii_leak] on_breach: escalate")
    run = await sample.app().run("F", "go")
    run = await sample.app("Fine.").review(run.id, **{decision: True})
    assert (run.status, CARD in sample.stored) == (status, is_kept)
    assert (f"Pay with {CARD}." in await results(sample, run)) == is_kept


async def interrupted(sample):
    """Gives a run whose process stopped after it had fetched the card, and before the shield saw that."""
    declare(sample, f'step Get {{ read("card") }} step Wait {{ Nap(30) }} {USE}')
    sample.write("nap.axon", 'tool Nap { source: "wait" effects: <read> }')
    app = sample.app()
    work = asyncio.create_task(app.run("F", "go"))
    await asyncio.wait([work, asyncio.create_task(sample.waiting.wait())], return_when=asyncio.FIRST_COMPLETED)
    work.cancel()
    await asyncio.gather(work, return_exceptions=True)
    [run] = await app.runs()
    return run


async def test_an_interrupted_run_shows_nothing_and_resumes_from_its_sealed_rows(sample):
    def wait(seconds: float) -> None:
        pass

    run = await interrupted(sample)
    assert await results(sample, run) == ["[sealed]", "[sealed]"]
    sample.pages.clear()
    others = [tool for tool in sample.tools() if tool.__name__ != "wait"]
    assert (await sample.app(tools=[*others, wait]).resume(run.id)).status == "blocked"
    assert CARD not in sample.stored


async def test_a_cancelled_run_keeps_only_what_no_shield_would_stop(sample):
    run = await interrupted(sample)
    await sample.app().cancel(run.id)
    assert await results(sample, run) == ["The roof is mended.", "[sealed]"]
    assert CARD not in sample.stored


@pytest.mark.parametrize(
    ("statement", "fault"),
    [("UPDATE sealed SET content = replace(content, 'roof', 'door')", "changed"), ("DELETE FROM sealed", "missing")],
)
async def test_a_run_whose_sealed_content_was_altered_does_not_go_on(sample, statement, fault):
    declare(sample, 'step Charge { Pay(5) } step Use { A("go") }')
    app = sample.app()
    run = await app.run("F", "go")
    await app.project.journal.database.write(lambda sql: sql(statement))
    assert fault in (await app.verify(run.id))[0]
    with pytest.raises(axon.DamagedRun):
        await app.review(run.id, approve=True)


async def test_sealed_rows_move_to_postgres_and_are_erased_and_pruned_there(sample, connect, postgres_url):
    declare(sample, f'step Get {{ read("card") }} {USE}', "scan: [pii_leak] on_breach: escalate")
    app = sample.app()
    run = await app.run("F", "go")
    cluster = Journal(connect(postgres_url), None)

    async def contents():
        return str(await cluster.database.read(lambda sql: sql("SELECT content FROM sealed")))

    assert (await migrate_store(app.project.journal, cluster)).broken == []
    assert CARD in await contents()
    await cluster.stop(run.id, "cancelled")
    assert CARD not in await contents()
    assert "The roof is mended." in json.dumps([row.as_json() for row in await cluster.rows(run.id)])
    assert await cluster.verify(run.id) == []
    await cluster.prune([run.id])
    assert await contents() == "[]"


async def test_a_shielded_agent_in_a_flow_is_shown_as_it_works(sample):
    sample.declare("""
        shield S { scan: [pii_leak] }
        agent A { tools: [send] shield: S return: Int }
        flow F() { step Use { A("go") } }""")
    seen = []
    await sample.app(answer("await send('hi')\nconst result = 1")).run("F", watch=seen.append)
    assert [event.arguments for event in seen if isinstance(event, Called) and event.tool == "send"] == [["hi"]]
