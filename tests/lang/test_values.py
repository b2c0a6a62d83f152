import pytest

from axon.errors import ProjectError
from axon.lang import elements, evaluate, type_declarations, typescript, violations
from axon.lang import program as p
from tests.lang.samples import EVERYTHING, program

FINDING = {"claim": "x", "confidence": 1}
SUMMARY = {"findings": [FINDING], "count": 2.0, "at": "2030-01-31T09:00:00.5+01:00"}


def expression(text):
    """`x` is a tool's type, so the checker leaves it to the run."""
    return program(f'flow F(x: FileEntry) -> "unknown" {{ return {text} }}').flows["F"].body[0].value


@pytest.mark.parametrize(
    ("text", "x", "value"),
    [
        ("1 + 2 * 3 - -4", None, 11),
        ("10 - 3 - 2", None, 5),
        ("[7 / 2, 4 / 2, 7 % 4, (1 + 2) * 3]", None, [3.5, 2, 3, 9]),
        ("not 1 > 2 and (false or true)", None, True),
        ("true or x.missing", {}, True),
        ("x == 1", True, False),
        ("x == [1]", [True], False),
        ("x == { b: 2, a: 1.0 }", {"a": 1, "b": 2}, True),
        ("x.note == null", {}, True),
        ("x.length", {"length": "long"}, "long"),
        ("x.length", "你好", 2),
        ('["b" in x, "ell" in "hello"]', ["a"], [False, True]),
        ("x + [2]", [1], [1, 2]),
        ('x < "2030-01-01T09:00:00Z"', "2030-01-01T10:00:00+02:00", True),
        ('"${x.a}, ${x.b}, ${x.n + 1}"', {"a": "${x}", "b": [None, "é"], "n": 1}, '${x}, [null, "é"], 2'),
    ],
)
def test_expressions(text, x, value):
    assert repr(evaluate(expression(text), {"x": x})) == repr(value)


def test_an_optional_field_that_is_left_out_is_null():
    flow = program("type T { a: Int? } flow F(t: T) -> Int? { return t.a }").flows["F"]
    assert evaluate(flow.body[0].value, {"t": {}}) is None


def test_a_fault_at_run_time_says_where_and_quotes_no_text(snapshot):
    def message(run, text, x):
        with pytest.raises(ProjectError) as raised:
            run(expression(text), {"x": x})
        return str(raised.value)

    cases = [("x.a", {}), ("x.a", None), ("1 / x", 0), ("x * x", 2**30), ("x + 1", "secret"), ("not x", 1), ("-x", [])]
    assert [*(message(evaluate, *case) for case in cases), message(elements, "x", "secret")] == snapshot


def test_declared_types_as_typescript(snapshot):
    assert "\n".join(type_declarations(program(EVERYTHING)).values()) == snapshot
    assert typescript(p.ListOf(p.Maybe(p.Scalar("String")))) == "Array<string | null>"


def test_a_right_value_has_no_violations():
    assert violations({**SUMMARY, "files": None, "extra": 1}, p.Named("Summary"), program(EVERYTHING)) == []


@pytest.mark.parametrize(
    ("change", "start"),
    [
        ({"count": 1.5}, "$.count must be an integer from -1 to 100, but is 1.5"),
        ({"count": True}, "$.count must be an integer"),
        ({"count": 101}, "$.count must be an integer"),
        ({"count": float("nan")}, "$.count must be an integer"),
        ({"count": 10**400}, "$.count must be an integer"),
        ({"at": "2030-01-31"}, "$.at must be an RFC 3339 time"),
        ({"at": "2030-01-31T09:00:00"}, "$.at must be an RFC 3339 time"),
        ({"at": "2030-02-30T09:00:00Z"}, "$.at must be an RFC 3339 time"),
        ({"files": {}}, "$.files must be a list, but is an object"),
        ({"findings": [FINDING, None]}, "$.findings[1] must be an object (Finding), but is null"),
        ({"findings": [{"claim": "x"}]}, "$.findings[0].confidence is missing"),
        ({"findings": [{**FINDING, "confidence": 1.01}]}, "$.findings[0].confidence must be a number from 0 to 1"),
    ],
)
def test_a_violation_names_its_path(change, start):
    [violation] = violations({**SUMMARY, **change}, p.Named("Summary"), program(EVERYTHING))
    assert violation.startswith(start)


def test_violations_are_bounded():
    found, chain = program("type Link { next: Link? }"), None
    for _ in range(5000):
        chain = {"next": chain}
    assert violations(chain, p.Named("Link"), found) == ["the value nests more than 200 levels deep"]
    assert len(violations([""] * 100_000, p.ListOf(p.Scalar("Int")), found)) == 20
