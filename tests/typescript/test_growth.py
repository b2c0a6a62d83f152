"""The work of a check does not grow with the number of earlier scripts, and a summary of them changes no verdict."""

import json
import re

import pytest

from axon.capsule import ScriptValue
from axon.typescript import CompiledScript, summary
from axon.typescript.program import CompilerProgram
from tests.typescript.scripts import Conversation, check

STEPS = 48
RUNS = {
    "a running total": ("let total = 0", "total += (await files.list('N')).length", "total"),
    "a total with no type": ("let total; total = 0", "total = total + N", "total"),
    "two that feed each other": ("let a = 0, b = 1", "[a, b] = [b, a + b]", "a"),
    "a list that grows": ("const found = []", "found.push({ n: N })", "found"),
    "a list that is replaced": ("let all: FileEntry[] = []", "all = [...all, ...(await files.list('N'))]", "all"),
    "a list of a script's type": ("type Row = { n: number }; let rows: Row[] = []", "rows.push({ n: N })", "rows"),
    "a cursor": (
        "let cursor: string | null = null, done = false",
        "const page: FileEntry[] = await files.list(cursor ?? ''); cursor = page[N].path; done = true",
        "[cursor, done]",
    ),
    "a state": (
        "let state: { count: number; last: string | null } = { count: 0, last: null }",
        "state.count += N; state.last = 'a'",
        "state.last",
    ),
    "a record": ("let by: Record<string, number> = {}", "by['kN'] = N", "by"),
    "counts by key": (
        "let counts: Record<string, number> = {}",
        "for (const { path } of await files.list('N')) counts[path] = (counts[path] ?? 0) + 1",
        "counts",
    ),
    "a list that is read": (
        "const seen = []; let index = 0",
        "seen.push(await files.read('N')); console.log(seen[index++].length, seen.length, seen[0])",
        "seen",
    ),
    "a map and a set": (
        "let by = new Map<string, FileEntry[]>(), seen = new Set<string>()",
        "by.set('N', await files.list('N')); seen.add('N')",
        "[by, seen]",
    ),
    "a total that a function changes": (
        "let last: string | null = null; const reset = () => { last = null }",
        "last = 'N'",
        "() => last",
    ),
    "a new variable from the last": ("const v0 = 0", "const vN = Number(vP) + 1", f"v{STEPS}"),
    "a new list from the last": ("const v0 = await files.list('')", "const vN = vP.slice(1)", f"v{STEPS}"),
    "a new variable by itself": ("", "const vN = N", "v1"),
    "a new result": ("", "const result = [N]", "result"),
    "a new result that can change": ("", "let result = 0; result += N", "result"),
    "names that are also properties": ("", "const vN = { vP: 1 }", f"v{STEPS}"),
}


@pytest.fixture
def sizes(monkeypatch):
    """The length of each file that the compiler is given to check."""
    lengths = []
    revised = CompilerProgram.revised

    def counted(self, file, text):
        lengths.append(len(text))
        return revised(self, file, text)

    monkeypatch.setattr(CompilerProgram, "revised", counted)
    return lengths


def steps(step, count=STEPS):
    return [re.sub(r"N\b", str(n), step).replace("vP", f"v{n - 1}") for n in range(1, count + 1)]


async def kept_of(sources, kept=()):
    kept = list(kept)
    for source in sources:
        script = await check(f"{source}\nconsole.log()", expression=None, may_look=True, kept=kept)
        assert isinstance(script, CompiledScript), (source, script)
        kept.append(script.kept)
    return kept


async def kept_with_no_summary(sources, monkeypatch):
    """As an earlier Axon stored them."""
    with monkeypatch.context() as patch:
        patch.setattr(summary, "MAX_EARLIER_SCRIPTS", 10**6)
        return await kept_of(sources)


async def said_of(source, kept):
    verdict = await check(f"{source}\nconsole.log()", expression=None, may_look=True, kept=kept)
    return getattr(verdict, "diagnostics", ())


