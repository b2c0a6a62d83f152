"""Refuses a value from a script that would not be the Python value that the script was given.

Some parts of a value do not survive JSON: an excluded field, what a serializer leaves out, a subclass. A script may
still read such a value. So each part at risk is noted as it goes out, and compared as it comes back.
The notes are this process's own, and the oldest are dropped.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakSet

from pydantic import Secret, SecretBytes, SecretStr, ValidationError

from axon.tools.checks import value_path
from axon.tools.python.nodes import (
    RECORDS,
    SCALARS,
    Node,
    body_of,
    fields_of,
    members_of,
    nodes_in,
    result_name,
    result_names,
    unwrapped,
)
from axon.tools.python.parts import Part, PartWalker, Steps, attribute, is_instance, is_preprocessed, key_in, leaves
from axon.tools.python.result_form import names_of
from axon.values import Json, canonical

Validate: TypeAlias = Callable[[Node, Json], object]
"""Builds the Python value for one node of a schema. Raises `ValidationError`."""

_MAX_NOTES = 100_000
_MAX_HIDDEN_LEAVES = 100  # An excluded field often refers to the record's parent, and so to all other records.

_MASKED = "is the mask of a secret, not the secret. A script cannot pass a secret on"
_CHANGED = "would arrive as another value than the one that the script was given"
_SERIALIZED = f"{_CHANGED}: its type has a serializer that no validator undoes"
_OTHER_MEMBER = f"{_CHANGED}: several members of its union have this form in JSON"
_JSON_TEXT = f"{_CHANGED}: a string is read as JSON text here, so give its `JSON.stringify`"
_RENAMED = f"{_CHANGED}: the class's own `__init__` or validator does not read this key"
_OVERWRITTEN = f"{_CHANGED}: `__post_init__` overwrites it"
_HIDDEN = "is hidden from scripts, so it would lose its value. Leave the change to a tool, or state it if you know it"
_INCOMPLETE = "holds data from a Python object that a script gets only in part, so the rest would be lost"


class _Note(NamedTuple):
    """A record that a part with a certain JSON stands for a certain Python value."""

    key: Hashable
    """Where the part belongs, and its JSON."""
    fingerprint: int | None
    """A hash of the Python value. None if values that differ have gone out under this key."""
    steps: Steps
    problem: str
    """What a script is told if the same JSON comes back as another Python value."""
    is_derived: Callable[[], bool] | None = None
    """Whether the class works the value out from its other fields, in which case a new one is right."""


class _NoteStore:
    """The latest notes on what has gone out to scripts, by key.

    It is no cache: a lost note lets a changed value pass. So notes are dropped in the order in which their values
    last went out, and reading one does not keep it longer.
    """

    def __init__(self) -> None:
        self._notes: OrderedDict[Hashable, _Note] = OrderedDict()
        self._lock = threading.Lock()
        self.incomplete: WeakSet[type] = WeakSet()
        """The classes under which an incomplete object has gone out."""

    def add(self, note: _Note) -> None:
        with self._lock:
            earlier = self._notes.pop(note.key, note)
            if earlier.fingerprint != note.fingerprint:
                note = note._replace(fingerprint=None, is_derived=None)
            self._notes[note.key] = note
            if len(self._notes) > _MAX_NOTES:
                self._notes.popitem(last=False)

    def add_if_new(self, note: _Note) -> None:
        with self._lock:
            self._notes.setdefault(note.key, note)

    def contradicts(self, note: _Note) -> bool:
        """Whether the same JSON has gone out for another Python value."""
        with self._lock:
            earlier = self._notes.get(note.key, note)
        if earlier.fingerprint == note.fingerprint:
            return False
        return not (earlier.is_derived and earlier.is_derived())


_notes = _NoteStore()


class LossDetector:
    """Notes the values of one schema as they go to scripts, and finds what they have lost when they come back."""

    def __init__(self, schema: Any, validate: Validate) -> None:
        self._schema = schema
        self._walker = PartWalker(schema)
        self._validate = validate

    @cached_property
    def _classes(self) -> list[type]:
        return [node["cls"] for node in nodes_in(self._schema) if node["type"] in ("model", "dataclass")]

    @cached_property
    def _has_parts_at_risk(self) -> bool:
        """Whether any node is at risk. If none is, a value needs no walk unless it may hold a subclass."""
        return any(self._is_at_risk(node) for node in nodes_in(self._schema))

    def note(self, value: object, plain: Json) -> None:
        """Notes that a script gets `plain` for `value`."""
        if not self._has_parts_at_risk and not any(cls.__subclasses__() for cls in self._classes):
            return
        for part in self._walker.parts(value, plain):
            notes: list[_Note] = []
            if self._has_parts_at_risk:
                notes += self._notes_on(part)
            if _is_record(part) and _is_incomplete(part):
                _notes.incomplete.add(part.node["cls"])
                notes += _notes_on_class(part)
            for note in notes:
                _notes.add(note)

    def note_recorded_result(self) -> None:
        """Notes that a script gets a value that went out in another process, whose hidden fields are not known."""
        for cls, name in self._hidden_fields:
            _notes.add_if_new(_Note((cls, name), fingerprint=None, steps=(), problem=_HIDDEN))

    @cached_property
    def _hidden_fields(self) -> list[tuple[object, str]]:
        hidden: list[tuple[object, str]] = []
        for node in nodes_in(self._schema):
            if node["type"] not in RECORDS:
                continue
            for name, field in _fields_of(node).items():
                if field.get("serialization_exclude"):
                    hidden.append((node.get("cls"), name))
        return hidden

    def complaints(self, value: object, plain: Json, name: str) -> Iterator[str]:
        """Yields each reason why `value` must not be taken for the `plain` that a script gave. It quotes no value."""
        if not self._has_parts_at_risk and not any(cls in _notes.incomplete for cls in self._classes):
            return
        for steps, leaf in leaves(value):
            if _is_mask(leaf):
                yield f"{value_path(name, steps)} {_MASKED}"
        for part in self._walker.parts(value, plain):
            notes = [*self._notes_on(part)]
            if _is_record(part) and part.node.get("cls") in _notes.incomplete:
                notes += _notes_on_class(part)
            for note in notes:
                if _notes.contradicts(note):
                    yield f"{value_path(name, note.steps)} {note.problem}"
            if classes := self._ambiguous_classes(part):
                path = value_path(name, part.steps)
                yield f"{path} could be {classes}. Those classes need a `Literal` field that differs"

    def _is_at_risk(self, node: Node) -> bool:
        """Whether a node can give a note or a complaint. A secret has a serializer, as its mask."""
        if "serialization" in node or node["type"] == "json":
            return True
        if node["type"] == "union":
            return bool(self._confusable_members(node))
        if node["type"] == "dataclass" and _unlisted_fields(node):
            return True
        if node.get("serialization_exclude") or node.get("serialization_exclude_if") or node.get("init") is False:
            return True
        names = names_of(node)
        return names is not None and names.own != names.result

    def _notes_on(self, part: Part) -> Iterator[_Note]:
        node = part.node
        if serializer := self._serializer_of(node):
            yield _Note(_key(serializer, part), _fingerprint(part.value), part.steps, _SERIALIZED)
        if node["type"] == "json" and isinstance(part.json, str):
            yield _Note(_key("json", part), _fingerprint(part.value), part.steps, _JSON_TEXT)
        if node["type"] == "union" and (members := self._confusable_members(node)):
            yield _Note(_key(members, part), hash(type(part.value)), part.steps, _OTHER_MEMBER)
        if _is_record(part):
            yield from self._notes_on_fields(part)

    def _serializer_of(self, node: Node) -> object:
        """Returns the user's own serializer for a node, or None. A set's items and a dict's keys count as a whole."""
        if node["type"] in ("set", "frozenset", "dict"):
            inner = node.get("items_schema") or node.get("keys_schema")
            if inner and (serializer := self._serializer_of(inner)):
                return serializer
        function = node.get("serialization", {}).get("function")
        if function is None or str(getattr(function, "__module__", "")).startswith("pydantic"):
            return None
        if isinstance(function, Hashable):
            return function
        return id(function)

    def _confusable_members(self, union: Node) -> frozenset[object]:
        """Returns the classes and kinds of a union's members if two of them may have the same JSON, or else none."""
        members = [unwrapped(member, self._walker.definitions) for member in members_of(union)]
        kinds = [member["type"] for member in members]
        json_kinds = [_json_kind_of(member) for member in members]
        if SCALARS.issuperset(kinds) or len(set(json_kinds)) == len(json_kinds):
            return frozenset()
        return frozenset(member.get("cls", member["type"]) for member in members)

    def _notes_on_fields(self, record: Part) -> Iterator[_Note]:
        assert isinstance(record.json, dict)
        cls = record.node.get("cls")
        fields = _fields_of(record.node)
        for name, field in fields.items():
            key = key_in(record.json, name, field)
            if key is None:
                if self._may_be_hidden(record, field):
                    hidden = _fingerprint(attribute(record.value, name), _MAX_HIDDEN_LEAVES)
                    yield _Note((cls, name), hidden, (*record.steps, name), _HIDDEN)
            elif problem := self._risk_to(record, name, field):
                place = (cls, name, _digest(record.json[key]))
                fingerprint = _fingerprint(attribute(record.value, name))
                is_derived = None
                if _is_set_by_post_init(record, field):
                    is_derived = self._derivation_test(record, name, fingerprint)
                yield _Note(place, fingerprint, (*record.steps, key), problem, is_derived=is_derived)
        for name in _unlisted_fields(record.node):
            fingerprint = _fingerprint(attribute(record.value, name), _MAX_HIDDEN_LEAVES)
            yield _Note((cls, name, _digest(record.json)), fingerprint, record.steps, _INCOMPLETE)

    def _may_be_hidden(self, record: Part, field: Node) -> bool:
        if field.get("serialization_exclude") or field.get("serialization_exclude_if"):
            return True
        # A model's serializer may drop a field. With a validator that runs first, it may just have moved it.
        return bool(self._serializer_of(record.node)) and not is_preprocessed(record)

    def _risk_to(self, record: Part, name: str, field: Node) -> str | None:
        """Returns the problem that may change a field which a script does get, or None."""
        if _is_set_by_post_init(record, field):
            return _OVERWRITTEN
        if self._serializer_of(record.node):
            return _SERIALIZED
        names = names_of(field)
        if names and names.own != result_name(name, field) and is_preprocessed(record):
            return _RENAMED
        return None

    def _derivation_test(self, record: Part, name: str, fingerprint: int) -> Callable[[], bool]:
        """Returns a test of whether the class works a field out from its other fields.

        The test is put off until it is needed, since it runs the user's `__post_init__` once more.
        """
        # The test outlives the call, so it must not hold the record's Python value.
        node = record.node
        plain = record.json

        def is_derived() -> bool:
            try:
                return _fingerprint(attribute(self._validate(node, plain), name)) == fingerprint
            except ValidationError:
                return False

        return is_derived

    def _ambiguous_classes(self, part: Part) -> str:
        """Names the chosen class of a union and another one that has the same JSON, if there is one."""
        if part.node["type"] != "union" or not isinstance(part.json, dict):
            return ""
        chosen = type(part.value)
        members = [(member, unwrapped(member, self._walker.definitions)) for member in members_of(part.node)]
        for member, record in members:
            if record["type"] not in RECORDS or not (body := body_of(record)):
                continue
            if result_names(body) != part.json.keys() or chosen is dict or record.get("cls") is chosen:
                continue
            with suppress(ValidationError):
                other = type(self._validate(member, part.json))
                if other is not chosen:
                    return f"{chosen.__name__} or {other.__name__}"
        return ""


