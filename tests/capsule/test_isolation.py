import asyncio
import subprocess
import sys

import psutil
import pytest

from axon.capsule import ScriptLimits, ScriptValue, Settled, Threw
from tests.capsule.scripts import NOW, code, finish, first_progress, value_of

HEAVY = "const heavy = new Uint8Array(100e6);"  # More than the shared process gives one capsule.


def sandboxes():
    return {child for child in psutil.Process().children() if child.name() == "deno"}


async def all_end(processes):
    async with asyncio.timeout(5):
        while any(process.is_running() for process in processes):
            await asyncio.sleep(0.01)
    return True


async def test_a_script_has_no_globals_that_lead_out():
    names = "Deno process fetch require eval WebAssembly WeakRef FinalizationRegistry Atomics"
    assert await value_of(f"'{names}'.split(' ').filter((name) => name in globalThis)") == []


@pytest.mark.parametrize(
    "script",
    [
        "Function('return 1')",
        "echo.constructor('return 1')",
        "globalThis.constructor.constructor('return 1')",
        "await import('node:fs')",
        "Error.prepareStackTrace = (_, frames) => frames",
        "globalThis.Error = { prepareStackTrace: (_, frames) => frames }",
    ],
)
async def test_a_script_cannot_load_code_or_hook_the_stack(capsule, script):
    outcome = await finish(capsule, script)
    assert isinstance(outcome, Threw)
    assert not outcome.lost


async def test_errors_on_a_full_stack_belong_to_the_scripts_own_realm(capsule):
    script = """let foreign = 0, caught = 0;
        function dive() {
            try { dive() } catch {}
            for (const act of [() => again(() => 1), () => new Error().stack, () => btoa('a')])
                if (caught < 500) try { act() } catch (error) { caught++; if (!(error instanceof Error)) foreign++ }
            if (caught >= 500 || ++dive.done > 300) caught = 500;
        }
        dive.done = 0; dive(); __answer(foreign)"""
    assert await finish(capsule, script) == ScriptValue(0)


async def test_a_stack_shows_only_the_scripts_lines():
    assert await value_of("new Error('x').stack") == "Error: x\n    at line 1"


async def test_capsules_share_nothing():
    await first_progress("globalThis.left = 1; Object.prototype.behind = 1")
    assert await value_of("['left' in globalThis, 'behind' in {}]") == [False, False]


async def test_tampering_changes_no_call():
    script = "JSON.stringify = Object.prototype.toJSON = () => 'forged'; echo({ a: ['b'] })"
    assert [call.arguments for call in (await first_progress(script)).calls] == [[{"a": ["b"]}]]


@pytest.mark.parametrize(
    "tampering",
    [
        "Object.defineProperty(Object.prototype, 'value', { get() { return 7 } })",
        "Object.prototype.writable = true",
        "Object.setPrototypeOf = null",
    ],
)
async def test_tampering_loses_no_variable(new_capsule, tampering):
    capsule = new_capsule()
    await finish(capsule, f"let n = 1; {tampering}; await echo()", "n")
    assert await finish(capsule, "__answer(n)") == ScriptValue(1)


@pytest.mark.parametrize(
    "runaway",
    [
        "for (;;);",
        "for (;;) await null",
        "/(a+)+b/.test('a'.repeat(60))",
        "__answer({ get a() { for (;;); } })",
        "for (;;) { await echo(); for (let i = 0; i < 1e7; i++); }",
    ],
)
async def test_a_script_past_its_time_is_undone(new_capsule, runaway):
    capsule = new_capsule(limits=ScriptLimits(seconds=0.3))
    await finish(capsule, "let n = 1", "n")
    outcome = await finish(capsule, f"n = 2; {runaway}")
    assert outcome.lost
    assert "time limit of 0.3 seconds" in outcome.message
    await capsule.forget()
    assert await finish(capsule, "__answer(n)") == ScriptValue(1)


