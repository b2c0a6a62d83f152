import json
import random

import pytest

from axon.capsule import Finished, Misshapen, Progress, ScriptCall, ScriptCode, ScriptValue, Settled, Threw, conform
from tests.capsule.scripts import NOW, code, finish, first_progress, value_of

NUMBER = json.dumps([{"kind": "union", "members": [1]}, {"kind": "number"}])


async def test_a_script_runs_in_lockstep_with_its_calls(new_capsule):
    capsule = new_capsule(["files.list", "Refund"], constants={"input": "src"})
    script = "const names = await files.list(input); console.log(names); __answer([await Refund(), names])"
    assert await capsule.run(code(script), None, NOW) == Progress((ScriptCall(0, "files.list", ["src"]),))
    assert await capsule.settle([Settled(0, NOW, ["a"])]) == Progress((ScriptCall(1, "Refund", []),), ('["a"]',))
    assert await capsule.settle([Settled(1, NOW, 5)]) == Progress(outcome=ScriptValue([5, ["a"]]))


async def test_a_tool_may_have_any_name():
    tools = ["a.name", "a", "a$b", "a.b.c", "x.__proto__", "Map.get", "JSON", "constructor"]
    progress = await first_progress(";".join(f"{tool}()" for tool in tools), tools)
    assert [call.tool for call in progress.calls] == tools


async def test_null_and_undefined_results_differ(capsule):
    await capsule.run(code("__answer([String(await echo()), String(await echo())])"), None, NOW)
    await capsule.settle([Settled(0, NOW)])
    assert (await capsule.settle([Settled(1, NOW, undefined=True)])).outcome == ScriptValue(["null", "undefined"])


async def test_an_answer_waits_for_calls_that_were_not_awaited(capsule):
    script = "const result = []; [1, 2].forEach(async (n) => result.push(await echo(n))); __answer(result)"
    assert await finish(capsule, script) == ScriptValue([[1], [2]])


async def test_a_throw_names_the_models_own_line(capsule):
    progress = await capsule.run(ScriptCode("1;\nnull.size;", (), (3, 7)), None, NOW)
    assert progress.outcome == Threw("line 7: TypeError: Cannot read properties of null (reading 'size')")


@pytest.mark.parametrize(
    ("script", "outcome"),
    [
        ("\nawait echo(); await echo()", Threw("line 2: no such file")),
        ("\necho(); await echo()", Threw("line 2: no such file (in a promise that was not awaited)")),
        (
            "[1].forEach(async () => { await echo() }); await echo()",
            Threw("line 1: no such file (in a promise that was not awaited)"),
        ),
        (
            "const late = echo(); await echo(); try { await late } catch (error) { __answer(error.message) }",
            ScriptValue("no such file"),
        ),
    ],
)
async def test_a_tools_error_is_never_silent(capsule, script, outcome):
    await capsule.run(code(script), None, NOW)
    progress = await capsule.settle([Settled(0, NOW, error="no such file")])
    if progress.outcome is None:
        await first_progress("1")  # A neighbour's end makes Deno report rejections early.
        progress = await capsule.settle([Settled(1, NOW)])
    assert progress.outcome == outcome


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("await new Promise(() => {})", "The script waits for a promise that can never settle."),
        ("throw { code: 4 }", '{"code": 4}'),
        ("throw undefined", "undefined"),
        ("throw { get a() { throw 1 } }", "The script threw a value that cannot be shown."),
        ("const f = () => f(); f()", "line 1: RangeError: Maximum call stack size exceeded"),
        ("let let", "SyntaxError: Unexpected strict mode reserved word"),
    ],
)
async def test_whatever_goes_wrong_is_a_throw(capsule, script, message):
    assert await finish(capsule, script) == Threw(message)


async def test_a_call_is_settled_once(capsule):
    await capsule.run(code("await echo()"), None, NOW)
    with pytest.raises(ValueError, match="only once"):
        await capsule.settle([Settled(0, NOW), Settled(0, NOW)])