def _is_mask(value: object) -> bool:
    if not isinstance(value, SecretStr | SecretBytes | Secret):
        return False
    return bool(str(value)) and value.get_secret_value() == str(value)


def _is_record(part: Part) -> bool:
    return part.node["type"] in RECORDS and isinstance(part.json, dict) and is_instance(part.value, part.node)


def _is_set_by_post_init(record: Part, field: Node) -> bool:
    return field.get("init") is False and bool(record.node.get("post_init"))


def _fields_of(record: Node) -> Mapping[str, Node]:
    body = body_of(record)
    if body is None:
        return {}
    return fields_of(body)


def _unlisted_fields(record: Node) -> list[str]:
    """Returns a dataclass's `init=False` fields that have no default. pydantic neither writes nor reads them."""
    if record["type"] != "dataclass":
        return []
    listed = _fields_of(record)
    return [name for name in record["fields"] if name not in listed]


def _is_subclass(record: Part) -> bool:
    if record.node["type"] == "typed-dict" or type(record.value) is record.node["cls"]:
        return False
    # `Page(...)` is how one writes a `Page[int]`.
    actual = getattr(record.value, "__pydantic_generic_metadata__", {}).get("origin") or type(record.value)
    return actual not in (record.node["cls"], record.node.get("generic_origin"))


