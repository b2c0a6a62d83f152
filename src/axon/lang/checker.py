"""Checks a project's files together, and builds its program."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter

from axon.lang.diagnostics import Diagnostic, DiagnosticCode, Report
from axon.lang.embedded import EmbeddedBlock, as_syntax
from axon.lang.ensembles import check_ensemble
from axon.lang.fields import distinct, find_field, read_fields
from axon.lang.flows import calls, check_body
from axon.lang.names import GLOBALS, TYPESCRIPT_KEYWORDS, Reference, SymbolTable
from axon.lang.program import (
    AgentBlock,
    Constant,
    Cron,
    Daemon,
    Flow,
    Listener,
    MemoryBlock,
    Persona,
    Program,
    Psyche,
    Record,
    Rule,
    Scalar,
    ShieldBlock,
    Span,
    Target,
    ToolBlock,
    Type,
    World,
    permits,
)
from axon.lang.readers import UNKNOWN, declared_type, output_type
from axon.lang.rules import check_rule
from axon.lang.syntax import Block, ListenSyntax, Values, Word
from axon.lang.triggers import check_trigger

_MAX_CYCLES = 20


@dataclass(frozen=True)
class CheckedProgram:
    """The result of `check`: the program, as far as it could be built, and all that is wrong with it."""

    program: Program
    diagnostics: tuple[Diagnostic, ...]
    references: tuple[Reference, ...] = ()
    world: World = World()  # noqa: RUF009 (it is frozen)

    @property
    def errors(self) -> tuple[Diagnostic, ...]:
        """The diagnostics that keep the program from running."""
        return tuple(diagnostic for diagnostic in self.diagnostics if diagnostic.severity == "error")


def check(sources: Mapping[str, str], world: World, embedded: Sequence[EmbeddedBlock] = ()) -> CheckedProgram:
    """Builds the program and finds every fault in it. `sources` holds each file's text by its path."""
    report = Report()
    blocks: list[Block] = []
    for path in sorted(sources):
        from axon.lang.parser import parse  # A project with no `.axon` file never loads lark.

        blocks += parse(sources[path], path, report)
    blocks += (as_syntax(block, report) for block in embedded)
    if not blocks:
        return CheckedProgram(Program(), report.in_order(), world=world)
    names = SymbolTable(blocks, world, report)
    program = _program(names)
    _check_catalogues(program, names)
    _check_cycles(program, report)
    return CheckedProgram(program, report.in_order(), tuple(names.references), world)


def _program(names: SymbolTable) -> Program:
    agents = {block.name: _agent(block, names) for block in names.of_kind("agent")}
    program = Program(
        types={block.name: _record(block, names) for block in names.of_kind("type")},
        tools={block.name: _tool(block, names) for block in names.of_kind("tool")},
        memories={block.name: _memory(block, names) for block in names.of_kind("memory")},
        personas={block.name: _persona(block, names) for block in names.of_kind("persona")},
        shields={block.name: _shield(block, names) for block in names.of_kind("shield")},
        psyches={block.name: _psyche(block, names) for block in names.of_kind("psyche")},
        flows={block.name: _flow_without_body(block, names) for block in names.of_kind("flow")},
        agents=agents,
        ensembles={block.name: check_ensemble(block, agents, names) for block in names.of_kind("ensemble")},
    )
    # A body may call any declaration, so the bodies come last.
    return replace(
        program,
        flows={block.name: _flow(block, program, names) for block in names.of_kind("flow")},
        daemons={block.name: _daemon(block, program, names) for block in names.of_kind("daemon")},
    )


def _record(block: Block, names: SymbolTable) -> Record:
    return Record(block.name, _field_types(block, names), span=block.span)


def _field_types(block: Block, names: SymbolTable) -> dict[str, Type]:
    return {field.key: declared_type(field.value, names) for field in distinct(block.fields, names.report)}


def _memory(block: Block, names: SymbolTable) -> MemoryBlock:
    return MemoryBlock(block.name, **read_fields(block, names), span=block.span)


def _persona(block: Block, names: SymbolTable) -> Persona:
    return Persona(block.name, **read_fields(block, names), span=block.span)


def _psyche(block: Block, names: SymbolTable) -> Psyche:
    return Psyche(block.name, read_fields(block, names).get("source", ""), span=block.span)


