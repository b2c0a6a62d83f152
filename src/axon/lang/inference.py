"""Gives each expression of a flow its type. What cannot be known is `UNKNOWN`, and is checked when it runs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias, assert_never

from axon.lang import program as p
from axon.lang.diagnostics import DiagnosticCode, one_of
from axon.lang.names import Names, Reference
from axon.lang.settings import UNKNOWN
from axon.lang.types import show, violations

STRING, INT, FLOAT, BOOL = p.Scalar("String"), p.Scalar("Int"), p.Scalar("Float"), p.Scalar("Bool")
NULL = p.Maybe(UNKNOWN)

Present: TypeAlias = frozenset[p.Expression]
"""The variables and fields that are known not to be null at some point."""
Typed: TypeAlias = tuple[p.Expression, p.Type]

_LONGEST_TYPE = 200  # `let b = {x: a, y: a}` doubles a type at each line.


@dataclass(frozen=True)
class Local:
    type: p.Type
    span: p.Span
    is_step: bool = False


class Inference:
    def __init__(self, records: Mapping[str, p.Record], names: Names, damaged: bool) -> None:
        self.records, self.names, self.report, self.damaged = records, names, names.report, damaged
        self.literals: dict[str, Mapping[str, p.Type]] = {}
        self.locals: dict[str, Local] = {}
        self.elsewhere: dict[str, p.Span] = {}
        """Every name that the body defines, in scope or not."""

    def expect(self, expression: p.Expression, wanted: p.Type, present: Present) -> p.Expression:
        checked, found = self.infer(expression, present)
        if not self.fits(found, wanted):
            nullable = isinstance(found, p.Maybe) and found != NULL and self.fits(found.item, wanted)
            hint = "it may be null: test it with `!= null` first" if nullable else ""
            self.report.error(
                DiagnosticCode.MISMATCH, checked.span, f"expected {label(wanted)}, but this is {label(found)}", hint
            )
        elif isinstance(checked, p.Constant) and violations(checked.value, wanted, p.Program()):
            self.report.error(DiagnosticCode.MISMATCH, checked.span, f"this value is not a valid {label(wanted)}")
        return checked

    def infer(self, node: p.Expression, present: Present) -> Typed:
        checked, type = self._infer(node, present)
        if isinstance(type, p.Maybe) and checked in present:
            type = type.item
        return checked, type if len(show(type)) <= _LONGEST_TYPE else UNKNOWN

    def fits(self, found: p.Type, wanted: p.Type) -> bool:
        """False only if no such value can be what is wanted, or one may be null. Ranges are checked at run time."""
        pending, seen = [(found, wanted)], set()
        while pending:
            if (pair := pending.pop()) in seen or pair[0] == pair[1] or any(map(self.is_opaque, pair)):
                continue
            seen.add(pair)
            match pair:
                case (p.Maybe(one), p.Maybe(other)) | (p.ListOf(one), p.ListOf(other)) | (one, p.Maybe(other)):
                    pending.append((one, other))
                case p.Scalar(name), p.Scalar(goal):
                    if name != goal and (name, goal) != ("Int", "Float") and {name, goal} != {"String", "Timestamp"}:
                        return False
                case p.Named(record), p.Named():
                    has, needs = self._fields(pair[0]) or {}, self._fields(pair[1]) or {}
                    if record in self.literals and has.keys() - needs.keys():
                        return False
                    pending += [(has.get(key, NULL), type) for key, type in needs.items()]
                case _:
                    return False
        return True

    def join(self, one: p.Type, other: p.Type) -> p.Type | None:
        """The type that holds both, if there is one. A known type wins over an unknown one."""
        if isinstance(one, p.Maybe) or isinstance(other, p.Maybe):
            return (item := self.join(required(one), required(other))) and p.Maybe(item)
        if isinstance(one, p.ListOf) and isinstance(other, p.ListOf):
            return (item := self.join(one.item, other.item)) and p.ListOf(item)
        return one if one != UNKNOWN and self.fits(other, one) else other if self.fits(one, other) else None

    def is_opaque(self, type: p.Type) -> bool:
        return isinstance(type, p.TypeScript) or (isinstance(type, p.Named) and self._fields(type) is None)

    def lookup(self, name: str, span: p.Span) -> Local | None:
        if local := self.locals.get(name):
            self.names.references.append(Reference(span, local.span, label(local.type)))
        elif self.damaged:
            pass
        elif name in self.elsewhere:
            hint = f"it is defined on line {self.elsewhere[name].line}, and lasts from there to the end of its block"
            self.report.error(DiagnosticCode.SCOPE, span, f"`{name}` has no value here", hint)
        else:
            hint = self.report.suggest(name, self.locals, "text goes in quotes; a variable needs `let`")
            self.report.error(DiagnosticCode.UNKNOWN_NAME, span, f"there is no variable or step called `{name}`", hint)
        return local

    def _infer(self, node: p.Expression, present: Present) -> Typed:
        match node:
            case p.Constant(value):
                return node, {str: STRING, bool: BOOL, int: INT, float: FLOAT}.get(type(value), NULL)
            case p.TextLiteral(parts):
                return replace(node, parts=tuple(self.infer(part, present)[0] for part in parts)), STRING
            case p.Items(items):
                typed = [self.infer(item, present) for item in items]
                return replace(node, items=tuple(item for item, _ in typed)), p.ListOf(
                    self._common(t for _, t in typed)
                )
            case p.Entries():
                return self._entries(node, present)
            case p.Variable(name):
                local = self.lookup(name, node.span)
                if local and local.is_step:
                    self.report.error(
                        DiagnosticCode.WRONG_KIND, node.span, f"`{name}` is a step", f"write `{name}.output`"
                    )
                return node, local.type if local else UNKNOWN
            case p.Member():
                return self._member(node, present)
            case p.Unary("not", operand):
                return replace(node, operand=self.expect(operand, BOOL, present)), BOOL
            case p.Unary(_, operand):
                operand, found = self.infer(operand, present)
                if not self.fits(found, FLOAT):
                    self.report.error(DiagnosticCode.MISMATCH, node.span, f"`-` does not work on {label(found)}")
                    found = UNKNOWN
                return replace(node, operand=operand), p.Scalar(found.name) if isinstance(found, p.Scalar) else found
            case p.Binary("and" | "or" as sign, left, right):
                left = self.expect(left, BOOL, present)
                right = self.expect(right, BOOL, present | proven(left, sign == "and"))
                return replace(node, left=left, right=right), BOOL
            case p.Binary():
                return self._binary(node, present)
            case _:
                assert_never(node)

    def _common(self, types: Iterable[p.Type]) -> p.Type:
        common: p.Type | None = UNKNOWN
        for type in types:
            common = common and self.join(common, type)
        return common or UNKNOWN

    def _entries(self, node: p.Entries, present: Present) -> Typed:
        typed: dict[str, Typed] = {}
        for key, value in node.entries:
            if key in typed:
                self.report.error(DiagnosticCode.TWICE, value.span, f"`{key}` is given twice", "keep one")
            typed[key] = self.infer(value, present)
        name = f"{{ {', '.join(f'{key}: {label(type)}' for key, (_, type) in typed.items())} }}"
        self.literals[name] = {key: type for key, (_, type) in typed.items()}
        return replace(node, entries=tuple((key, value) for key, (value, _) in typed.items())), p.Named(name)

    def _member(self, node: p.Member, present: Present) -> Typed:
        if isinstance(node.owner, p.Variable) and (step := self.locals.get(node.owner.name)) and step.is_step:
            self.lookup(node.owner.name, node.span)
            if node.name == "output":
                return p.Variable(node.owner.name, span=node.span), step.type
            hint = f"write `{node.owner.name}.output{f'.{node.name}' * (node.name in (self._fields(step.type) or ()))}`"
            self.report.error(DiagnosticCode.UNKNOWN_FIELD, node.span, f"a step has no field `{node.name}`", hint)
            return node, UNKNOWN
        owner, type = self.infer(node.owner, present)
        node = replace(node, owner=owner)
        if isinstance(type, p.Maybe):
            self.report.error(DiagnosticCode.MISMATCH, owner.span, "this may be null", "test it with `!= null` first")
            type = type.item
        if self.is_opaque(type):
            return node, UNKNOWN
        fields = self._fields(type) or ({"length": INT} if isinstance(type, p.ListOf) or type == STRING else {})
        if (field := fields.get(node.name)) is None:
            hint = self.report.suggest(node.name, fields, f"it has {one_of(fields)}" if fields else "")
            self.report.error(
                DiagnosticCode.UNKNOWN_FIELD, node.span, f"{label(type)} has no field `{node.name}`", hint
            )
            return node, UNKNOWN
        if isinstance(type, p.Named) and type.name in self.records:
            self.names.references.append(Reference(node.span, field.span, label(field)))
        return replace(node, optional=isinstance(field, p.Maybe)), field

    def _binary(self, node: p.Binary, present: Present) -> Typed:
        (left, one), (right, other) = self.infer(node.left, present), self.infer(node.right, present)
        if p.Constant(None) in (left, right):
            # A test for null is how a flow asks whether a tool's result has a field.
            left, right = (
                replace(side, optional=True) if isinstance(side, p.Member) else side for side in (left, right)
            )
        type = self._result(node.operator, one, other)
        if type is None:
            nullable = self._result(node.operator, required(one), required(other))
            hint = "one may be null: test it with `!= null` first" if nullable else ""
            hint = hint or (
                'put values into text with "${…}"' if node.operator == "+" and STRING in (one, other) else ""
            )
            message = f"`{node.operator}` does not work on {label(one)} and {label(other)}"
            self.report.error(DiagnosticCode.MISMATCH, node.span, message, hint)
        return replace(node, left=left, right=right), type or UNKNOWN

    def _result(self, sign: p.Operator, one: p.Type, other: p.Type) -> p.Type | None:
        def both(wanted: p.Type) -> bool:
            return self.fits(one, wanted) and self.fits(other, wanted)

        if sign in ("==", "!="):
            return self.join(one, other) and BOOL
        if sign == "in" and isinstance(other, p.ListOf):
            return self.join(one, other.item) and BOOL
        if sign == "in":
            return BOOL if both(STRING) or self.is_opaque(other) else None
        if sign in ("<", "<=", ">", ">="):
            return BOOL if both(FLOAT) or both(STRING) else None
        if both(FLOAT):
            opaque = self.is_opaque(one) or self.is_opaque(other)
            return UNKNOWN if opaque else INT if sign != "/" and both(INT) else FLOAT
        if sign == "+" and both(STRING):
            return STRING
        return self.join(one, other) if sign == "+" and both(p.ListOf(UNKNOWN)) else None

    def _fields(self, type: p.Type) -> Mapping[str, p.Type] | None:
        if not isinstance(type, p.Named):
            return None
        if type.name in self.records and not self.names.blocks[type.name].damaged:
            return self.records[type.name].fields
        return self.literals.get(type.name)


def proven(condition: p.Expression, outcome: bool) -> Present:
    """What cannot be null once `condition` has come out as `outcome`."""
    match condition:
        case p.Unary("not", operand):
            return proven(operand, not outcome)
        case p.Binary(sign, left, right) if sign == ("and" if outcome else "or"):
            return proven(left, outcome) | proven(right, outcome)
        case p.Binary(sign, value, p.Constant(None)) | p.Binary(sign, p.Constant(None), value):
            return frozenset({value} if sign == ("!=" if outcome else "==") else ())
        case _:
            return frozenset()


def required(type: p.Type) -> p.Type:
    return type.item if isinstance(type, p.Maybe) else type


def label(type: p.Type) -> str:
    return "null" if type == NULL else show(type).replace(show(UNKNOWN), "unknown")
