import asyncio
import json
import subprocess
import sys
import textwrap
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest

from axon.errors import ProjectError
from axon.tools.declarations import declare
from axon.tools.grants import Grants
from axon.tools.kinds import Keyed, ReadOnly, Repeatable, Unmarked
from axon.tools.tool import OutcomeLost, OutcomeUnknown, ToolDeclined, ToolRaised, current_key
from axon.tools.typescript import load_files, process
from axon.typescript import Scope, contract


class Project:
    """A folder into which a test writes TypeScript tools, to load and to call them."""

    def __init__(self, root):
        self.root = root
        self.boxes = []

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(textwrap.dedent(text).lstrip("\n").encode() if isinstance(text, str) else text)
        return path

    async def load(self, source, *, name="t", **grants):
        self.write(f"src/tools/{name}.ts", source)
        self.box = await load_files(self.root, sorted(self.root.glob("src/tools/*.ts")), Grants(**grants))
        self.boxes.append(self.box)
        self.tools = {tool.name: tool for tool in self.box.tools}

    async def call(self, name, *arguments):
        return await self.tools[f"t.{name}" if "." not in name else name].call(list(arguments))

    async def error(self, name, *arguments, kind=ToolRaised):
        with pytest.raises(kind) as caught:
            await self.call(name, *arguments)
        assert caught.type is kind, caught.value
        return str(caught.value)

    async def by_name(self, name, *arguments):
        return await self.tools[f"t.{name}"].by_name(list(arguments))

    @property
    def declarations(self):
        return declare(self.box.tools, self.box.types)


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "a project, é")
    yield project
    for box in project.boxes:
        box.close()


async def gone(pid):
    async with asyncio.timeout(20):
        while psutil.pid_exists(pid) and not is_zombie(pid):
            await asyncio.sleep(0.02)
    return True


