"""Checks what declarations say about effects against the kinds and parameters that the tools have today.

A run that has started keeps its declarations, and is not held to these checks again.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence

from axon.agents.registry import Registry
from axon.lang import Diagnostic, DiagnosticCode
from axon.lang import program as declared
from axon.lang.diagnostics import one_of
from axon.lang.rules import faults_against
from axon.tools.kinds import Keyed, ReadOnly, Repeatable, fault_of_key, mark
from axon.tools.tool import LoadedTool

_ENSEMBLE_HINT = (
    "mark the tool if it is read-only or repeatable; "
    "otherwise take it from the member, and act on the ensemble's answer in a flow"
)


def kind_faults(registry: Registry) -> Iterator[Diagnostic]:
    """The faults of `tool` blocks and of ensembles that depend on whether tools are read-only, repeatable or keyed."""
    program = registry.program
    for block in program.tools.values():
        yield from _key_faults(registry, block)
        yield from _approval_faults(registry, block)
        yield from _free_faults(registry, block)
    for ensemble in program.ensembles.values():
        yield from _member_faults(registry, ensemble)
    for group in (program.types, program.tools, program.flows, program.agents, program.ensembles):
        if named := group.get("earlier"):
            yield Diagnostic(
                DiagnosticCode.RESERVED, "`earlier` is a built-in of every script", named.span, "choose another name"
            )


def needs_servers(registry: Registry) -> bool:
    """Whether these checks may depend on an MCP server's tools."""
    return bool(registry.program.ensembles) or any(
        block.once or block.approve_when or block.free for block in registry.program.tools.values()
    )


def _key_faults(registry: Registry, block: declared.ToolBlock) -> Iterator[Diagnostic]:
    action = registry.functions.get(block.name)
    if action is None:  # It is on an MCP server that has not been started.
        return
    own = next(tool.kind for tool in registry.resources.toolbox.tools if tool.name == block.source)
    keys = [kind for kind in (own, action.tool.kind) if isinstance(kind, Keyed)]
    if block.once and (fault := fault_of_key(Keyed(block.once), action.tool.parameters)):
        yield Diagnostic(DiagnosticCode.UNKNOWN_NAME, f"`{block.name}` cannot act once: {fault}", block.span)
    for key in keys:
        has_other_key = block.once and set(block.once) != set(key.parameters)
        if has_other_key or block.read_only or block.repeatable:
            message = f"`{block.source}` is already marked `{mark(key)}`, which holds by any name"
            yield Diagnostic(DiagnosticCode.CONFLICT, message, block.span, "keep one of the two marks")
            return


def _approval_faults(registry: Registry, block: declared.ToolBlock) -> Iterator[Diagnostic]:
    action = registry.functions.get(block.name)
    if action is None:
        return
    tool = action.tool
    if block.approve_when and block.approve_when.function:
        function = registry.resources.rule_functions[block.approve_when.function]
        yield from _rule_function_faults(block, function, tool)
    elif block.approve_when:
        parameters = {name: tool.parameter_types.get(name, "unknown") for name in tool.parameters}
        yield from faults_against(block.approve_when, block.source, parameters)
    if block.expires and not action.may_need_approval and not registry.has_untrusted_marks:
        message = f"no call of `{block.name}` waits for an approval, so `expires` has no effect"
        yield Diagnostic(DiagnosticCode.NO_EFFECT, message, block.span, "add `approve_when` or `risk`", "warning")


def _free_faults(registry: Registry, block: declared.ToolBlock) -> Iterator[Diagnostic]:
    action = registry.functions.get(block.name)
    if action is None:
        return
    parameters = action.tool.parameters
    for name in block.free:
        if name not in parameters:
            message = f"`free` names `{name}`, but `{block.source}` has no such parameter"
            yield Diagnostic(DiagnosticCode.UNKNOWN_NAME, message, block.span, _parameters_hint(parameters))


def _parameters_hint(parameters: Sequence[str]) -> str:
    if parameters:
        return f"it has {one_of(parameters)}"
    return "it has none"


def _rule_function_faults(
    block: declared.ToolBlock, function: Callable[..., object], tool: LoadedTool
) -> Iterator[Diagnostic]:
    """The function is called by name, with the tool's arguments and its context."""
    offered = tool.parameters_with_context
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD or parameter.default is not parameter.empty:
            continue
        if parameter.name not in offered:
            message = f"the rule takes `{parameter.name}`, but `{block.source}` has no such parameter"
            yield Diagnostic(DiagnosticCode.UNKNOWN_NAME, message, block.span, _parameters_hint(offered))


def _member_faults(registry: Registry, ensemble: declared.Ensemble) -> Iterator[Diagnostic]:
    for member in ensemble.agents:
        reached = registry.tools_reached(member)
        tools = [action.tool for action in reached]
        acting = sorted({tool.name for tool in tools if not isinstance(tool.kind, ReadOnly | Repeatable)})
        if acting:
            others = f" and {len(acting) - 1} more" if len(acting) > 1 else ""
            message = f"`{member}` can reach `{acting[0]}`{others}, and would act before `{ensemble.name}` has voted"
            yield Diagnostic(DiagnosticCode.ACTS_BEFORE_VOTE, message, ensemble.span, _ENSEMBLE_HINT)
