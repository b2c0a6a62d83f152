"""Writes the signatures and the types of a TypeScript tool file, as scripts see them."""

import json
from itertools import chain

from axon.tools.declarations import documented
from axon.tools.names import member_name, parameter_name, string_literal, type_name
from axon.tools.schema import object_type
from axon.typescript.exports import Exports, Function, Parameter
from axon.typescript.shape import Array, LiteralType, Object, Plain, Union

_STAND_IN_COMMENTS = {"Date": "ISO 8601", "Uint8Array": "base64", "Buffer": "base64"}
_MAX_REPEATED_LENGTH = 200


class SignatureWriter:
    """Writes the signatures of one file's functions, and gathers the named types that they use.

    A type is known by its index in the file's shape. `declarations` has the declaration of each named type by name,
    and `exported` has the names of those that the file exports.
    """

    def __init__(self, exports: Exports) -> None:
        self._wire = exports.wire
        self._shape = exports.wire.shape
        self._texts: dict[int, list[str]] = {}
        self._being_written: set[int] = set()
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
        self._declare_pending()

    def signature(self, function: Function) -> str:
        """Returns the parameters and the result of a function, as `LoadedTool.signature` has them."""
        parameters = function.parameters
        declared: dict[str, str] = {}
        for index, parameter in enumerate(parameters):
            name = parameter_name(parameter.name, declared)
            text = self._text(parameter.type)
            if parameter.is_rest:
                declared[name] = f"...{name}: {text}"
            elif all(later.is_rest or self._is_optional(later, function) for later in parameters[index:]):
                declared[name] = f"{name}?: {text}"
            elif self._is_optional(parameter, function):
                declared[name] = f"{name}: {text} | undefined"
            else:
                declared[name] = f"{name}: {text}"
        result = self._members(function.result)
        if self.returns_undefined(function):
            result = [*result, "undefined"] if result else ["void"]
        self._declare_pending()
        return f"({', '.join(declared.values())}): Promise<{_union(result)}>"

    def returns_undefined(self, function: Function) -> bool:
        """Whether a script gets `undefined` where the function's result arrives as null."""
        return function.may_return_undefined and not self.takes_null(function.result)

    def takes_null(self, index: int) -> bool:
        """Whether null is a value of a type."""
        part = self._shape[index]
        if isinstance(part, Union):
            return any(map(self.takes_null, part.members))
        return part in (Plain("null"), Plain("unknown"))

    def _is_optional(self, parameter: Parameter, function: Function) -> bool:
        is_last = parameter is function.parameters[-1]
        if parameter.has_default and not is_last and self.takes_null(parameter.type):
            # Skipped with `undefined`, it would get null and not its default. So scripts have to state it.
            return False
        return parameter.may_be_undefined

    def _text(self, index: int) -> str:
        return _union(self._members(index))

    def _operand(self, index: int) -> str:
        """Returns the text of a type, in parentheses if it needs them before `[]` or `?`."""
        members = self._members(index)
        text = _union(members)
        if len(members) > 1 or text.endswith("*/"):
            return f"({text})"
        return text

    def _members(self, index: int) -> list[str]:
        """Returns the text of each member of a type, taken as a union.

        A type gets a name, and is then its only member, if it had one, recurses, or is long and repeated.
        """
        is_long = len(_union(self._texts.get(index, []))) > _MAX_REPEATED_LENGTH
        if index not in self._names and (index in self._wire.names or index in self._being_written or is_long):
            self._names[index] = self._reserve(self._wire.names.get(index, "Part"))
            self._undeclared.append(index)
        if index not in self._names and index not in self._texts:
            self._being_written.add(index)
            self._texts[index] = self._write(index)
            self._being_written.remove(index)
        if index in self._names:
            return [self._names[index]]
        return self._texts[index]

    def _declare_pending(self) -> None:
        """Declares the types that have got a name, in a loop, since a long chain of them would overflow the stack."""
        while self._undeclared:
            index = self._undeclared.pop()
            declaration = f"type {self._names[index]} = {_union(self._write(index))};"
            self.declarations[self._names[index]] = documented(self._wire.docs.get((index, None), ""), declaration)

    def _reserve(self, wanted: str) -> str:
        name = type_name(wanted, self.declarations)
        self.declarations[name] = ""
        return name

    def _write(self, index: int) -> list[str]:
        match self._shape[index]:
            case Plain(kind) if index not in self._wire.verbatim:
                if comment := _STAND_IN_COMMENTS.get(self._wire.stand_ins.get(index, "")):
                    return [f"{kind} /* {comment} */"]
                return [kind]
            case LiteralType(str(value)):
                return [string_literal(value)]
            case LiteralType(value):
                return [json.dumps(value)]
            case Union() as union:
                return self._write_union(union)
            case Array([], _, int(rest), []):
                return [f"{self._operand(rest)}[]"]
            case Array() as array:
                return [self._write_tuple(array)]
            case Object() as record:
                return [self._write_object(record, index)]
            case _:
                return [self._wire.verbatim[index]]

    def _write_union(self, union: Union) -> list[str]:
        texts = list(dict.fromkeys(chain.from_iterable(map(self._members, union.members))))
        if "true" in texts and "false" in texts:
            texts[texts.index("true")] = "boolean"
            texts.remove("false")
        return sorted(texts, key=lambda text: text == "null")

    def _write_tuple(self, array: Array) -> str:
        items = [self._text(item) for item in array.head[: array.required]]
        items += [f"{self._operand(item)}?" for item in array.head[array.required :]]
        if array.rest is not None:
            items.append(f"...{self._operand(array.rest)}[]")
        items += [self._text(item) for item in array.tail]
        return f"[{', '.join(items)}]"

    def _write_object(self, record: Object, index: int) -> str:
        members = []
        for field in record.properties:
            colon = "?:" if field.optional else ":"
            doc = self._wire.docs.get((index, field.name), "")
            members.append(documented(doc, f"{member_name(field.name)}{colon} {self._text(field.type)}"))
        parts = []
        if members:
            parts.append(object_type(members))
        # Each index signature is a type of its own, because it would have to cover the properties beside it.
        for signature in record.indexes:
            text = f"[key: {self._text(signature.key)}]: {self._text(signature.type)}"
            if signature.optional:
                text += " | undefined"
            parts.append(object_type([text]))
        if not parts:
            return "{}"
        if len(parts) == 1:
            return parts[0]
        return f"({' & '.join(parts)})"


def _union(members: list[str]) -> str:
    return " | ".join(members) or "never"
