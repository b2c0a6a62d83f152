import asyncio
import sqlite3
import stat
from contextlib import closing

import pytest

from axon import BudgetExhausted, ProjectError, ShieldBreach, StorageError
from axon.capsule import Capsule
from axon.subprocesses import SubprocessDied
from axon.testing import answer, look


def change(sample, *statements):
    with closing(sqlite3.connect(sample.root / ".axon" / "axon.db")) as database, database:
        for statement in statements:
            database.execute(statement)


@pytest.fixture
async def done(sample):
    sample.declare("agent A { tools: [charge, wait] }")
    return await sample.app(look("await charge(5)"), "Charged.").run("A", "go")


@pytest.mark.parametrize(
    ("statements", "fault"),
    [
        (["UPDATE chain SET data = replace(data, '[5]', '[6]')"], "changed"),
        (["UPDATE chain SET tag = 'agent:A:act' WHERE seq = 3"], "row 3 was changed"),
        (["UPDATE chain SET time = '2001' WHERE seq = 1"], "row 1 was changed"),
        (["DELETE FROM chain WHERE seq = 4"], "row 4 is missing"),
        (["DELETE FROM chain WHERE seq = 1"], "row 1 is missing"),
        (["UPDATE chain SET seq = -seq WHERE seq IN (4, 5)", "UPDATE chain SET seq = 9 + seq WHERE seq < 0"], "moved"),
        (["DELETE FROM chain WHERE seq > 6"], "cut off after row 6"),
        (["DELETE FROM chain"], "cut off after row 0"),
        (
            [
                "DELETE FROM chain WHERE seq > 6",
                "UPDATE runs SET head_seq = 6, head_hash = (SELECT hash FROM chain WHERE seq = 6)",
            ],
            "does not end so",
        ),
    ],
)
async def test_verification_finds_a_changed_dropped_swapped_or_cut_off_row(sample, done, statements, fault):
    assert await sample.app().verify(done.id) == []
    change(sample, *statements)
    assert fault in " ".join(await sample.app().verify(done.id))


async def test_a_run_whose_chain_was_changed_does_not_go_on(sample):
    sample.declare('tool Pay { source: "charge" risk: destructive }\nagent A { tools: [Pay] }')
    run = await sample.app(look("await Pay(5)")).run("A", "go")
    change(sample, "UPDATE chain SET data = replace(replace(data, '[5]', '[500]'), '(5)', '(500)')")
    with pytest.raises(ProjectError, match="was changed"):
        await sample.app().review(run.id, approve=True)
    assert sample.effects == []


async def test_the_state_is_readable_by_its_owner_alone(sample, done):
    paths = [sample.root / ".axon", *(sample.root / ".axon").rglob("*")]
    assert [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


@pytest.mark.parametrize("id", ["nope", "", "\0", "'; DROP TABLE runs; --", "\ud800"])
@pytest.mark.parametrize("action", ["resume", "audit", "verify", "cancel", "prune"])
async def test_an_unknown_run_is_a_clear_error_and_writes_nothing(sample, action, id):
    with pytest.raises(ProjectError, match="There is no run"):
        await getattr(sample.app(), action)(id)
    assert not (sample.root / ".axon").exists()


async def test_a_finished_run_cannot_be_reviewed_resumed_or_cancelled(sample, done):
    app = sample.app()
    before = await app.audit(done.id)
    for refused in (app.review(done.id, approve=True), app.resume(done.id), app.cancel(done.id)):
        with pytest.raises(ProjectError, match="done"):
            await refused
    assert await app.audit(done.id) == before


async def test_a_journal_from_a_newer_version_is_left_alone(sample, done):
    change(sample, "UPDATE formats SET version = version + 1")
    with pytest.raises(StorageError, match="newer version"):
        await sample.app().run("A", "go")


async def test_cancel_stops_a_run_in_the_middle_of_a_call(sample, done):
    work = asyncio.create_task(sample.app(look("await wait(100)\nawait charge(1)")).run("A", "go"))
    await sample.waiting.wait()
    [running] = await sample.app().runs(status="running")
    with pytest.raises(ProjectError, match="already running"):
        await sample.app().resume(running.id)
    await sample.app().cancel(running.id)
    assert (await work).status == "cancelled"
    assert sample.effects == ["charge 5", "wait"]
    assert await sample.app().verify(running.id) == []


async def test_prune_deletes_only_finished_runs_that_pass_every_filter(sample, done):
    other = await sample.app("A rare phrase.").run("A", "go", tenant="south")
    parked = await sample.app().run("A", "go", tenant="south", max_iterations=0)
    app = sample.app()
    assert await app.prune(older_than="1h") == []
    assert await app.prune(tenant="south") == [other.id]
    assert "A rare phrase." not in sample.stored
    for refused in (app.prune(), app.prune(parked.id)):
        with pytest.raises(ProjectError):
            await refused
    assert await app.prune(older_than=0) == [done.id]
    assert [run.id for run in await app.runs()] == [parked.id]


async def test_a_python_type_is_built_after_a_resume_too(sample, done):
    run = await sample.app().run("A", "go", output=set[int], max_iterations=0)
    with pytest.raises(ProjectError, match="another output type"):
        await sample.app().resume(run.id, output=str)
    assert (
        await sample.app(answer("const result = [1]")).resume(run.id, output=set[int], max_iterations=1)
    ).output == {1}


async def test_a_misspelt_name_gets_a_suggestion(sample):
    sample.declare("agent Researcher {}")
    with pytest.raises(ProjectError, match="Did you mean `Researcher`"):
        await sample.app().run("Reseacher")


async def test_result_gives_the_output_or_an_error_that_says_whose_fault_it_is(sample, done):
    assert done.result() == "Charged."
    sample.declare("shield S { scan: [pii_leak] }\nagent A { shield: S max_tokens: 0 on_stuck: retry }")
    for input, error in (("4111 1111 1111 1111", ShieldBreach), ("go", BudgetExhausted)):
        with pytest.raises(error):
            (await sample.app().run("A", input)).result()


async def test_a_sandbox_that_cannot_start_fails_a_run_that_can_be_resumed(sample, done, monkeypatch):
    async def cannot_start(*_):
        raise SubprocessDied("The sandbox could not be started")

    with monkeypatch.context() as patch:
        patch.setattr(Capsule, "run", cannot_start)
        run = await sample.app(answer("const result = await charge(7)")).run("A", "go", output=int)
    assert (run.status, run.stuck_on) == ("failed", "sandbox")
    assert (await sample.app().resume(run.id)).output == 2
