"""Checks the statements of a flow or a listener."""

from collections.abc import Iterator
from dataclasses import replace
from typing import assert_never, get_args

from axon.lang import readers
from axon.lang.diagnostics import DiagnosticCode
from axon.lang.fields import STEP_FIELDS, distinct, report_unknown_field
from axon.lang.inference import BOOL, NULL, STRING, Inference, LocalName, NotNull, proven_not_null, type_name
from axon.lang.names import SymbolTable
from axon.lang.program import (
    AskStep,
    CallStep,
    Constant,
    Expression,
    Flow,
    For,
    If,
    Let,
    ListOf,
    Maybe,
    Member,
    Program,
    Return,
    Statement,
    Target,
    TargetKind,
    Type,
    Variable,
)
from axon.lang.readers import UNKNOWN, output_type
from axon.lang.syntax import (
    BindingSyntax,
    Block,
    Body,
    CallSyntax,
    Field,
    ForSyntax,
    IfSyntax,
    StatementSyntax,
    StepSyntax,
    Word,
)

_CALLABLE: tuple[TargetKind, ...] = tuple(kind for kind in get_args(TargetKind) if kind != "namespace")


def check_body(
    block: Block, body: Body, parameters: list[tuple[Word, Type]], *, program: Program, names: SymbolTable
) -> tuple[Statement, ...]:
    """Returns the checked statements of a flow, or of one of a daemon's listeners, and reports their faults.

    `program` holds every declaration, its flows still without bodies.
    """
    is_flow = block.kind == "flow"
    returns = program.flows[block.name].returns if is_flow else UNKNOWN
    definitions = {statement.name: statement.span for statement in _named_statements(body) if _defines(statement)}
    types = Inference(program.types, names, definitions, damaged=block.damaged)
    checker = _BodyChecker(program, types, returns)
    for name, type in parameters:
        types.define(name.text, LocalName(type, name.span))
    statements, after = checker.check_block(body, frozenset())
    falls_through = after is not None
    if is_flow and returns and falls_through and not block.damaged:
        message = f"`{block.name}` can end without returning {type_name(returns)}"
        names.report.error(DiagnosticCode.NO_RETURN, block.span, message, "end every path with `return`")
    return statements


def signature(flow: Flow) -> str:
    """Returns the flow's name, parameters and result as a file writes them."""
    parameters = ", ".join(f"{name}: {type_name(type)}" for name, type in flow.parameters.items())
    if flow.returns:
        return f"{flow.name}({parameters}) -> {type_name(flow.returns)}"
    return f"{flow.name}({parameters})"


def calls(body: tuple[Statement, ...]) -> Iterator[CallStep]:
    """Yields every step that makes a call, however deep in the body."""
    for statement in body:
        match statement:
            case CallStep():
                yield statement
            case If(_, then, otherwise):
                yield from calls(then + otherwise)
            case For(_, _, inner):
                yield from calls(inner)


def _named_statements(body: Body) -> Iterator[StepSyntax | BindingSyntax | ForSyntax]:
    """Yields every statement that defines or assigns a name, however deep in the body."""
    for statement in body:
        match statement:
            case IfSyntax():
                yield from _named_statements(statement.then + statement.otherwise)
            case ForSyntax():
                yield statement
                yield from _named_statements(statement.body)
            case StepSyntax() | BindingSyntax():
                yield statement


def _defines(statement: StatementSyntax) -> bool:
    return not isinstance(statement, BindingSyntax) or statement.declares


def _forget(not_null: NotNull, variables: set[str]) -> NotNull:
    """Returns `not_null` less these variables and their fields."""
    return frozenset(expression for expression in not_null if _root_variable(expression) not in variables)


def _root_variable(expression: Expression) -> str | None:
    match expression:
        case Member(owner):
            return _root_variable(owner)
        case Variable(name):
            return name
        case _:
            return None


