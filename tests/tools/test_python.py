import asyncio
import base64
import contextvars
import functools
import subprocess
import sys
import textwrap
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Annotated, Any, Literal, TypedDict

import pytest
from pydantic import Base64Bytes, BaseModel, Field, field_serializer

from axon.errors import ProjectError
from axon.tools.declarations import declare
from axon.tools.marks import idempotency_key, read_only
from axon.tools.python import from_function, load_file, load_function
from axon.tools.tool import OutcomeUnknown, ToolRaised, current_key

BANK = '''
from __future__ import annotations
import enum, logging
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from os.path import join
from typing import Literal, TypedDict
from axon.tools.marks import read_only

log = logging.getLogger()
Level = Literal["low", "high"]

class Kind(enum.Enum):
    CARD = "card"
    CASH = "cash"

class Line(TypedDict):
    text: str

@dataclass
class Invoice:
    due: date
    total: Decimal
    paid: bool = False

@read_only
def invoice() -> Invoice:
    """Returns the open invoice."""
    return Invoice(date(2027, 1, 31), Decimal("19.90"))

async def file(invoice: Invoice, *, copies: int = 1) -> None: ...

def _hidden(): ...

class Vault:
    def open(self, code: int) -> bool:
        return code == 7
    def _secret(self): ...

vault = Vault()
'''


def write(folder, name, source):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(textwrap.dedent(source))
    return folder / name


def tool(function):
    return from_function(function).tools[0]


def returning(annotation, value):
    def give():
        return value

    give.__annotations__["return"] = annotation
    return tool(give)


@dataclass
class Point:
    x: int
    side: Literal["left", "right"] = "left"


class Row(TypedDict):
    id: int


class Blob(BaseModel):
    data: bytes
    anything: Any = None


class Stamped(BaseModel):
    day: date

    @field_serializer("day")
    def _ordinal(self, day):
        return day.toordinal()


async def test_a_file_declares_its_own_public_functions_objects_and_types(tmp_path):
    box = load_file(write(tmp_path, "bank.py", BANK))
    assert declare(box.tools, box.types) == textwrap.dedent("""\
        type Invoice = {
          /** format: "date" */
          due: string;
          /** format: "decimal" */
          total: string;
          /** default: false */
          paid: boolean;
        };
        type InvoiceInput = {
          /** format: "date" */
          due: string;
          /** format: "decimal" */
          total: string;
          /** default: false */
          paid?: boolean;
        };
        type Kind = "card" | "cash";
        type Level = "low" | "high";
        type Line = { text: string };
        declare const bank: {
          file(invoice: InvoiceInput, options?: {
            /** default: 1 */
            copies?: number;
          }): Promise<void>;
          /** Returns the open invoice. */
          invoice(): Promise<Invoice>;
        };
        declare const vault: {
          open(code: number): Promise<boolean>;
        };""")
    invoice, file, vault = box.tools
    assert await invoice.call([]) == {"due": "2027-01-31", "total": "19.90", "paid": False}
    assert await vault.call([7]) is True
    assert (invoice.read_only, file.read_only, file.null_is_undefined) == (True, False, True)
    assert list(tmp_path.iterdir()) == [tmp_path / "bank.py"]


async def test_a_byte_order_mark_and_crlf_change_nothing(tmp_path):
    clean = load_file(write(tmp_path, "a/bank.py", BANK))
    (saved := write(tmp_path, "b/bank.py", "")).write_bytes(b"\xef\xbb\xbf" + BANK.replace("\n", "\r\n").encode())
    assert declare(load_file(saved).tools) == declare(clean.tools)


async def test_projects_with_equal_file_names_import_their_own_siblings(tmp_path):
    source = """
        import _shared
        from . import _shared as again
        def who() -> str:
            from _shared import NAME
            return _shared.NAME + again.NAME + NAME
    """
    for name in "ab":
        write(tmp_path, f"{name}/_shared.py", f"NAME = {name!r}")
    first, second = (load_file(write(tmp_path, f"{name}/me.py", source)).tools[0] for name in "ab")
    assert [await first.call([]), await second.call([])] == ["aaa", "bbb"]
    assert "_shared" not in sys.modules


async def test_a_tool_imports_the_rest_of_its_own_project(tmp_path):
    source = """
        import pydantic, shop.orders
        from rates import RATE
        from plain.folder import SAME
        store = shop.orders.Store()
        def who() -> str:
            return store.owner() + RATE + SAME + pydantic.VERSION[0]
    """
    for name in "ab":
        write(tmp_path, f"{name}/shop/__init__.py", f"NAME = {name!r}")
        write(tmp_path, f"{name}/shop/orders.py", "import shop\nclass Store:\n    def owner(self): return shop.NAME")
        write(tmp_path, f"{name}/src/rates.py", f"RATE = {name!r}")
        write(tmp_path, f"{name}/plain/folder.py", "from rates import RATE as SAME")
        write(tmp_path, f"{name}/pydantic.py", "VERSION = 'what is installed comes first'")
        (only,) = load_file(write(tmp_path, f"{name}/src/tools/shop.py", source), tmp_path / name).tools
        assert await only.call([]) == name * 3 + "2"
    assert not {"shop", "rates"} & sys.modules.keys()


