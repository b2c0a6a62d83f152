"""Gives each expression of a flow its type. What cannot be known is `UNKNOWN`, and is checked when it runs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias, assert_never

from axon.lang.diagnostics import DiagnosticCode, one_of
from axon.lang.names import Reference, SymbolTable
from axon.lang.program import (
    Binary,
    Constant,
    Entries,
    Expression,
    Items,
    ListOf,
    Maybe,
    Member,
    Named,
    Operator,
    Program,
    Record,
    Scalar,
    Span,
    TextLiteral,
    Total,
    Type,
    TypeScript,
    Unary,
    Variable,
)
from axon.lang.readers import UNKNOWN
from axon.lang.syntax import KEYWORDS
from axon.lang.types import show, violations

STRING = Scalar("String")
INT = Scalar("Int")
FLOAT = Scalar("Float")
BOOL = Scalar("Bool")
NULL = Maybe(UNKNOWN)

NotNull: TypeAlias = frozenset[Expression]
"""The variables and fields that are known not to be null at some point."""
Typed: TypeAlias = tuple[Expression, Type]
"""A checked expression and its type."""

_CONSTANT_TYPES = {str: STRING, bool: BOOL, int: INT, float: FLOAT}
_MAX_TYPE_CHARS = 200  # `let b = {x: a, y: a}` doubles a type at each line.


@dataclass(frozen=True)
class LocalName:
    """A parameter, a variable, a loop's item or a step, with the place where it is defined."""

    type: Type
    span: Span
    is_step: bool = False


