"""Checks the statements of a flow or a listener."""

from collections.abc import Iterator
from dataclasses import replace
from typing import assert_never, get_args

from axon.lang import program as p
from axon.lang import syntax as s
from axon.lang.diagnostics import DiagnosticCode
from axon.lang.fields import STEP_FIELDS, distinct, refuse_field
from axon.lang.inference import BOOL, NULL, STRING, Inference, Local, Present, label, proven, required
from axon.lang.names import Names, Reference
from axon.lang.settings import UNKNOWN, whole_type

_CALLABLE: tuple[p.TargetKind, ...] = tuple(kind for kind in get_args(p.TargetKind) if kind != "namespace")


def check_body(
    block: s.Block, body: s.Body, parameters: list[tuple[s.Word, p.Type]], program: p.Program, names: Names
) -> tuple[p.Statement, ...]:
    """`program` holds every declaration, its flows still without bodies."""
    returns = program.flows[block.name].returns if block.kind == "flow" else UNKNOWN
    checker = _Body(program, names, returns, block.damaged)
    checker.types.elsewhere = {line.name: line.span for line in _lines(body) if _defines(line)}
    for name, type in parameters:
        checker.define(name.text, Local(type, name.span))
    statements, falls_through = checker.block(body, frozenset())
    if falls_through is not None and returns and block.kind == "flow" and not block.damaged:
        message = f"`{block.name}` can end without returning {label(returns)}"
        names.report.error(DiagnosticCode.NO_RETURN, block.span, message, "end every path with `return`")
    return statements


def signature(flow: p.Flow) -> str:
    parameters = ", ".join(f"{name}: {label(type)}" for name, type in flow.parameters.items())
    return f"{flow.name}({parameters})" + (f" -> {label(flow.returns)}" if flow.returns else "")


def calls(body: tuple[p.Statement, ...]) -> Iterator[p.CallStep]:
    for statement in body:
        match statement:
            case p.CallStep():
                yield statement
            case p.If(_, then, otherwise):
                yield from calls(then + otherwise)
            case p.For(_, _, inner):
                yield from calls(inner)


def _lines(body: s.Body) -> Iterator[s.Step | s.Binding | s.Loop]:
    for line in body:
        if isinstance(line, s.Branch):
            yield from _lines(line.then + line.otherwise)
        elif not isinstance(line, p.Return):
            yield line
            yield from _lines(line.body if isinstance(line, s.Loop) else ())


def _defines(line: s.Line) -> bool:
    return not isinstance(line, s.Binding) or line.declares


def _forget(present: Present, variables: set[str]) -> Present:
    def root(expression: p.Expression) -> str | None:
        return root(expression.owner) if isinstance(expression, p.Member) else getattr(expression, "name", None)

    return frozenset(expression for expression in present if root(expression) not in variables)


