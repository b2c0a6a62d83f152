"""Reads a tool's input schema: which of its parts apply to a value, and which defaults they give it."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from axon.tools.checks import SchemaCheck, flaw
from axon.tools.schema import MAX_DEPTH, Schema, resolve_pointer
from axon.values import Json

_MAX_NESTED_DEFAULTS = 4
"""A recursive schema may have a default inside each default."""
_UNIONS = ("anyOf", "oneOf")
_ADDRESS = "urn:axon:input"
_ANYTHING: Schema = {}


@dataclass(frozen=True)
class Subschemas:
    """The schemas that describe one value."""

    certain: list[Schema] = field(default_factory=list)
    """All of these hold."""
    alternative: list[Schema] = field(default_factory=list)
    """These come from a union that has several branches left."""
    conditional: list[Schema] = field(default_factory=list)
    """These come from `if`, `then`, `else` and `dependentSchemas`."""

    def __iter__(self) -> Iterator[Schema]:
        return iter([*self.certain, *self.alternative, *self.conditional])


class InputSchema:
    """A tool's input schema, as `dialects.normalize_schema` wrote it.

    Where a method takes a `value`, it narrows each union to the branches that the value fits. None keeps them all.
    """

    def __init__(self, document: Schema) -> None:
        self.root = Subschemas([document])
        self._document = document
        self._branch_checks: dict[int, SchemaCheck] = {}
        self._pattern_checks: dict[str, SchemaCheck] = {}

    def expand(self, given: Subschemas, value: Json) -> Subschemas:
        """Returns `given`, with every schema that they apply to the same value, as through `$ref` and `allOf`."""
        certain = list(given.certain)
        alternative = list(given.alternative)
        conditional = list(given.conditional)
        expanded = Subschemas()
        seen: set[int] = set()
        # Each group has its schemas to read, the list that the branches of their unions join, and its result.
        for pending, of_unions, found in (
            (certain, alternative, expanded.certain),
            (alternative, alternative, expanded.alternative),
            (conditional, conditional, expanded.conditional),
        ):
            for schema in pending:  # The list grows while it is read.
                if id(schema) in seen:
                    continue
                seen.add(id(schema))
                found.append(schema)
                pending.extend(self._conjuncts(schema))
                conditional.extend(_conditionals(schema))
                for branches in self._unions(schema, value):
                    if len(branches) == 1:
                        pending.extend(branches)
                    else:
                        of_unions.extend(branches)
        return expanded

    def inside(self, expanded: Subschemas, step: str | int) -> Subschemas:
        """Returns the schemas of one property or item of the value that `expanded` describes."""

        def of(schemas: list[Schema]) -> list[Schema]:
            return _schemas(chain.from_iterable(self._at(schema, step) for schema in schemas))

        return Subschemas(of(expanded.certain), of(expanded.alternative), of(expanded.conditional))

    def lists_properties(self, given: Subschemas, value: Json) -> bool:
        """Whether `given` lists an object's properties, whichever branch of each union is meant."""
        known: dict[int, bool] = {}

        def lists(schema: Schema, depth: int) -> bool:
            if id(schema) not in known and depth <= MAX_DEPTH:
                known[id(schema)] = False  # For a schema that refers to itself.
                known[id(schema)] = (
                    bool(schema.get("properties"))
                    or not _takes_objects(schema)
                    or any(lists(part, depth + 1) for part in self._conjuncts(schema))
                    or any(all_list(branches, depth + 1) for branches in self._unions(schema, value))
                )
            return known.get(id(schema), False)

        def all_list(branches: list[Schema], depth: int) -> bool:
            return bool(branches) and all(lists(branch, depth) for branch in branches)

        return any(lists(schema, 0) for schema in given.certain) or all_list(given.alternative, 0)

    def matches(self, pattern: str, name: str) -> bool:
        """Whether a property's `name` matches a `pattern`, as JSON Schema reads patterns."""
        if pattern not in self._pattern_checks:
            self._pattern_checks[pattern] = SchemaCheck({"pattern": pattern})
        return not self._pattern_checks[pattern].complaints(name, "name")

    def _at(self, schema: Schema, step: str | int) -> list[Any]:
        if isinstance(step, int):
            return schema.get("prefixItems", [])[step : step + 1] or [schema.get("items")]
        patterns = schema.get("patternProperties", {})
        found = [inner for pattern, inner in patterns.items() if self.matches(pattern, step)]
        if step in schema.get("properties", {}):
            found.append(schema["properties"][step])
        return found or [schema.get("additionalProperties")]

    def _conjuncts(self, schema: Schema) -> list[Schema]:
        """Returns the schemas that hold wherever `schema` does: those of its `allOf` and its `$ref`."""
        parts = list(schema.get("allOf", ()))
        if "$ref" in schema:
            parts.append(resolve_pointer(self._document, schema["$ref"].removeprefix("#")))
        return _schemas(parts)

    def _unions(self, schema: Schema, value: Json) -> Iterator[list[Schema]]:
        """Yields, for each union of `schema`, the branches that `value` fits, or all of them if it fits none."""
        for keyword in _UNIONS:
            branches = _schemas(schema.get(keyword, ()))
            fitting = [branch for branch in branches if value is not None and self._fits(branch, value)]
            yield fitting or branches

    def _fits(self, branch: Schema, value: Json) -> bool:
        if id(branch) not in self._branch_checks:
            # The branch is put inside the document, where its references lead. No definition's name has a `-`.
            definitions = {**self._document.get("$defs", {}), "-": branch}
            document = {**self._document, "$id": _ADDRESS, "$defs": definitions}
            self._branch_checks[id(branch)] = SchemaCheck({"$ref": f"{_ADDRESS}#/$defs/-", "$defs": {"all": document}})
        return not self._branch_checks[id(branch)].complaints(value, "value")