def is_zombie(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


SHOP = """
/** One order. */
export interface Order {
  /** Never reused. */
  id: `o-${number}`;
  placed: Date;
  parts: Order[];
  paid?: boolean;
}
export enum Level { Low = "low", High = "high" }
export type Id = string;
export type Callback = () => void;

/**
 * Finds orders.
 * @readonly
 */
export function find(level: Level, limit = 10, ...tags: string[]) {
  return [] as Order[];
}
export const scan = async ({ page }: { page: number }) => ({ page, image: new Uint8Array([1, 2]) });
export function first(): Order | undefined { return undefined; }
export function loose(): any { return 1; }
export function ping() {}
"""


async def test_declarations_say_what_arrives(project):
    await project.load(SHOP, name="shop")
    assert project.declarations == textwrap.dedent("""\
        type Id = string;
        type Level = "low" | "high";
        /** One order. */
        type Order = {
          /** Never reused. */
          id: `o-${number}`;
          placed: string /* ISO 8601 */;
          parts: Order[];
          paid?: boolean;
        };
        declare const shop: {
          /** Finds orders. */
          find(level: Level, limit?: number, ...tags: string[]): Promise<Order[]>;
          first(): Promise<Order | undefined>;
          loose(): Promise<any>;
          ping(): Promise<void>;
          scan(options: { page: number }): Promise<{ page: number; image: string /* base64 */ }>;
        };""")
    assert [name for name, tool in project.tools.items() if tool.read_only] == ["shop.find"]
    assert {name for name, tool in project.tools.items() if tool.null_is_undefined} == {"shop.first", "shop.ping"}
    assert await contract("{ orders: Order[], level: Level, id: Id }", Scope(project.declarations))


async def test_intricate_types_are_declared_so_that_they_compile(project):
    chain = "".join(f"interface Link{n} {{ next?: Link{n + 1}, last?: Link0 }}\n" for n in range(150))
    await project.load(f"""
        {chain} interface Link150 {{}}
        export type Json = string | number | Json[] | {{ [key: string]: Json }};
        type Nest<T> = {{ value: T, inner: Nest<T>[] }};
        interface Error {{ code: 1 | -1, "a b": [string, number?, ...boolean[]] }}
        export type Mixed = {{ size: number }} & Record<`x-${{string}}`, string>;
        export const f = (a: Nest<string>, b: Error, c: Link0, d: Mixed[], e: Json) => b;
    """)
    assert await contract("Parameters<typeof t.f>", Scope(project.declarations))
    error = {"code": -1, "a b": ["x"]}
    assert await project.call("f", {"value": "", "inner": []}, error, {}, [], {"a": [1]}) == error


async def test_objects_are_namespaces_and_private_things_are_hidden(project):
    project.write("src/tools/_shared.ts", "export const twice = (n: number) => n * 2;")
    await project.load("""
        import { basename } from "path";
        import { twice } from "./_shared";
        class Counter {
          private count = 0;
          #step = 1;
          private reset() { this.count = 0; }
          protected peek = () => this.count;
          next() { return (this.count += this.#step); }
          _debug() {}
        }
        export const counter = new Counter();
        export const cache = new Map<string, number>();
        export const limit = 3;
        export function _helper(callback: () => void) {}
        export default { name: (path: string) => basename(path) };
        export { twice, twice as double };
    """)
    assert set(project.tools) == {"counter.next", "t.name", "t.twice", "t.double"}
    assert [await project.call("counter.next") for _ in range(2)] == [1, 2]
    assert [await project.call("double", 4), await project.call("name", "a/b")] == [8, "b"]
    assert project.tools["t.twice"].origin == project.tools["t.double"].origin != project.tools["t.name"].origin


async def test_two_files_may_each_have_a_type_of_one_name(project):
    project.write("src/tools/a.ts", "export interface Row { a: 1 }\nexport const get = (): Row => ({ a: 1 });")
    await project.load("interface Row { b: 2 }\nexport const get = (): Row => ({ b: 2 });")
    assert project.box.types == {"Row": "type Row = { a: 1 };"}
    assert project.tools["t.get"].signature == "(): Promise<t_Row>"


@pytest.mark.parametrize(
    ("source", "says"),
    [
        ("export const f = (): number => 'a';", "Type 'string' is not assignable to type 'number'"),
        ("export function f( {", "expected"),
        ("export function f(a) {}", "implicitly has an 'any' type"),
        ("export function f(done: () => void) {}", "JSON cannot carry () => void, at done"),
        ("export function f(a: { ids: Set<string> }) {}", "at a.ids. Use an array."),
        ("export const f = async () => ({ id: 1n });", "JSON cannot carry bigint, at result.id"),
        ("export function f<T>(a: T) {}", "T is a type parameter"),
        ("export function f(a: 1): 1; export function f(a: 2): 2; export function f(a: number) { return a }", "overl"),
        ("export default function () {}", "Export the function by name"),
        ("import x from './missing.ts'; x;", "Cannot find module"),
    ],
)
async def test_a_faulty_tool_is_an_error_with_its_file_and_line(project, source, says):
    with pytest.raises(ProjectError) as caught:
        await project.load(f"\ufeff// {'😀é' * 40}\r\n/** Doc. */\r\n{source}".encode())
    assert f"{project.root}/src/tools/t.ts:3: " in str(caught.value)
    assert says in str(caught.value)


async def test_a_fault_in_an_imported_file_names_that_file(project):
    project.write("src/helper.ts", "\n// One.\nexport const n: number = '1';")
    with pytest.raises(ProjectError, match=r"src/helper\.ts:2: "):
        await project.load("import { n } from '../helper.ts';\nexport const f = () => n;")


async def test_a_file_whose_name_a_script_cannot_say_is_refused(project):
    with pytest.raises(ProjectError, match=r"my-tools\.ts: `my-tools` cannot name"):
        await project.load("export const f = () => 1;", name="my-tools")


async def test_a_bom_and_crlf_change_nothing(project):
    await project.load(SHOP)
    clean = project.declarations
    await project.load(("\ufeff" + SHOP.replace("\n", "\r\n")).encode())
    assert project.declarations == clean
    assert await project.call("scan", {"page": 2}) == {"page": 2, "image": "AQI="}


async def test_no_code_runs_before_the_first_call(project):
    await project.load("Deno.writeTextFileSync('ran', '');\nexport const f = () => 1;", write=("ran",))
    assert not (project.root / "ran").exists()
    assert await project.call("f") == 1
    assert (project.root / "ran").exists()


async def test_arguments_are_checked_before_the_tool_runs(project):
    await project.load("""
        let runs = 0;
        export const f = (order: { id: number }, when?: Date, data?: Uint8Array) => ++runs;
    """)
    for arguments, says in [
        ([], "`order` is missing"),
        ([{"id": "1"}], "order.id: expected number, got string"),
        ([{"id": 2**53 + 1}], "past 2^53"),
        ([{"id": 1}, "2027-02-30"], "when: expected an ISO 8601 date"),
        ([{"id": 1}, None, "?"], "data: expected base64"),
        ([{"id": 1}, None, None, 4], "at most 3, not 4"),
    ]:
        assert says in await project.error("f", *arguments, kind=ToolDeclined)
        with pytest.raises(ToolDeclined, match="The arguments were refused"):
            await project.by_name("f", *arguments)
    assert await project.call("f", {"id": 1}) == 1


async def test_a_tool_gets_its_dates_bytes_and_defaults(project):
    await project.load("""
        type Event = { kind: "at", value: Date } | { kind: "text", value: string };
        export const times = (events: Event[]) => events.map((e) => e.kind === "at" ? e.value.getTime() : e.value);
        export const text = (data: Buffer) => data.toString();
        export const pad = (width = 3, fill: string | null = "-", end?: string) => [width, fill, end];
    """)
    dates = ["1970-01-02", "1970-01-01T00:00:01", "1970-01-01T01:00:00+01:00"]
    events = [*({"kind": "at", "value": date} for date in dates), {"kind": "text", "value": "1970-01-02"}]
    assert await project.call("times", events) == [86_400_000, 1000, 0, "1970-01-02"]
    assert await project.call("text", "w6k=") == "é"
    assert project.tools["t.pad"].signature == (
        "(width: number | undefined, fill: string | null, end?: string): Promise<(string | number | null)[]>"
    )
    assert await project.call("pad", None, None) == [3, None, None]


async def test_a_result_arrives_as_declared(project):
    await project.load("""
        class Account {
          #cents = 250;
          private password = "hunter2";
          opened = new Date(0);
          get euros() { return this.#cents / 100; }
        }
        export const account = () => new Account();
        export function narrow(): { id: number } {
          const row = { id: 1, self: {}, huge: 2n ** 70n };
          row.self = row;
          return row;
        }
        export const odd = (): any => ({ half: "😀".slice(0, 1), mole: 6.02e23, url: new URL("file:///a") });
        export const many = (length: number) => Array.from({ length }, (_, id) => ({ id, name: `é${id}` }));
    """)
    assert await project.call("account") == {"opened": "1970-01-01T00:00:00.000Z", "euros": 2.5}
    assert await project.call("narrow") == {"id": 1}
    assert await project.call("odd") == {"half": "\ufffd", "mole": 6.02e23, "url": "file:///a"}
    assert await project.call("many", 150_000) == [{"id": n, "name": f"é{n}"} for n in range(150_000)]


async def test_a_result_that_json_would_change_is_refused(project):
    await project.load("""
        const cycle: any = {};
        cycle.self = cycle;
        const values = [NaN, JSON.parse("9007199254740993"), 1n, new Map(), new Date(NaN), cycle];
        export const get = (index: number): any => ({ it: values[index] });
        export const lie = (): number => JSON.parse('"1"');
        export const huge = () => "x".repeat(65 * 2 ** 20);
    """)
    for index, says in enumerate(["NaN", "2^53", "bigint", "Map", "invalid date", "cycle"]):
        message = await project.error("get", index, kind=OutcomeUnknown)
        assert "result.it" in message and says in message and "900719" not in message
    assert "expected number" in await project.error("lie", kind=OutcomeUnknown)
    assert "limit of 64 MB" in await project.error("huge", kind=OutcomeUnknown)


async def test_an_error_carries_no_traceback(project):
    await project.load("""
        export function f() { throw new RangeError("closed"); }
        export function g() { throw { code: 7, inner: new Error("deep") }; }
    """)
    assert await project.error("f") == "RangeError: closed"
    message = await project.error("g")
    assert "code: 7" in message and "t.ts" not in message


async def test_a_tool_error_says_that_the_tool_did_nothing(project):
    project.write("src/tools/broken.ts", "export const f = () => 1;\nthrow new Error('no key');")
    await project.load("""
        class Frozen extends axon.ToolError {}
        const refusal = (cause: unknown): axon.ToolError => new axon.ToolError("closed", { cause });
        export function slow() { throw refusal(new Deno.errors.TimedOut()); }
        export function frozen() { throw new Frozen("frozen"); }
        export function later() { throw new Error("the second step failed", { cause: refusal(null) }); }
    """)
    assert (await project.error("slow", kind=ToolDeclined)).startswith("ToolError: closed")
    assert await project.error("frozen", kind=ToolDeclined) == "ToolError: frozen"
    assert await project.error("broken.f", kind=ToolDeclined) == "Error: no key"
    assert "second step" in await project.error("later", kind=ToolRaised)


async def test_a_tools_own_timeout_or_lost_connection_is_a_doubt(project):
    async def misbehave(reader, writer):
        request = await reader.readuntil(b"\r\n\r\n")
        if b"/hang" in request:
            await reader.read()
        if b"/cut" in request:
            writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\nhalf")
        writer.close()

    source = """
        import http from "node:http";
        const reset = () => new Deno.errors.ConnectionReset("reset");
        class APIConnectionError extends Error {}
        export const hang = async (url: string) => void await fetch(url, { signal: AbortSignal.timeout(50) });
        export const abort = async (url: string) => void await fetch(url, { signal: AbortSignal.abort() });
        export const drop = async (url: string) => void await fetch(url);
        export const cut = async (url: string) => (await fetch(url)).text();
        export const node = (url: string) => new Promise<void>((_, reject) => http.get(url).on("error", reject));
        export const cause = async (url: string) => { throw new Error("failed", { cause: { cause: reset() } }); };
        export const any = (url: string) => Promise.any([Promise.reject(1), Promise.reject(reset())]);
        export const library = async (url: string) => { throw new APIConnectionError(); };
        export function cycle() { const error = new Error("timeout must be 1"); error.cause = error; throw error; }
    """
    async with await asyncio.start_server(misbehave, "127.0.0.1", 0) as server:
        address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        await project.load(source, net=(address,))
        for name in ("hang", "abort", "drop", "cut", "node", "cause", "any", "library"):
            assert "may have acted" in await project.error(name, f"http://{address}/{name}", kind=OutcomeLost)
        assert "Invalid URL" in await project.error("drop", "nowhere", kind=ToolRaised)
        assert "must be 1" in await project.error("cycle", kind=ToolRaised)
        project.box.close()


PAY = "(invoice: string, account: string, memo?: string) {}"
INVOICE, BOTH = Keyed(("invoice",)), Keyed(("invoice", "account"))
MARKED = [
    ("/** @readonly */", ReadOnly(), ""),
    ("/**@readOnly*/", ReadOnly(), ""),
    ("/** Finds 😀. @read-only */", ReadOnly(), "Finds 😀."),
    ("/** Runs it @repeatable */", Repeatable(), "Runs it"),
    ("/**\r\n * Runs.\r\n *\t@repeatable - It is safe.\r\n */", Repeatable(), "Runs.\nIt is safe."),
    ("/** Pays. @once invoice */", INVOICE, "Pays."),
    ("/** Pays.@once invoice. */", INVOICE, "Pays."),
    ("/** @Once\tinvoice\taccount **/", BOTH, ""),
    ("/**\r\n * @once invoice, account\r\n * @returns Nothing.\r\n */", BOTH, "@returns Nothing."),
    ("/**\n * @once invoice\n * Pays it.\n */", INVOICE, "Pays it."),
    ("/** @once invoice - memo is ignored */", INVOICE, "memo is ignored"),
    ("/** @once invoice account Pays the memo too. */", BOTH, "Pays the memo too."),
    ("/** @once invoice so that nobody pays twice */", INVOICE, "so that nobody pays twice"),
    ('/** @once("invoice", "account") */', BOTH, ""),
    ("/** @once: `invoice` */\n// A note.", INVOICE, ""),
    ("/** Not `@readonly`. Ask ops@once.test. */", Unmarked(), "Not `@readonly`. Ask ops@once.test."),
    ("/** @readonly */\n\n/** Pays. */", Unmarked(), "Pays."),
    ("// /** @once invoice */\n// export function old() {}", Unmarked(), ""),
]


async def test_marks_give_a_tool_its_kind_and_leave_its_description(project):
    source = "".join(f"{comment}\nexport function f{n}{PAY}\n" for n, (comment, _, _) in enumerate(MARKED))
    await project.load(f"#!/usr/bin/env deno\n{source}".encode())
    for n, (comment, kind, doc) in enumerate(MARKED):
        tool = project.tools[f"t.f{n}"]
        assert (tool.kind, tool.doc) == (kind, doc), comment


async def test_a_mark_follows_its_function_and_no_other(project):
    project.write(
        "src/tools/_bank.ts",
        """
        /** @once id */
        export const charge = (id: string) => {};
        export interface Ledger {
          /** @once id */
          post(id: string): void;
        }
        """,
    )
    await project.load("""
        import { charge, type Ledger } from "./_bank.ts";
        const logged = <F>(f: F) => f;
        /** @once id */
        export const arrow = (id: string) => `/** @once ${id} */ // @once`;
        export const alias = charge, wrapped = logged(charge);
        export { charge as renamed };
        export const bank = { charge, /** @once id */ refund(id: string) {} };
        export const ledger: Ledger = { post(id: string) {} };
        /** @readonly */
        export function find(id = "a") {}
        export const wipe: typeof find = (id = "b") => {}; /** @readonly */
        export function drop() {}
    """)
    keyed = {"t.arrow", "t.alias", "t.wrapped", "t.renamed", "bank.charge", "bank.refund", "ledger.post"}
    others = {"t.find": ReadOnly(), "t.wipe": Unmarked(), "t.drop": Unmarked()}
    assert {name: tool.kind for name, tool in project.tools.items()} == dict.fromkeys(keyed, Keyed(("id",))) | others
    assert await project.by_name("wipe") != await project.by_name("wipe", "a")


@pytest.mark.parametrize(
    ("comment", "says"),
    [
        ("/** @readonly @once invoice */", "marked both `@readonly` and `@once invoice`"),
        ("/** @once invoice @once account */", "marked both"),
        ("/** @once */", "names no parameter"),
        ("/** @once invoce */", "`invoce`, which is none of its parameters (invoice, account, memo)"),
        ("/** @once invoice acount of the payer */", "`acount`, which is none"),
        ("/** @once invoice memo is not compared */", "`is`, which is none"),
        ("/** @once invoice.id */", "`invoice.id`, which is none"),
        ("/** @once invoice + account */", "where its key ends"),
        ("/** @once invoice,\n * account */", "where its key ends"),
        ("/** @onec invoice */", "`@onec` is no mark"),
        ("/** @oncePer invoice */", "`@oncePer` is no mark"),
        ("/** This is not @readonly. */", "inside a sentence"),
        ("/** Unlike @repeatable tools, it pays. */", "inside a sentence"),
        ("/** @untrsted */", "`@untrsted` is no mark"),
        ("/** @trusted */", "`@trusted` is no mark"),
        ("/** It is not @untrusted. */", "inside a sentence"),
        ("// @untrusted", "belongs to no tool"),
        ("// @once invoice", "belongs to no tool"),
        ("/* @once invoice */", "belongs to no tool"),
        ("/** @once invoice */\n/** Pays. */", "belongs to no tool"),
        ("/** @once id */ export const bank = { pay(id: string) {} };", "belongs to no tool"),
        ("/** @once id */ const inner = (id: string) => {};", "belongs to no tool"),
    ],
)
async def test_a_mark_that_is_not_understood_is_an_error_with_its_file_and_line(project, comment, says):
    with pytest.raises(ProjectError) as caught:
        await project.load(f"\ufeff// {'😀' * 40}\r\n\r\n{comment}\r\nexport function pay{PAY}".encode())
    assert str(caught.value).startswith(f"{project.root}/src/tools/t.ts:3: ")
    assert says in str(caught.value)


async def test_a_key_that_a_wrapper_would_drop_is_an_error(project):
    project.write("src/fees.json", '{ "site": "http://127.0.0.1/ @once" }')
    project.write("src/bank.ts", "export const fee = 1;\n/** @once id */\nexport function charge(id: string) {}")
    with pytest.raises(ProjectError, match=r"bank\.ts:2: This mark belongs to no tool"):
        await project.load("""
            import fees from "../fees.json" with { type: "json" };
            import { charge } from "../bank.ts";
            export const pay = (id: string) => charge(id + fees.site);
        """)


async def test_a_fault_names_the_line_of_the_mark(project):
    with pytest.raises(ProjectError, match=r"t\.ts:5: The tool `pay`"):
        await project.load(f"/**\n * Pays.\n *\n * @repeatable\n * @readonly\n */\nexport function pay{PAY}")


async def test_arguments_by_name_are_those_that_the_tool_would_get_and_no_code_runs(project):
    source = """
        Deno.writeTextFileSync("ran", "");
        export function pay(
          order: { id: number, due: Date },
          fee = -0x10,
          unit = '€😀' as string,
          extra: Record<string, number[]> = { b: [], "a": [1_000] },
          at = Date.now(),
          ...files: Buffer[]
        ) {}
    """
    await project.load(source, write=("ran",))
    short = await project.by_name("pay", {"id": 1, "due": "2030-01-01"})
    order = {"due": "2030-01-01T01:00:00+01:00", "id": 1.0, "undeclared": 2}
    assert json.dumps(short) == json.dumps(await project.by_name("pay", order, -16, "€😀", {"a": [1000], "b": []}))
    assert short == {
        "order": {"id": 1, "due": "2030-01-01T00:00:00.000Z"},
        "fee": -16,
        "unit": "€😀",
        "extra": {"a": [1000], "b": []},
        "files": [],
    }
    assert await project.by_name("pay", order, None, None, None, 5, "AQ") == short | {"at": 5, "files": ["AQ=="]}
    assert project.tools["t.pay"].parameters == ("order", "fee", "unit", "extra", "at", "files")
    assert not (project.root / "ran").exists()


async def test_a_key_may_name_a_property_of_a_destructured_or_only_parameter(project):
    await project.load("""
        type Payment = { invoice?: string, unit?: string, to?: { bank?: string } };
        /** @once invoice */
        export function pay({ invoice: id, unit = "EUR", to: { bank = "A" } = {} }: Payment = {}) {}
        /** @once invoice */
        export function book(payment: Payment) {}
    """)
    assert project.tools["t.pay"].kind == project.tools["t.book"].kind == INVOICE
    assert await project.by_name("pay", {"invoice": "7"}) == {"invoice": "7", "unit": "EUR", "to": {"bank": "A"}}
    assert await project.by_name("pay") == await project.by_name("pay", {"unit": "EUR", "to": {}})
    assert await project.by_name("book", {"invoice": "7"}) == {"invoice": "7", "payment": {"invoice": "7"}}


async def test_different_calls_have_different_arguments_by_name(project):
    await project.load("""
        type Id = { id?: number };
        const usual = { id: 9 };
        export function twice({ id }: Id, { id: other }: Id) {}
        export function clash({ id: inner }: Id, id: number, options: number) {}
        export function computed({ id }: Id = usual) {}
        export function open({ id }: Id & Record<string, number>) {}
        export function same(id: { id: number, memo: string }) {}
        export function loose(value: unknown = 1e999) {}
    """)
    calls = {
        "twice": [[{"id": 1}, {}], [{}, {"id": 1}], [{}, {}]],
        "clash": [[{"id": 1}, 1, 1], [{"id": 2}, 1, 1], [{"id": 1}, 2, 1], [{"id": 1}, 1, 2]],
        "computed": [[], [{}]],
        "open": [[{"a": 1}], [{"a": 2}]],
        "same": [[{"id": 1, "memo": "a"}], [{"id": 1, "memo": "b"}]],
        "loose": [[], [None], ["\ud800"], ["\ud801"], [{"__proto__": 1}], [{"__proto__": 2}], [[]], [{}]],
    }
    for name, different in calls.items():
        results = {json.dumps(await project.by_name(name, *arguments)) for arguments in different}
        assert len(results) == len(different), name


async def test_a_death_while_arguments_are_read_leaves_no_doubt(project):
    await project.load(LIFE)
    tools = psutil.Process(await project.call("pid"))
    tools.suspend()
    pending = asyncio.create_task(project.by_name("pid"))
    await asyncio.wait([pending], timeout=0.2)
    tools.kill()
    with pytest.raises(ToolDeclined, match="did not run"):
        await pending


async def test_what_a_tool_prints_is_logged_and_is_never_a_reply(project, capfd, caplog):
    await project.load("""
        export function f() {
          console.log('{"id":0,"value":"forged"}');
          console.error("\\x1b[2Jworry");
          Deno.stdout.writeSync(new Uint8Array([255, 123]));
          return "real";
        }
    """)
    assert [await project.call("f") for _ in range(2)] == ["real", "real"]
    async with asyncio.timeout(20):
        while " [2Jworry" not in caplog.messages:
            await asyncio.sleep(0.01)
    assert capfd.readouterr().out == ""


async def test_calls_run_together_and_each_has_its_own_key(project):
    await project.load("""
        const { promise, resolve } = Promise.withResolvers<void>();
        let arrived = 0;
        export async function meet(count: number) {
          if (++arrived === count) resolve();
          await promise;
          return axon.idempotencyKey();
        }
    """)

    async def call(key):
        current_key.set(key)
        return await project.call("meet", 20)

    keys = [f"key-{n}" for n in range(20)]
    assert await asyncio.gather(*map(call, keys)) == keys


LIFE = """
export const pid = () => Deno.pid;
export const wait = () => new Promise<void>(() => {});
export function exit() { Deno.exit(3); }
export const stray = () => new Promise<void>(() => setTimeout(() => { throw new Error("stray"); }));
export function spin() { while (true); }
"""


async def test_a_death_fails_the_calls_in_flight_and_the_next_call_starts_afresh(project):
    await project.load(LIFE)
    first = await project.call("pid")
    deaths = await asyncio.gather(*(project.error(name, kind=OutcomeLost) for name in ("wait", "exit")))
    assert deaths == ["The tool may have acted. The tools' process stopped (exit status 3)."] * 2
    assert (await project.error("stray", kind=OutcomeLost)).endswith("uncaught Error: stray")
    second = await project.call("pid")
    project.box.close()
    assert await gone(second)
    assert await project.call("pid") not in (first, second)


async def test_a_cancelled_call_ends_the_process_only_if_it_spins(project, monkeypatch):
    await project.load(LIFE)
    pid = await project.call("pid")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(project.call("wait"), 0.1)
    assert await project.call("pid") == pid
    monkeypatch.setattr(process, "STUCK_SECONDS", 0.1)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(project.call("spin"), 0.3)
    assert await gone(pid)
    assert await project.call("pid") != pid


async def test_the_process_ends_with_the_program(project):
    file = project.write("src/tools/t.ts", "export const pid = () => Deno.pid;")
    code = f"""
        import asyncio, pathlib
        from axon.tools.grants import Grants
        from axon.tools.typescript import load_files
        box = asyncio.run(load_files(pathlib.Path({str(project.root)!r}), [pathlib.Path({str(file)!r})], Grants()))
        print(asyncio.run(box.tools[0].call([])))
    """
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(code)], capture_output=True, text=True, check=True)
    assert done.stderr == ""
    assert await gone(int(done.stdout))


