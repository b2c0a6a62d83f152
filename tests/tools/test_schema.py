import json
import random

import jsonschema
import jsonschema_rs
import pytest

from axon.tools.mcp.dialects import normalize_schema
from axon.tools.schema import SchemaConverter
from axon.typescript import CompileErrors, Draft, Scope, check

DRAFT_4 = "http://json-schema.org/draft-04/schema#"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
DRAFT_2020 = "https://json-schema.org/draft/2020-12/schema"
STRING, NUMBER = {"type": "string"}, {"type": "number"}
REMOTE = {"$ref": "https://schemas.invalid/thing.json"}


def closed(**properties):
    return {"type": "object", "properties": properties, "additionalProperties": False}


def converted(schema, prefix="", **options):
    document = normalize_schema(schema)
    converter = SchemaConverter(document, naming=lambda key: prefix + (key or "Root"), **options)
    return converter.convert(document), list(converter.declarations.values())


def accepts(schema, value):
    # Not through `SchemaCheck`, which would hide a schema that does not compile.
    return jsonschema_rs.validator_for(normalize_schema(schema), offline=True, validate_formats=False).is_valid(value)


def script(schema, values, prefix=""):
    """The types are part of the script, since the compiler reports no errors in a declaration file."""
    text, declarations = converted(schema, prefix, longest_enum=250)
    lines = [f"const {prefix}v{index}: {prefix}T = {json.dumps(value)};" for index, value in enumerate(values)]
    return "\n".join([*declarations, f"type {prefix}T = {text};", *lines])


async def faults(source):
    checked = await check(Draft(source, may_look=True), Scope(), None)
    return checked.diagnostics if isinstance(checked, CompileErrors) else ()


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({}, "unknown"),
        ({"type": ["integer", "number", "null"]}, "number | null"),
        ({"type": "string", "nullable": True}, "string | null"),
        ({"enum": ["a", 1, None, [True]]}, '"a" | 1 | null | [true]'),
        ({"const": {"a-b": "日本"}}, '{ "a-b": "日本" }'),
        ({"type": "array", "items": {"oneOf": [STRING, NUMBER]}}, "(string | number)[]"),
        ({"type": "array", "prefixItems": [STRING, NUMBER], "minItems": 1, "items": False}, "[string, number?]"),
        ({"type": "array", "items": [STRING], "additionalItems": NUMBER}, "[string?, ...number[]]"),
        (closed(a=STRING, b=True, c=False) | {"required": ["a"]}, "{ a: string; b?: unknown; c?: never }"),
        ({"type": "object", "properties": {"a": STRING}}, "{ a?: string; [key: string]: unknown }"),
        (closed() | {"patternProperties": {"^x": NUMBER}}, "{ [key: string]: number }"),
        ({"allOf": [closed(a=STRING), closed(a=True)]}, "{ a?: string } & { a?: unknown }"),
        (closed(a=REMOTE, b={"type": "int"}, c="string"), "{ a?: unknown; b?: unknown; c?: unknown }"),
        ({"$ref": "#"}, "unknown"),
        ({"allOf": [{"type": ["string", "null"]}, {"enum": ["a", 1]}]}, '"a"'),
        (
            closed(n={"type": "integer", "description": "How many.", "minimum": 1, "default": 10}),
            "{\n  /** How many. (minimum: 1, default: 10) */\n  n?: number;\n}",
        ),
    ],
)
def test_a_schema_reads_as_a_person_would_write_it(schema, expected):
    assert converted(schema) == (expected, [])


