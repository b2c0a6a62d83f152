"""Writes a shape out again, as TypeScript or as JSON Schema."""

import json
import re
from collections import Counter
from typing import assert_never

from axon.typescript.shape import Array, Cased, Constant, Object, Part, Plain, Shape, Template, Union
from axon.values import Json

_MAX_INLINE_DEPTH = 30


def as_typescript(shape: Shape) -> str:
    """An output type that names nothing outside itself."""
    named = _named(shape)

    def refer(index: int) -> str:
        return _name(index) if index in named else spell(shape[index])

    def grouped(index: int) -> str:
        return f"({refer(index)})" if isinstance(shape[index], Union) and index not in named else refer(index)

    def spell(part: Part) -> str:
        match part:
            case Plain(kind):
                return kind
            case Constant(value):
                return json.dumps(value, ensure_ascii=False)
            case Template(texts, holes):
                first, *others = (re.sub(r"[`$]", r"\\\g<0>", json.dumps(text)[1:-1]) for text in texts)
                return f"`{first}" + "".join(f"${{{refer(h)}}}{t}" for h, t in zip(holes, others, strict=True)) + "`"
            case Cased(name, of):
                return f"{name}<{refer(of)}>"
            case Union(members):
                return " | ".join(map(refer, members)) or "never"
            case Array([], _, int(rest), []):
                return f"{grouped(rest)}[]"
            case Array(head, required, rest, tail):
                items = [*map(refer, head[:required]), *(f"{grouped(item)}?" for item in head[required:])]
                return (
                    f"[{', '.join([*items, *([] if rest is None else [f'...{grouped(rest)}[]']), *map(refer, tail)])}]"
                )
            case Object(properties, indexes):
                fields = ", ".join(f"{_key(one.name)}{'?' * one.optional}: {refer(one.type)}" for one in properties)
                signatures = [f"[key: {refer(one.key)}]: {refer(one.type)}" for one in indexes]
                return " & ".join(f"{{ {body} }}" for body in [fields, *signatures] if body) or "{}"
            case _:
                assert_never(part)

    if not named:
        return spell(shape[0])
    return "\n".join(f"type {_name(index)} = {spell(shape[index])}" for index in sorted({0, *named}))


def as_json_schema(shape: Shape) -> dict[str, Json]:
    """Draft 2020-12. It accepts every value of the shape; for templates and tuples' tails it accepts a few more."""
    named = _named(shape)

    def refer(index: int) -> dict[str, Json]:
        return {"$ref": f"#/$defs/{_name(index)}"} if index in named else spell(shape[index])

    def any_of(indexes: list[int]) -> dict[str, Json]:
        values: list[Json] = [part.value for index in indexes if isinstance(part := shape[index], Constant)]
        options: list[dict[str, Json]] = [refer(one) for one in indexes if not isinstance(shape[one], Constant)]
        if values:
            options.append({"type": "string", "enum": values} if set(map(type, values)) == {str} else {"enum": values})
        return options[0] if len(options) == 1 else {"anyOf": [*options]} if options else {"not": {}}

    def spell(part: Part) -> dict[str, Json]:
        match part:
            case Plain(kind):
                return {} if kind == "unknown" else {"type": kind}
            case Constant(value):
                return {"const": value}
            case Template(texts, _):
                fixed = (re.sub(r"[\\^$.*+?()[\]{}|]", r"\\\g<0>", text) for text in texts)
                return {"type": "string", "pattern": "^" + r"[\s\S]*".join(fixed) + "$"}
            case Cased():
                return {"type": "string"}
            case Union(members):
                return any_of(members)
            case Array(head, required, rest, tail):
                schema: dict[str, Json] = {"type": "array", "items": False if rest is None else any_of([rest, *tail])}
                if head:
                    schema["prefixItems"] = [refer(item) for item in head]
                if required or tail:
                    schema["minItems"] = required + len(tail)
                return schema
            case Object(properties, indexes):
                return {
                    "type": "object",
                    "properties": {one.name: refer(one.type) for one in properties},
                    "required": [one.name for one in properties if not one.optional],
                    "additionalProperties": any_of([one.type for one in indexes]) if indexes else False,
                }
            case _:
                assert_never(part)

    definitions: dict[str, Json] = {_name(index): spell(shape[index]) for index in sorted(named)}
    return {**spell(shape[0]), **({"$defs": definitions} if named else {})}


def _named(shape: Shape) -> set[int]:
    """The parts that cannot be written in place: those that recurse, are shared or lie very deep."""
    uses = Counter([0, *(inner for part in shape for inner in _inner(part))])
    named = {index for index, count in uses.items() if count > 1 and isinstance(shape[index], Union | Array | Object)}
    depths = {0: 0}
    for index in (queue := [0]):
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
            return [*head, *([] if rest is None else [rest]), *tail]
        case Object(properties, indexes):
            return [one.type for one in properties] + [one.type for one in indexes]
        case _:
            return []


def _name(index: int) -> str:
    return f"Part{index}" if index else "Output"


def _key(name: str) -> str:
    return name if name.isascii() and name.isidentifier() else json.dumps(name, ensure_ascii=False)
