"""The actions that the gate is given: for a project's functions, and for what an agent or a flow calls as a child."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias

from axon.engine.catalogue import Action, Child, RuleFunction, child_action
from axon.engine.output import declares
from axon.lang import program as declared
from axon.lang.types import typescript
from axon.tools.kinds import Keyed, ReadOnly, Repeatable, ToolKind, Unmarked
from axon.tools.names import needed, parameter_name
from axon.tools.tool import LoadedTool

if TYPE_CHECKING:
    from axon.agents.registry import Runnable

# Functions


RuleFunctions: TypeAlias = Mapping[str, Callable[..., object]]


def bind_functions(
    tools: Sequence[LoadedTool], blocks: Iterable[declared.ToolBlock], rule_functions: RuleFunctions
) -> Mapping[str, Action]:
    """The action for each name of each function: its own names, and those that `tool` blocks give it.

    A block's `effects` and `free` hold for its own name alone. All its other fields hold for the function by any name.
    """
    by_function: dict[object, list[LoadedTool]] = {}
    for tool in tools:
        by_function.setdefault(tool.origin or tool.name, []).append(tool)
    blocks_of: dict[str, list[declared.ToolBlock]] = {}
    for block in blocks:
        blocks_of.setdefault(block.source, []).append(block)
    actions: dict[str, Action] = {}
    for aliases in by_function.values():
        its_blocks = [block for tool in aliases for block in blocks_of.get(tool.name, ())]
        actions |= _bind_function(aliases, its_blocks, rule_functions)
    return actions


def _bind_function(
    aliases: Sequence[LoadedTool], blocks: Sequence[declared.ToolBlock], rule_functions: RuleFunctions
) -> dict[str, Action]:
    """The actions of one function. `aliases` are that function under each of its own names."""
    own_names = [tool.name for tool in aliases]
    destructive = any(block.destructive for block in blocks)
    timeout = min((block.timeout for block in blocks if block.timeout is not None), default=None)
    key = next((Keyed(block.once) for block in blocks if block.once), None)
    untrusted = any(block.trust for block in blocks) or any(tool.untrusted for tool in aliases)
    actions = {
        tool.name: Action(
            replace(tool, kind=_under_risk(key or tool.kind, destructive), untrusted=untrusted),
            names=frozenset([*own_names, *(block.name for block in blocks)]),
            destructive=destructive,
            rules=tuple(_bound_rule(block.approve_when, rule_functions) for block in blocks if block.approve_when),
            expires=min((block.expires for block in blocks if block.expires), default=None),
            timeout=timeout,
            function=_identity(tool, aliases),
        )
        for tool in aliases
    }
    for block in blocks:
        source = actions[block.source]
        kind = _under_risk(_kind_in_block(block, source.tool.kind), destructive)
        tool = replace(source.tool, name=block.name, kind=kind)
        actions[block.name] = replace(source, tool=tool, timeout=block.timeout or timeout, free=block.free)
    return actions


def _identity(tool: LoadedTool, aliases: Sequence[LoadedTool]) -> str:
    """The name that a function's keys are stored under. One that is in a tool file keeps the name that it has there."""
    in_files = [alias for alias in aliases if "." in alias.name]
    if in_files and "." not in tool.name:
        tool = in_files[0]
    return tool.identity or min(alias.name for alias in in_files or aliases)


def _bound_rule(rule: declared.Rule, rule_functions: RuleFunctions) -> declared.Rule | RuleFunction:
    if rule.function and rule.function in rule_functions:
        return RuleFunction(rule.text, rule_functions[rule.function])
    return rule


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


# Children


def child_as_action(
    runnable: "Runnable", returns: declared.Type | None, child: Child, *, types: Mapping[str, str], read_only: bool
) -> Action:
    """A flow, an agent or an ensemble as a function that `child` runs. `types` are those that it may mention."""
    name = runnable.name
    parameters = "input: string"
    result = "string"
    doc = ""
    if isinstance(runnable, declared.Flow):
        parameters = ", ".join(
            f"{parameter_name(key)}: {typescript(type)}" for key, type in runnable.parameters.items()
        )
        result = "null"
    elif isinstance(runnable, declared.AgentBlock) and runnable.goal:
        doc = f"An agent. Its goal: {runnable.goal}"
    if returns:
        result = typescript(returns)
    if declares("Output", result):  # In a namespace, it cannot clash with its caller's `Output`.
        types = {**types, f"{name}Types": f"declare namespace {name}Types {{\n{result}\n}}"}
        result = f"{name}Types.Output"
    signature = f"({parameters}): Promise<{result}>"
    kind = ReadOnly() if read_only else Unmarked()
    action = child_action(name, child, kind, signature=signature, doc=doc, types=needed(signature, types))
    return replace(action, names=frozenset([name]))