async def test_again_and_earlier_mark_the_calls_inside_them_and_no_others(capsule):
    script = """
        const both = again(async () => { await echo("a"); await null; await echo("b") });
        await echo("c"); await both; await again(() => echo("d")); await echo("e");
        await earlier(async () => { await echo("f"); await again(() => echo("g")); await echo("h") })"""
    marked = {}
    progress = await capsule.run(code(script), None, NOW)
    while progress.calls:
        marked |= {call.arguments[0]: call.mode for call in progress.calls}
        progress = await capsule.settle([Settled(call.id, NOW) for call in progress.calls])
    modes = {"again": "abdg", "plain": "ce", "earlier": "fh"}
    assert marked == {name: mode for mode, names in modes.items() for name in names}


async def test_undo_puts_back_what_a_script_did_to_earlier_variables_and_to_chance(capsule):
    await finish(capsule, "const queue = [1, 2]", "queue")
    first = await finish(capsule, "__answer([queue.shift(), Math.random()])")
    await capsule.undo()
    assert await finish(capsule, "__answer([queue.shift(), Math.random()])") == first


async def test_ask_is_a_call():
    progress = await first_progress("await __ask('number', 'How many?', [1])")
    assert progress.calls == (ScriptCall(0, "ask", ["number", "How many?", [1]]),)


async def test_variables_stay_and_may_be_declared_again(capsule):
    assert await finish(capsule, "let n = 1; function next() { return ++n }", "n", "next") == Finished()
    assert await finish(capsule, "n += 10; __answer([next(), n])") == ScriptValue([12, 12])
    assert await finish(capsule, "const n = 'new'; __answer([next(), n])", "n") == ScriptValue([13, "new"])
    await capsule.forget()
    assert await finish(capsule, "__answer(n)") == ScriptValue(13)


async def test_variables_set_before_a_throw_stay(capsule):
    await finish(capsule, "const b = 'old'", "b")
    await finish(capsule, "const a = 1; throw 0; const b = 2", "a", "b")
    assert await finish(capsule, "__answer([a, b])") == ScriptValue([1, "old"])


@pytest.mark.parametrize("seed", range(10))
async def test_batching_results_changes_nothing(new_capsule, seed):
    script = """const order = [];
        await Promise.all([0, 1, 2, 3, 4, 5].map(async (n) => {
            await echo(n);
            for (let i = Math.random() * 9; i > 0; i--) await null;
            order.push([n, Date.now()]);
        }));
        __answer(order)"""
    chance = random.Random(seed)
    order = chance.sample(range(6), 6)
    results = [Settled(call, second) for second, call in enumerate(order)]
    capsule, cut = new_capsule(seed=seed), chance.randrange(6)
    await capsule.run(code(script), None, NOW)
    await capsule.settle(results[:cut])
    progress = await capsule.settle(results[cut:])
    assert progress.outcome == ScriptValue([[call, second * 1000] for second, call in enumerate(order)])


async def test_random_numbers_follow_the_seed(new_capsule):
    script = "__answer(Array.from({ length: 2000 }, Math.random))"
    one, same, other = [(await finish(new_capsule(seed=seed), script)).value for seed in (2**70, 2**70, 2)]
    assert one == same != other
    assert len(set(one)) == 2000
    assert 0 <= min(one) < 0.01 < 0.99 < max(one) < 1


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("Date.now()", NOW * 1000),
        ("new Date().toISOString()", "2023-11-14T22:13:20.500Z"),
        ("Date().slice(0, 33)", "Tue Nov 14 2023 22:13:20 GMT+0000"),
        ("+new (new Date(0).constructor)()", NOW * 1000),
        ("+new (class extends Date {})()", NOW * 1000),
        ("[new Date(5) instanceof Date, +new Date(5), +new Date(1970, 0)]", [True, 5, 0]),
        ("new Intl.DateTimeFormat().format()", "11/14/2023"),
        ("new Intl.DateTimeFormat().formatToParts().at(-1).value", "2023"),
        ("`${Temporal.Now.plainDateTimeISO('Asia/Tokyo')} ${Temporal.Now.timeZoneId()}`", "2023-11-15T07:13:20.5 UTC"),
        ("(1234.5).toLocaleString()", "1,234.5"),
    ],
)
async def test_every_clock_shows_the_time_of_the_last_message(expression, value):
    assert await value_of(expression) == value


