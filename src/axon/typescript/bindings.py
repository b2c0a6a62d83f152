"""Which names a script declares, and where each one holds."""

from weakref import WeakKeyDictionary

from axon.typescript.tree import Kind, Node, Tree, outermost

TYPES = frozenset({Kind.INTERFACE, Kind.TYPE_ALIAS})
_VARIABLES = frozenset({Kind.VARIABLE, Kind.BINDING_ELEMENT, Kind.PARAMETER})
_DECLARATIONS = TYPES | _VARIABLES | {Kind.FUNCTION, Kind.CLASS, Kind.ENUM, Kind.NAMESPACE}
_OWNERS = _DECLARATIONS - {Kind.BINDING_ELEMENT}
_FUNCTIONS = frozenset(
    {
        *(Kind.FUNCTION, Kind.FUNCTION_EXPRESSION, Kind.ARROW_FUNCTION, Kind.NAMESPACE, Kind.SOURCE_FILE),
        *(Kind.METHOD, Kind.CONSTRUCTOR, Kind.GETTER, Kind.SETTER, Kind.STATIC_BLOCK),
    }
)
_BLOCKS = _FUNCTIONS | {Kind.BLOCK, Kind.CASE_BLOCK, Kind.CATCH, Kind.FOR, Kind.FOR_IN, Kind.FOR_OF}

_declared: WeakKeyDictionary[Tree, list[Node]] = WeakKeyDictionary()  # A check asks several times.


def bindings(tree: Tree) -> list[Node]:
    """The identifier of every declaration, however deep."""
    return [name for node in tree.find(*_DECLARATIONS) if (name := node.get("name")) and name.name]


def declared(tree: Tree) -> list[Node]:
    """The identifiers of the declarations at the top level."""
    if tree not in _declared:
        _declared[tree] = [name for name in bindings(tree) if reach(name).kind == Kind.SOURCE_FILE]
    return _declared[tree]


def declaration(name: Node) -> Node:
    return name.nearest(_OWNERS)


def is_value(name: Node) -> bool:
    return declaration(name).kind not in TYPES


def is_constant(name: Node) -> bool:
    """Whether later code can neither assign it nor, as with `const found = []`, settle its type."""
    owner = declaration(name)
    if owner.kind != Kind.VARIABLE:
        return True
    value = owner.get("initializer")
    evolves = value and value.kind == Kind.ARRAY_LITERAL and not value.children[0].children and not owner.get("type")
    return next(owner.ancestors()).is_const and not evolves


def reach(name: Node) -> Node:
    """The node throughout which a declared name holds."""
    owner = declaration(name)
    parent = next(owner.ancestors())
    if owner.kind == Kind.PARAMETER:
        return parent
    return owner.nearest(_FUNCTIONS if parent.is_var else _BLOCKS)


def uses(tree: Tree, name: str, *, top_level: bool) -> list[Node]:
    """The identifiers spelled `name` that no inner declaration hides.

    Unless `top_level`, a declaration at the top hides them too: what is left means something outside the script.
    """
    found = [node for node in tree.nodes if node.name == name]
    hidden = {reach(one) for one in found if _is_binding(one) and is_value(one)}
    if top_level:
        hidden.discard(tree.nodes[0])
    return [node for node in outermost([*hidden, *found]) if node not in hidden]


def _is_binding(name: Node) -> bool:
    return name.parent is not None and name.parent.kind in _DECLARATIONS and name.parent.get("name") is name
