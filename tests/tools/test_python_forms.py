"""Python functions and types in the forms that people write them."""

import enum
import functools
import importlib
import sys
from collections import Counter
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal, NotRequired, TypedDict, Unpack
from uuid import UUID

import numpy as np
import pytest
from numpy.typing import NDArray
from pydantic import AfterValidator, AwareDatetime, BaseModel, Field, PastDate, PositiveInt, create_model
from typing_extensions import TypeAliasType

import axon
from axon.testing import answer
from axon.tools.declarations import declare
from axon.tools.python import load_file, load_function
from axon.tools.python.types import PythonType, to_json
from axon.tools.tool import OutcomeUnknown, ToolDeclined
from axon.values import digest_of
from tests.tools.test_python import Point, returning, tool, write


class Desk(enum.StrEnum):
    A = "payroll"
    B = "logistics"


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


class Stats(BaseModel):
    count: int
    mean: float


@dataclass
class Size:
    wide: int = Field(serialization_alias="width")


Counts = TypeAliasType("Counts", dict[Desk, int])


def taking(annotation):
    def take(x):
        return x

    take.__annotations__["x"] = annotation
    return tool(take)


@pytest.mark.parametrize(
    ("annotation", "value", "arrives"),
    [
        (int, np.array([4, 5]).sum(), 9),
        (float, np.float32(0.5), 0.5),
        (float, np.longdouble(0.5), 0.5),
        (float, np.int64(2), 2),
        (bool, np.array([1]).all(), True),
        (str, np.str_("a"), "a"),
        (int | None, np.uint8(3), 3),
        (int | str, np.int32(3), 3),
        (date, np.datetime64("2027-01-31"), "2027-01-31"),
        (Any, np.datetime64("2027-01-31T10:00", "ns"), "2027-01-31T10:00:00"),
        (Any, np.array(["NaT"], "M8[ns]"), [None]),
        (Any, np.array([(1, 2000)], [("id", "i4"), ("took", "m8[ns]")]), [[1, "PT0.000002S"]]),
        (list[list[int]], np.eye(2, dtype=int), [[1, 0], [0, 1]]),
        (dict[int, float], {np.int64(1): np.float64(2.5)}, {"1": 2.5}),
        (Any, {np.int64(1): [np.arange(2), np.bool_(False)]}, {"1": [[0, 1], False]}),
        (Point, Point(np.int64(1)), {"x": 1, "side": "left"}),
        (Size | Point, Size(np.int64(1)), {"width": 1}),
        (Stats, Stats.model_construct(count=np.int64(2), mean=np.float32(1.5)), {"count": 2, "mean": 1.5}),
        (np.ndarray, np.arange(2), [0, 1]),
        (NDArray[np.float64] | None, np.ones(1), [1.0]),
        (dict[str, np.int64], {"a": np.int64(1)}, {"a": 1}),
    ],
)
async def test_numpy_values_arrive_as_plain_ones(annotation, value, arrives):
    assert repr(await returning(annotation, value).call([])) == repr(arrives)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [(int, np.int64(2**53 + 1)), (int, np.float32(1.5)), (list[float], np.array([np.nan])), (int, np.arange(2))],
)
async def test_a_numpy_value_meets_the_same_checks(annotation, value):
    with pytest.raises(OutcomeUnknown, match="result was refused"):
        await returning(annotation, value).call([])


@pytest.mark.parametrize("annotation", [Any, timedelta | date])
@pytest.mark.parametrize(
    "value",
    [np.timedelta64(3, "M"), np.timedelta64(1500, "ns"), np.datetime64("12027-01-31"), np.array([1], "M8[ns]")],
    ids=str,
)
async def test_a_numpy_time_that_python_cannot_hold_is_refused_and_never_changed(annotation, value):
    with pytest.raises(OutcomeUnknown, match="make it a string"):
        await returning(annotation, value).call([])


def test_an_input_may_hold_numpy_values():
    assert to_json({"n": np.int64(1), "all": np.arange(2)}) == {"n": 1, "all": [0, 1]}


async def test_bare_args_and_kwargs_take_anything():
    def lookup(term: str, *args, **kwargs):
        return [term, args, kwargs]

    assert await tool(lookup).call(["oak"]) == ["oak", [], {}]
    assert await tool(lookup).call(["oak", {"a": [1]}, 2]) == ["oak", [2], {"a": [1]}]


def test_a_wrapper_that_hides_every_parameter_is_refused():
    def wrapper(*args, **kwargs): ...

    with pytest.raises(axon.ToolDefinitionError, match=r"functools\.wraps"):
        tool(wrapper)


async def test_kwargs_cannot_replace_what_a_partial_has_bound():
    def fetch(url: str, token: str, **kwargs) -> str:
        return token

    with pytest.raises(ToolDeclined, match="`token` cannot be given"):
        await tool(functools.partial(fetch, token="own")).call(["a", {"token": "other"}])


