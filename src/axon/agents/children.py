"""Declares a flow, an agent or an ensemble as a function that its caller can call."""

from dataclasses import replace

from axon.agents.registry import Registry
from axon.engine.catalogue import Action, Child, child_action
from axon.engine.task import declares
from axon.lang import types
from axon.lang.program import Type
from axon.tools.kinds import ReadOnly, ToolKind, Unmarked
from axon.tools.names import needed, parameter_name


def as_action(registry: Registry, name: str, returns: Type | None, child: Child) -> Action:
    flow, agent = registry.program.flows.get(name), registry.program.agents.get(name)
    if flow:
        parameters = [f"{parameter_name(key)}: {types.typescript(type)}" for key, type in flow.parameters.items()]
    else:
        parameters = ["input: string"]
    result, own = types.typescript(returns) if returns else "null" if flow else "string", {}
    if declares("Output", result):  # In a namespace, so that it cannot clash with its caller's `Output`.
        result, own = f"{name}Types.Output", {f"{name}Types": f"declare namespace {name}Types {{\n{result}\n}}"}
    signature = f"({', '.join(parameters)}): Promise<{result}>"
    doc = f"An agent. Its goal: {agent.goal}" if agent and agent.goal else ""
    types_needed = needed(signature, {**registry.types, **own})
    action = child_action(name, child, _kind(registry, name), signature=signature, doc=doc, types=types_needed)
    return replace(action, names=frozenset([name]))


def _kind(registry: Registry, name: str) -> ToolKind:
    if all(action.tool.read_only for action in registry.tools_reached(name)):
        return ReadOnly()
    return Unmarked()