def property_names(schemas: Iterable[Schema]) -> list[str]:
    """Returns the names of the properties that any of the schemas lists or requires."""
    names: list[str] = []
    for schema in schemas:
        names += [*schema.get("properties", ()), *schema.get("required", ()), *schema.get("dependentSchemas", ())]
        for name, needed in schema.get("dependentRequired", {}).items():
            names += [name, *needed]
    return list(dict.fromkeys(names))


def _schemas(parts: Iterable[Any]) -> list[Schema]:
    """Returns those of `parts` that some value fits, with `true` written as an object."""
    return [_ANYTHING if part is True else part for part in parts if part not in (None, False)]


def _conditionals(schema: Schema) -> list[Schema]:
    return _schemas([*map(schema.get, ("if", "then", "else")), *schema.get("dependentSchemas", {}).values()])


def _takes_objects(schema: Schema) -> bool:
    # `type` is one name or a list of names, and `in` reads both.
    return "object" in schema.get("type", "object") and "enum" not in schema and "const" not in schema


def with_defaults(schema: InputSchema, arguments: dict[str, Json]) -> dict[str, Json]:
    """Returns the arguments with their defaults filled in and their keys sorted, for comparing calls.

    A default counts only if it surely applies, so that two different calls never become equal.
    The server is sent the arguments as the script gave them.
    """
    return _filled_object(schema, schema.root, arguments, _MAX_NESTED_DEFAULTS)


def _filled(schema: InputSchema, given: Subschemas, value: Json, levels_left: int) -> Json:
    match value:
        case dict():
            return _filled_object(schema, given, value, levels_left)
        case list():
            expanded = schema.expand(given, value)
            return [
                _filled(schema, schema.inside(expanded, index), item, levels_left) for index, item in enumerate(value)
            ]
        case float() if value.is_integer():
            # A schema may write 1.0 where a script writes 1.
            return int(value)
    return value


def _filled_object(schema: InputSchema, given: Subschemas, value: dict[str, Json], levels_left: int) -> dict[str, Json]:
    expanded = schema.expand(given, value)
    filled = {key: _filled(schema, schema.inside(expanded, key), item, levels_left) for key, item in value.items()}
    for name in property_names(expanded.certain):
        if name in value or not levels_left:
            continue
        inner = schema.inside(expanded, name)
        defaults = _defaults(schema, inner)
        if len(defaults) == 1:
            filled[name] = _filled(schema, inner, defaults[0], levels_left - 1)
    return dict(sorted(filled.items()))


def _defaults(schema: InputSchema, given: Subschemas) -> list[Json]:
    """Returns the different defaults of a property. One beside a `$ref` overrides the one behind it."""
    holders = [part for part in given.certain if "default" in part]
    if not holders:
        holders = [part for part in schema.expand(given, None).certain if "default" in part]
    defaults = [part["default"] for part in holders if not flaw(part["default"], "default")]
    by_text = {json.dumps(default, sort_keys=True): default for default in defaults}
    return list(by_text.values())
