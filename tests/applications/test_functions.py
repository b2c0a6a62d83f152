"""Functions as people write them, from a request or a run to its result."""

from functools import cached_property

import numpy as np
import pytest
from pydantic import BaseModel, ConfigDict, computed_field

import axon
from axon.testing import answer
from tests.applications.desk import open_app
from tests.tools.test_python_forms import Desk, SearchOrders

SCRIPT_NAMES = {"delete": "delete_", "ask": "ask_", "input": "input_", "Date": "Date_", "step": "step", "use": "use"}


def named(name):
    def function(key: str) -> bool:
        return key == "old"

    function.__name__ = name
    return function


async def test_numpy_bare_kwargs_and_a_callable_object_work_in_a_script(sample):
    def units_sold(item: str, **kwargs) -> int:
        return np.array([4, 5]).sum()

    script = answer('const result = await search_orders("payroll", await units_sold("oak"))')
    app = open_app(sample, script, tools=[units_sold, SearchOrders("x")])
    assert await app.request("Go.", output=str, retries=0) == "xA9"


async def test_the_model_is_told_the_keys_of_an_output_dictionary(sample):
    app = open_app(sample, answer("const result = { payroll: 2 }"))
    assert await app.request("Count.", output=dict[Desk, int], retries=0) == {Desk.A: 2}
    assert '"payroll" | "logistics"' in sample.told


@pytest.mark.parametrize(("name", "in_script"), SCRIPT_NAMES.items())
async def test_a_function_with_a_reserved_name_works_wherever_python_names_it(sample, name, in_script):
    function = named(name)
    script = answer(f'const result = await {in_script}("old")')
    agent = axon.Agent("A", tools=[axon.Tool(function, approve_when='key == "old"')], output=bool)
    app = open_app(sample, script, agents=[agent])
    run = await app.run("A", "Go.")
    assert run.status == "escalated"
    assert (await app.review(run.id, approve=True)).output is True
    for listed in (function, name, in_script):
        assert await open_app(sample, script, tools=[function]).request("Go.", output=bool, tools=[listed]) is True


@pytest.mark.parametrize(("name", "in_script"), SCRIPT_NAMES.items())
async def test_a_declaration_names_a_function_by_its_reserved_name(sample, name, in_script):
    sample.declare(f"""
        tool {name} {{ source: "{name}" timeout: 60s }}
        agent A {{ goal: "Go." tools: [{name}] return: Bool }}
        flow F(key: String) -> Bool {{
          step Drop {{ {name}(key) output: Bool }}
          return Drop.output
        }}
    """)
    app = open_app(sample, answer(f'const result = await {in_script}("old")'), tools=[named(name)])
    assert (await app.run("A", "Go.")).output is True
    assert (await app.run("F", {"key": "old"})).output is True


async def test_a_shield_denies_a_function_by_its_reserved_name(sample):
    agent = axon.Agent("A", tools=[named("delete"), named("keep")], shield=axon.Shield(deny_tools=["delete"]))
    with pytest.raises(axon.DeclarationError, match="delete_"):
        await open_app(sample, "Done.", agents=[agent]).run("A", "Go.")


async def test_a_tool_file_may_have_a_reserved_name(sample):
    sample.write("src/tools/memory.py", "def delete() -> int: return 1\ndef ask() -> int: return 2")
    sample.write("src/tools/input.ts", "export const read = () => 4;")
    sample.declare('agent A { goal: "Go." tools: [memory.delete, memory.ask, input] return: Int }')
    script = answer("const result = await memory_.delete() + await memory_.ask() + await input_.read()")
    assert (await open_app(sample, script).run("A", "Go.")).output == 7


@pytest.mark.parametrize("extra", ["ignore", "forbid"])
@pytest.mark.parametrize(
    "script",
    [
        "const result = await line()",
        "const result = { price: (await line()).total / 2 }",
        "const result = { ...(await line()), price: 3 }",
        "const result = { price: 3, total: 1 }",
    ],
)
async def test_a_computed_field_is_read_from_a_result_and_never_needed_in_an_answer(sample, extra, script):
    class Line(BaseModel):
        model_config = ConfigDict(extra=extra)
        price: int

        @computed_field
        @property
        def total(self) -> int:
            return self.price * 2

    def line() -> Line:
        return Line(price=3)

    assert await open_app(sample, answer(script), tools=[line]).request("Go.", output=Line, retries=0) == Line(price=3)


INVOICES = """
from pydantic import BaseModel, computed_field

class Line(BaseModel):
    price: int

    @computed_field
    @property
    def share(self) -> float:
        return 12 / self.price

class Invoice(BaseModel):
    lines: list[Line]

def file(line: Line) -> Line:
    return line
"""
LINE = {"price": 3, "share": 4}


@pytest.mark.parametrize(
    ("output", "written", "given"),
    [
        ("Line", "{ price: 3 }", LINE),
        ("Line", "{ price: 3, share: 99 }", LINE),
        ("Line", "await books.file({ price: 3, share: 99 })", LINE),
        ("Line[]", "[{ price: 3 }]", [LINE]),
        ("Array<Line | null>", "[{ price: 3 }, null]", [LINE, None]),
        ("Invoice | null", "{ lines: [{ price: 3 }] }", {"lines": [LINE]}),
    ],
)
async def test_python_computes_the_fields_of_an_output_type_that_is_given_by_name(sample, output, written, given):
    sample.write("src/tools/books.py", INVOICES)
    assert await sample.app(answer(f"const result = {written}")).request("Go.", output=output, retries=0) == given


async def test_an_agent_is_told_when_a_field_of_its_declared_type_cannot_be_computed(sample):
    sample.write("src/tools/books.py", INVOICES)
    sample.declare("agent A { return: List<Line> }")
    app = sample.app(answer("const result = [{ price: 0 }]"), answer("const result = [{ price: 3 }]"))
    assert (await app.run("A", "Go.")).result() == [LINE]
    assert "division by zero" in sample.last_told


async def test_a_saved_script_leaves_a_computed_field_of_a_given_functions_class_to_python(sample):
    class Square(BaseModel):
        side: int

        @computed_field
        @property
        def area(self) -> int:
            return self.side**2

    def unit() -> Square: ...

    app = sample.app(answer("const result = { side: 3 }"), tools=[unit])
    assert await (await app.compile("Go.", name="go", output="Square"))() == {"side": 3, "area": 9}


async def test_a_context_may_have_a_cached_computed_field(sample):
    class Customer(BaseModel):
        name: str

        @computed_field
        @cached_property
        def initial(self) -> str:
            return self.name[0]

    def initial(ctx: axon.Context[Customer]) -> str:
        return ctx.data.initial

    app = open_app(sample, answer("const result = await initial()"), tools=[initial])
    assert await app.request("Go.", output=str, context=Customer(name="Ana")) == "A"