@pytest.mark.parametrize("name", RUNS)
async def test_late_steps_cost_what_early_ones_do_and_leave_the_same_types(name, sizes, monkeypatch):
    first, step, value = RUNS[name]
    sources = [first, *steps(step)]
    early = await kept_of(sources[:17])
    largest = max(sizes)
    late = await kept_of(sources[17:], early)
    assert max(sizes) < 1.3 * largest

    shows_type = f"const shown: null = {value}\nconst widened = {{ value: {value} }}\nconst also: null = widened"
    said = await said_of(shows_type, late)
    assert len(said) == 2
    assert said == await said_of(shows_type, await kept_with_no_summary(sources, monkeypatch))


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("const x = await db.fetch(); const isText = typeof x === 'string'", "if (isText) x.length"),
        ("const x = await db.fetch(); const isList = Array.isArray(x)", "if (isList) x.length"),
        ("let x = await db.fetch(); if (typeof x !== 'string') throw 1", "x.length; x = 1"),
        ("const x = await ask<{ a?: string }>(''); if (!x.a) throw 1", "x.a.length"),
        ("const x = await ask<{ readonly a?: string }>(''); if (!x.a) throw 1", "x.a.length"),
        ("const x = await ask<{ k: 1, a: 1 } | { k: 2 }>(''); const { k } = x", "if (k === 1) x.a"),
        ("const { k, x } = await ask<{ k: 1, x: string } | { k: 2, x: 0 }>('')", "if (k === 1) x.length"),
        ("const by = await ask<Record<string, 1 | null>>(''), x = String(1); if (!by[x]) throw 1", "by[x].toFixed()"),
        ("const x = 'a'", "let copy = x; copy = 'b'"),
        ("const x = []; x.push(1)", "x.push('a'); const shown: null = x"),
        ("let x = []; x = [1]", "x.push('a')"),
        ("let x; x = []; x.push(1)", "x.push('a'); const shown: null = x"),
        ("let x = null; x = 1", "x = 'a'; x.length"),
        ("let x: number | undefined; if (Math.random()) x = 1", "x.toFixed()"),
        ("const x = 1 + 1", "x = 2"),
        ("const x = await db.query('')", "const shown: never = x"),
        ("class Own { #n = 1 }; let x = new Own()", "x = {}"),
        ("const x = (() => { class Own { #n = 1 }; return new Own() })()", "const shown: null = x"),
        ("let x: FileEntry = { path: '', size: 1 }; { type FileEntry = 1 }", "const shown: null = x"),
        ("let x = (await files.list(''))[0]; const y = 1; type FileEntry = typeof y", "x.path.length"),
        ("enum Color { Red, Blue }; let x = Color.Red", "x = Color.Blue; const shown: null = x"),
        ('const x = { "😀": [1, "é😀"] as const }', "const shown: null = x"),
    ],
)
async def test_a_summary_changes_no_verdict(first, later, monkeypatch):
    sources = [f"let total = 0; {first}", *steps("total += N; console.log(x)", count=16)]
    summarized, whole = await kept_of(sources), await kept_with_no_summary(sources, monkeypatch)
    assert summarized != whole
    assert await said_of(later, summarized) == await said_of(later, whole)


async def test_scripts_that_were_kept_with_no_summary_get_one(sizes, monkeypatch):
    kept = await kept_with_no_summary(["let total = 0", *steps("total += N")], monkeypatch)
    largest = max(sizes)
    kept = await kept_of(steps("total += N", count=summary.MAX_EARLIER_SCRIPTS), kept)
    assert await said_of("total.toFixed()", kept) == ()
    assert sizes[-1] < largest
    assert {tuple(json.loads(one)) for one in kept} == {
        ("code", "output", "declares", "types", "mutable", "mentions", "hidden_tools")
    }


async def test_a_summary_leaves_the_variables_of_the_running_scripts_alone():
    with Conversation() as talk:
        for source in ["let total = 0; const read = () => total", *steps("total += N", count=20)]:
            await talk.look(source)
        assert await talk.run("const result = read() + total") == ScriptValue(420)