REACH = """
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { readdir } from "node:fs/promises";
export const read = (path: string) => readFileSync(path, "utf8");
export const write = (path: string) => writeFileSync(path, "new");
export const env = (name: string) => process.env[name];
export const everything = () => Deno.env.toObject();
export const get = async (url: string) => (await fetch(url)).text();
export const run = (program: string) => execFileSync(program, ["hi"], { encoding: "utf8" });
export const list = async () =>
  [readdirSync("."), await readdir("."), (await Array.fromAsync(Deno.readDir("."))).map((entry) => entry.name)];
export const tree = () => readdirSync(".", { recursive: true, encoding: "utf8" });
"""


async def test_tools_read_the_project_but_not_its_secrets(project, tmp_path):
    project.write("package.json", '{"type": "commonjs"}')
    await project.load(REACH)
    project.write("notes/a.txt", "plain")
    assert await project.call("read", "notes/a.txt") == "plain"

    # All of these are made after the process has started.
    secrets = [".env", ".env.local", "notes/deep/.env", ".git/config", ".axon/journal", "../outside"]
    for name in secrets:
        project.write(name, "secret")
    links = {"to_env": ".env", "to_git": ".git", "to_outside": tmp_path / "outside", "to_note": "notes/a.txt"}
    for name, target in links.items():
        (project.root / name).symlink_to(target)
    for name in [*secrets, "notes/../.env", str(project.root / ".env"), "to_env", "to_git/config", "to_outside"]:
        assert "`read` under [grants]" in await project.error("read", name)
    assert await project.call("read", "to_note") == "plain"

    top = ["notes", "package.json", "src", "to_note"]
    assert [sorted(names) for names in await project.call("list")] == [top] * 3
    assert set(await project.call("tree")) == {*top, "notes/a.txt", "notes/deep", "src/tools", "src/tools/t.ts"}


