"""Checks the rule of `approve_when`: first by itself, and then against the parameters of its tool."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from axon.lang.diagnostics import Diagnostic, DiagnosticCode, Report, one_of
from axon.lang.inference import BOOL, FLOAT, STRING, Inference, LocalName
from axon.lang.names import SymbolTable
from axon.lang.program import (
    Binary,
    Entries,
    Expression,
    Items,
    ListOf,
    Member,
    Rule,
    TextLiteral,
    Total,
    Type,
    Unary,
    Variable,
    World,
)
from axon.lang.readers import UNKNOWN

_TYPES: Mapping[object, Type] = {"number": FLOAT, "string": STRING, "boolean": BOOL, "list": ListOf(UNKNOWN)}


def check_rule(rule: Rule, report: Report) -> Rule:
    """Returns the checked rule, and reports the faults that it has whatever its tool's parameters are."""
    for total in totals_of(rule):
        if any(isinstance(part, Total) for part in _parts(total.operand)):
            report.error(DiagnosticCode.VALUE, total.span, "a `total` cannot hold another", "remove one")
    types = _inference(report)
    for variable in _variables(rule):
        types.locals[variable.name] = LocalName(UNKNOWN, variable.span)
    return replace(rule, condition=types.expect(rule.condition, BOOL, frozenset()))


def faults_against(rule: Rule, tool: str, parameters: Mapping[str, object]) -> list[Diagnostic]:
    """The faults of a rule for a tool with these parameters. Each has a `ParameterType` of `axon.tools`."""
    report = Report()
    types = _inference(report)
    for variable in _variables(rule):
        if variable.name not in parameters:
            listed = f"it has {one_of(parameters)}" if parameters else "it has none"
            hint = report.suggest(variable.name, parameters, f"{listed}; text goes in quotes")
            report.error(
                DiagnosticCode.UNKNOWN_NAME, variable.span, f"`{tool}` has no parameter `{variable.name}`", hint
            )
        type = _declared_type(variable.name, parameters.get(variable.name), types)
        types.locals[variable.name] = LocalName(type, variable.span)
    types.expect(rule.condition, BOOL, frozenset())
    return report.diagnostics


def totals_of(rule: Rule) -> list[Total]:
    """Each different `total(…)` in a rule."""
    return list(dict.fromkeys(part for part in _parts(rule.condition) if isinstance(part, Total)))


def _inference(report: Report) -> Inference:
    return Inference({}, SymbolTable((), World(), report), {}, damaged=False)


def _declared_type(path: str, parameter: object, types: Inference) -> Type:
    if not isinstance(parameter, Mapping):
        return _TYPES.get(parameter, UNKNOWN)
    fields = {name: _declared_type(f"{path}.{name}", field, types) for name, field in parameter.items()}
    return types.object_type(f"`{path}`", fields)


def _variables(rule: Rule) -> list[Variable]:
    return [part for part in _parts(rule.condition) if isinstance(part, Variable)]


def _parts(expression: Expression) -> Iterator[Expression]:
    """The expression and all that is inside it."""
    yield expression
    inner: tuple[Expression, ...] = ()
    match expression:
        case TextLiteral(parts) | Items(parts):
            inner = parts
        case Entries(entries):
            inner = tuple(value for _, value in entries)
        case Member(operand) | Unary(_, operand) | Total(operand):
            inner = (operand,)
        case Binary(_, left, right):
            inner = (left, right)
    for part in inner:
        yield from _parts(part)
