"""A program that the compiler has loaded, and the questions that it answers about errors and types."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from enum import IntFlag
from typing import Any, NamedTuple

from axon.typescript.connection import CompilerConnection, failure

HIDDEN_PREFIXES = ("__@", "__#")
"""How the compiler's names for symbol keys and for private fields begin."""

_METHOD_SYMBOL = 1 << 13
_OPTIONAL_SYMBOL = 1 << 24
_THROUGH_ITS_ALIAS = 1 << 23
_IN_FULL = 1
_OPTIONAL_ELEMENT = 2
_REST_ELEMENT = 4


class Flag(IntFlag):
    """The values of the compiler's TypeFlags that we look at."""

    ANY = 1
    UNKNOWN = 2
    UNDEFINED = 4 | 16
    NULL = 8
    STRING = 32
    NUMBER = 64
    BIGINT = 128
    BOOLEAN = 256
    NUMBER_LITERAL = 2048
    LITERAL = 1024 | NUMBER_LITERAL | 8192
    NON_PRIMITIVE = 1 << 17
    NEVER = 1 << 18
    TYPE_PARAMETER = 1 << 19
    OBJECT = 1 << 20
    TEMPLATE = 1 << 22
    STRING_MAPPING = 1 << 23
    UNION = 1 << 27
    INTERSECTION = 1 << 28


@dataclass(frozen=True)
class CompilerDiagnostic:
    """An error in the compiler's own words and with its own `code`."""

    file: str
    position: int
    line: int
    code: int
    text: str
    """The message, followed by the chain of reasons for it."""


@dataclass(frozen=True)
class Type:
    """A type that the compiler holds. Its `id` means something only in the program that it came from."""

    id: int
    flags: int
    value: str | float | bool | None = None
    """A literal type's value."""
    texts: tuple[str, ...] = ()
    """A template literal's fixed parts."""
    is_tuple: bool = False


class PropertySignature(NamedTuple):
    """One property of an object type: `name?: type`."""

    name: str
    type: Type
    optional: bool


class IndexSignature(NamedTuple):
    """One index signature of an object type: `[_: key]: type`."""

    key: Type
    type: Type


class TupleElement(NamedTuple):
    """One element of a tuple type. It `repeats` if it is written `...type[]`."""

    type: Type
    optional: bool
    repeats: bool


@dataclass(frozen=True)
class Members:
    """What an object type holds."""

    properties: tuple[PropertySignature, ...]
    """An array's own are left out."""
    indexes: tuple[IndexSignature, ...]
    is_array: bool
    is_callable: bool
    has_methods: bool

    @property
    def item(self) -> Type:
        """The type of an array's items."""
        return next(index.type for index in self.indexes if index.key.flags & Flag.NUMBER)


