"""The grammar of the TypeScript literals that have a certain type, in GBNF.

It may allow more than the type does, since the compiler checks the reply anyway.
A number may be written as arithmetic, which a small model would get wrong if it had to work it out.
"""

import json
import re
from collections.abc import Sequence
from typing import assert_never

from axon.models.local.gbnf import exactly
from axon.typescript.shape import Array, Cased, LiteralType, Object, Part, Plain, Property, Shape, Template, Union

VALUE_RULES = r"""
unknown ::= string | number | boolean | null | "[" gap (unknown (comma unknown)* gap)? "]" | record
record ::= "{" gap (key ": " unknown (comma key ": " unknown)* gap)? "}"
key ::= string | name | [0-9]+
name ::= [a-zA-Z_$] [a-zA-Z0-9_$]*
string ::= "\"" ([^"\\\n] | "\\" [^\n])* "\""
number ::= term (" "? [-+*/%] " "? term){0,19}
term ::= "-"? ([0-9]+ ("." [0-9]+)? | "(" number ")")
boolean ::= "true" | "false"
null ::= "null"
comma ::= "," gap
gap ::= (" " | "\n" " "{0,12})?
"""
"""The rules for values of any type."""

_IDENTIFIER = re.compile(r"[A-Za-z_$][\w$]*", re.ASCII)


def literal_rules(shape: Shape) -> str:
    """The rule `literal`, and one for each part of the shape. They need the `VALUE_RULES`."""
    rules = [f"{_rule(index)} ::= {_body(part)}" for index, part in enumerate(shape)]
    return "\n".join([f"literal ::= {_rule(0)}", *rules])


def _rule(index: int) -> str:
    return f"part{index}"


def _body(part: Part) -> str:
    match part:
        case Plain(kind="bigint"):
            return "number"
        case Plain(kind):
            return kind
        case LiteralType(value):
            return exactly(json.dumps(value, ensure_ascii=False))
        case Template() | Cased():
            return "string"
        case Union(members):
            return " | ".join(map(_rule, members)) or "unknown"
        case Array():
            return f'"[" gap {_items(part)} "]"'
        case Object():
            return f'"{{" gap {_members(part)} "}}"'
        case other:
            assert_never(other)


def _items(array: Array) -> str:
    required = [_rule(index) for index in array.head[: array.required]]
    further = [*array.head[array.required :], *array.tail]
    if array.rest is not None:
        further.append(array.rest)
    return _separated(required, [_rule(index) for index in further])


def _members(record: Object) -> str:
    required = [_property(one) for one in record.properties if not one.optional]
    further = [_property(one) for one in record.properties if one.optional]
    further += [f'key ": " {_rule(index.type)}' for index in record.indexes]
    return _separated(required, further)


def _property(one: Property) -> str:
    key = exactly(json.dumps(one.name, ensure_ascii=False))
    if _IDENTIFIER.fullmatch(one.name):
        key = f"({key} | {exactly(one.name)})"
    return f'{key} ": " {_rule(one.type)}'


def _separated(required: Sequence[str], further: Sequence[str]) -> str:
    """The `required` expressions in order, and then any number of the `further` ones, with commas between."""
    if not further:
        return f"{' comma '.join(required)} gap"
    choice = f"({' | '.join(further)})"
    if not required:
        return f"({choice} (comma {choice})* gap)?"
    return f"{' comma '.join(required)} (comma {choice})* gap"