def _is_incomplete(record: Part) -> bool:
    """Whether an object has a class or a field that no JSON can bring back."""
    if _is_subclass(record):
        return True
    if record.node.get("post_init"):
        return False
    return any(hasattr(record.value, name) for name in _unlisted_fields(record.node))


def _notes_on_class(record: Part) -> Iterator[_Note]:
    """Yields a note on an object, and one on each of its distinctive values, since a script may change some."""
    assert isinstance(record.json, dict)
    cls = record.node.get("cls")
    fingerprint = hash((type(record.value), _is_incomplete(record)))
    yield _Note((cls, _digest(record.json)), fingerprint, record.steps, _INCOMPLETE)
    for name, field in _fields_of(record.node).items():
        key = key_in(record.json, name, field)
        if key and _is_distinctive(record.json[key], field["schema"]):
            yield _Note(("class", cls, name, _digest(record.json[key])), fingerprint, record.steps, _INCOMPLETE)


def _is_distinctive(plain: Json, node: Node) -> bool:
    """Whether a field's value is unlikely to turn up in an unrelated object."""
    if not plain or plain is True or plain == node.get("default"):
        return False
    return unwrapped(node, {})["type"] not in ("literal", "enum")


def _json_kind_of(node: Node) -> str:
    """Returns the kind of JSON that a node is written as."""
    if node["type"] in RECORDS or "values_schema" in node:
        return "object"
    if node["type"] == "named-tuple" or "items_schema" in node:
        return "array"
    if node["type"] in ("int", "float") or node.get("sub_type") in ("int", "float"):
        return "number"
    if node["type"] in ("bool", "none"):
        return str(node["type"])
    return "string"


def _key(place: object, part: Part) -> Hashable:
    return place, part.field, _digest(part.json)


def _digest(plain: Json) -> int:
    if isinstance(plain, dict | list):
        return hash(canonical(plain))
    return hash(_comparable(plain))


def _fingerprint(value: object, max_leaves: int | None = None) -> int:
    """Returns a hash that is equal for equal values, whatever the order of their keys.

    A note holds this and not the value, which may change.
    """
    return sum(hash((steps, _comparable(leaf))) for steps, leaf in islice(leaves(value), max_leaves))


def _comparable(leaf: object) -> Hashable:
    if isinstance(leaf, int | float):
        return "number", str(Decimal(leaf))  # Python gives -1 and -2 one hash.
    if isinstance(leaf, Hashable):
        return "value", leaf
    return "text", repr(leaf)
