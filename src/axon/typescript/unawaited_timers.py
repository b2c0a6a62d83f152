"""The rule against a tool call that waits for a timer while the script does not wait for the call.

A timer that is pending when a script ends never fires, so the script would answer without having made that call.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set

from axon.typescript.bindings import bindings, uses
from axon.typescript.rules import Fault
from axon.typescript.tree import Kind, SyntaxNode, SyntaxTree, outermost

_SCHEDULERS = frozenset({"setTimeout", "setInterval"})
_TIMERS = _SCHEDULERS | {"sleep"}
_PROMISE_METHODS = frozenset({"then", "catch", "finally"})
_FUNCTIONS = frozenset({Kind.FUNCTION, Kind.FUNCTION_EXPRESSION, Kind.ARROW_FUNCTION})

_IN_A_CALLBACK = (
    "A timer's callback may not call a tool, as the script may end before the timer fires. "
    "Write `await sleep(ms)` and then the call."
)
_NOT_AWAITED = (
    "Nothing awaits this, so the script may end during its wait and never call the tool. "
    "Put `await` before it. In place of `forEach`, write a `for` loop."
)


def unawaited_timers(tree: SyntaxTree, tools: Sequence[str]) -> Iterator[Fault]:
    """Yields a fault for each place that delays a call of one of these tools and does not await it."""
    if _TIMERS.isdisjoint(tree.identifiers):
        return
    namespaces = {tool.partition(".")[0] for tool in tools}
    timers = (_TIMERS & tree.identifiers) - namespaces
    functions = _named_functions(tree)
    calling = _leading_to(tree, namespaces & tree.identifiers, functions)
    waiting = _leading_to(tree, timers, functions)
    awaiting = _around(tree.find(Kind.AWAIT))
    async_names = {name for name, function in functions if function in awaiting}

    for name in sorted(timers & _SCHEDULERS):
        for callee in uses(tree, name, top_level=False):
            call = next(callee.ancestors())
            if _first_argument(call) in calling and not _is_in_kept_promise(call):
                yield Fault(call.start, _IN_A_CALLBACK)

    expressions = (statement.children[0] for statement in tree.find(Kind.EXPRESSION_STATEMENT))
    delayed = (one for one in expressions if one in calling and one in waiting)
    dropped = (one for one in delayed if _drops_promise(one, awaiting, async_names))
    for expression in outermost(dropped):
        if not _is_in_kept_promise(expression):
            yield Fault(expression.start, _NOT_AWAITED)


def _named_functions(tree: SyntaxTree) -> list[tuple[str, SyntaxNode]]:
    """The functions that the script declares or gives to a variable, each with its name."""
    functions = []
    for name in bindings(tree):
        owner = next(name.ancestors())
        value = owner.get("initializer") or owner
        if value.kind in _FUNCTIONS:
            functions.append((name.name, value))
    return functions


def _leading_to(tree: SyntaxTree, globals: Set[str], functions: list[tuple[str, SyntaxNode]]) -> set[SyntaxNode]:
    """The nodes that name one of these globals, or a function of the script that leads to one."""
    name_of = {function: name for name, function in functions}
    mentions = defaultdict(list)
    for node in tree.find(Kind.IDENTIFIER):
        mentions[node.name].append(node)

    found: set[SyntaxNode] = set()
    queue = [use for name in globals for use in uses(tree, name, top_level=False)]
    for node in queue:
        if node in found or _is_property_name(node):
            continue
        found.add(node)
        if node.parent:
            queue.append(node.parent)
        if node in name_of:
            queue += mentions.pop(name_of[node], [])
    return found


def _around(nodes: list[SyntaxNode]) -> set[SyntaxNode]:
    """The nodes that contain one of these."""
    found: set[SyntaxNode] = set()
    for node in nodes:
        for ancestor in node.ancestors():
            if ancestor in found:
                break
            found.add(ancestor)
    return found


def _is_property_name(node: SyntaxNode) -> bool:
    parent = node.parent
    if parent is None or not node.name:
        return False
    if parent.kind == Kind.PROPERTY_ASSIGNMENT:
        return parent.children[0] is node
    return parent.kind == Kind.PROPERTY_ACCESS and parent.get("name") is node


def _first_argument(call: SyntaxNode) -> SyntaxNode | None:
    arguments = call.get("arguments")
    if arguments and arguments.children:
        return arguments.children[0]
    return None


def _drops_promise(expression: SyntaxNode, awaiting: Set[SyntaxNode], async_names: Set[str]) -> bool:
    """Whether a statement that is this expression starts asynchronous work, and keeps no promise of it."""
    callee = expression.get("callee")
    if callee is None:
        return False
    method = callee.get("name")
    if method and method.name in _PROMISE_METHODS:
        return True
    started = callee
    if method and method.name == "forEach":
        started = _first_argument(expression) or callee
    elif method:
        return False
    return started in awaiting or started.name in async_names


def _is_in_kept_promise(node: SyntaxNode) -> bool:
    """Whether it stands in a `new Promise(…)` that is no statement of its own, and so can be awaited."""
    for around in node.ancestors():
        if around.kind == Kind.NEW and around.children[0].name == "Promise":
            return next(around.ancestors()).kind != Kind.EXPRESSION_STATEMENT
    return False
