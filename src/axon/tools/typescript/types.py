"""The signatures and types of a TypeScript tool file, written as scripts see them."""

import json

from axon.tools.declarations import documented
from axon.tools.names import member, parameter_name, quote, type_name
from axon.tools.schema import object_type
from axon.typescript.exports import Exports, Function, Parameter
from axon.typescript.shape import Array, Constant, Object, Plain, Union

_NOTES = {"Date": "ISO 8601", "Uint8Array": "base64", "Buffer": "base64"}
_MAX_REPEATED_LENGTH = 200


class Spelling:
    def __init__(self, exports: Exports) -> None:
        self._wire = exports.wire
        self._shape = exports.wire.shape
        self._texts: dict[int, list[str]] = {}
        self._open: set[int] = set()
        self._undeclared: list[int] = []
        self.declarations: dict[str, str] = {}
        self.exported = [self._reserve(name) for name in exports.types]

        types = dict(zip(self.exported, exports.types.values(), strict=True))
        # `type Id = string` must not give its name to every string.
        self._names = {index: name for name, index in types.items() if self._wire.names.get(index) == name}
        self._undeclared += self._names
        for name, index in types.items():
            if self._names.get(index) != name:
                self.declarations[name] = f"type {name} = {self._text(index)};"
        self._declare()

    def signature(self, function: Function) -> str:
        declared: dict[str, str] = {}
        last = len(function.parameters) - 1
        # Skipped with `undefined`, such a parameter would get null and not its default. So scripts have to state it.
        optional = [
            one.may_be_undefined and not (one.has_default and position < last and self.takes_null(one.type))
            for position, one in enumerate(function.parameters)
        ]
        for position, one in enumerate(function.parameters):
            name = parameter_name(one.name, declared)
            later = zip(optional[position:], function.parameters[position:], strict=True)
            can_be_left_off = all(is_optional or other.is_rest for is_optional, other in later)
            declared[name] = self._parameter(name, one, optional[position], can_be_left_off)
        result = self._members(function.result)
        if self.returns_undefined(function):
            result = ["void"] if not result else [*result, "undefined"]
        self._declare()
        return f"({', '.join(declared.values())}): Promise<{_union(result)}>"

    def returns_undefined(self, function: Function) -> bool:
        return function.may_return_undefined and not self.takes_null(function.result)

    def takes_null(self, index: int) -> bool:
        part = self._shape[index]
        if isinstance(part, Union):
            return any(map(self.takes_null, part.members))
        return part in (Plain("null"), Plain("unknown"))

    def _parameter(self, name: str, parameter: Parameter, optional: bool, can_be_left_off: bool) -> str:
        text = self._text(parameter.type)
        if parameter.is_rest:
            return f"...{name}: {text}"
        if can_be_left_off:
            return f"{name}?: {text}"
        return f"{name}: {text} | undefined" if optional else f"{name}: {text}"

    def _text(self, index: int) -> str:
        return _union(self._members(index))

    def _operand(self, index: int) -> str:
        members = self._members(index)
        return f"({_union(members)})" if len(members) > 1 or _union(members).endswith("*/") else _union(members)

    def _members(self, index: int) -> list[str]:
        """Those of the union that the type is. It gets a name if it had one, recurses, or is long and repeated."""
        is_long = len(_union(self._texts.get(index, []))) > _MAX_REPEATED_LENGTH
        if index not in self._names and (index in self._wire.names or index in self._open or is_long):
            self._names[index] = self._reserve(self._wire.names.get(index, "Part"))
            self._undeclared.append(index)
        if index not in self._names and index not in self._texts:
            self._open.add(index)
            self._texts[index] = self._spell(index)
            self._open.remove(index)
        return [self._names[index]] if index in self._names else self._texts[index]

    def _declare(self) -> None:
        """One after another, since a long chain of named types would overflow the stack."""
        while self._undeclared:
            index = self._undeclared.pop()
            declaration = f"type {self._names[index]} = {_union(self._spell(index))};"
            self.declarations[self._names[index]] = documented(self._wire.docs.get((index, None), ""), declaration)

    def _reserve(self, wanted: str) -> str:
        name = type_name(wanted, self.declarations)
        self.declarations[name] = ""
        return name

    def _spell(self, index: int) -> list[str]:
        match self._shape[index]:
            case Plain(kind) if index not in self._wire.verbatim:
                note = _NOTES.get(self._wire.stand_ins.get(index, ""))
                return [f"{kind} /* {note} */" if note else kind]
            case Constant(value):
                return [quote(value) if isinstance(value, str) else json.dumps(value)]
            case Union(members):
                texts = list(dict.fromkeys(text for one in members for text in self._members(one)))
                if {"true", "false"} <= set(texts):
                    texts = ["boolean" if text == "true" else text for text in texts if text != "false"]
                return sorted(texts, key=lambda text: text == "null")
            case Array([], _, int(rest), []):
                return [f"{self._operand(rest)}[]"]
            case Array(head, required, rest, tail):
                items = [*map(self._text, head[:required]), *(f"{self._operand(one)}?" for one in head[required:])]
                items += [] if rest is None else [f"...{self._operand(rest)}[]"]
                return [f"[{', '.join([*items, *map(self._text, tail)])}]"]
            case Object(properties, indexes):
                fields = [
                    documented(
                        self._wire.docs.get((index, one.name), ""),
                        f"{member(one.name)}{'?' * one.optional}: {self._text(one.type)}",
                    )
                    for one in properties
                ]
                # Apart, because an index signature would have to cover the properties beside it.
                bodies = [fields] * bool(fields) + [
                    [f"[key: {self._text(one.key)}]: {self._text(one.type)}{' | undefined' * one.optional}"]
                    for one in indexes
                ]
                text = " & ".join(map(object_type, bodies)) or "{}"
                return [f"({text})" if len(bodies) > 1 else text]
            case _:
                return [self._wire.verbatim[index]]


def _union(members: list[str]) -> str:
    return " | ".join(members) or "never"
