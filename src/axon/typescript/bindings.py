"""Which names a script declares, and where each one holds."""

from weakref import WeakKeyDictionary

from axon.typescript.tree import Kind, SyntaxNode, SyntaxTree, outermost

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

_declared: WeakKeyDictionary[SyntaxTree, list[SyntaxNode]] = WeakKeyDictionary()  # A check asks several times.


def bindings(tree: SyntaxTree) -> list[SyntaxNode]:
    """Returns the identifier of every declaration, however deep."""
    return [name for node in tree.find(*_DECLARATIONS) if (name := node.get("name")) and name.name]


def declared(tree: SyntaxTree) -> list[SyntaxNode]:
    """Returns the identifiers of the declarations at the top level."""
    if tree not in _declared:
        _declared[tree] = [name for name in bindings(tree) if reach(name).kind == Kind.SOURCE_FILE]
    return _declared[tree]


def declaration(name: SyntaxNode) -> SyntaxNode:
    """Returns the declaration that binds `name`. For a name in a pattern, that is the whole variable or parameter."""
    return name.nearest(_OWNERS)


def is_value(name: SyntaxNode) -> bool:
    """Returns whether a declared name exists at run time, unlike an interface or a type alias."""
    return declaration(name).kind not in TYPES


def is_constant(name: SyntaxNode) -> bool:
    """Returns whether later code can neither assign the name nor, as with `const found = []`, settle its type."""
    owner = declaration(name)
    if owner.kind != Kind.VARIABLE:
        return True
    value = owner.get("initializer")
    is_empty_array = value and value.kind == Kind.ARRAY_LITERAL and not value.children[0].children
    if is_empty_array and not owner.get("type"):
        return False
    return next(owner.ancestors()).is_const


def reach(name: SyntaxNode) -> SyntaxNode:
    """Returns the node throughout which a declared name holds."""
    owner = declaration(name)
    parent = next(owner.ancestors())
    if owner.kind == Kind.PARAMETER:
        return parent
    if parent.is_var:
        return owner.nearest(_FUNCTIONS)
    return owner.nearest(_BLOCKS)


def is_in_function(node: SyntaxNode) -> bool:
    """Returns whether a node lies in a function, and so may run at any time."""
    return node.nearest(_FUNCTIONS).kind != Kind.SOURCE_FILE


def uses(tree: SyntaxTree, name: str, *, top_level: bool) -> list[SyntaxNode]:
    """Returns the identifiers spelled `name` that no inner declaration hides.

    Unless `top_level`, a declaration at the top hides them too: what is left means something outside the script.
    """
    found = [node for node in tree.nodes if node.name == name]
    hidden = {reach(one) for one in found if _is_binding(one) and is_value(one)}
    if top_level:
        hidden.discard(tree.nodes[0])
    return [node for node in outermost([*hidden, *found]) if node not in hidden]


def _is_binding(name: SyntaxNode) -> bool:
    return name.parent is not None and name.parent.kind in _DECLARATIONS and name.parent.get("name") is name
