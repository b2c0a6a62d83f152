from dataclasses import dataclass

import pytest

from axon import AxonError, ProjectError
from axon.testing import answer, look

BILL = answer("const receipt = await charge(input.amount * 2)\nconst result = { receipt }")


@dataclass
class Order:
    amount: int


@dataclass
class Paid:
    receipt: int


async def test_a_script_is_written_once_and_then_runs_with_no_model(sample, snapshot):
    script = await sample.app(BILL).compile("Charge twice\nthe amount.", input=Order, output=Paid)
    assert sample.effects == []
    assert script.path.read_text() == snapshot
    assert [await script(Order(2)), await script({"amount": 2})] == [Paid(1), Paid(2)]
    assert (await sample.app().run(script.name, '{"amount": 3}')).output == {"receipt": 3}
    assert await (await sample.app().script(script.name))(Order(4)) == {"receipt": 4}
    assert (sample.calls, sample.effects) == (1, ["charge 4", "charge 4", "charge 6", "charge 8"])


@pytest.fixture
async def bill(sample):
    return await sample.app(BILL).compile(
        "Bill.", name="bill", input="{ amount: number }", output="{ receipt: number }"
    )


async def test_its_input_is_checked(sample, bill):
    with pytest.raises(ProjectError, match="amount"):
        await bill({"amount": "two"})


async def test_a_tool_whose_type_has_changed_gives_a_diagnostic(sample, bill):
    def charge(amount: str) -> int:
        return 0

    line = next(n for n, text in enumerate(bill.path.read_text().splitlines(), 1) if "await charge" in text)
    with pytest.raises(ProjectError, match=f"scripts/bill.axon.ts:{line}: Argument of type 'number'"):
        await sample.app(tools=[charge]).run("bill", {"amount": 1})


async def test_it_runs_as_windows_saves_it(sample, bill):
    bill.path.write_bytes(b"\xef\xbb\xbf" + bill.path.read_bytes().replace(b"\n", b"\r\n"))
    assert await bill({"amount": 1}) == {"receipt": 1}


async def test_nothing_is_reused_or_replaced_unasked(sample, bill):
    with pytest.raises(ProjectError, match="taken"):
        await sample.app().compile("Bill.", name="bill")
    assert (await sample.app(answer("const result = 'x'")).compile("Bill.")).name == "bill_2"


async def test_a_destructive_call_in_it_waits_for_approval(sample, bill):
    sample.declare('tool Pay { source: "charge" risk: destructive }')
    with pytest.raises(AxonError, match="axon review"):
        await bill({"amount": 1})
    [run] = await sample.app().runs()
    assert (await sample.app().review(run.id, approve=True)).output == {"receipt": 1}


async def test_while_it_is_written_only_reads_run_and_it_must_stand_alone(sample):
    sample.pages["p"] = "four"
    replies = look("const page = await read('p')\nawait charge(1)"), answer("const result = page.length")
    script = await sample.app(*replies, answer("const result = (await read('p')).length")).compile(
        "Measure.", output=int
    )
    assert (await script(), sample.effects) == (4, [])


async def test_code_above_the_first_marker_is_refused_and_not_dropped(sample):
    script = await sample.app(BILL).compile("Charge twice.", name="bill", input=Order, output=Paid)
    text = script.path.read_text()
    script.path.write_text(f"/* Reviewed\n   by Mei. */\n{text}")
    assert await script(Order(2)) == Paid(1)
    script.path.write_text(f"// Off for now.\nthrow new Error('no')\n{text}")
    with pytest.raises(ProjectError, match=r"bill.axon.ts:2: Code above"):
        await script(Order(2))