@pytest.mark.parametrize(
    "schema",
    [
        {"$ref": "#/$defs/Node", "$defs": {"Node": closed(next={"$ref": "#/$defs/Node"})}},
        {"$ref": "#/components/Node", "components": {"Node": closed(next={"$ref": "#/components/Node"})}},
        {"$ref": "#Node", "$defs": {"n": {"$anchor": "Node", **closed(next={"$ref": "#Node"})}}},
        {"$ref": "Node.json", "$defs": {"n": {"$id": "Node.json", **closed(next={"$ref": "#"})}}},
        {"$schema": DRAFT_4, "$ref": "#Node", "definitions": {"n": {"id": "#Node", **closed(next={"$ref": "#Node"})}}},
    ],
)
def test_a_reference_becomes_a_named_type_however_it_is_written(schema):
    assert converted(schema) == ("Node", ["type Node = { next?: Node };"])
    assert accepts(schema, {"next": {"next": {}}})
    assert not accepts(schema, {"next": {"next": 1}})


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "string", "enum": ["a"], "nullable": True}, None, "b"),
        ({"minimum": 1, "exclusiveMinimum": True}, 2, 1),
        ({"items": [STRING], "additionalItems": False}, ["a"], ["a", "b"]),
        ({"dependencies": {"a": ["b"], "c": {"required": ["d"]}}}, {"a": 1, "b": 2}, {"c": 1}),
        ({"$schema": DRAFT_7, "$ref": "#/definitions/s", "maxLength": 1, "definitions": {"s": STRING}}, "ab", 1),
        ({"$ref": "#/$defs/名 前", "maxLength": 1, "$defs": {"名 前": STRING}}, "a", "ab"),
        ({"$schema": "https://schemas.invalid/own", "type": "string"}, "a", 1),
        (closed(a=REMOTE, b=STRING), {"a": 1}, {"b": 1}),
        (closed(a={"oneOf": [REMOTE, STRING], "not": REMOTE}), {"a": "x"}, {"b": 1}),
        (closed(a={"type": "string", "pattern": "(", "required": True, "minLength": "1"}), {"a": ""}, {"a": 1}),
        (closed(a=STRING) | {"patternProperties": {"(": STRING}}, {"(": "x"}, {"a": 1}),
        ({"type": "string", "allOf": [{"$ref": "#"}]}, "a", 1),
        ({"type": "integer", "maximum": 2**64}, 1, "a"),
        ({"type": "array", "prefixItems": [{"type": "array", "items": {"$ref": "#"}}]}, [[[]]], [[1]]),
        (closed(constructor=STRING, toString=NUMBER, valueOf=NUMBER), {"toString": 1}, {"constructor": 1}),
    ],
)
async def test_an_old_odd_or_faulty_schema_is_still_checked_as_far_as_it_makes_sense(schema, good, bad):
    assert accepts(schema, good)
    assert not accepts(schema, bad)
    assert not await faults(script(schema, [good]))


async def test_a_huge_enum_is_abridged_in_the_type_and_whole_in_the_check():
    schema = {"type": "array", "items": {"enum": ["*/", *(f"z{number}" for number in range(20_000))]}}
    text, _ = converted(schema, longest_enum=250)
    assert text == '/** one of 20,001 values, such as "*\\/", "z0", "z1", "z2", "z3" */ string[]'
    assert not await faults(script(schema, [["z19999"]]))
    assert not accepts(schema, ["z20000"])


async def test_a_schema_too_deep_or_too_wide_for_the_compiler_is_widened():
    deep, value = STRING, "leaf"
    for _ in range(150):
        deep, value = {"type": ["array", "array"], "items": deep}, [value]
    wide = {"allOf": [{"anyOf": [{"type": "object", "required": [f"{a}{b}"]} for b in "wxyz"]} for a in "abcdefghijkl"]}
    chain = {"$ref": "#/$defs/0", "$defs": {str(n): {"$ref": f"#/$defs/{n + 1}"} for n in range(500)} | {"500": STRING}}
    for schema, good in (deep, value), (wide, {f"{a}w": 1 for a in "abcdefghijkl"}), (chain, "a"):
        assert accepts(schema, good)
        assert not await faults(script(schema, [good]))


async def test_a_type_refuses_what_its_schema_plainly_does():
    schema = closed(kind={"enum": ["a", "b"]}, kids={"type": "array", "items": {"$ref": "#"}}) | {"required": ["kind"]}
    for wrong in {}, {"kind": "c"}, {"kind": "a", "kidz": []}, {"kind": "a", "kids": [{"kind": 1}]}:
        assert await faults(script(schema, [wrong]))


KEYS = ["a", "b", "x-1", "", "length", "get", "new", "0", "é\u2028"]
ATOMS = [None, True, False, 0, 1, -2.5, 1e21, "", "a", 'q"\\\n`${x}`', "*/"]
KINDS = ["object", "array", "string", "number", "integer", "boolean", "null"]