async def test_time_in_which_a_script_does_not_run_does_not_count(new_capsule):
    capsule = new_capsule(limits=ScriptLimits(seconds=1))
    await value_of("1")
    for process in (earlier := sandboxes()):  # Collecting other tests' garbage would hide this script's growth.
        process.kill()
    assert await all_end(earlier)
    await capsule.run(code(f"{HEAVY} __answer(await echo())", "heavy"), None, NOW)
    assert capsule.has_own_process
    suspended = sandboxes()
    for process in suspended:
        process.suspend()
    try:
        settling = asyncio.create_task(capsule.settle([Settled(0, NOW, 7)]))
        await asyncio.sleep(3.5)
    finally:
        for process in suspended:
            process.resume()
    assert (await settling).outcome == ScriptValue(7)


@pytest.mark.parametrize(
    "hog",
    [
        "const all = []; for (;;) all.push(new Array(1e5).fill(1))",
        "const all = []; for (;;) all.push(new Uint8Array(1e7).fill(1))",
        "const all = new ArrayBuffer(2e9)",
    ],
)
async def test_a_script_past_its_memory_is_stopped(new_capsule, hog):
    outcome = await finish(new_capsule(limits=ScriptLimits(megabytes=64)), hog, "all")
    assert outcome.lost
    assert "memory limit of 64 MB" in outcome.message


async def test_garbage_does_not_count_as_memory(new_capsule):
    script = "let size = 0; for (let i = 0; i < 500; i++) size += new Array(1e5).fill(i).length; __answer(size)"
    assert await finish(new_capsule(limits=ScriptLimits(megabytes=64)), script) == ScriptValue(50_000_000)


async def test_a_runaway_loop_of_calls_makes_none():
    progress = await first_progress("for (;;) echo()")
    assert progress.calls == ()
    assert "200,000 tool calls" in progress.outcome.message


async def test_a_heavy_script_moves_and_reports_each_call_once(capsule):
    for process in (earlier := sandboxes()):  # Collecting other tests' garbage would hide this script's growth.
        process.kill()
    assert await all_end(earlier)
    await capsule.run(code(f"console.log('a'); const n = await echo(); {HEAVY} await echo(n)", "heavy"), None, NOW)
    before = sandboxes()
    progress = await capsule.settle([Settled(0, NOW, 7)])
    assert ([(call.id, call.arguments) for call in progress.calls], progress.logs) == ([(1, [7])], ())
    (private,) = sandboxes() - before
    capsule.close()
    assert await all_end([private])


async def test_a_loop_stalls_no_neighbour_and_ends_when_cancelled(capsule):
    await value_of("1")
    before = sandboxes()
    loop = asyncio.create_task(finish(capsule, "for (;;);"))
    while not (private := sandboxes() - before):
        await asyncio.sleep(0.01)
    assert await value_of("2") == 2
    assert not loop.done()
    loop.cancel()
    assert await all_end(private)
    assert await finish(capsule, "__answer(3)") == ScriptValue(3)


@pytest.mark.parametrize("opening", ["", HEAVY])
async def test_capsules_recover_when_their_process_is_killed(new_capsule, opening):
    capsules = [new_capsule() for _ in range(3)]
    for n, capsule in enumerate(capsules):
        await capsule.run(code(f"{opening} __answer({n} + await echo())"), None, NOW)
    for process in sandboxes():
        process.kill()
    ends = await asyncio.gather(*(capsule.settle([Settled(0, NOW, 10)]) for capsule in capsules))
    assert [end.outcome for end in ends] == [ScriptValue(10), ScriptValue(11), ScriptValue(12)]


async def test_hundreds_of_capsules_each_get_their_own_answer(new_capsule):
    outcomes = await asyncio.gather(*(finish(new_capsule(), f"__answer(await echo({n}))") for n in range(500)))
    assert outcomes == [ScriptValue([n]) for n in range(500)]


def test_capsules_work_across_loops_and_forks_and_end_quietly():
    source = """
import asyncio, gc, os
from axon.capsule import Capsule, ScriptCode, warm

def answer(n):
    print(asyncio.run(Capsule((), 0).run(ScriptCode(f"__answer({n})"), None, 0)).outcome.value, flush=True)

warm()
answer(1)
if os.fork() == 0:
    answer(2)
    gc.collect()
else:
    os.wait()
    answer(3)
"""
    flags = ["-W", "ignore::DeprecationWarning"]  # Python 3.12 warns of any fork in a program with threads.
    done = subprocess.run([sys.executable, *flags, "-c", source], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("1\n2\n3\n", "")
