"""Checks a project's files together, and builds its program."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter

from axon.lang import program as p
from axon.lang.diagnostics import Diagnostic, DiagnosticCode, Report
from axon.lang.ensembles import check_ensemble
from axon.lang.fields import distinct, find_field, read_fields
from axon.lang.flows import calls, check_body
from axon.lang.names import GLOBALS, TYPESCRIPT_KEYWORDS, Names, Reference
from axon.lang.rules import permits
from axon.lang.settings import UNKNOWN, declared_type, whole_type
from axon.lang.syntax import KINDS, Block, Values, Word
from axon.lang.triggers import check_trigger

_MAX_CYCLES = 20


@dataclass(frozen=True)
class CheckedProgram:
    program: p.Program
    diagnostics: tuple[Diagnostic, ...]
    references: tuple[Reference, ...] = ()
    world: p.World = p.World()  # noqa: RUF009 (it is frozen)

    @property
    def errors(self) -> tuple[Diagnostic, ...]:
        return tuple(diagnostic for diagnostic in self.diagnostics if diagnostic.severity == "error")


def check(sources: Mapping[str, str], world: p.World) -> CheckedProgram:
    """Finds every fault in `sources`, which holds each file's text by its path."""
    if not sources:
        return CheckedProgram(p.Program(), (), world=world)
    from axon.lang.parser import parse  # A project with no `.axon` file never loads lark.

    report = Report()
    names = Names([block for path in sorted(sources) for block in parse(sources[path], path, report)], world, report)
    blocks = {kind: [block for block in names.blocks.values() if block.kind == kind] for kind in KINDS}
    agents = {block.name: _agent(block, names) for block in blocks["agent"]}
    program = p.Program(
        types={block.name: p.Record(block.name, _typed(block, names), span=block.span) for block in blocks["type"]},
        tools={block.name: _tool(block, names) for block in blocks["tool"]},
        memories={b.name: p.MemoryBlock(b.name, **read_fields(b, names), span=b.span) for b in blocks["memory"]},
        personas={b.name: p.Persona(b.name, **read_fields(b, names), span=b.span) for b in blocks["persona"]},
        shields={block.name: _shield(block, names) for block in blocks["shield"]},
        psyches={
            b.name: p.Psyche(b.name, read_fields(b, names).get("source", ""), span=b.span) for b in blocks["psyche"]
        },
        flows={block.name: _signature(block, names) for block in blocks["flow"]},
        agents=agents,
        ensembles={block.name: check_ensemble(block, agents, names) for block in blocks["ensemble"]},
    )
    program = replace(
        program,
        flows={block.name: _flow(block, program, names) for block in blocks["flow"]},
        daemons={block.name: _daemon(block, program, names) for block in blocks["daemon"]},
    )
    _check_catalogues(program, names)
    _check_cycles(program, report)
    return CheckedProgram(program, report.in_order(), tuple(names.references), world)


def _typed(block: Block, names: Names) -> dict[str, p.Type]:
    return {field.key: declared_type(field.value, names) for field in distinct(block.fields, names.report)}


def _tool(block: Block, names: Names) -> p.ToolBlock:
    values = read_fields(block, names)
    effects, once = values.get("effects", ()), find_field(block, "once")
    if once and isinstance(once.value, Values) and not once.value.items:
        names.report.error(
            DiagnosticCode.VALUE, once.value.span, "`once` names no parameter", "write it as `once: [invoice]`"
        )
    if len(effects) + bool(values.get("once")) > 1:
        hint = "keep one of `effects: <read>`, `effects: <repeat>` and `once`"
        names.report.error(DiagnosticCode.CONFLICT, block.span, f"`{block.name}` is marked as two kinds of tool", hint)
    return p.ToolBlock(
        block.name,
        source=values.get("source", ""),
        timeout=values.get("timeout"),
        destructive="risk" in values,
        read_only="read" in effects,
        repeatable="repeat" in effects,
        once=values.get("once", ()),
        span=block.span,
    )


def _shield(block: Block, names: Names) -> p.Shield:
    errors = len(names.report.diagnostics)
    shield = p.Shield(block.name, **read_fields(block, names), span=block.span)
    if block.damaged or len(names.report.diagnostics) > errors:
        return shield
    if not (shield.scan or shield.redact or shield.deny_tools or shield.allow_tools is not None):
        hint = "give it `scan`, `redact`, `allow_tools` or `deny_tools`"
        names.report.warn(DiagnosticCode.NO_EFFECT, block.span, f"`{block.name}` guards nothing", hint)
    for key, policy in (("deflect_message", "deflect"), ("max_retries", "sanitize_and_retry")):
        if (field := find_field(block, key)) and shield.on_breach != policy:
            message = f"`{key}` has no effect under `on_breach: {shield.on_breach}`"
            names.report.warn(DiagnosticCode.NO_EFFECT, field.span, message, f"it belongs to `{policy}`")
    return shield