@dataclass(frozen=True)
class CompilerProgram:
    """Files that the compiler has loaded together. It never changes."""

    connection: CompilerConnection = field(repr=False)
    snapshot: int
    project: int
    _errors: dict[str, tuple[CompilerDiagnostic, ...]] = field(default_factory=dict, repr=False, compare=False)
    """The type errors that came with the program, by file, until they are asked for."""

    async def request(self, method: str, **params: object) -> Any:
        """Calls one method of the compiler's API on this program."""
        return await self.connection.request(method, {"snapshot": self.snapshot, "project": self.project, **params})

    async def batch(self, *calls: tuple[str, Mapping[str, object]]) -> list[Any]:
        """Calls several methods in one round trip, and returns their results in order."""
        own = {"snapshot": self.snapshot, "project": self.project}
        requests = [{"method": method, "params": {**own, **params}} for method, params in calls]
        reply = await self.connection.request("batchRequests", {"requests": requests})
        for response in reply["responses"]:
            if response.get("error"):
                raise failure(response["error"])
        return [response.get("result") for response in reply["responses"]]

    def release(self) -> None:
        """Lets the compiler free the program."""
        self.connection.defer("release", {"snapshot": self.snapshot})

    @asynccontextmanager
    async def revised(self, file: str, text: str) -> AsyncIterator["CompilerProgram"]:
        """Gives this program with one file's text replaced. The other files are not read again."""
        changes = {
            "fileSystem": {"kind": "layer", "files": {file: text}},
            "fileNotifications": {"changed": [file]},
            "ensurePrograms": True,
        }
        requests = [{"method": "updateSnapshot", "params": {"snapshot": self.snapshot, "changes": changes}}]
        # With no other job under way, a guess at the new snapshot's number saves a round trip.
        guess = self.connection.next_snapshot
        if self.connection.is_idle:
            params = {"snapshot": guess, "project": self.project, "files": [file]}
            requests.append({"method": "getSemanticDiagnostics", "params": params})
        reply = await self.connection.request("batchRequests", {"requests": requests})
        update, *checks = reply["responses"]
        if update.get("error"):
            raise failure(update["error"])
        snapshot = update["result"]["snapshot"]
        self.connection.note_snapshot(snapshot)

        errors = {}
        if checks and snapshot == guess and not checks[0].get("error"):
            errors[file] = as_diagnostics(checks[0].get("result"))
        program = CompilerProgram(self.connection, snapshot, self.project, errors)
        try:
            yield program
        finally:
            program.release()

    async def diagnostics(self, *files: str) -> tuple[CompilerDiagnostic, ...]:
        """Returns the files' syntax errors, or their type errors if there are none."""
        syntax, types = await self.batch(
            ("getSyntacticDiagnostics", {"files": files}), ("getSemanticDiagnostics", {"files": files})
        )
        return as_diagnostics(syntax or types)

    async def type_errors(self, file: str) -> tuple[CompilerDiagnostic, ...]:
        """Returns the type errors of a file that is known to parse."""
        if file in self._errors:
            return self._errors.pop(file)
        return as_diagnostics(await self.request("getSemanticDiagnostics", files=[file]))

    async def type_at(self, file: str, position: int) -> Type:
        """Returns the type of the token at `position`."""
        return as_type(await self.request("getTypeAtPosition", file=file, position=position))

    async def spell(self, type: Type) -> str:
        """Returns the type as the compiler would write it."""
        return str(await self.request("typeToString", type=type.id, flags=_THROUGH_ITS_ALIAS))

    async def spell_at(self, file: str, positions: Sequence[int]) -> list[str]:
        """Returns the type of the token at each position, written in full and with the names of its aliases."""
        types = await self.batch(*(("getTypeAtPosition", {"file": file, "position": at}) for at in positions))
        return await self.batch(*(("typeToString", {"type": type["id"], "flags": _IN_FULL}) for type in types))

    async def parts(self, type: Type) -> list[Type]:
        """Returns the members of a union or an intersection, or the holes of a template literal."""
        return [as_type(part) for part in await self.request("getTypesOfType", objectId=type.id)]

    async def reduced(self, type: Type) -> Type:
        """Returns the type simplified, which is `never` for an intersection that contradicts itself."""
        return as_type(await self.request("getReducedType", objectId=type.id))

    async def mapping(self, type: Type) -> tuple[str, Type]:
        """Returns the name and the argument of a type such as `Uppercase<string>`."""
        own = {"objectId": type.id}
        symbol, target = await self.batch(("getSymbolOfType", own), ("getTargetOfType", own))
        return symbol["name"], as_type(target)

    async def elements(self, type: Type) -> list[TupleElement]:
        """Returns the elements of a tuple type."""
        types, target = await self.batch(
            ("getTypeArguments", {"type": type.id}), ("getTargetOfType", {"objectId": type.id})
        )
        return [
            TupleElement(as_type(element), optional=flags == _OPTIONAL_ELEMENT, repeats=flags == _REST_ELEMENT)
            for element, flags in zip(types or (), target.get("elementFlags", ()), strict=False)
        ]

    async def members(self, type: Type) -> Members:
        """Returns what an object type holds."""
        own = {"type": type.id}
        is_array, indexes, calls, constructors = await self.batch(
            ("isArrayLikeType", own),
            ("getIndexInfosOfType", own),
            ("getSignaturesOfType", {**own, "kind": 0}),
            ("getSignaturesOfType", {**own, "kind": 1}),
        )
        symbols: Sequence[Mapping[str, Any]] = ()
        if not is_array:
            symbols = await self.request("getPropertiesOfType", **own) or ()
        return Members(
            properties=await self._properties(symbols),
            indexes=tuple(IndexSignature(as_type(one["keyType"]), as_type(one["valueType"])) for one in indexes or ()),
            is_array=is_array,
            is_callable=bool(calls or constructors),
            has_methods=any(symbol["flags"] & _METHOD_SYMBOL for symbol in symbols),
        )

    async def _properties(self, symbols: Sequence[Mapping[str, Any]]) -> tuple[PropertySignature, ...]:
        if not symbols:
            return ()
        types = await self.request("getTypesOfSymbols", symbols=[symbol["reference"] for symbol in symbols])
        return tuple(
            PropertySignature(_unescaped(symbol["name"]), as_type(type), bool(symbol["flags"] & _OPTIONAL_SYMBOL))
            for symbol, type in zip(symbols, types, strict=True)
            if not symbol["name"].startswith(HIDDEN_PREFIXES)
        )


def as_type(reply: Mapping[str, Any]) -> Type:
    """Reads a type from the compiler's JSON."""
    return Type(
        id=reply["id"],
        flags=reply["flags"],
        value=reply.get("value"),
        texts=tuple(reply.get("texts", ())),
        is_tuple=reply.get("isTupleType", False),
    )


def as_diagnostics(replies: Sequence[Mapping[str, Any]] | None) -> tuple[CompilerDiagnostic, ...]:
    """Reads diagnostics from the compiler's JSON."""
    return tuple(
        CompilerDiagnostic(
            file=reply.get("fileName", ""),
            position=reply["pos"],
            line=reply.get("startPosition", {"line": 0})["line"] + 1,
            code=reply["code"],
            text=" ".join(_message_chain(reply)),
        )
        for reply in replies or ()
    )


def _message_chain(reply: Mapping[str, Any]) -> Iterator[str]:
    yield reply["text"]
    for reason in reply.get("messageChain", ()):
        yield from _message_chain(reason)


def _unescaped(name: str) -> str:
    """The compiler puts one more `_` before a name that starts with two."""
    if name.startswith("___"):
        return name[1:]
    return name