class _BodyChecker:
    """Checks one body, statement by statement.

    Each method takes what is known not to be null before its statement. Most return what is known after it, which
    is None if every path through the statement has returned.
    """

    def __init__(self, program: Program, types: Inference, returns: Type | None) -> None:
        self.program = program
        self.types = types
        self.returns = returns
        self.names = types.names
        self.report = types.report
        self.damaged = types.damaged

    def check_block(
        self, body: Body, not_null: NotNull, loop_item: tuple[str, LocalName] | None = None
    ) -> tuple[tuple[Statement, ...], NotNull | None]:
        """Checks the statements between two braces. The names that they define, and `loop_item`, end with them."""
        outer_count = len(self.types.locals)
        if loop_item:
            self.types.define(*loop_item)
        statements = []
        has_returned = False
        for following, written in enumerate(body, 1):
            statement, after = self._statement(written, not_null)
            statements.append(statement)
            if after is not None:
                not_null = after
                continue
            if not has_returned and following < len(body) and not self.damaged:
                hint = "every path before it returns"
                self.report.warn(DiagnosticCode.NO_EFFECT, body[following].span, "this never runs", hint)
            has_returned = True
            not_null = frozenset()
        ended = self.types.end_scope(keep=outer_count)
        if has_returned:
            return tuple(statements), None
        return tuple(statements), _forget(not_null, ended)

    def _statement(self, written: StatementSyntax, not_null: NotNull) -> tuple[Statement, NotNull | None]:
        match written:
            case BindingSyntax():
                return self._binding(written, not_null)
            case IfSyntax():
                return self._if(written, not_null)
            case ForSyntax():
                return self._for(written, not_null)
            case Return():
                return self._return(written, not_null), None
            case StepSyntax(name):
                step, type = self._step(written, not_null)
                self.types.define(name, LocalName(type, written.span, is_step=True))
                return step, not_null
            case _:
                assert_never(written)

    def _if(self, written: IfSyntax, not_null: NotNull) -> tuple[If, NotNull | None]:
        condition = self.types.expect(written.condition, BOOL, not_null)
        then, after_then = self.check_block(written.then, not_null | proven_not_null(condition, True))
        otherwise, after_otherwise = self.check_block(written.otherwise, not_null | proven_not_null(condition, False))
        statement = If(condition, then, otherwise, span=written.span)
        if after_then is None:
            return statement, after_otherwise
        if after_otherwise is None:
            return statement, after_then
        return statement, after_then & after_otherwise

    def _for(self, written: ForSyntax, not_null: NotNull) -> tuple[For, NotNull]:
        items, type = self.types.infer(written.items, not_null)
        if not self.types.fits(type, ListOf(UNKNOWN)):
            message = f"`for` needs a list, but this is {type_name(type)}"
            self.report.error(DiagnosticCode.MISMATCH, items.span, message)
        # A later round sees what an earlier one assigned.
        not_null = _forget(not_null, {inner.name for inner in _named_statements(written.body)})
        item_type = type.item if isinstance(type, ListOf) else UNKNOWN
        body, _ = self.check_block(written.body, not_null, (written.name, LocalName(item_type, written.span)))
        return For(written.name, items, body, span=written.span), not_null

    def _binding(self, written: BindingSyntax, not_null: NotNull) -> tuple[Let, NotNull]:
        name = written.name
        value, type = self.types.infer(written.value, not_null)
        if written.declares:
            self.types.define(name, LocalName(type, written.span))
        elif local := self.types.lookup(name, written.span):
            if local.is_step:
                message = "a step's output cannot be changed"
                self.report.error(DiagnosticCode.WRONG_KIND, written.span, message, "copy it with `let`")
            elif joined := self.types.join(local.type, type):
                self.types.widen(name, joined)
            else:
                message = f"`{name}` holds {type_name(local.type)}, but this is {type_name(type)}"
                self.report.error(DiagnosticCode.MISMATCH, value.span, message, "use a new variable")
            not_null = _forget(not_null, {name})
            if not isinstance(type, Maybe):
                not_null |= {Variable(name)}
        return Let(name, value, span=written.span), not_null

    def _return(self, written: Return, not_null: NotNull) -> Return:
        if written.value is None:
            if self.returns and not self.types.fits(NULL, self.returns) and not self.damaged:
                message = f"this flow must return {type_name(self.returns)}"
                self.report.error(DiagnosticCode.MISMATCH, written.span, message)
            return written
        if self.returns:
            return replace(written, value=self.types.expect(written.value, self.returns, not_null))
        value, type = self.types.infer(written.value, not_null)
        if not self.damaged:
            hint = f"add `-> {type_name(type)}` after its parameters"
            self.report.error(DiagnosticCode.MISMATCH, written.span, "this flow does not say what it returns", hint)
        return replace(written, value=value)

    def _step(self, step: StepSyntax, not_null: NotNull) -> tuple[AskStep | CallStep, Type]:
        """Returns the checked step and the type of its output."""
        expressions: dict[str, Expression] = {}
        output = None
        model = None
        may_lack_a_field = self.damaged
        fields = [item for item in step.items if not isinstance(item, CallSyntax)]
        for field in distinct(fields, self.report):
            if field.key not in STEP_FIELDS:
                report_unknown_field(field, "step", STEP_FIELDS, self.report)
                may_lack_a_field = True
            elif isinstance(field, Field) and field.key == "model":
                model = readers.model(field.value, self.names)
            elif isinstance(field, Field):
                output = output_type(field.value, self.names)
            elif field.key == "ask":
                expressions[field.key] = self.types.expect(field.value, STRING, not_null)
            else:
                expressions[field.key] = self.types.expect(field.value, UNKNOWN, not_null)

        if written_calls := [item for item in step.items if isinstance(item, CallSyntax)]:
            if expressions or model or step.persona or len(written_calls) > 1:
                hint = "give each call a step of its own, with no `use`, `ask`, `given` or `model`"
                self.report.error(DiagnosticCode.CONFLICT, step.span, "a step either asks or makes one call", hint)
            return self._call(step, written_calls[0], output, not_null)

        if "ask" not in expressions and not may_lack_a_field:
            hint = 'give it `ask: "…"`, or a call such as `Researcher(text)`'
            self.report.error(DiagnosticCode.MISSING_FIELD, step.span, f"the step `{step.name}` does nothing", hint)
        persona = None
        if step.persona and self.names.resolve(step.persona, "persona"):
            persona = step.persona.text
        checked = AskStep(
            step.name,
            ask=expressions.get("ask", Constant("")),
            given=expressions.get("given"),
            persona=persona,
            output=output,
            model=model,
            span=step.span,
        )
        if output:
            return checked, output
        if may_lack_a_field:
            return checked, UNKNOWN
        return checked, STRING

    def _call(
        self, step: StepSyntax, call: CallSyntax, output: Type | None, not_null: NotNull
    ) -> tuple[CallStep, Type]:
        word = self.names.as_loaded(call.callee)
        name = word.text
        kind = self.names.resolve(word, *_CALLABLE)
        parameters: list[Type] = [UNKNOWN] * len(call.arguments)
        returns: Type | None = None
        default_type: Type = UNKNOWN  # What the callee gives if it does not say what it returns.
        if kind == "flow" and not self.names.blocks[name].damaged:
            flow = self.program.flows[name]
            returns = flow.returns
            default_type = NULL
            if len(flow.parameters) == len(call.arguments):
                parameters = list(flow.parameters.values())
            else:
                self._report_argument_count(flow, call)
        elif kind in ("agent", "ensemble") and not self.names.blocks[name].damaged:
            callee = self.program.agents[name] if kind == "agent" else self.program.ensembles[name]
            returns = callee.returns
            default_type = STRING
            if len(call.arguments) > 1:
                hint = "pass several values as one: `{ a: a, b: b }`"
                self.report.error(DiagnosticCode.ARGUMENTS, call.span, f"an {kind} takes one input", hint)

        if output is None:
            output = returns
        elif returns and not self.types.fits(returns, output):
            message = f"`{name}` returns {type_name(returns)}"
            self.report.error(DiagnosticCode.MISMATCH, output.span, message, "remove this `output:`")
        arguments = tuple(
            self.types.expect(argument, parameter, not_null)
            for argument, parameter in zip(call.arguments, parameters, strict=True)
        )
        target = Target(name, kind or "function", span=call.callee.span)
        return CallStep(step.name, target, arguments, output, span=step.span), output or default_type

    def _report_argument_count(self, flow: Flow, call: CallSyntax) -> None:
        count = len(flow.parameters)
        noun = "argument" if count == 1 else "arguments"
        message = f"`{flow.name}` takes {count} {noun}, not {len(call.arguments)}"
        self.report.error(DiagnosticCode.ARGUMENTS, call.span, message, f"it is `{signature(flow)}`")