def _agent(block: Block, names: Names) -> p.Agent:
    values, report = read_fields(block, names), names.report
    agent = p.Agent(block.name, returns=values.pop("return", None), **values, span=block.span)
    if block.damaged:
        return agent
    strategy, psyche = find_field(block, "strategy"), find_field(block, "psyche")
    if strategy and agent.strategy == "custom" and not psyche:
        hint = 'declare `psyche Name { source: "module.function" }` and add `psyche: Name`'
        report.error(DiagnosticCode.MISSING_FIELD, strategy.value.span, "`strategy: custom` needs a psyche", hint)
    if psyche and agent.strategy != "custom" and (not strategy or "strategy" in values):
        report.error(
            DiagnosticCode.CONFLICT, psyche.span, f"`{agent.strategy}` uses no psyche", "write `strategy: custom`"
        )
    if not find_field(block, "shield"):
        say = report.error if names.world.production else report.warn
        hint = "in production every agent needs `shield: Name`" if names.world.production else "add `shield: Name`"
        say(DiagnosticCode.NO_SHIELD, block.span, f"the agent `{block.name}` has no shield", hint)
    return agent


def _signature(block: Block, names: Names) -> p.Flow:
    for field in block.fields:
        if field.key in TYPESCRIPT_KEYWORDS:
            names.report.error(
                DiagnosticCode.RESERVED, field.span, f"`{field.key}` is a TypeScript keyword", "choose another name"
            )
    returns = whole_type(block.returns, names) if block.returns else None
    return p.Flow(block.name, _typed(block, names), returns, (), span=block.span)


def _flow(block: Block, program: p.Program, names: Names) -> p.Flow:
    flow, spans = program.flows[block.name], {field.key: field.span for field in reversed(block.fields)}
    parameters = [(Word(name, span=spans[name]), type) for name, type in flow.parameters.items()]
    return replace(flow, body=check_body(block, block.body, parameters, program, names))


def _daemon(block: Block, program: p.Program, names: Names) -> p.Daemon:
    if not block.listeners and not block.damaged:
        hint = 'add `listen "topic" as event { … }`'
        names.report.error(DiagnosticCode.MISSING_FIELD, block.span, f"`{block.name}` listens to nothing", hint)
    listeners = []
    for listen in block.listeners:
        trigger = check_trigger(listen.trigger, listen.span, names.report)
        event: p.Type = p.Scalar("Timestamp") if isinstance(trigger, p.Cron) else UNKNOWN
        body = check_body(block, listen.body, [(listen.variable, event)] if listen.variable else [], program, names)
        listeners.append(p.Listener(trigger, listen.variable.text if listen.variable else None, body, span=listen.span))
    return p.Daemon(block.name, tuple(listeners), span=block.span)


def _check_catalogues(program: p.Program, names: Names) -> None:
    aliases: dict[str, set[str]] = {}
    for tool in program.tools.values():
        aliases.setdefault(tool.source, set()).add(tool.name)

    def allowed(shield: p.Shield, target: p.Target) -> bool:
        functions = [program.tools[target.name].source if target.kind == "tool" else target.name]
        if target.kind == "namespace":
            # A shield may carve members out of a namespace, as long as one is left.
            named = [*(shield.allow_tools or ()), *aliases]
            inside = [name for name in named if name.startswith(f"{target.name}.")]
            functions = names.members[target.name] or [target.name, *inside]
        return any(permits(shield, {function, *aliases.get(function, ())}) for function in functions)

    for agent in program.agents.values():
        shield = program.shields.get(agent.shield or "")
        for target in agent.tools:
            if target.name in GLOBALS and target.name in names.blocks:
                message = f"as a tool, `{target.name}` would hide JavaScript's own"
                names.report.error(DiagnosticCode.RESERVED, target.span, message, "rename it")
            if shield and not allowed(shield, target):
                message = f"`{agent.name}` lists `{target.name}`, which its shield `{shield.name}` denies"
                names.report.error(
                    DiagnosticCode.DENIED, target.span, message, f"remove it, or change the shield at {shield.span}"
                )


def _check_cycles(program: p.Program, report: Report) -> None:
    graph = {
        name: {call.target.name: call.target.span for call in calls(flow.body) if call.target.kind == "flow"}
        for name, flow in program.flows.items()
    }
    for _ in range(_MAX_CYCLES):
        try:
            return TopologicalSorter(graph).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            span = graph[cycle[0]].pop(cycle[1])
            report.error(
                DiagnosticCode.CYCLE, span, f"a flow cannot call itself: {' → '.join(cycle)}", "repeat with `for`"
            )
    return None
