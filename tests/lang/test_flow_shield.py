"""The field `shield` of a flow."""

import pytest

from axon.lang.formatter import format_source
from tests.lang.samples import checked, program

SHIELD = "shield S { deny_tools: [bank.refund] }\n"


def test_a_flow_names_its_shield_and_may_still_use_that_word():
    flow = program(
        SHIELD + "flow F(shield: Int) -> Int { shield: S let x = { shield: shield } return x.shield }"
    ).flows["F"]
    assert (flow.shield, list(flow.parameters)) == ("S", ["shield"])


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ("flow F() { shield: Missing }", "Missing"),
        ("flow F() { sheild: S }", "a flow has no field `sheild`"),
        ("flow F() { let x = 1 shield: S }", "`shield:` cannot stand here"),
        ('daemon D { listen "x" { shield: S } }', "`shield:` cannot stand here"),
        ("flow F() { shield: S if true { step X { bank.refund(1) } } }", "calls `bank.refund`, which its shield `S`"),
    ],
)
def test_a_fault_in_a_flows_shield_is_one_error(declaration, message):
    [error] = checked(SHIELD + declaration).errors
    assert message in error.message


def test_the_shield_is_laid_out_on_a_line_of_its_own():
    assert format_source("flow F(){shield:S let x=1\n}") == "flow F() {\n    shield: S\n    let x = 1\n}\n"
