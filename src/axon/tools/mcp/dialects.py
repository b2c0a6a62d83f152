"""Rewrites a schema of any draft, with OpenAPI's additions and people's slips, as plain JSON Schema 2020-12.

The type and the check are both made from the result, so they agree. It accepts all that the original does.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import quote, unquote, urldefrag, urljoin

import jsonschema_rs

from axon.tools.names import identifier
from axon.tools.schema import MAX_DEPTH, Schema, pointed_at

_ONE = {"items", "contains", "additionalProperties", "propertyNames", "not", "if", "then", "else"}
_ONE |= {"unevaluatedItems", "unevaluatedProperties"}
_LISTED = {"allOf", "anyOf", "oneOf", "prefixItems"}
_NAMED = {"properties", "patternProperties", "dependentSchemas"}
_NOTES = {"description", "default", "format", "contentEncoding"}
_CONSTRAINTS = {"type", "enum", "const", "required", "dependentRequired", "pattern", "multipleOf", "uniqueItems"}
_CONSTRAINTS |= {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
_CONSTRAINTS |= {end + what for end in ("min", "max") for what in ("Length", "Items", "Properties", "Contains")}
# Under these, a part that accepts more can make the whole accept less.
_NEEDS_EXACT_PARTS = {"not", "if", "oneOf", "maxContains", "unevaluatedItems", "unevaluatedProperties"}
# In place of a part that is left out, which may have listed properties. It changes neither a type nor a check.
_MAY_LIST_MORE = {"unevaluatedProperties": True}
_BASE = "https://schema.invalid/"


def standard(document: Schema) -> dict[str, Any]:
    """What cannot be understood is left out, such as a reference to another document: nothing is ever fetched."""
    rewriter = _Rewriter(document)
    rewritten = rewriter.whole()
    return rewritten if rewriter.exact else rewriter.whole()


class _Rewriter:
    def __init__(self, document: Schema) -> None:
        self._root = document
        self._before_2019 = "draft-0" in str(document.get("$schema"))
        self._bases: dict[int, str] = {}
        self._addressed: dict[str, Schema] = {_BASE: document}
        self._index(document, _BASE, 0)
        self._names: dict[int, str] = {id(document): ""}
        self._taken = {""}
        self._targets: list[Schema] = []
        self.exact = True

    def whole(self) -> dict[str, Any]:
        root = self._schema(self._root, 0)
        # The list grows while it is read.
        definitions = {self._names[id(target)]: self._schema(target, 0) for target in self._targets}
        return root | {"$defs": definitions} if definitions else root

    def _index(self, part: object, base: str, depth: int) -> None:
        if isinstance(part, dict) and isinstance(address := part.get("$id", part.get("id")), str):
            own = _join(base, address)
            if not (self._before_2019 and "$ref" in part and depth):
                self._addressed.setdefault(own, part)
                base = urldefrag(own).url
        if isinstance(part, dict):
            self._bases[id(part)] = base
            if isinstance(anchor := part.get("$anchor", part.get("$dynamicAnchor")), str):
                self._addressed.setdefault(f"{base}#{anchor}", part)
        if depth < 2 * MAX_DEPTH:
            for inner in _inside(part):
                self._index(inner, base, depth + 1)

    def _part(self, schema: object, depth: int) -> dict[str, Any] | bool:
        if isinstance(schema, dict) and depth <= MAX_DEPTH:
            return self._schema(schema, depth)
        self.exact &= isinstance(schema, bool)
        return schema is not False

    def _schema(self, schema: Schema, depth: int) -> dict[str, Any]:
        notes = {key: value for key, value in schema.items() if key in _NOTES and _valid(key, value)}
        rules = self._reference(schema) if "$ref" in schema else {}
        if not ("$ref" in schema and self._before_2019):
            for key, value in _respelled(schema).items():
                self._add(rules, key, value, depth + 1)
        elif "properties" in schema:
            rules |= _MAY_LIST_MORE
        if schema.get("nullable") is True:
            rules = {"anyOf": [rules, {"type": "null"}]}
        return notes | rules

    def _add(self, rules: dict[str, Any], key: str, value: object, depth: int) -> None:
        if key in _NEEDS_EXACT_PARTS and not self.exact:
            if key == "oneOf" and "anyOf" not in rules:
                self._add(rules, "anyOf", value, depth)
            elif key in ("oneOf", "unevaluatedProperties") and value is not False:
                rules |= _MAY_LIST_MORE
        elif key in _ONE:
            rules[key] = self._part(value, depth)
        elif key in _LISTED and isinstance(value, list) and value:
            rules[key] = [self._part(part, depth) for part in value]
        elif key in _NAMED and isinstance(value, dict):
            rules[key] = {name: self._part(part, depth) for name, part in value.items()}
            if key == "patternProperties" and not all(_valid("pattern", pattern) for pattern in value):
                rules[key], self.exact = {"": True}, False
        elif key in _CONSTRAINTS and _valid(key, value):
            rules[key] = value
        elif key in _LISTED or key in _NAMED or key in _CONSTRAINTS or key in ("$dynamicRef", "$recursiveRef"):
            self.exact = False
            if key not in _CONSTRAINTS:
                rules |= _MAY_LIST_MORE

    def _reference(self, schema: Schema) -> dict[str, Any]:
        target = self._target(schema)
        if isinstance(target, bool):
            return {} if target else {"enum": []}
        if not isinstance(target, dict):
            self.exact = False
            return dict(_MAY_LIST_MORE)
        if id(target) not in self._names:
            wanted = unquote(schema["$ref"]).replace("#", "/").rstrip("/").rpartition("/")[2].removesuffix(".json")
            self._names[id(target)] = name = identifier(wanted, self._taken)
            self._taken.add(name)
            self._targets.append(target)
        name = self._names[id(target)]
        return {"$ref": f"#/$defs/{quote(name)}" if name else "#"}

    def _target(self, schema: Schema) -> object:
        if not isinstance(reference := schema["$ref"], str) or id(schema) not in self._bases:
            return None
        address = _join(self._bases[id(schema)], reference)
        resource, _, fragment = address.partition("#")
        if fragment.startswith("/"):
            return pointed_at(self._addressed.get(resource), fragment)
        return self._addressed.get(address)


def _inside(part: object) -> Iterator[object]:
    """References may point anywhere, as into `components`, so all but plain data is searched."""
    if isinstance(part, list):
        yield from part
    elif isinstance(part, dict):
        for key, value in part.items():
            if isinstance(value, dict) and (key in _NAMED or key in ("$defs", "definitions")):
                yield list(value.values())
            elif key not in ("enum", "const", "default", "examples"):
                yield value


def _join(base: str, reference: str) -> str:
    if not reference.startswith("#"):
        with suppress(ValueError):
            return urljoin(base, reference).removesuffix("#")
    return (base + reference).removesuffix("#")


def _respelled(schema: Schema) -> Schema:
    """With today's keywords for those of earlier drafts."""
    new = dict(schema)
    if isinstance(new.get("items"), list):
        new["prefixItems"], new["items"] = new["items"], new.get("additionalItems", True)
    for bound, exclusive in ("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum"):
        if isinstance(new.get(exclusive), bool) and new.pop(exclusive) and bound in new:
            new[exclusive] = new.pop(bound)
    if isinstance(both := new.get("dependencies"), dict):
        new.setdefault("dependentRequired", {key: needs for key, needs in both.items() if isinstance(needs, list)})
        new.setdefault("dependentSchemas", {key: needs for key, needs in both.items() if not isinstance(needs, list)})
    return new


def _valid(keyword: str, value: object) -> bool:
    return _compiles(json.dumps({keyword: value}))


@lru_cache(1024)
def _compiles(schema: str) -> bool:
    try:
        jsonschema_rs.Draft202012Validator(json.loads(schema))
    except ValueError:
        return False
    return True