def _tool(block: Block, names: SymbolTable) -> ToolBlock:
    values = read_fields(block, names)
    effects = values.get("effects", ())
    once = find_field(block, "once")
    if once and isinstance(once.value, Values) and not once.value.items:
        hint = "write it as `once: [invoice]`"
        names.report.error(DiagnosticCode.VALUE, once.value.span, "`once` names no parameter", hint)
    if len(effects) > 1 or (effects and values.get("once")):
        hint = "keep one of `effects: <read>`, `effects: <repeat>` and `once`"
        names.report.error(DiagnosticCode.CONFLICT, block.span, f"`{block.name}` is marked as two kinds of tool", hint)
    rule = values.get("approve_when")
    if rule:
        rule = _checked_rule(rule, names)
    if rule and "risk" in values:
        message = "`risk: destructive` asks about every call, so this rule has no effect"
        names.report.warn(DiagnosticCode.NO_EFFECT, rule.span, message, "keep one of the two")
    return ToolBlock(
        block.name,
        source=values.get("source", ""),
        timeout=values.get("timeout"),
        destructive="risk" in values,
        read_only="read" in effects,
        repeatable="repeat" in effects,
        once=values.get("once", ()),
        approve_when=rule,
        expires=values.get("expires"),
        trust=values.get("trust"),
        free=values.get("free", ()),
        span=block.span,
    )


def _checked_rule(rule: Rule, names: SymbolTable) -> Rule | None:
    if isinstance(rule.condition, Constant) and isinstance(rule.condition.value, str):
        names.report.error(DiagnosticCode.MISMATCH, rule.span, "a rule is not a string", "remove the quotes")
        return None
    return check_rule(rule, names.report)


def _shield(block: Block, names: SymbolTable) -> ShieldBlock:
    reported_before = len(names.report.diagnostics)
    shield = ShieldBlock(block.name, **read_fields(block, names), span=block.span)
    if block.damaged or len(names.report.diagnostics) > reported_before:
        return shield
    if not (shield.scan or shield.redact or shield.deny_tools or shield.allow_tools is not None):
        hint = "give it `scan`, `redact`, `allow_tools` or `deny_tools`"
        names.report.warn(DiagnosticCode.NO_EFFECT, block.span, f"`{block.name}` guards nothing", hint)
    for key, policy in (("deflect_message", "deflect"), ("max_retries", "sanitize_and_retry")):
        field = find_field(block, key)
        if field and shield.on_breach != policy:
            message = f"`{key}` has no effect under `on_breach: {shield.on_breach}`"
            names.report.warn(DiagnosticCode.NO_EFFECT, field.span, message, f"it belongs to `{policy}`")
    if (allow := find_field(block, "allow")) and "pii_leak" not in shield.scan:
        hint = "add `pii_leak` to `scan`; a list of tools is `allow_tools`"
        names.report.warn(DiagnosticCode.NO_EFFECT, allow.span, "`allow` has no effect without `pii_leak`", hint)
    if (reveal := find_field(block, "reveal")) and not shield.redact:
        hint = "name what is masked, as in `redact: [email]`"
        names.report.warn(DiagnosticCode.NO_EFFECT, reveal.span, "`reveal` has no effect without `redact`", hint)
    return shield


def _agent(block: Block, names: SymbolTable) -> AgentBlock:
    report = names.report
    values = read_fields(block, names)
    returns = values.pop("return", None)  # Python has no attribute of that name.
    agent = AgentBlock(block.name, returns=returns, **values, span=block.span)
    if block.damaged:
        return agent

    strategy = find_field(block, "strategy")
    psyche = find_field(block, "psyche")
    if strategy and agent.strategy == "custom" and not psyche:
        hint = 'declare `psyche Name { source: "module.function" }` and add `psyche: Name`'
        report.error(DiagnosticCode.MISSING_FIELD, strategy.value.span, "`strategy: custom` needs a psyche", hint)
    strategy_is_faulty = strategy is not None and "strategy" not in values
    if psyche and agent.strategy != "custom" and not strategy_is_faulty:
        message = f"`{agent.strategy}` uses no psyche"
        report.error(DiagnosticCode.CONFLICT, psyche.span, message, "write `strategy: custom`")

    if not find_field(block, "shield"):
        message = f"the agent `{block.name}` has no shield"
        if names.world.production:
            hint = "in production every agent needs `shield: Name`"
            report.error(DiagnosticCode.NO_SHIELD, block.span, message, hint)
        else:
            report.warn(DiagnosticCode.NO_SHIELD, block.span, message, "add `shield: Name`")
    return agent