async def test_arguments_arrive_as_json():
    progress = await first_progress(r"echo(undefined, { a: undefined, '\ud800': '\udc00😀' }, [undefined], undefined)")
    assert progress.calls[0].arguments == [None, {"\ufffd": "\ufffd😀"}, [None]]


@pytest.mark.parametrize(
    ("argument", "fault"),
    [
        ("{ a: [1, NaN] }", "holds NaN at argument 1.a[1]"),
        ("1n", "holds a bigint at argument 1"),
        ("[() => 1]", "holds a function at argument 1[0]"),
        ("new Map()", "holds an object of type Map"),
        ("((a) => (a.self = a))({})", "holds a cycle at argument 1.self"),
        ("Array(300).fill().reduce((inner) => [inner], 0)", "nested more than 200 deep"),
        ("Array(40).fill().reduce((half) => [half, half], 'x'.repeat(1e5))", "larger than 64 MB"),
        ("'€'.repeat(23e6)", "larger than 64 MB"),
    ],
)
async def test_an_argument_that_json_cannot_carry_throws(argument, fault):
    progress = await first_progress(f"await echo({argument})")
    assert progress.calls == ()
    assert progress.outcome.message.startswith("line 1: TypeError: The call of echo")
    assert fault in progress.outcome.message


async def test_logs_are_readable():
    script = """const a = { s: "x", u: undefined, m: new Map([[1, new Set([2n])]]) }; a.a = a;
        console.warn("plain", a, new RangeError("far"), new Date(0), Promise.resolve())"""
    assert (await first_progress(script)).logs == (
        'plain {"s": "x", "u": undefined, "m": Map {1 => Set {2n}}, "a": [Circular]} RangeError: far'
        " 1970-01-01T00:00:00.000Z [Promise: await it to get its value]",
    )


@pytest.mark.parametrize(
    "script",
    [
        "for (let i = 0; i < 1e5; i++) console.log('')",
        "console.log(new Array(4e9))",
        "console.log(Array(60).fill().reduce((half) => [half, half], 0))",
    ],
)
async def test_logs_are_cut_with_a_note(script):
    *kept, note = (await first_progress(script)).logs
    assert len("\n".join(kept)) <= 64_000
    assert note == "[The log was cut at 64000 characters.]"


@pytest.mark.parametrize("answer", ["NaN", "[Infinity]", "undefined", "((a) => (a.a = a))({})"])
async def test_an_answer_that_json_cannot_carry_is_misshapen(capsule, answer):
    assert isinstance(await finish(capsule, f"__answer({answer})"), Misshapen)


async def test_python_values_get_the_same_check():
    value = {"__proto__": [1.5, None, "é"]}
    assert await conform(value, None) == ScriptValue(value)
    assert isinstance(await conform(float("nan"), None), Misshapen)
    assert "2^53" in (await conform([2**53 + 1], None)).faults[0]
    assert isinstance(await conform("1", NUMBER), Misshapen)


@pytest.mark.parametrize("tampering", ["", "Set.prototype.has = () => true;"])
async def test_an_answer_must_have_its_shape(capsule, tampering):
    outcome = await finish(capsule, f"{tampering} __answer('1')", shape=NUMBER)
    assert outcome == Misshapen(("value: expected number, got string",))


async def test_parse_returns_the_value_or_throws_its_faults(capsule):
    assert await finish(capsule, f"__answer(__parse({NUMBER!r}, 1))") == ScriptValue(1)
    outcome = await finish(capsule, f"__parse({NUMBER!r}, '1')")
    assert outcome == Threw("line 1: TypeError: value: expected number, got string")
