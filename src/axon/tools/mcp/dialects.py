"""Rewrites a schema of any draft, with OpenAPI's additions and common mistakes, as plain JSON Schema 2020-12.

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
from axon.tools.schema import MAX_DEPTH, Schema, resolve_pointer

_TAKES_SCHEMA = {"items", "contains", "additionalProperties", "propertyNames", "not", "if", "then", "else"}
_TAKES_SCHEMA |= {"unevaluatedItems", "unevaluatedProperties"}
_TAKES_SCHEMA_LIST = {"allOf", "anyOf", "oneOf", "prefixItems"}
_TAKES_SCHEMAS_BY_NAME = {"properties", "patternProperties", "dependentSchemas"}
_ANNOTATIONS = {"description", "default", "format", "contentEncoding"}
_CONSTRAINTS = {"type", "enum", "const", "required", "dependentRequired", "pattern", "multipleOf", "uniqueItems"}
_CONSTRAINTS |= {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
_CONSTRAINTS |= {"minLength", "maxLength", "minItems", "maxItems"}
_CONSTRAINTS |= {"minProperties", "maxProperties", "minContains", "maxContains"}
# Under these, a part that accepts more can make the whole accept less.
_NEEDS_EXACT_PARTS = {"not", "if", "oneOf", "maxContains", "unevaluatedItems", "unevaluatedProperties"}
# In place of a part that is left out, which may have listed properties. It changes neither a type nor a check.
_MAY_LIST_MORE = {"unevaluatedProperties": True}
_BASE = "https://schema.invalid/"


def normalize_schema(document: Schema) -> dict[str, Any]:
    """Returns the schema as plain JSON Schema 2020-12, with every reference leading to its root or its `$defs`.

    What cannot be understood is left out, such as a reference to another document: nothing is ever fetched.
    """
    rewriter = _Rewriter(document)
    rewritten = rewriter.rewrite()
    if rewriter.is_exact:
        return rewritten
    # Something was left out, so a second pass also leaves out the keywords that need exact parts.
    return rewriter.rewrite()


class _Rewriter:
    """Rewrites one document. `is_exact` turns False once something has been left out."""

    def __init__(self, document: Schema) -> None:
        self._root = document
        self._before_2019 = "draft-0" in str(document.get("$schema"))
        self._bases: dict[int, str] = {}
        self._by_address: dict[str, Schema] = {_BASE: document}
        self._index(document, _BASE, 0)
        self._names: dict[int, str] = {id(document): ""}
        self._taken = {""}
        self._targets: list[Schema] = []
        self.is_exact = True

    def rewrite(self) -> dict[str, Any]:
        root = self._schema(self._root, 0)
        # The list grows while it is read.
        definitions = {self._names[id(target)]: self._schema(target, 0) for target in self._targets}
        if definitions:
            root["$defs"] = definitions
        return root

    def _index(self, part: object, base: str, depth: int) -> None:
        """Records the base address of each part of the document, and the parts that an `$id` or an anchor names."""
        if isinstance(part, dict) and isinstance(address := part.get("$id", part.get("id")), str):
            own = _join(base, address)
            if not (self._before_2019 and "$ref" in part and depth):
                self._by_address.setdefault(own, part)
                base = urldefrag(own).url
        if isinstance(part, dict):
            self._bases[id(part)] = base
            if isinstance(anchor := part.get("$anchor", part.get("$dynamicAnchor")), str):
                self._by_address.setdefault(f"{base}#{anchor}", part)
        if depth < 2 * MAX_DEPTH:
            for inner in _children(part):
                self._index(inner, base, depth + 1)

    def _part(self, schema: object, depth: int) -> dict[str, Any] | bool:
        if isinstance(schema, dict) and depth <= MAX_DEPTH:
            return self._schema(schema, depth)
        self.is_exact &= isinstance(schema, bool)
        return schema is not False

    def _schema(self, schema: Schema, depth: int) -> dict[str, Any]:
        annotations = {key: value for key, value in schema.items() if key in _ANNOTATIONS and _is_valid(key, value)}
        rules = self._reference(schema) if "$ref" in schema else {}
        if not ("$ref" in schema and self._before_2019):
            for key, value in _with_current_keywords(schema).items():
                self._add_keyword(rules, key, value, depth + 1)
        elif "properties" in schema:
            rules |= _MAY_LIST_MORE
        if schema.get("nullable") is True:
            rules = {"anyOf": [rules, {"type": "null"}]}
        return annotations | rules

    def _add_keyword(self, rules: dict[str, Any], key: str, value: object, depth: int) -> None:
        if key in _NEEDS_EXACT_PARTS and not self.is_exact:
            if key == "oneOf" and "anyOf" not in rules:
                self._add_keyword(rules, "anyOf", value, depth)
            elif key in ("oneOf", "unevaluatedProperties") and value is not False:
                rules |= _MAY_LIST_MORE
        elif key in _TAKES_SCHEMA:
            rules[key] = self._part(value, depth)
        elif key in _TAKES_SCHEMA_LIST and isinstance(value, list) and value:
            rules[key] = [self._part(part, depth) for part in value]
        elif key in _TAKES_SCHEMAS_BY_NAME and isinstance(value, dict):
            rules[key] = {name: self._part(part, depth) for name, part in value.items()}
            if key == "patternProperties" and not all(_is_valid("pattern", pattern) for pattern in value):
                rules[key] = {"": True}
                self.is_exact = False
        elif key in _CONSTRAINTS and _is_valid(key, value):
            rules[key] = value
        elif (
            key in _TAKES_SCHEMA_LIST
            or key in _TAKES_SCHEMAS_BY_NAME
            or key in _CONSTRAINTS
            or key in ("$dynamicRef", "$recursiveRef")
        ):
            self.is_exact = False
            if key not in _CONSTRAINTS:
                rules |= _MAY_LIST_MORE

    def _reference(self, schema: Schema) -> dict[str, Any]:
        target = self._target(schema)
        if target is True:
            return {}
        if target is False:
            return {"enum": []}
        if not isinstance(target, dict):
            self.is_exact = False
            return dict(_MAY_LIST_MORE)
        if id(target) not in self._names:
            path = unquote(schema["$ref"]).replace("#", "/").rstrip("/")
            wanted = path.rpartition("/")[2].removesuffix(".json")
            name = identifier(wanted, self._taken)
            self._names[id(target)] = name
            self._taken.add(name)
            self._targets.append(target)
        if target is self._root:
            return {"$ref": "#"}
        return {"$ref": f"#/$defs/{quote(self._names[id(target)])}"}

    def _target(self, schema: Schema) -> object:
        reference = schema["$ref"]
        if not isinstance(reference, str) or id(schema) not in self._bases:
            return None
        address = _join(self._bases[id(schema)], reference)
        resource, _, fragment = address.partition("#")
        if fragment.startswith("/"):
            return resolve_pointer(self._by_address.get(resource), fragment)
        return self._by_address.get(address)


def _children(part: object) -> Iterator[object]:
    """Yields all in `part` but plain data, since a reference may point anywhere, as into OpenAPI's `components`."""
    if isinstance(part, list):
        yield from part
    elif isinstance(part, dict):
        for key, value in part.items():
            if isinstance(value, dict) and (key in _TAKES_SCHEMAS_BY_NAME or key in ("$defs", "definitions")):
                yield list(value.values())
            elif key not in ("enum", "const", "default", "examples"):
                yield value