def _flow_without_body(block: Block, names: SymbolTable) -> Flow:
    for field in block.fields:
        if field.key in TYPESCRIPT_KEYWORDS:
            message = f"`{field.key}` is a TypeScript keyword"
            names.report.error(DiagnosticCode.RESERVED, field.span, message, "choose another name")
    returns = output_type(block.returns, names) if block.returns else None
    settings = read_fields(replace(block, fields=block.settings), names)
    return Flow(block.name, _field_types(block, names), returns, body=(), **settings, span=block.span)


def _flow(block: Block, program: Program, names: SymbolTable) -> Flow:
    flow = program.flows[block.name]
    first_spans = {field.key: field.span for field in reversed(block.fields)}
    parameters = [(Word(name, span=first_spans[name]), type) for name, type in flow.parameters.items()]
    return replace(flow, body=check_body(block, block.body, parameters, program=program, names=names))


def _daemon(block: Block, program: Program, names: SymbolTable) -> Daemon:
    if not block.listeners and not block.damaged:
        hint = 'add `listen "topic" as event { … }`'
        names.report.error(DiagnosticCode.MISSING_FIELD, block.span, f"`{block.name}` listens to nothing", hint)
    listeners = tuple(_listener(block, listen, program, names) for listen in block.listeners)
    return Daemon(block.name, listeners, span=block.span)


def _listener(daemon: Block, listen: ListenSyntax, program: Program, names: SymbolTable) -> Listener:
    trigger = check_trigger(listen.trigger, listen.span, names.report)
    variable = None
    parameters: list[tuple[Word, Type]] = []
    if listen.variable:
        variable = listen.variable.text
        event: Type = Scalar("Timestamp") if isinstance(trigger, Cron) else UNKNOWN
        parameters.append((listen.variable, event))
    body = check_body(daemon, listen.body, parameters, program=program, names=names)
    return Listener(trigger, variable, body, span=listen.span)


def _check_catalogues(program: Program, names: SymbolTable) -> None:
    """Reports each tool of an agent that would hide a global of JavaScript, and each call that a shield denies."""
    aliases: dict[str, set[str]] = {}
    for tool in program.tools.values():
        aliases.setdefault(tool.source, set()).add(tool.name)

    def functions_of(target: Target, shield: ShieldBlock) -> list[str]:
        if target.kind == "tool":
            return [program.tools[target.name].source]
        if target.kind != "namespace":
            return [target.name]
        if members := names.members[target.name]:
            return members
        # Of an open namespace, only the members that are written somewhere are known.
        written = [*(shield.allow_tools or ()), *aliases]
        return [target.name, *(name for name in written if name.startswith(f"{target.name}."))]

    def is_allowed(target: Target, shield: ShieldBlock) -> bool:
        # A shield may deny members of a namespace, as long as one is left.
        functions = functions_of(target, shield)
        return any(permits(shield, {function, *aliases.get(function, ())}) for function in functions)

    def report_if_denied(owner: AgentBlock | Flow, verb: str, target: Target) -> None:
        shield = program.shields.get(owner.shield or "")
        if shield and not is_allowed(target, shield):
            message = f"`{owner.name}` {verb} `{target.name}`, which its shield `{shield.name}` denies"
            hint = f"remove it, or change the shield at {shield.span}"
            names.report.error(DiagnosticCode.DENIED, target.span, message, hint)

    for agent in program.agents.values():
        for target in agent.tools:
            if target.name in GLOBALS and target.name in names.blocks:
                message = f"as a tool, `{target.name}` would hide JavaScript's own"
                names.report.error(DiagnosticCode.RESERVED, target.span, message, "rename it")
            report_if_denied(agent, "lists", target)
    for flow in program.flows.values():
        for call in calls(flow.body):
            report_if_denied(flow, "calls", call.target)


def _check_cycles(program: Program, report: Report) -> None:
    """Reports flows that call themselves. Each cycle that is reported is broken, so that the next one shows."""
    graph = {name: _called_flows(flow) for name, flow in program.flows.items()}
    for _ in range(_MAX_CYCLES):
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            span = graph[cycle[0]].pop(cycle[1])
            message = f"a flow cannot call itself: {' → '.join(cycle)}"
            report.error(DiagnosticCode.CYCLE, span, message, "repeat with `for`")
        else:
            return


def _called_flows(flow: Flow) -> dict[str, Span]:
    return {call.target.name: call.target.span for call in calls(flow.body) if call.target.kind == "flow"}