async def test_a_file_named_like_a_library_still_imports_the_library(tmp_path):
    file = write(tmp_path, "pydantic.py", "import pydantic\ndef major() -> str: return pydantic.VERSION[0]")
    assert await load_file(file).tools[0].call([]) == "2"


async def test_an_edited_file_is_loaded_afresh(tmp_path):
    for number in (1, 22):
        assert await load_file(write(tmp_path, "n.py", f"def n(): return {number}")).tools[0].call([]) == number


@pytest.mark.parametrize(
    ("source", "says"),
    [
        ("\ndef f(:", "bad.py:2: "),
        ("\n\nimport no_such_module", "bad.py:3: ModuleNotFoundError"),
        ("import sys\nsys.exit(3)", "bad.py:2: SystemExit"),
        ("\ndef f(x): ...", "bad.py:2: The tool `bad.f` cannot declare its parameter `x`: it has no annotation"),
        ("import socket\ndef f(s: socket.socket): ...", "bad.py:2: .* `s`: JSON cannot carry .*socket"),
        ("import typing\ndef f(g: typing.Callable): ...", "bad.py:2: .* `g`: JSON cannot carry Callable"),
        ("def f() -> 'Missing': ...", "bad.py:1: .* its result: .*Missing"),
    ],
)
def test_a_broken_file_is_an_error_with_its_line(tmp_path, source, says):
    with pytest.raises(ProjectError, match=says):
        load_file(write(tmp_path, "bad.py", source))


@pytest.mark.parametrize("name", ["my-tools.py", "a.b.py"])
def test_a_file_that_cannot_be_a_namespace_is_named(tmp_path, name):
    with pytest.raises(ProjectError, match=f"{name}: .*Rename it"):
        load_file(write(tmp_path, name, "def f(): ..."))


async def test_a_source_finds_the_same_function_as_its_tool(tmp_path):
    source = "_calls = []\ndef count() -> int:\n    _calls.append(1)\n    return len(_calls)\n"
    box = load_file(write(tmp_path, "src/tools/bank.py", source), tmp_path)
    write(tmp_path, "strategies.py", "def careful(): return 5")
    assert (await box.tools[0].call([]), load_function(tmp_path, "bank.count")()) == (1, 2)
    assert load_function(tmp_path, "strategies.careful")() == 5
    for source, says in [("strategies.bold", "no function `bold`"), ("nope.f", "nope.py"), ("f", "FILE.FUNCTION")]:
        with pytest.raises(ProjectError, match=says):
            load_function(tmp_path, source)


async def test_defaults_keywords_and_rest_parameters_work():
    def find(text: str, limit: int = 10, *tags: str, exact: bool, since: date | None = None):
        return [text, limit, tags, exact, since and since.year]

    call = tool(find).call
    assert await call(["a", None, {"exact": True}]) == ["a", 10, [], True, None]
    assert await call(["a", 2, {"exact": False, "since": "2020-01-02"}, "x"]) == ["a", 2, ["x"], False, 2020]
    assert "limit: number | undefined, options: {" in tool(find).signature


def test_a_parameter_that_undefined_would_silently_make_none_cannot_be_skipped():
    def page(size: int | None = 5, start: int = 0): ...

    assert "size: number | null," in tool(page).signature


async def test_a_field_gives_its_description_bounds_and_default():
    def top(count: int = Field(3, description="How many.", ge=1)) -> int:
        return count

    assert tool(top).signature == "(/** How many. (minimum: 1, default: 3) */ count?: number): Promise<number>"
    assert await tool(top).call([]) == 3


async def test_what_a_partial_binds_is_out_of_the_scripts_reach():
    def fetch(url: str, token: str) -> str:
        return url + token

    bound = tool(functools.partial(fetch, token="secret"))
    assert bound.signature == "(url: string): Promise<string>"
    assert await bound.call(["a"]) == "asecret"


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["7"], "amount: "),
        ([True], "amount: "),
        ([1.5], "amount: "),
        ([-1], "amount: "),
        ([2**53], "2\\^53"),
        ([], "`amount` is missing"),
        ([1, {"at": {"x": "1"}}], "at"),
        ([1, {"when": 1}], "no option `when`"),
        ([1, {}, 3], "at most 2"),
    ],
)
async def test_a_tool_never_runs_on_bad_arguments(arguments, says):
    ran = []

    def charge(amount: Annotated[int, Field(gt=0)], *, at: Point | None = None):
        ran.append(amount)

    with pytest.raises(ToolRaised, match=f"refused: .*{says}"):
        await tool(charge).call(arguments)
    assert ran == []