def _join(base: str, reference: str) -> str:
    if not reference.startswith("#"):
        with suppress(ValueError):
            return urljoin(base, reference).removesuffix("#")
    return (base + reference).removesuffix("#")


def _with_current_keywords(schema: Schema) -> Schema:
    """Returns a copy of `schema` with the keywords of 2020-12 in place of those of earlier drafts."""
    new = dict(schema)
    if isinstance(new.get("items"), list):
        new["prefixItems"] = new["items"]
        new["items"] = new.get("additionalItems", True)
    for bound, exclusive in ("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum"):
        if isinstance(new.get(exclusive), bool):
            is_exclusive = new.pop(exclusive)
            if is_exclusive and bound in new:
                new[exclusive] = new.pop(bound)
    if isinstance(both := new.get("dependencies"), dict):
        new.setdefault("dependentRequired", {key: needs for key, needs in both.items() if isinstance(needs, list)})
        new.setdefault("dependentSchemas", {key: needs for key, needs in both.items() if not isinstance(needs, list)})
    return new


def _is_valid(keyword: str, value: object) -> bool:
    return _compiles(json.dumps({keyword: value}))


@lru_cache(1024)
def _compiles(schema: str) -> bool:
    try:
        jsonschema_rs.Draft202012Validator(json.loads(schema))
    except ValueError:
        return False
    return True