async def test_unpacked_kwargs_are_options_of_their_own_types():
    class Options(TypedDict):
        since: date
        limit: NotRequired[int]

    def find(**options: Unpack[Options]) -> str:
        return repr(options)

    assert "limit?: number" in tool(find).signature
    assert await tool(find).call([{"since": "2027-01-31"}]) == repr({"since": date(2027, 1, 31)})
    with pytest.raises(ToolDeclined, match="`since` is missing"):
        await tool(find).call([{"limit": 1}])


@dataclass
class SearchOrders:
    """Searches the orders."""

    prefix: str

    @axon.read_only
    async def __call__(self, desk: "Desk", page: int = 1) -> str:
        return f"{self.prefix}{desk.name}{page}"


async def test_a_callable_object_is_named_after_its_class():
    for function in (SearchOrders("x"), functools.partial(SearchOrders("x"), page=1)):
        search = tool(function)
        assert (search.name, search.doc, search.read_only) == ("search_orders", "Searches the orders.", True)
        assert await search.call(["payroll"]) == "xA1"


def test_a_dataclass_with_no_docstring_does_not_show_its_defaults():
    @dataclass
    class Send:
        token: str = "secret"

        def __call__(self) -> None: ...

    assert tool(Send()).doc == ""


async def test_a_partial_may_have_a_name_of_its_own_or_that_of_its_function():
    def add(a: int, b: int) -> int:
        return a + b

    renamed = functools.partial(add, 1)
    renamed.__name__ = "increment"
    wrapped = functools.update_wrapper(functools.partial(add, 1), add)
    assert [tool(each).name for each in (renamed, wrapped)] == ["increment", "add"]
    assert [await tool(each).call([2]) for each in (renamed, wrapped)] == [3, 3]


async def test_a_file_offers_a_callable_object_that_has_a_mark(tmp_path):
    source = """
        import axon
        class _Scale:
            @axon.read_only
            def __call__(self, n: int) -> int: return 2 * n
        double = _Scale()
    """
    (double,) = load_file(write(tmp_path, "sums.py", source)).tools
    assert (double.name, await double.call([4])) == ("sums.double", 8)


def test_a_file_offers_no_other_callable_object_and_no_method_of_a_decorator(tmp_path):
    source = """
        import functools
        class Signer:
            def __call__(self, text: str) -> str: ...
        class Store:
            def __call__(self, sql): ...
            def count(self) -> int: ...
        class Limited:
            def __init__(self, function): functools.update_wrapper(self, function)
            def __call__(self, *args, **kwargs): ...
            def reset(self) -> None: ...
        sign, store = Signer(), Store()
        sign_nothing = functools.partial(sign, "")
        @Limited
        def pay(euros: int) -> None: ...
    """
    assert [each.name for each in load_file(write(tmp_path, "bank.py", source)).tools] == ["store.count", "bank.pay"]


@pytest.mark.parametrize(
    ("annotation", "shown"),
    [
        (dict[Desk, int], 'keys: "payroll" | "logistics"'),
        (tuple[Counts, Counts], 'keys: "payroll" | "logistics"'),
        (Counter[Desk], 'keys: "payroll" | "logistics"'),
        (dict[Literal["a"] | Desk, int], 'keys: "a" | "payroll" | "logistics"'),
        (list[dict[Literal[1, 2], int]], 'each item: {keys: "1" | "2"}'),
        (dict[UUID, PositiveInt], 'each key: {format: "uuid"}, each value: {exclusiveMinimum: 0}'),
        (dict[Annotated[str, Field(pattern="^a")], int], 'each key: {pattern: "^a"}'),
        (Annotated[dict[str, int], Field(max_length=3)], "maxProperties: 3"),
        (
            Annotated[Decimal, Field(gt=0, le=Decimal("99.50"), decimal_places=2)] | None,
            'format: "decimal", exclusiveMinimum: 0, maximum: 99.50, decimalPlaces: 2',
        ),
        (Annotated[int, AfterValidator(abs), Field(gt=3)], "exclusiveMinimum: 3"),
        (Annotated[date, Field(ge=date(2027, 1, 1))], 'minimum: "2027-01-01"'),
        (Annotated[timedelta, Field(le=timedelta(days=1))], 'maximum: "P1D"'),
        (PastDate, "in the past"),
        (AwareDatetime, "with a UTC offset"),
        (set[int], "uniqueItems: true"),
        (tuple[int, date], 'item 1: {format: "date"}'),
        (PositiveInt | Annotated[str, Field(max_length=3)], "if string: {maxLength: 3}"),
        (Annotated[str, Field(examples=["A-1"])], 'examples: ["A-1"]'),
        (Level, "1: LOW, 2: HIGH"),
    ],
)
def test_the_model_is_shown_what_a_type_says(annotation, shown):
    assert shown in declare([taking(annotation)])
    assert shown in declare([returning(annotation, None)])
    assert shown in PythonType(annotation).typescript


def order_with(**fields):
    return taking(create_model("Order", **fields))


