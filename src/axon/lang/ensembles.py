"""Checks that an ensemble's vote can be won, and never by two answers."""

from collections import Counter
from collections.abc import Mapping
from decimal import Decimal
from typing import NamedTuple

from axon.lang.diagnostics import DiagnosticCode
from axon.lang.fields import find_field, read_fields
from axon.lang.names import SymbolTable
from axon.lang.program import AgentBlock, Aggregation, Ensemble, Span, Type
from axon.lang.readers import UNKNOWN
from axon.lang.syntax import Block
from axon.lang.types import show

_MAX_DECIMALS = 6  # With so few decimals, every sum of weights is exact.


def check_ensemble(block: Block, agents: Mapping[str, AgentBlock], names: SymbolTable) -> Ensemble:
    """Returns the ensemble that the block declares, and reports its faults. Its quorum defaults to the minimum."""
    report = names.report
    reported_before = len(report.diagnostics)
    values = read_fields(block, names)
    fields_are_sound = len(report.diagnostics) == reported_before and not block.damaged
    members: tuple[str, ...] = values.get("agents", ())
    aggregation: Aggregation = values.get("aggregation", "majority")
    weights: tuple[Decimal, ...] = values.get("weights", (Decimal(1),) * len(members))
    quorum: Decimal = values.get("quorum", Decimal(0))
    returns = _common_return_type(block, members, agents, names)

    if fields_are_sound:
        if fault := _membership_fault(block, members, weights, aggregation):
            report.error(DiagnosticCode.QUORUM, _span_of(block, fault.key), fault.message, fault.hint)
        else:
            least, most = _quorum_range(weights, aggregation)
            quorum = values.get("quorum", least)
            if problem := _quorum_fault(quorum, weights, aggregation):
                message = f"a quorum of {quorum} {problem}"
                hint = f"write {least}" if least == most else f"write from {least} to {most}"
                report.error(DiagnosticCode.QUORUM, _span_of(block, "quorum"), message, hint)
    return Ensemble(
        block.name, members, weights=weights, quorum=quorum, aggregation=aggregation, returns=returns, span=block.span
    )


def _common_return_type(
    block: Block, members: tuple[str, ...], agents: Mapping[str, AgentBlock], names: SymbolTable
) -> Type | None:
    """Returns the type that the members return, and reports it if they differ."""
    first_member_by_type = {agents[member].returns: member for member in reversed(members)}
    is_known = UNKNOWN not in first_member_by_type and not any(names.blocks[member].damaged for member in members)
    if is_known and len(first_member_by_type) > 1:
        found = (f"`{member}` {show(type) if type else 'prose'}" for type, member in first_member_by_type.items())
        message = f"the members return different types: {', '.join(found)}"
        hint = "give them all the same `return:`"
        names.report.error(DiagnosticCode.MISMATCH, _span_of(block, "agents"), message, hint)
    return next(iter(first_member_by_type), None)


class _FieldFault(NamedTuple):
    """What is wrong with the field `key`."""

    key: str
    message: str
    hint: str = ""


def _membership_fault(
    block: Block, members: tuple[str, ...], weights: tuple[Decimal, ...], aggregation: Aggregation
) -> _FieldFault | None:
    """Returns the first reason why these members, with these weights, cannot vote."""
    has_weights = find_field(block, "weights") is not None
    if repeated := [member for member, times in Counter(members).items() if times > 1]:
        return _FieldFault("agents", f"`{repeated[0]}` is a member twice", "declare another agent, or use `weights`")
    if len(members) < 2:
        return _FieldFault("agents", "an ensemble needs at least two agents", "add one, or run the agent alone")
    if aggregation == "byzantine" and len(members) < 4:
        message = f"`byzantine` needs at least 4 agents to outvote a faulty one, but has {len(members)}"
        return _FieldFault("agents", message, "add agents, or use `majority`")
    if has_weights and aggregation != "weighted":
        return _FieldFault("weights", f"`{aggregation}` does not use weights", "write `aggregation: weighted`")
    if aggregation == "weighted" and not has_weights:
        return _FieldFault("aggregation", "`weighted` needs `weights:`", "give one number for each agent")
    if len(weights) != len(members):
        return _FieldFault("weights", f"{len(members)} agents need {len(members)} weights", "give one for each")
    if any(weight == 0 or weight != round(weight, _MAX_DECIMALS) for weight in weights):
        return _FieldFault("weights", f"a weight is above 0, with at most {_MAX_DECIMALS} decimals")
    return None


def _quorum_range(weights: tuple[Decimal, ...], aggregation: Aggregation) -> tuple[Decimal, Decimal]:
    """Returns the least and the greatest sound quorum."""
    total = sum(weights, Decimal(0))
    if aggregation == "byzantine":
        # Of n ≥ 3f + 1 members, two quorums must share an honest one, and the honest must reach one alone.
        faulty = (total - 1) // 3
        return (total + faulty) // 2 + 1, total - faulty
    exponents = (int(weight.normalize().as_tuple().exponent) for weight in weights)
    unit = Decimal(1).scaleb(min(0, *exponents))  # The last decimal place that any weight uses.
    return (total // (2 * unit) + 1) * unit, total


def _quorum_fault(quorum: Decimal, weights: tuple[Decimal, ...], aggregation: Aggregation) -> str | None:
    least, most = _quorum_range(weights, aggregation)
    total = sum(weights)
    if aggregation != "weighted" and quorum != int(quorum):
        return "is not a number of agents"
    if quorum > total:
        return f"can never be reached: all the votes add up to {total}"
    if quorum * 2 <= total:
        return f"out of {total} lets two answers win"
    if aggregation == "byzantine" and not least <= quorum <= most:
        return f"out of {total} does not withstand {total - most} faulty"
    return None


def _span_of(block: Block, key: str) -> Span:
    if field := find_field(block, key):
        return field.value.span
    return block.span
