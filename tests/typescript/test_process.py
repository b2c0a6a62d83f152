import asyncio
import subprocess
import sys

import psutil
import pytest

from axon import typescript
from axon.errors import OutputTypeError
from axon.typescript import CompiledScript, CompileErrors, Draft, Scope, compiler
from axon.typescript.connection import CompilerFailed
from axon.typescript.scope import MAX_LOADED_SCOPES
from tests.typescript.scripts import check, refusal

# The compiler counts its steps for each statement, so many statements add up without end.
SLOW_TYPES = """type Twice<N extends string, S extends string> = N extends `.${infer M}`
  ? Twice<M, `${S}a`> & Twice<M, `${S}b`> : unknown
""" + "".join(f"type T{n} = Twice<'{'.' * 40}', '{n}'>\n" for n in range(200))


async def shared_process():
    async def pid(shared):
        return shared.connection.process.pid

    return psutil.Process(await compiler.run(pid))


async def until_busy():
    process = await shared_process()
    before = process.cpu_times().user
    while process.cpu_times().user < before + 0.05:
        await asyncio.sleep(0.01)
    return process


async def test_checks_at_once_each_get_their_own_verdict():
    async def one(n):
        scope = Scope(f"declare const tool: {n % (MAX_LOADED_SCOPES + 8)}")
        contract = await typescript.contract(f"{{ n: {n}, tool: number }}", scope)
        return await typescript.check(Draft(f"const result = {{ n: {n + n % 2}, tool }}"), scope, contract)

    for n, verdict in enumerate(await asyncio.gather(*map(one, range(100)))):
        if n % 2:
            assert verdict == CompileErrors((f"line 1: Type '{n + 1}' is not assignable to type '{n}'.",))
        else:
            assert f"n: {n}," in verdict.js


async def test_a_dead_compiler_is_started_again():
    for _ in range(2):
        (await shared_process()).kill()
        assert "not assignable" in await refusal("const result = 'a'")


async def test_checks_under_way_survive_the_compilers_death():
    process = await shared_process()
    checks = [asyncio.create_task(check(f"const result = [{n}].length")) for n in range(30)]
    await asyncio.wait(checks, return_when=asyncio.FIRST_COMPLETED)
    process.kill()
    assert all(isinstance(verdict, CompiledScript) for verdict in await asyncio.gather(*checks))


async def test_a_job_that_kills_every_compiler_fails_alone():
    async def deadly(own):
        await own.parse("")
        own.connection.process.kill()
        while True:
            await own.parse("")

    with pytest.raises(CompilerFailed, match="crashed"):
        await compiler.run(deadly)
    assert isinstance(await check("const result = 1"), CompiledScript)


async def test_an_endless_script_or_type_stalls_no_one_and_is_stopped(monkeypatch):
    monkeypatch.setattr(compiler, "MAX_SECONDS", 2)
    script = asyncio.create_task(refusal(f"{SLOW_TYPES}const result = 1"))
    process = await until_busy()
    assert isinstance(await check("const result = 2"), CompiledScript)
    assert not script.done()
    assert "did not finish in 2 seconds" in await script
    await asyncio.to_thread(psutil.wait_procs, [process], 5)
    assert not process.is_running()

    monkeypatch.setattr(compiler, "MAX_SECONDS", 0.5)
    with pytest.raises(OutputTypeError, match="did not finish"):
        await typescript.contract(f"{SLOW_TYPES}type Output = 1", Scope())


async def test_slow_jobs_give_up_their_turns():
    done = asyncio.Event()  # Polled, since the jobs run on another loop.

    async def slow(_):
        while not done.is_set():
            await asyncio.sleep(0.01)

    jobs = asyncio.gather(*(compiler.run(slow) for _ in range(compiler.MAX_JOBS_AT_ONCE)))
    await asyncio.sleep(0)
    assert isinstance(await check("const result = 3"), CompiledScript)
    done.set()
    await jobs


async def test_an_endless_script_is_stopped_even_if_its_caller_has_gone(monkeypatch):
    monkeypatch.setattr(compiler, "MAX_SECONDS", 1)
    script = asyncio.create_task(check(f"{SLOW_TYPES}const result = 1"))
    process = await until_busy()
    script.cancel()
    await asyncio.to_thread(psutil.wait_procs, [process], 10)
    assert not process.is_running()


@pytest.mark.parametrize(
    "script",
    [
        f"const result = {'(' * 2000}1{')' * 2000}",
        f"let result = 0; {'result = ' * 2000}1",
        f"const result = 1; {{ const result = 2; {'result + ' * 2000}1 }}",
        f"const result = 1; {'{ var a = 1;' * 500}{'}' * 500}",
    ],
    ids=["parentheses", "assignments", "sums", "blocks"],
)
async def test_deep_nesting_is_no_trouble(script):
    assert isinstance(await check(script), CompiledScript)


def test_one_compiler_serves_loop_after_loop_and_ends_with_the_program():
    program = """
import asyncio, psutil
from axon import typescript
typescript.warm()
for n in range(2):
    assert asyncio.run(typescript.check(typescript.Draft(f"const result = {n}"), typescript.Scope(), None)).answers
print(*(child.pid for child in psutil.Process().children() if child.name() == "tsc"))"""
    (pid,) = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not psutil.pid_exists(int(pid))