def test_a_comment_is_no_part_of_a_signatures_digest():
    plain = order_with(id=(int, ...), note=(Literal["a b"], ...))
    described = order_with(id=(int, Field(gt=0, description='Its "id".\nIt\'s long.')), note=(Literal["a b"], ...))
    assert plain.types != described.types
    assert described.has_signature(plain.signature_digest)
    assert taking(Annotated[int, "How many. " * 20]).has_signature(taking(int).signature_digest)
    for note in (str, Literal["ab"], Literal["a/* */ b"]):
        assert not order_with(id=(int, ...), note=(note, ...)).has_signature(plain.signature_digest)


def test_the_digest_that_an_older_journal_has_still_stands_for_its_signature():
    assert taking(int).has_signature(digest_of(["(x: number): Promise<unknown>", {}, ["x"]])[:16])


def test_the_model_is_shown_a_parameters_text_and_default():
    def file(city: Annotated[str, "The city."], desk: Desk = Desk.A, fee: Decimal = Decimal("1.50")): ...

    for shown in ("/** The city. */ city", 'default: "payroll"', 'default: "1.50"'):
        assert shown in tool(file).signature


@pytest.mark.parametrize(
    ("annotation", "key"), [(dict[Level, int], "1"), (dict[int, int], "-5"), (dict[bool, int], "true")]
)
async def test_keys_that_are_no_strings_in_python_pass_both_ways(annotation, key):
    def echo(x):
        return x

    echo.__annotations__ = {"x": annotation, "return": annotation}
    assert await tool(echo).call([{key: 1}]) == {key: 1}
    with pytest.raises(ToolDeclined):
        await tool(echo).call([{"other": 1}])


ABOVE = """
    import lib as plain
    from .. import lib
    from ..lib import NAME
    from ..shop.rates import RATE
    from ..tools._shared import STATE
    from ...lib import NAME as OUTER
    from . import _shared
    def who() -> list[str]:
        assert plain is lib and STATE is _shared.STATE
        return [NAME, RATE, OUTER]
"""


def project_above(root, name):
    write(root, "src/lib.py", f"NAME = {name!r}")
    write(root, "lib.py", "NAME = 'root'")
    write(root, "src/shop/rates.py", "from ..lib import NAME as RATE")
    write(root, "src/tools/_shared.py", "STATE = []")
    return write(root, "src/tools/t.py", ABOVE)


async def test_relative_imports_reach_the_rest_of_the_tools_own_project(tmp_path):
    first, second = (load_file(project_above(tmp_path / name, name), tmp_path / name).tools[0] for name in "ab")
    assert [await first.call([]), await second.call([])] == [["a", "a", "root"], ["b", "b", "root"]]


async def test_an_edit_of_an_imported_module_is_seen_by_the_next_load(tmp_path):
    file = project_above(tmp_path, "old")
    (before,) = load_file(file, tmp_path).tools
    assert load_function(tmp_path, "t.who") is load_function(tmp_path, "t.who")
    write(tmp_path, "src/lib.py", "NAME = 'edited'")
    (after,) = load_file(file, tmp_path).tools
    assert [await before.call([]), await after.call([])] == [["old", "old", "root"], ["edited", "edited", "root"]]


@pytest.mark.parametrize(
    ("path", "module"),
    [("src/lib.py", "..lib"), ("src/tools/_shared.py", "._shared"), ("src/tools/parts/names.py", ".parts.names")],
)
async def test_the_modules_functions_see_an_edit_of_any_imported_module(sample, monkeypatch, path, module):
    sample.write("src/tools/t.py", f"from {module} import NAME\ndef who() -> str: return NAME")
    sample.serve(answer("const result = await t.who()"), repeat=True)
    for variable, value in sample.provider.env.items():
        monkeypatch.setenv(variable, value)
    monkeypatch.chdir(sample.root)
    for name in ("old", "edited"):
        sample.write(path, f"NAME = {name!r}")
        assert await axon.request("Who?", output=str) == name


async def test_a_relative_import_shares_a_module_that_the_application_has_imported(tmp_path, monkeypatch):
    write(tmp_path, "src/own_state.py", "SEEN = []")
    file = write(tmp_path, "src/tools/t.py", "from ..own_state import SEEN\ndef see() -> None: SEEN.append(1)")
    monkeypatch.syspath_prepend(tmp_path / "src")
    state = importlib.import_module("own_state")
    await load_file(file, tmp_path).tools[0].call([])
    del sys.modules["own_state"]
    assert state.SEEN == [1]


@pytest.mark.parametrize(
    ("line", "says"), [("from ..missing import x", "no module named 'missing'"), ("from .... import x", "leads out")]
)
def test_a_relative_import_that_fails_names_its_line(tmp_path, line, says):
    with pytest.raises(axon.ToolDefinitionError, match=f"t.py:2: .*{says}"):
        load_file(write(tmp_path, "src/tools/t.py", f"\n{line}"), tmp_path)