async def test_bytes_are_standard_base64_both_ways_at_any_depth():
    raw = b"\xfb\xff\xfe"
    text = base64.b64encode(raw).decode()

    def echo(blob: Blob, data: bytes, own: Base64Bytes) -> tuple[Blob, bytes | None, Base64Bytes]:
        assert blob.data == data == own == raw
        return Blob(data=raw, anything=[raw]), data, own

    assert await tool(echo).call([{"data": text}, text, text]) == [{"data": text, "anything": [text]}, text, text]


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (int, 2**53 + 1),
        (float, 2**53 + 1),
        (Any, {"id": [-(2**53) - 1]}),
        (float, float("nan")),
        (Blob, Blob(data=b"", anything=float("inf"))),
        (Any, Blob(data=b"", anything=float("nan"))),
        (int, "7"),
        (str, None),
        (Point, Point(None)),
        (Point, Point(1, "up")),
        (list[Row], [{}]),
        (Any, object()),
    ],
)
async def test_a_result_that_is_not_as_declared_is_refused_and_never_rounded(annotation, value):
    with pytest.raises(OutcomeUnknown, match="result was refused") as caught:
        await returning(annotation, value).call([])
    assert "900719925474099" not in str(caught.value)


async def test_a_result_past_the_size_limit_or_holding_itself_is_refused(monkeypatch):
    monkeypatch.setattr("axon.tools.checks.MAX_VALUE_BYTES", 100)
    loop = []
    loop.append(loop)
    for value in ("é" * 60, loop):
        with pytest.raises(OutcomeUnknown):
            await returning(Any, value).call([])


@pytest.mark.parametrize(
    ("annotation", "value", "declared", "arrives"),
    [
        (Iterator[int], iter([1, 2]), "number[]", [1, 2]),
        (dict[int, Decimal], {1: Decimal("1.10")}, "{ [key: string]: string }", {"1": "1.10"}),
        (set[str], {"a"}, "string[]", ["a"]),
        (tuple[int, str], (1, "a"), "[number, string]", [1, "a"]),
        (int, 2**53, "number", 2**53),
        (list[Row], [{"id": n} for n in range(100_000)], "Row[]", [{"id": n} for n in range(100_000)]),
    ],
)
async def test_a_result_arrives_as_declared(annotation, value, declared, arrives):
    give = returning(annotation, value)
    assert give.signature == f"(): Promise<{declared}>"
    assert await give.call([]) == arrives


async def test_a_serializer_that_does_not_say_what_it_returns_gives_unknown():
    give = returning(Stamped, Stamped(day=date(1, 1, 2)))
    assert give.types == {"Stamped": "type Stamped = { day: unknown };"}
    assert await give.call([]) == {"day": 2}


@pytest.mark.parametrize("error", [RuntimeError("closed"), SystemExit("closed"), StopIteration("closed")])
async def test_what_a_tool_raises_is_an_error_of_that_tool(error):
    def blocking():
        raise error

    async def waiting():
        raise error

    for function in (blocking, waiting):
        with pytest.raises(ToolRaised, match=type(error).__name__):
            await tool(function).call([])


async def test_five_hundred_blocked_calls_block_nothing_else():
    everyone = threading.Barrier(500)

    def wait() -> int:
        return everyone.wait(60)

    call = tool(wait).call
    assert sorted(await asyncio.gather(*(call([]) for _ in range(500)))) == list(range(500))


def test_a_blocked_tool_does_not_hold_the_program_open():
    program = """
        import asyncio, contextlib, time
        from axon.tools.python import from_function
        def wait(): time.sleep(600)
        with contextlib.suppress(TimeoutError):
            asyncio.run(asyncio.wait_for(from_function(wait).tools[0].call([]), 0.1))
    """
    assert subprocess.run([sys.executable, "-c", textwrap.dedent(program)], timeout=60).returncode == 0


async def test_a_blocking_tool_sees_the_callers_context_and_its_key():
    user = contextvars.ContextVar("user")

    @read_only
    def who() -> list[str]:
        return [user.get(), idempotency_key()]

    with pytest.raises(ProjectError, match="only inside a tool"):
        idempotency_key()
    user.set("ada")
    current_key.set("key-1")
    assert await tool(who).call([]) == ["ada", "key-1"]


def test_what_is_no_named_function_is_refused():
    def apply(step: Callable[[int], int]): ...

    for thing in (lambda: 1, "text", apply):
        with pytest.raises(ProjectError):
            from_function(thing)
