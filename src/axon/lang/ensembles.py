"""Checks that an ensemble's vote can be won, and never by two answers."""

from collections import Counter
from collections.abc import Mapping
from decimal import Decimal

from axon.lang.diagnostics import DiagnosticCode, Report
from axon.lang.fields import find_field, read_fields
from axon.lang.names import Names
from axon.lang.program import Agent, Aggregation, Ensemble, Span
from axon.lang.settings import UNKNOWN
from axon.lang.syntax import Block
from axon.lang.types import show

_PLACES = 6  # With so few decimals, every sum of weights is exact.


def check_ensemble(block: Block, agents: Mapping[str, Agent], names: Names) -> Ensemble:
    report, errors = names.report, len(names.report.diagnostics)
    values = read_fields(block, names)
    members: tuple[str, ...] = values.get("agents", ())
    aggregation: Aggregation = values.get("aggregation", "majority")
    weights: tuple[Decimal, ...] = values.get("weights", (Decimal(1),) * len(members))
    quorum: Decimal = values.get("quorum", Decimal(0))

    returns = {agents[member].returns: member for member in reversed(members)}
    counted = len(report.diagnostics) == errors and not block.damaged
    if len(returns) > 1 and UNKNOWN not in returns and not any(names.blocks[member].damaged for member in members):
        found = ", ".join(f"`{member}` {show(type) if type else 'prose'}" for type, member in returns.items())
        message = f"the members return different types: {found}"
        report.error(DiagnosticCode.MISMATCH, _at(block, "agents"), message, "give them all the same `return:`")
    if counted and _has_voters(block, members, weights, aggregation, report):
        least, most = _quorum_range(weights, aggregation)
        quorum = values.get("quorum", least)
        if problem := _fault_of(quorum, weights, aggregation):
            hint = f"write {least}" if least == most else f"write from {least} to {most}"
            report.error(DiagnosticCode.QUORUM, _at(block, "quorum"), f"a quorum of {quorum} {problem}", hint)
    return Ensemble(block.name, members, weights, quorum, aggregation, next(iter(returns), None), span=block.span)


def _has_voters(
    block: Block, members: tuple[str, ...], weights: tuple[Decimal, ...], aggregation: Aggregation, report: Report
) -> bool:
    weighted = find_field(block, "weights") is not None
    if twice := [member for member, times in Counter(members).items() if times > 1]:
        key, message, hint = "agents", f"`{twice[0]}` is a member twice", "declare another agent, or use `weights`"
    elif len(members) < 2:
        key, message, hint = "agents", "an ensemble needs at least two agents", "add one, or run the agent alone"
    elif aggregation == "byzantine" and len(members) < 4:
        message = f"`byzantine` needs at least 4 agents to outvote a faulty one, but has {len(members)}"
        key, hint = "agents", "add agents, or use `majority`"
    elif weighted and aggregation != "weighted":
        key, message, hint = "weights", f"`{aggregation}` does not use weights", "write `aggregation: weighted`"
    elif aggregation == "weighted" and not weighted:
        key, message, hint = "aggregation", "`weighted` needs `weights:`", "give one number for each agent"
    elif len(weights) != len(members):
        key, message, hint = "weights", f"{len(members)} agents need {len(members)} weights", "give one for each"
    elif any(weight == 0 or weight != round(weight, _PLACES) for weight in weights):
        key, message, hint = "weights", f"a weight is above 0, with at most {_PLACES} decimals", ""
    else:
        return True
    report.error(DiagnosticCode.QUORUM, _at(block, key), message, hint)
    return False


def _quorum_range(weights: tuple[Decimal, ...], aggregation: Aggregation) -> tuple[Decimal, Decimal]:
    total = sum(weights, Decimal(0))
    if aggregation == "byzantine":
        # Of n ≥ 3f + 1 members, two quorums must share an honest one, and the honest must reach one alone.
        faulty = (total - 1) // 3
        return (total + faulty) // 2 + 1, total - faulty
    unit = Decimal(1).scaleb(min(0, *(int(weight.normalize().as_tuple().exponent) for weight in weights)))
    return (total // (2 * unit) + 1) * unit, total


def _fault_of(quorum: Decimal, weights: tuple[Decimal, ...], aggregation: Aggregation) -> str | None:
    (least, most), total = _quorum_range(weights, aggregation), sum(weights)
    if aggregation != "weighted" and quorum != int(quorum):
        return "is not a number of agents"
    if quorum > total:
        return f"can never be reached: all the votes add up to {total}"
    if quorum * 2 <= total:
        return f"out of {total} lets two answers win"
    if aggregation == "byzantine" and not least <= quorum <= most:
        return f"out of {total} does not withstand {total - most} faulty"
    return None


def _at(block: Block, key: str) -> Span:
    field = find_field(block, key)
    return field.value.span if field else block.span