class Inference:
    """The names in scope in one body, and the types of its expressions. It reports the faults that it finds."""

    def __init__(
        self, records: Mapping[str, Record], names: SymbolTable, definitions: Mapping[str, Span], *, damaged: bool
    ) -> None:
        self.names = names
        self.report = names.report
        self.damaged = damaged
        self.locals: dict[str, LocalName] = {}
        """The names in scope, oldest first."""
        self._records = records
        self._definitions = definitions
        """Every name that the body defines, in scope or not."""
        self._object_types: dict[str, Mapping[str, Type]] = {}
        """The fields of each object expression, under a name such as `{ a: Int }`."""

    # Names

    def define(self, name: str, local: LocalName) -> None:
        """Brings a name into scope, unless it is taken."""
        if name in KEYWORDS:
            self.report.error(DiagnosticCode.RESERVED, local.span, f"`{name}` is a keyword", "choose another name")
        if first := self.locals.get(name):
            message = f"`{name}` is already defined, on line {first.span.line}"
            hint = f"to change it, write `{name} = …`"
            if local.is_step or first.is_step:
                hint = "choose another name"
            self.report.error(DiagnosticCode.NAME_TAKEN, local.span, message, hint)
            return
        self.locals[name] = local
        self._refer(local.span, local)

    def widen(self, name: str, type: Type) -> None:
        """Gives a variable the type that also holds what was just assigned to it."""
        self.locals[name] = replace(self.locals[name], type=type)

    def end_scope(self, *, keep: int) -> set[str]:
        """Takes all but the `keep` oldest names out of scope, and returns them."""
        ended = set()
        while len(self.locals) > keep:
            name, _ = self.locals.popitem()
            ended.add(name)
        return ended

    def lookup(self, name: str, span: Span) -> LocalName | None:
        """Returns what the name at `span` stands for. If it is not in scope, that is reported."""
        if local := self.locals.get(name):
            self._refer(span, local)
            return local
        if self.damaged:
            return None
        if definition := self._definitions.get(name):
            hint = f"it is defined on line {definition.line}, and lasts from there to the end of its block"
            self.report.error(DiagnosticCode.SCOPE, span, f"`{name}` has no value here", hint)
        else:
            hint = self.report.suggest(name, self.locals, "text goes in quotes; a variable needs `let`")
            self.report.error(DiagnosticCode.UNKNOWN_NAME, span, f"there is no variable or step called `{name}`", hint)
        return None

    def _refer(self, span: Span, local: LocalName) -> None:
        self.names.references.append(Reference(span, local.span, local.type, local.is_step))

    # Types

    def fits(self, found: Type, wanted: Type) -> bool:
        """Returns whether a value of the type `found` may stand where a `wanted` is expected.

        It is False only if no such value can be what is wanted, or one may be null. Ranges are checked at run time.
        """
        pending = [(found, wanted)]
        seen = set()  # Records may refer to themselves.
        while pending:
            pair = pending.pop()
            found, wanted = pair
            if pair in seen or found == wanted or self._is_opaque(found) or self._is_opaque(wanted):
                continue
            seen.add(pair)
            match pair:
                case (Maybe(one), Maybe(other)) | (ListOf(one), ListOf(other)) | (one, Maybe(other)):
                    pending.append((one, other))
                case Scalar(name), Scalar(goal):
                    if name != goal and (name, goal) != ("Int", "Float") and {name, goal} != {"String", "Timestamp"}:
                        return False
                case Named(record), Named():
                    has = self._fields(found) or {}
                    needs = self._fields(wanted) or {}
                    if record in self._object_types and has.keys() - needs.keys():
                        return False
                    pending += [(has.get(key, NULL), type) for key, type in needs.items()]
                case _:
                    return False
        return True

    def join(self, one: Type, other: Type) -> Type | None:
        """Returns the type that holds both, if there is one. A known type wins over an unknown one."""
        if isinstance(one, Maybe) or isinstance(other, Maybe):
            if item := self.join(without_null(one), without_null(other)):
                return Maybe(item)
            return None
        if isinstance(one, ListOf) and isinstance(other, ListOf):
            if item := self.join(one.item, other.item):
                return ListOf(item)
            return None
        if one != UNKNOWN and self.fits(other, one):
            return one
        if self.fits(one, other):
            return other
        return None

    def object_type(self, name: str, fields: Mapping[str, Type]) -> Type:
        """Returns the type of an object that no declaration names. Messages call it `name`."""
        self._object_types[name] = fields
        return Named(name)

    def _join_all(self, types: Iterable[Type]) -> Type:
        common: Type = UNKNOWN
        for type in types:
            joined = self.join(common, type)
            if joined is None:
                return UNKNOWN
            common = joined
        return common

    def _is_opaque(self, type: Type) -> bool:
        """Returns whether nothing is known here about the type's values."""
        return isinstance(type, TypeScript) or (isinstance(type, Named) and self._fields(type) is None)

    def _fields(self, type: Type) -> Mapping[str, Type] | None:
        if not isinstance(type, Named):
            return None
        if type.name in self._records and not self.names.blocks[type.name].damaged:
            return self._records[type.name].fields
        return self._object_types.get(type.name)

    # Expressions

    def expect(self, expression: Expression, wanted: Type, not_null: NotNull) -> Expression:
        """Returns the checked expression, and reports it if it cannot be a `wanted`."""
        checked, found = self.infer(expression, not_null)
        if not self.fits(found, wanted):
            message = f"expected {type_name(wanted)}, but this is {type_name(found)}"
            hint = ""
            if isinstance(found, Maybe) and found != NULL and self.fits(found.item, wanted):
                hint = "it may be null: test it with `!= null` first"
            self.report.error(DiagnosticCode.MISMATCH, checked.span, message, hint)
        elif isinstance(checked, Constant) and violations(checked.value, wanted, Program()):
            self.report.error(DiagnosticCode.MISMATCH, checked.span, f"this value is not a valid {type_name(wanted)}")
        return checked

    def infer(self, node: Expression, not_null: NotNull) -> Typed:
        """Returns the checked expression and its type. In a checked one, `Step.output` is the variable `Step`."""
        checked, type = self._infer(node, not_null)
        if isinstance(type, Maybe) and checked in not_null:
            type = type.item
        if len(show(type)) > _MAX_TYPE_CHARS:
            return checked, UNKNOWN
        return checked, type

    def _infer(self, node: Expression, not_null: NotNull) -> Typed:
        match node:
            case Constant(value):
                return node, _CONSTANT_TYPES.get(type(value), NULL)
            case TextLiteral(parts):
                return replace(node, parts=tuple(self.infer(part, not_null)[0] for part in parts)), STRING
            case Items(items):
                typed = [self.infer(item, not_null) for item in items]
                item_type = self._join_all(found for _, found in typed)
                return replace(node, items=tuple(item for item, _ in typed)), ListOf(item_type)
            case Entries():
                return self._entries(node, not_null)
            case Variable():
                return node, self._variable_type(node)
            case Member():
                return self._member(node, not_null)
            case Total(operand):
                return replace(node, operand=self.expect(operand, FLOAT, not_null)), FLOAT
            case Unary("not", operand):
                return replace(node, operand=self.expect(operand, BOOL, not_null)), BOOL
            case Unary():
                return self._negation(node, not_null)
            case Binary("and" | "or" as sign, left, right):
                left = self.expect(left, BOOL, not_null)
                right = self.expect(right, BOOL, not_null | proven_not_null(left, sign == "and"))
                return replace(node, left=left, right=right), BOOL
            case Binary():
                return self._binary(node, not_null)
            case _:
                assert_never(node)

    def _variable_type(self, node: Variable) -> Type:
        local = self.lookup(node.name, node.span)
        if local is None:
            return UNKNOWN
        if local.is_step:
            hint = f"write `{node.name}.output`"
            self.report.error(DiagnosticCode.WRONG_KIND, node.span, f"`{node.name}` is a step", hint)
        return local.type

    def _negation(self, node: Unary, not_null: NotNull) -> Typed:
        operand, type = self.infer(node.operand, not_null)
        if not self.fits(type, FLOAT):
            self.report.error(DiagnosticCode.MISMATCH, node.span, f"`-` does not work on {type_name(type)}")
            type = UNKNOWN
        elif isinstance(type, Scalar):
            type = Scalar(type.name)  # The operand's range does not hold for the result.
        return replace(node, operand=operand), type

    def _entries(self, node: Entries, not_null: NotNull) -> Typed:
        values: dict[str, Expression] = {}
        types: dict[str, Type] = {}
        for key, value in node.entries:
            if key in values:
                self.report.error(DiagnosticCode.TWICE, value.span, f"`{key}` is given twice", "keep one")
            values[key], types[key] = self.infer(value, not_null)
        fields = ", ".join(f"{key}: {type_name(type)}" for key, type in types.items())
        return replace(node, entries=tuple(values.items())), self.object_type(f"{{ {fields} }}", types)

    def _member(self, node: Member, not_null: NotNull) -> Typed:
        if isinstance(node.owner, Variable):
            local = self.locals.get(node.owner.name)
            if local and local.is_step:
                return self._member_of_step(node, node.owner.name, local)
        owner, type = self.infer(node.owner, not_null)
        node = replace(node, owner=owner)
        if isinstance(type, Maybe):
            self.report.error(DiagnosticCode.MISMATCH, owner.span, "this may be null", "test it with `!= null` first")
            type = type.item
        if self._is_opaque(type):
            return node, UNKNOWN

        fields = self._fields(type) or {}
        if isinstance(type, ListOf) or type == STRING:
            fields = {"length": INT}
        field = fields.get(node.name)
        if field is None:
            message = f"{type_name(type)} has no field `{node.name}`"
            hint = ""
            if fields:
                hint = self.report.suggest(node.name, fields, f"it has {one_of(fields)}")
            self.report.error(DiagnosticCode.UNKNOWN_FIELD, node.span, message, hint)
            return node, UNKNOWN
        if isinstance(type, Named) and type.name in self._records:
            self.names.references.append(Reference(node.span, field.span, field))
        return replace(node, optional=isinstance(field, Maybe)), field

    def _member_of_step(self, node: Member, name: str, step: LocalName) -> Typed:
        self._refer(node.span, step)
        if node.name == "output":
            return Variable(name, span=node.span), step.type
        meant = f"{name}.output"
        if node.name in (self._fields(step.type) or ()):
            meant += f".{node.name}"
        message = f"a step has no field `{node.name}`"
        self.report.error(DiagnosticCode.UNKNOWN_FIELD, node.span, message, f"write `{meant}`")
        return node, UNKNOWN

    def _binary(self, node: Binary, not_null: NotNull) -> Typed:
        left, left_type = self.infer(node.left, not_null)
        right, right_type = self.infer(node.right, not_null)
        if Constant(None) in (left, right):
            # A test for null is how a flow asks whether a tool's result has a field.
            left = _as_optional(left)
            right = _as_optional(right)
        node = replace(node, left=left, right=right)
        if type := self._result_type(node.operator, left_type, right_type):
            return node, type

        hint = ""
        if self._result_type(node.operator, without_null(left_type), without_null(right_type)):
            hint = "one may be null: test it with `!= null` first"
        elif node.operator == "+" and STRING in (left_type, right_type):
            hint = 'put values into text with "${…}"'
        message = f"`{node.operator}` does not work on {type_name(left_type)} and {type_name(right_type)}"
        self.report.error(DiagnosticCode.MISMATCH, node.span, message, hint)
        return node, UNKNOWN

    def _result_type(self, sign: Operator, left: Type, right: Type) -> Type | None:
        """Returns the type of `left sign right`, or None if the operator does not work on these types."""

        def both(wanted: Type) -> bool:
            return self.fits(left, wanted) and self.fits(right, wanted)

        if sign in ("==", "!="):
            comparable = self.join(left, right) is not None
        elif sign == "in" and isinstance(right, ListOf):
            comparable = self.join(left, right.item) is not None
        elif sign == "in":
            comparable = both(STRING) or self._is_opaque(right)
        elif sign in ("<", "<=", ">", ">="):
            comparable = both(FLOAT) or both(STRING)
        elif both(FLOAT):
            return self._number_type(sign, left, right)
        elif sign == "+" and both(STRING):
            return STRING
        elif sign == "+" and both(ListOf(UNKNOWN)):
            return self.join(left, right)
        else:
            return None
        return BOOL if comparable else None

    def _number_type(self, sign: Operator, left: Type, right: Type) -> Type:
        if self._is_opaque(left) or self._is_opaque(right):
            return UNKNOWN
        if sign != "/" and self.fits(left, INT) and self.fits(right, INT):
            return INT
        return FLOAT


def _as_optional(expression: Expression) -> Expression:
    if isinstance(expression, Member):
        return replace(expression, optional=True)
    return expression


def proven_not_null(condition: Expression, outcome: bool) -> NotNull:
    """Returns what cannot be null once `condition` has come out as `outcome`."""
    match condition, outcome:
        case Unary("not", operand), _:
            return proven_not_null(operand, not outcome)
        case (Binary("and", left, right), True) | (Binary("or", left, right), False):
            return proven_not_null(left, outcome) | proven_not_null(right, outcome)
        case (Binary("!=", left, right), True) | (Binary("==", left, right), False):
            if right == Constant(None):
                return frozenset({left})
            if left == Constant(None):
                return frozenset({right})
    return frozenset()


def without_null(type: Type) -> Type:
    """Returns `T` for `T?`, and any other type as it is."""
    if isinstance(type, Maybe):
        return type.item
    return type


def type_name(type: Type) -> str:
    """Returns the type as a message names it: like `show`, but with plain words for `null` and `unknown`."""
    if type == NULL:
        return "null"
    return show(type, unknown="unknown")
