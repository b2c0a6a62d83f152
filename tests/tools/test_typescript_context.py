"""`axon.context()` in a TypeScript tool."""

import asyncio

import pytest

import axon
from axon.testing import answer
from axon.tools.context import Context, current_context
from tests.applications.desk import open_app
from tests.tools.test_typescript import Project


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    yield project
    for box in project.boxes:
        box.close()


async def test_a_tool_gets_the_context_of_its_run(sample):
    sample.write("src/tools/me.ts", "export const who = () => JSON.stringify(axon.context<{ id: string }>());")
    agent = axon.Agent("A", tools=["me"], output="string")
    app = open_app(sample, answer("const result = await me.who()"), agents=[agent])
    with pytest.raises(axon.InvalidInput, match=r"`me\.who` needs the caller's context"):
        await app.run("A", "Go.")
    assert sample.calls == 0
    run = await app.run("A", "Go.", context={"id": "u1"}, tenant="acme", session="s")
    assert run.output == f'{{"data":{{"id":"u1"}},"tenant":"acme","session":"s","run":"{run.id}"}}'


async def test_a_keyed_result_is_shown_only_for_the_same_context(sample):
    source = """
        /** @once order */
        export function refund(order: number) { return `card of ${axon.context<string>().data}`; }
    """
    sample.write("src/tools/shop.ts", source)
    script = answer('const result = await shop.refund(7).catch(() => "refused")')
    assert await open_app(sample, script).request("Go.", output=str, context="ana") == "card of ana"
    assert await open_app(sample, script).request("Go.", output=str, context="ana") == "card of ana"
    assert await open_app(sample, script).request("Go.", output=str, context="bo") == "refused"


async def test_calls_that_run_together_each_have_their_own_context(project):
    await project.load("""
        const { promise, resolve } = Promise.withResolvers<void>();
        let arrived = 0;
        export async function meet(count: number) {
          if (++arrived === count) resolve();
          await promise;
          await new Promise((done) => setTimeout(done));
          return axon.context<number>().data;
        }
    """)

    async def call(caller):
        current_context.set(Context(caller))
        return await project.call("meet", 20)

    assert await asyncio.gather(*map(call, range(20))) == list(range(20))


async def test_what_a_call_leaves_behind_has_no_context(project):
    await project.load("""
        const { promise, resolve } = Promise.withResolvers<void>();
        let later: Promise<unknown>;
        export function first() { later = promise.then(() => axon.context().data); }
        export function second() { resolve(); return later; }
    """)
    current_context.set(Context("ana"))
    await project.call("first")
    current_context.set(Context("bo"))
    assert "only while a script is calling" in await project.error("second")


async def test_a_context_is_compulsory_only_for_a_tool_that_is_sure_to_read_it(project):
    project.write("src/lib/index.ts", "export const user = () => axon.context<string>().data;")
    project.write("src/tools/helped.ts", 'import { user } from "../lib"; export const who = () => user();')
    project.write("src/tools/apart.ts", "export const key = () => axon.idempotencyKey();")
    await project.load("""
        export function sure(n: number) {
          if (n < 0) throw new axon.ToolError("negative");
          const { data } = axon.context<string>();
          return data;
        }
        export const db = { async sure() { return axon.context().tenant; } };
        export function early(n: number) { if (n) return ""; return axon.context().tenant; }
        export function caught() { try { return axon.context().tenant; } catch { return ""; } }
        export const chosen = (n: number) => (n ? axon.context().tenant : "");
        export const chained = (text?: string) => text?.concat(axon.context().tenant);
        export const never = () => 1;
    """)
    checks = {name: tool.fault_of_context for name, tool in project.tools.items()}
    assert [name for name, check in checks.items() if check is None] == ["apart.key"]
    assert {name for name, check in checks.items() if check and check(None)} == {"t.sure", "db.sure"}
    assert await project.call("caught") == ""
    assert "none was given" in await project.error("helped.who")
    current_context.set(Context("ana"))
    assert await project.call("helped.who") == "ana"


async def test_a_tool_that_is_not_known_to_read_the_context_cannot(project):
    await project.load('export const who = (): unknown => (globalThis as any)["axon"].context().data;')
    current_context.set(Context("ana"))
    assert project.tools["t.who"].fault_of_context is None
    assert "in the tool's file" in await project.error("who")