class _Body:
    def __init__(self, program: p.Program, names: Names, returns: p.Type | None, damaged: bool) -> None:
        self.program, self.names, self.report = program, names, names.report
        self.returns, self.damaged = returns, damaged
        self.types = Inference(program.types, names, damaged)

    def define(self, name: str, local: Local) -> None:
        if name in s.KEYWORDS:
            self.report.error(DiagnosticCode.RESERVED, local.span, f"`{name}` is a keyword", "choose another name")
        if first := self.types.locals.get(name):
            hint = "choose another name" if local.is_step or first.is_step else f"to change it, write `{name} = …`"
            self.report.error(
                DiagnosticCode.NAME_TAKEN, local.span, f"`{name}` is already defined, on line {first.span.line}", hint
            )
            return
        self.types.locals[name] = local
        self.names.references.append(Reference(local.span, local.span, label(local.type)))

    def block(
        self, body: s.Body, present: Present, item: tuple[str, Local] | None = None
    ) -> tuple[tuple[p.Statement, ...], Present | None]:
        """The checked statements, and what is known after them: None if every path has returned."""
        outer, statements, returned = len(self.types.locals), [], False
        if item:
            self.define(*item)
        for index, line in enumerate(body, 1):
            statement, after = self._line(line, present)
            statements.append(statement)
            if after is None and not returned and index < len(body) and not self.damaged:
                self.report.warn(
                    DiagnosticCode.NO_EFFECT, body[index].span, "this never runs", "every path before it returns"
                )
            present, returned = after or frozenset(), returned or after is None
        ended = {self.types.locals.popitem()[0] for _ in range(len(self.types.locals) - outer)}
        return tuple(statements), None if returned else _forget(present, ended)

    def _line(self, line: s.Line, present: Present) -> tuple[p.Statement, Present | None]:
        match line:
            case s.Binding():
                return self._binding(line, present)
            case s.Branch(condition, then, otherwise):
                condition = self.types.expect(condition, BOOL, present)
                yes, after_yes = self.block(then, present | proven(condition, True))
                no, after_no = self.block(otherwise, present | proven(condition, False))
                ends = [end for end in (after_yes, after_no) if end is not None]
                return p.If(condition, yes, no, span=line.span), frozenset.intersection(*ends) if ends else None
            case s.Loop(name, items, body):
                items, type = self.types.infer(items, present)
                if not self.types.fits(type, p.ListOf(UNKNOWN)):
                    self.report.error(
                        DiagnosticCode.MISMATCH, items.span, f"`for` needs a list, but this is {label(type)}"
                    )
                # A later round sees what an earlier one assigned.
                present = _forget(present, {inner.name for inner in _lines(body)})
                item = Local(type.item if isinstance(type, p.ListOf) else UNKNOWN, line.span)
                return p.For(name, items, self.block(body, present, (name, item))[0], span=line.span), present
            case p.Return():
                return self._return(line, present), None
            case s.Step(name):
                step, type = self._step(line, present)
                self.define(name, Local(type, line.span, is_step=True))
                return step, present
            case _:
                assert_never(line)

    def _binding(self, line: s.Binding, present: Present) -> tuple[p.Let, Present]:
        value, type = self.types.infer(line.value, present)
        if line.declares:
            self.define(line.name, Local(type, line.span))
        elif local := self.types.lookup(line.name, line.span):
            if local.is_step:
                self.report.error(
                    DiagnosticCode.WRONG_KIND, line.span, "a step's output cannot be changed", "copy it with `let`"
                )
            elif joined := self.types.join(local.type, type):
                self.types.locals[line.name] = replace(local, type=joined)
            else:
                message = f"`{line.name}` holds {label(local.type)}, but this is {label(type)}"
                self.report.error(DiagnosticCode.MISMATCH, value.span, message, "use a new variable")
            present = _forget(present, {line.name}) | ({p.Variable(line.name)} if required(type) == type else set())
        return p.Let(line.name, value, span=line.span), present

    def _return(self, line: p.Return, present: Present) -> p.Return:
        if line.value is None:
            if self.returns and not self.types.fits(NULL, self.returns) and not self.damaged:
                self.report.error(DiagnosticCode.MISMATCH, line.span, f"this flow must return {label(self.returns)}")
            return line
        if self.returns:
            return replace(line, value=self.types.expect(line.value, self.returns, present))
        value, type = self.types.infer(line.value, present)
        if not self.damaged:
            hint = f"add `-> {label(type)}` after its parameters"
            self.report.error(DiagnosticCode.MISMATCH, line.span, "this flow does not say what it returns", hint)
        return replace(line, value=value)

    def _step(self, step: s.Step, present: Present) -> tuple[p.AskStep | p.CallStep, p.Type]:
        operands: dict[str, p.Expression] = {}
        output, misspelt = None, False
        fields = [item for item in step.items if not isinstance(item, s.Invocation)]
        for field in distinct(fields, self.report):
            if field.key not in STEP_FIELDS:
                refuse_field(field, "step", STEP_FIELDS, self.report)
                misspelt = True
            elif isinstance(field, s.Field):
                output = whole_type(field.value, self.names)
            else:
                operands[field.key] = self.types.expect(field.value, STRING if field.key == "ask" else UNKNOWN, present)
        invocations = [item for item in step.items if isinstance(item, s.Invocation)]
        if invocations:
            if operands or step.persona or len(invocations) > 1:
                hint = "give each call a step of its own, with no `use`, `ask` or `given`"
                self.report.error(DiagnosticCode.CONFLICT, step.span, "a step either asks or makes one call", hint)
            return self._call(step, invocations[0], output, present)
        unsure = misspelt or self.damaged
        if "ask" not in operands and not unsure:
            hint = 'give it `ask: "…"`, or a call such as `Researcher(text)`'
            self.report.error(DiagnosticCode.MISSING_FIELD, step.span, f"the step `{step.name}` does nothing", hint)
        persona = step.persona.text if step.persona and self.names.resolve(step.persona, "persona") else None
        ask = p.AskStep(
            step.name, operands.get("ask", p.Constant("")), operands.get("given"), persona, output, span=step.span
        )
        return ask, output or (UNKNOWN if unsure else STRING)

    def _call(
        self, step: s.Step, call: s.Invocation, output: p.Type | None, present: Present
    ) -> tuple[p.CallStep, p.Type]:
        name, kind = call.callee.text, self.names.resolve(call.callee, *_CALLABLE)
        parameters: list[p.Type] = [UNKNOWN] * len(call.arguments)
        returns: p.Type | None = None
        otherwise: p.Type = UNKNOWN
        if kind == "flow" and not self.names.blocks[name].damaged:
            flow = self.program.flows[name]
            returns, otherwise, count = flow.returns, NULL, len(flow.parameters)
            if count == len(call.arguments):
                parameters = list(flow.parameters.values())
            else:
                message = f"`{name}` takes {count} argument{'s' * (count != 1)}, not {len(call.arguments)}"
                self.report.error(DiagnosticCode.ARGUMENTS, call.span, message, f"it is `{signature(flow)}`")
        elif kind in ("agent", "ensemble") and not self.names.blocks[name].damaged:
            callee = self.program.agents[name] if kind == "agent" else self.program.ensembles[name]
            returns, otherwise = callee.returns, STRING
            if len(call.arguments) > 1:
                hint = "pass several values as one: `{ a: a, b: b }`"
                self.report.error(DiagnosticCode.ARGUMENTS, call.span, f"an {kind} takes one input", hint)
        if output and returns and not self.types.fits(returns, output):
            self.report.error(
                DiagnosticCode.MISMATCH, output.span, f"`{name}` returns {label(returns)}", "remove this `output:`"
            )
        arguments = tuple(self.types.expect(*pair, present) for pair in zip(call.arguments, parameters, strict=True))
        target = p.Target(name, kind or "function", span=call.callee.span)
        return p.CallStep(
            step.name, target, arguments, output or returns, span=step.span
        ), output or returns or otherwise
