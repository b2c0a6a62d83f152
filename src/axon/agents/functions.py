"""A project's functions under all their names, with the rules that its `tool` blocks set on them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from axon.engine.catalogue import Action
from axon.lang import program as declared
from axon.tools.kinds import Keyed, ReadOnly, Repeatable, ToolKind, Unmarked
from axon.tools.tool import Tool


def bind_functions(tools: Sequence[Tool], blocks: Iterable[declared.ToolBlock]) -> Mapping[str, Action]:
    """`risk`, `once` and `timeout` hold for a function by any name. `effects` holds for its block's name alone."""
    twins: dict[object, list[Tool]] = {}
    for tool in tools:
        twins.setdefault(tool.origin or tool.name, []).append(tool)
    blocks_of: dict[str, list[declared.ToolBlock]] = {}
    for block in blocks:
        blocks_of.setdefault(block.source, []).append(block)
    actions: dict[str, Action] = {}
    for same in twins.values():
        actions |= _bind(same, [block for tool in same for block in blocks_of.get(tool.name, ())])
    return actions


def _bind(twins: Sequence[Tool], blocks: Sequence[declared.ToolBlock]) -> dict[str, Action]:
    """The actions of one function. `twins` are that function under each of its own names."""
    own_names = [tool.name for tool in twins]
    destructive = any(block.destructive for block in blocks)
    timeout = min((block.timeout for block in blocks if block.timeout is not None), default=None)
    key = next((Keyed(block.once) for block in blocks if block.once), None)
    actions = {
        tool.name: Action(
            replace(tool, kind=_under_risk(key or tool.kind, destructive)),
            names=frozenset([*own_names, *(block.name for block in blocks)]),
            destructive=destructive,
            timeout=timeout,
            function=tool.identity or min(own_names),
        )
        for tool in twins
    }
    for block in blocks:
        source = actions[block.source]
        kind = _under_risk(_kind_in_block(block, source.tool.kind), destructive)
        tool = replace(source.tool, name=block.name, kind=kind)
        actions[block.name] = replace(source, tool=tool, timeout=block.timeout or timeout)
    return actions


def _kind_in_block(block: declared.ToolBlock, own: ToolKind) -> ToolKind:
    if isinstance(own, Keyed):
        return own
    if block.read_only:
        return ReadOnly()
    if block.repeatable:
        return Repeatable()
    return own


def _under_risk(kind: ToolKind, destructive: bool) -> ToolKind:
    """What is destructive is not read-only, whatever else says so."""
    if destructive and isinstance(kind, ReadOnly):
        return Unmarked()
    return kind
