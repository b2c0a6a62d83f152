"""The type assertions in a script, and the ways in which each could be written without one."""

from collections.abc import Iterator
from dataclasses import dataclass

from axon.typescript.edits import Edit, insert
from axon.typescript.probes import is_data
from axon.typescript.tree import ACCESSES, Kind, SyntaxNode, SyntaxTree, without_parentheses

_ASSERTIONS = (Kind.AS, Kind.TYPE_ASSERTION, Kind.SATISFIES)
_NEED_NO_PARENTHESES = (Kind.IDENTIFIER, Kind.CALL, Kind.PARENTHESES, *ACCESSES)
_FRESH_VALUES = (Kind.OBJECT_LITERAL, Kind.ARRAY_LITERAL, Kind.NEW, Kind.STRING, Kind.NULL)
_CHANGING_METHODS = frozenset({"push", "unshift", "pop", "shift", "splice", "fill"})


@dataclass(frozen=True)
class Assertion:
    """An `x as T`, `<T>x` or `x satisfies T`. A series such as `x as unknown as T` is one assertion."""

    node: SyntaxNode
    value: SyntaxNode
    type: SyntaxNode

    @property
    def name(self) -> str:
        """What a message calls it."""
        type = " ".join(self.type.text.split())
        if len(type) > 80:
            type = "…"
        if self.node.kind == Kind.SATISFIES:
            return f"`satisfies {type}`"
        if self.node.kind == Kind.AS:
            return f"The type assertion `as {type}`"
        return f"The type assertion `<{type}>`"


@dataclass(frozen=True)
class Rewrite:
    """One way to do without an assertion. Only the compiler can say whether it works."""

    edits: list[Edit]
    proof: list[Edit] | None = None
    """What must compile in place of `edits`, if those would compile even where they cannot run."""


def assertions_in(tree: SyntaxTree) -> list[Assertion]:
    """Returns each assertion but `as const`, outer ones first."""
    found = []
    in_a_series = set()
    for node in tree.find(*_ASSERTIONS):
        if node in in_a_series or not _is_refused(node):
            continue
        value, type = _parts(node)
        while _is_refused(inner := without_parentheses(value)):
            in_a_series.add(inner)
            value, _ = _parts(inner)
        found.append(Assertion(node, value, type))
    return found


def removal(assertion: Assertion) -> Rewrite:
    """Returns the rewrite that leaves only the value."""
    return Rewrite(_around(assertion, "", "", is_operand=assertion.value.kind in _NEED_NO_PARENTHESES))


def rewrites(assertion: Assertion) -> Iterator[Rewrite]:
    """Yields the ways to do without an assertion, the most fitting first."""
    callee = assertion.value.get("callee")
    if callee and callee.text == "JSON.parse":  # Its `any` would pass for every type, unchecked.
        yield from _parsed(assertion)
    yield removal(assertion)
    yield from _as_type_argument(assertion)
    if assertion.value.kind in _FRESH_VALUES:
        yield from _as_annotation(assertion)
        yield from _parsed(assertion)
    else:
        yield _not_null(assertion)
        yield from _parsed(assertion)
        yield from _as_annotation(assertion)
    yield from _as_error(assertion)
    if _access_of(assertion):
        yield Rewrite(_around(assertion, "Object(", ")"))


def _as_type_argument(assertion: Assertion) -> Iterator[Rewrite]:
    """`reduce(…, {} as T)` as `reduce<T>(…, {})`."""
    call = next(assertion.node.ancestors())
    callee = call.get("callee")
    method = callee and callee.get("name")
    if method and method.name in ("reduce", "reduceRight") and not call.get("type_arguments"):
        yield Rewrite([insert(method.end, f"<{assertion.type.text}>"), *removal(assertion).edits])


def _as_annotation(assertion: Assertion) -> Iterator[Rewrite]:
    """`const x = value as T` as `const x: T = value`."""
    variable = next(assertion.node.ancestors())
    if variable.kind == Kind.VARIABLE and not variable.get("type"):
        yield Rewrite([insert(variable.children[0].end, f": {assertion.type.text}"), *removal(assertion).edits])


def _not_null(assertion: Assertion) -> Rewrite:
    """`map.get(key) as T` as `map.get(key)!`."""
    if assertion.value.kind in _NEED_NO_PARENTHESES:
        return Rewrite(_around(assertion, "", "!"))
    return Rewrite(_around(assertion, "(", ")!"))


def _parsed(assertion: Assertion) -> Iterator[Rewrite]:
    """`value as T` as `parse<T>(value)`."""
    if _is_changed(assertion):  # `parse` gives a copy, so the change would be lost.
        return
    if _is_caught(assertion.value):  # An error is no JSON.
        return
    type = assertion.type.text
    name = next(assertion.node.ancestors()).get("name")
    if type in ("any", "unknown") and name and name.name == "result":
        type = "Output"
    if type.startswith("Promise<") and type.endswith(">"):
        yield Rewrite(_around(assertion, "", f".then((value) => parse{type.removeprefix('Promise')}(value))"))
    elif is_data(assertion.value):  # If it lacks the type, `parse` is sure to throw.
        proof = _around(assertion, f"parse<{type}>(", f" satisfies {type})")
        yield Rewrite(_around(assertion, f"parse<{type}>(", ")"), proof)
    else:
        yield Rewrite(_around(assertion, f"parse<{type}>(", ")"))


def _as_error(assertion: Assertion) -> Iterator[Rewrite]:
    """`caught as Error` as a test of its class."""
    name = assertion.value.name
    if name and assertion.type.text == "Error":
        yield Rewrite(_around(assertion, "(", f" instanceof Error ? {name} : new Error(String({name})))"))


def _around(assertion: Assertion, before: str, after: str, *, is_operand: bool = True) -> list[Edit]:
    """The edits that put the value between two texts. If that `is_operand`, `(…).name` loses its parentheses."""
    whole = assertion.node
    if is_operand and _access_of(assertion):
        whole = next(whole.ancestors())
    value = assertion.value
    edits = [Edit(whole.start, value.start, before), Edit(value.end, whole.end, after)]
    return [edit for edit in edits if edit.text or edit.start < edit.end]


def _access_of(assertion: Assertion) -> SyntaxNode | None:
    """The `(x as T).name` or `(x as T)[key]` that the assertion starts."""
    parentheses = next(assertion.node.ancestors())
    access = parentheses.parent
    if parentheses.kind == Kind.PARENTHESES and access and access.kind in ACCESSES:
        return access if access.children[0] is parentheses else None
    return None


def _is_changed(assertion: Assertion) -> bool:
    """Whether the script changes the value through the assertion, as in `(x as T).name = …`."""
    target = _access_of(assertion)
    if target is None:
        return False
    while (parent := next(target.ancestors())).kind in ACCESSES and parent.children[0] is target:
        target = parent
    if parent.get("callee") is target:
        return target.children[-1].name in _CHANGING_METHODS
    return target.is_assigned


def _is_caught(value: SyntaxNode) -> bool:
    """Whether it is the variable of a `catch` around it."""
    variables = (node.children[0].get("name") for node in value.ancestors() if node.kind == Kind.CATCH)
    return any(variable and variable.text == value.name for variable in variables)


def _is_refused(node: SyntaxNode) -> bool:
    return node.kind in _ASSERTIONS and _parts(node)[1].text != "const"


def _parts(node: SyntaxNode) -> tuple[SyntaxNode, SyntaxNode]:
    """An assertion's value and its type."""
    first, second = node.children
    if node.kind == Kind.TYPE_ASSERTION:
        return second, first
    return first, second