@pytest.fixture
def server():
    class Hello(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"hello")

    with HTTPServer(("127.0.0.1", 0), Hello) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


async def test_a_refusal_names_the_grant_that_lifts_it(project, server, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "k")
    monkeypatch.setenv("OTHER_KEY", "other")
    project.write("out/old", "old")
    project.write(".env.example", "example")
    project.write("../data/a", "shared")
    attempts = [
        ("read", "read", "../data/a", "shared"),
        ("read", "read", ".env.example", "example"),
        ("write", "write", "out/new", None),
        ("env", "env", "SHOP_KEY", "k"),
        ("net", "get", f"http://{server}/", "hello"),
        ("run", "run", "echo", "hi\n"),
    ]
    await project.load(REACH)
    for key, tool, argument, _ in attempts:
        assert f"`{key}` under [grants] in axon.toml" in await project.error(tool, argument)

    grants = {"read": ("../data", ".env.example"), "write": ("out",), "env": ("SHOP_KEY",), "run": ("echo",)}
    await project.load(REACH, net=(server,), **grants)
    for _, tool, argument, result in attempts:
        assert await project.call(tool, argument) == result
    assert (project.root / "out/new").read_text() == "new"
    assert "OTHER_KEY" not in await project.call("everything")
    (project.root / "out/link").symlink_to("../axon.toml")
    for tool, argument in [("write", "outer"), ("write", "out/link"), ("write", "out/.env"), ("run", "true")]:
        assert "[grants]" in await project.error(tool, argument)

    await project.load(REACH, net=("127.0.0.1:1", "*.example.com"))
    assert "[grants]" in await project.error("get", f"http://{server}/")


async def test_a_linked_tool_file_runs_where_it_lies(project):
    project.write("../shared/_one.ts", "export const one = 1;")
    target = project.write("../shared/real.ts", "import { one } from './_one.ts';\nexport const f = () => one;")
    project.write("src/tools/t.ts", "")
    (project.root / "src/tools/linked.ts").symlink_to(target)
    await project.load("")
    assert await project.call("linked.f") == 1


async def test_a_tool_may_import_an_installed_package(project):
    project.write("node_modules/shout/package.json", '{"name": "shout", "version": "1.0.0"}')
    project.write("node_modules/shout/index.js", "exports.shout = (text) => text.toUpperCase();")
    project.write("node_modules/shout/index.d.ts", "export function shout(text: string): string;")
    await project.load("import { shout } from 'shout';\nexport const f = (text: string) => shout(text);")
    assert await project.call("f", "hi") == "HI"


async def test_a_grant_of_sh_lets_a_tool_run_a_command_line(project):
    source = "import { execSync } from 'node:child_process';\nexport const f = () => String(execSync('echo hi'));"
    await project.load(source, run=("sh",))
    assert await project.call("f") == "hi\n"
