"""Writes a shape out again, as TypeScript or as JSON Schema."""

import json
import re
from collections import Counter
from typing import assert_never

from axon.typescript.shape import Array, Cased, LiteralType, Object, Part, Plain, Property, Shape, Template, Union
from axon.values import Json

_MAX_INLINE_DEPTH = 30


def as_typescript(shape: Shape) -> str:
    """Returns the shape as an output type that names nothing outside itself."""
    writer = _TypeScriptWriter(shape)
    if not writer.named:
        return writer.spell(shape[0])
    return as_declarations(shape)


def as_declarations(shape: Shape) -> str:
    """Returns the shape as statements that declare `Output`, and that name nothing outside themselves."""
    writer = _TypeScriptWriter(shape)
    return "\n".join(f"type {_name(index)} = {writer.spell(shape[index])}" for index in sorted({0, *writer.named}))


def as_json_schema(shape: Shape) -> dict[str, Json]:
    """Returns the shape as JSON Schema, draft 2020-12.

    The schema accepts every value of the shape. For templates and tuples' tails it accepts a few more.
    """
    writer = _JsonSchemaWriter(shape)
    schema = writer.spell(shape[0])
    if writer.named:
        schema["$defs"] = {_name(index): writer.spell(shape[index]) for index in sorted(writer.named)}
    return schema


class _TypeScriptWriter:
    """Writes the parts of one shape as TypeScript."""

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self.named = _named(shape)

    def spell(self, part: Part) -> str:
        match part:
            case Plain(kind):
                return kind
            case LiteralType(value):
                return json.dumps(value, ensure_ascii=False)
            case Template():
                return self._template(part)
            case Cased(name, of):
                return f"{name}<{self._refer(of)}>"
            case Union(members):
                return " | ".join(map(self._refer, members)) or "never"
            case Array():
                return self._array(part)
            case Object():
                return self._object(part)
            case _:
                assert_never(part)

    def _refer(self, index: int) -> str:
        if index in self.named:
            return _name(index)
        return self.spell(self._shape[index])

    def _operand(self, index: int) -> str:
        """The part as it must stand before `[]` or `?`."""
        if isinstance(self._shape[index], Union) and index not in self.named:
            return f"({self._refer(index)})"
        return self._refer(index)

    def _template(self, template: Template) -> str:
        body, *texts = (re.sub(r"[`$]", r"\\\g<0>", json.dumps(text)[1:-1]) for text in template.texts)
        for hole, text in zip(template.holes, texts, strict=True):
            body += "${" + self._refer(hole) + "}" + text
        return f"`{body}`"

    def _array(self, array: Array) -> str:
        if array.rest is not None and not array.head and not array.tail:
            return f"{self._operand(array.rest)}[]"
        items = [self._refer(item) for item in array.head[: array.required]]
        items += [f"{self._operand(item)}?" for item in array.head[array.required :]]
        if array.rest is not None:
            items.append(f"...{self._operand(array.rest)}[]")
        items += [self._refer(item) for item in array.tail]
        return f"[{', '.join(items)}]"

    def _object(self, part: Object) -> str:
        properties = ", ".join(f"{_key(one)}: {self._refer(one.type)}" for one in part.properties)
        signatures = [f"[key: {self._refer(one.key)}]: {self._refer(one.type)}" for one in part.indexes]
        return " & ".join(f"{{ {body} }}" for body in [properties, *signatures] if body) or "{}"


class _JsonSchemaWriter:
    """Writes the parts of one shape as JSON Schema."""

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self.named = _named(shape)

    def spell(self, part: Part) -> dict[str, Json]:
        match part:
            case Plain(kind):
                return {} if kind == "unknown" else {"type": kind}
            case LiteralType(value):
                return {"const": value}
            case Template(texts, _):
                fixed = (re.sub(r"[\\^$.*+?()[\]{}|]", r"\\\g<0>", text) for text in texts)
                return {"type": "string", "pattern": "^" + r"[\s\S]*".join(fixed) + "$"}
            case Cased():
                return {"type": "string"}
            case Union(members):
                return self._any_of(members)
            case Array():
                return self._array(part)
            case Object():
                return self._object(part)
            case _:
                assert_never(part)

    def _refer(self, index: int) -> dict[str, Json]:
        if index in self.named:
            return {"$ref": f"#/$defs/{_name(index)}"}
        return self.spell(self._shape[index])

    def _any_of(self, indexes: list[int]) -> dict[str, Json]:
        """A union, with all its literals in one `enum`."""
        literals: list[Json] = []
        options: list[dict[str, Json]] = []
        for index in indexes:
            part = self._shape[index]
            if isinstance(part, LiteralType):
                literals.append(part.value)
            else:
                options.append(self._refer(index))
        if literals and all(isinstance(literal, str) for literal in literals):
            options.append({"type": "string", "enum": literals})
        elif literals:
            options.append({"enum": literals})

        if not options:
            return {"not": {}}
        if len(options) == 1:
            return options[0]
        return {"anyOf": [*options]}

    def _array(self, array: Array) -> dict[str, Json]:
        schema: dict[str, Json] = {"type": "array", "items": False}
        if array.rest is not None:
            schema["items"] = self._any_of([array.rest, *array.tail])
        if array.head:
            schema["prefixItems"] = [self._refer(item) for item in array.head]
        if array.required or array.tail:
            schema["minItems"] = array.required + len(array.tail)
        return schema

    def _object(self, part: Object) -> dict[str, Json]:
        schema: dict[str, Json] = {
            "type": "object",
            "properties": {one.name: self._refer(one.type) for one in part.properties},
            "required": [one.name for one in part.properties if not one.optional],
            "additionalProperties": False,
        }
        if part.indexes:
            schema["additionalProperties"] = self._any_of([one.type for one in part.indexes])
        return schema


def _named(shape: Shape) -> set[int]:
    """The parts that cannot be written in place: those that recurse, are shared or lie very deep."""
    uses = Counter([0, *(inner for part in shape for inner in _inner(part))])
    named = {index for index, count in uses.items() if count > 1 and isinstance(shape[index], Union | Array | Object)}
    depths = {0: 0}
    queue = [0]
    for index in queue:
        for inner in _inner(shape[index]):
            if inner not in depths:
                depths[inner] = depths[index] + 1
                queue.append(inner)
                if depths[inner] % _MAX_INLINE_DEPTH == 0 and _inner(shape[inner]):
                    named.add(inner)
    return named


def _inner(part: Part) -> list[int]:
    match part:
        case Union(members):
            return members
        case Array(head, _, rest, tail):
            return [index for index in (*head, rest, *tail) if index is not None]
        case Object(properties, indexes):
            return [one.type for one in properties] + [one.type for one in indexes]
        case _:
            return []


def _name(index: int) -> str:
    if index == 0:
        return "Output"
    return f"Part{index}"


def _key(property: Property) -> str:
    """What stands before the property's colon."""
    key = property.name
    if not (key.isascii() and key.isidentifier()):
        key = json.dumps(key, ensure_ascii=False)
    if property.optional:
        return f"{key}?"
    return key