class RandomSchemas:
    """Random schemas, and values that lean towards fitting them. Another library judges whether they do."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.draft = self.random.choice([DRAFT_7, DRAFT_2020])
        self.root = {"$schema": self.draft, "definitions": {name: self.schema(2) for name in "AB"}, **self.schema(3)}

    def some(self, items, most, least=0):
        return self.random.sample(items, self.random.randint(least, most))

    def part(self, depth):
        return self.random.random() < 0.7 if self.random.random() < 0.1 else self.schema(depth - 1)

    def parts(self, depth):
        return [self.part(depth) for _ in range(self.random.randint(1, 3))]

    def schema(self, depth):
        pick, old = self.random.choice, self.draft == DRAFT_7
        leaves = [
            lambda: {"type": pick(KINDS)},
            lambda: {"type": self.some(KINDS, 3, 1)},
            lambda: {"enum": [self.anything(1), *self.some(ATOMS, 3)]},
            lambda: {"const": self.anything(2)},
            lambda: {"$ref": pick(["#", "#/definitions/A", "#/definitions/B"])},
            lambda: {"required": self.some(KEYS, 2), "description": "*/ @ts-ignore\n/"},
        ]
        branches = [
            lambda: {"type": "object", "properties": {key: self.part(depth) for key in self.some(KEYS, 3)}},
            lambda: {"properties": {key: self.part(depth) for key in self.some(KEYS, 2)}},
            lambda: {"additionalProperties": pick([False, self.part(depth)])},
            lambda: {"patternProperties": {"^[ax]": self.part(depth)}},
            lambda: {"type": "array", "items": self.part(depth)},
            lambda: {"items" if old else "prefixItems": self.parts(depth), "minItems": pick([0, 1, 2])},
            lambda: {"additionalItems" if old else "items": self.part(depth), "maxItems": pick([1, 2, 9])},
            lambda: {pick(["allOf", "anyOf", "oneOf"]): self.parts(depth)},
            lambda: {pick(["allOf", "anyOf", "oneOf"]): self.parts(depth)},
            lambda: {pick(["not", "if", "then"]): self.part(depth)},
        ]
        schema = {}
        for make in self.some(leaves + 2 * branches, 3, 1) if depth > 0 else [pick(leaves)]:
            schema |= make()
        return schema

    def anything(self, depth):
        match self.random.randrange(4) if depth > 0 else None:
            case 0:
                return [self.anything(depth - 1) for _ in range(self.random.randrange(3))]
            case 1:
                return {key: self.anything(depth - 1) for key in self.some(KEYS, 2)}
        return self.random.choice(ATOMS)

    def others(self, schema):
        """The schemas that apply to the same value."""
        others = [part for key in ("allOf", "anyOf", "oneOf") for part in schema.get(key, [])]
        others += [schema[key] for key in ("not", "if", "then") if key in schema]
        return others + ([self.root["definitions"].get(schema["$ref"][-1], self.root)] if "$ref" in schema else [])

    def loops(self, schema, depth=0):
        return isinstance(schema, dict) and (depth > 20 or any(self.loops(s, depth + 1) for s in self.others(schema)))

    def value(self, schema, depth=5):
        pick = self.random.choice
        if not isinstance(schema, dict) or depth == 0:
            return self.anything(1)
        if "const" in schema or "enum" in schema:
            return schema["const"] if "const" in schema else pick(schema["enum"])
        if (others := self.others(schema)) and self.random.random() < 0.6:
            return self.value(pick(others), depth - 1)
        if {"properties", "required", "additionalProperties", "patternProperties"} & schema.keys():
            listed = schema.get("properties", {})
            keys = [*schema.get("required", []), *self.some([*listed], len(listed)), *self.some(KEYS, 1)]
            return {key: self.value(listed.get(key, schema.get("additionalProperties")), depth - 1) for key in keys}
        if items := schema.get("prefixItems", schema.get("items")):
            items = items if isinstance(items, list) else [items] * 3
            return [self.value(item, depth - 1) for item in [*items, True][: self.random.randrange(5)]]
        return self.anything(1)


@pytest.mark.parametrize("batch", range(8))
async def test_a_value_that_a_schema_accepts_is_accepted_by_its_type(batch):
    scripts, fitting = [], 0
    for seed in range(batch * 50, batch * 50 + 50):
        maker = RandomSchemas(seed)
        judge = jsonschema.validators.validator_for(maker.root)(maker.root)
        values = list({json.dumps(value): value for value in (maker.value(maker.root) for _ in range(20))}.values())
        good = []
        # A schema that is its own part has no meaning, but its type must compile.
        if not any(maker.loops(schema) for schema in (maker.root, *maker.root["definitions"].values())):
            good = [value for value in values if judge.is_valid(value)]
            assert [value for value in values if accepts(maker.root, value)] == good, maker.root
        fitting += len(good)
        scripts.append(script(maker.root, good, f"S{seed}"))
    assert fitting > 100
    if await faults("\n".join(scripts)):
        for source in scripts:
            assert not await faults(source), source
        pytest.fail("The types compile one by one, but not together.")
