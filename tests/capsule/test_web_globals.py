"""The web's globals in a capsule. Deno's own are the reference for how they behave."""

import json
import subprocess
import uuid

import pytest

from axon.capsule import ScriptValue, Threw
from axon.subprocesses import deno_environment, deno_path
from tests.capsule.scripts import finish, first_progress, value_of

BODIES = [
    "const u = new URL('HTTPS://a:b@Bücher.example:443/x/../y z?q=1&q=é#h'); return [u.href, u.origin, u.port, u.hash]",
    "return [new URL('../c', new URL('https://a.example/a/b/')).href, JSON.stringify(new URL('a:b'))]",
    "return new URL('no scheme')",
    "return [URL.canParse('x'), URL.canParse('x', 'http://a'), URL.parse('x')]",
    "const u = new URL('http://a/?x=1'); u.searchParams.append('y z', 'a&b'); u.port = 'no'; return `${u}`",
    "const u = new URL('http://a/?x=1'), p = u.searchParams; u.search = 'y=2'; p.set('z', 3); return [[...p], u.href]",
    "const u = new URL('http://a/?x=1#h'); u.searchParams.delete('x'); u.pathname = 'é'; return u.href",
    "const u = new URL('http://a/??x=1'); return [...u.searchParams]",
    "const u = new URL('http://a/'); u.href = 'nothing'",
    "const p = new URLSearchParams('?b=1&a=+2&b=3'); p.set('b', 4); p.sort(); return [`${p}`, p.size, p.get('c')]",
    "const p = new URLSearchParams({ a: 1, b: '\\ud800' }); return [[...p.keys()], [...p.values()], p.has('a', '2')]",
    "const p = new URLSearchParams([['a', 1], ['a', 2]]); p.delete('a', 1); return new URLSearchParams(p).getAll('a')",
    "return new URLSearchParams([['a']])",
    "const seen = []; new URLSearchParams('a=1').forEach((value, name) => seen.push(name, value)); return seen",
    "return [btoa('ÿ\\0'), atob(' eA== '), atob('eA')]",
    "return btoa('€')",
    "return atob('*')",
    "return [...new TextEncoder().encode('é€😀\\ud800')]",
    "const to = new Uint8Array(4); return [new TextEncoder().encodeInto('é€', to), [...to]]",
    "return new TextDecoder().decode(new Uint8Array([0, 0xef, 0xbb, 0xbf, 97, 0xff]).subarray(1))",
    "return new TextDecoder('utf-8', { fatal: true }).decode(new Uint8Array([0xff]))",
    "const d = new TextDecoder('latin1'); return [d.encoding, d.decode(new Uint8Array([0x80]).buffer), d.decode()]",
    "return new TextDecoder('no such')",
    "const d = new TextDecoder(); return [[97, 0xc3], [0xa9]].map((b) => d.decode(Uint8Array.from(b), { stream: 1 }))",
    "const a = { d: new Date(5), r: /x/g, n: [1, , 2] }; a.a = a; const b = structuredClone(a);"
    " return [b !== a, b.a === b, +b.d, `${b.r}`, 1 in b.n]",
    "const k = {}, m = structuredClone(new Map([[k, new Set([k])]])); return [...m].map(([a, s]) => s.has(a))",
    "const a = new Uint16Array([1, 2, 3]).subarray(1), b = structuredClone(a); a[0] = 9; return [...b, b.byteOffset]",
    "const e = structuredClone(new URIError('far', { cause: 1 })); return [e instanceof URIError, e.message, e.cause]",
    "class P { x = 1; f() {} } return 'f' in structuredClone(new P())",
    """return Object.keys(structuredClone(JSON.parse('{"__proto__": 1}')))""",
    "return structuredClone({ f() {} })",
    "return structuredClone(Promise.resolve())",
]


def outcome_of(body):
    return f"(() => {{ try {{ {body} }} catch (error) {{ return `threw ${{error.name}}` }} }})()"


@pytest.fixture(scope="module")
def in_deno():
    program = f"console.log(JSON.stringify([{','.join(map(outcome_of, BODIES))}]))"
    command = [deno_path(), "run", "--no-config", "--ext=js", "-"]
    done = subprocess.run(command, input=program, env=deno_environment(), capture_output=True, text=True, check=True)
    return dict(zip(BODIES, json.loads(done.stdout), strict=True))


@pytest.mark.parametrize("body", BODIES)
async def test_a_global_behaves_as_the_webs(in_deno, body):
    assert await value_of(outcome_of(body)) == in_deno[body]


async def test_values_and_errors_belong_to_the_scripts_own_realm():
    script = """const thrown = (act) => { try { act() } catch (error) { return error } };
        const url = new URL('http://a/?b=c');
        __answer([
            url, url.searchParams, [...url.searchParams][0], new TextEncoder().encode('a'), structuredClone({}), atob,
            thrown(() => new URL('')), thrown(() => atob('*')), thrown(() => new TextDecoder('x')), sleep(1),
        ].filter((value) => !(value instanceof Object)).length)"""
    assert (await first_progress(script)).outcome == ScriptValue(0)


async def test_an_error_names_the_scripts_line():
    assert (await first_progress("\nnew URL('x')")).outcome == Threw("line 2: TypeError: Invalid URL: 'x'")


async def test_ids_follow_the_seed(new_capsule):
    script = "__answer([crypto.randomUUID(), crypto.randomUUID()])"
    one, same, other = [(await finish(new_capsule(seed=seed), script)).value for seed in (1, 1, 2)]
    assert one == same
    assert len({*one, *other}) == 4
    assert [str(uuid.UUID(id, version=4)) for id in one] == one


async def test_every_method_of_console_writes_to_the_log():
    script = """console.group("rows"); console.table([{ a: 1, b: 2 }], ["a"]); console.groupEnd();
        console.assert(true, "no"); console.assert(false, "yes"); console.count(); console.count();
        console.time("t"); console.timeEnd("t"); console.dir(new URL("http://a"), { depth: null })"""
    assert (await first_progress(script)).logs == (
        "rows",
        '  0: {"a": 1}',
        "Assertion failed: yes",
        "default: 1",
        "default: 2",
        "t: 0ms",
        "http://a/",
    )


async def test_a_tool_a_constant_or_a_variable_may_take_a_globals_name(new_capsule):
    capsule = new_capsule(["sleep", "crypto.price"], constants={"URL": "mine"})
    await finish(capsule, "const atob = 4", "atob")
    script = "__answer([await sleep(1), await crypto.price(2), URL, atob, `${new URLSearchParams({ a: 5 })}`])"
    assert await finish(capsule, script) == ScriptValue([[1], [2], "mine", 4, "a=5"])
