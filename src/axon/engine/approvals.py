"""Whether a call needs an approval, and the questions that a reviewer is asked about a call."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import count, product
from typing import cast

from axon.engine.admission import ReviewReason
from axon.engine.catalogue import Action, RuleFunction
from axon.engine.context import RunContext
from axon.engine.stops import Diverged
from axon.engine.trust.explanation import Explanation
from axon.errors import DeclarationError
from axon.events import Called, DoubtfulValue, Escalated, Reviewed
from axon.lang.evaluation import holds
from axon.lang.program import Rule, Total
from axon.lang.rules import totals_of
from axon.position import Position
from axon.shields.masks import RealValues
from axon.tools.context import current_context
from axon.tools.parameters import Parsed, as_operand, as_shown
from axon.values import Json, canonical

_log = logging.getLogger(__name__)

_LONGEST_WAIT_SECONDS = 3e10
"""About a thousand years. A date cannot lie much further ahead."""

_DOUBT = "A call of {tool} may have acted, but its outcome is unknown."
_DENIALS = {
    "approval": "The call of {tool} was denied.",
    "doubt": "The call of {tool} may have acted, and a reviewer denied a repeat.",
}
_EXPIRED = "The call of {tool} was denied, since no one approved it in time."


async def cause_for_approval(ctx: RunContext, at: Position, action: Action, call: "ShownCall") -> str | None:
    """Why a call needs an approval, or None if it needs none.

    This also counts the call towards the totals of its tool's rules.
    """
    causes = []
    for rule in action.rules:
        if isinstance(rule, RuleFunction):
            causes.append(await _cause_in_function(ctx, action, rule, call))
        else:
            causes.append(await _cause_in_rule(ctx, at, action=action, rule=rule, named=call.named or {}))
    if action.destructive:
        return f"{action.tool.name} is destructive."
    if cause := next(filter(None, causes), None):
        return str(call.revealed.conceal(cause))
    return None


async def _cause_in_function(ctx: RunContext, action: Action, rule: RuleFunction, call: "ShownCall") -> str | None:
    """What the function raises may tell of the caller's context, so only the log has it."""
    tool = action.tool
    cause = f"{tool.name} needs an approval when `{rule.name}` says so"
    current_context.set(ctx.caller)
    try:
        if tool.evaluate:
            verdict = await tool.evaluate(rule.function, list(call.arguments))
        else:
            from axon.tools.python.calls import call_by_name

            verdict = await call_by_name(rule.function, {**dict.fromkeys(tool.parameters), **(call.named or {})})
        if verdict not in (True, False):
            raise TypeError("it must return True or False")
    except Exception as error:
        fault = call.revealed.conceal_all(str(error))
        _log.warning("The rule `%s` of %s failed, so the call needs an approval: %s", rule.name, tool.name, fault)
        return f"{cause}, and that rule failed."
    if verdict:
        return f"{cause}."
    return None


async def _cause_in_rule(
    ctx: RunContext, at: Position, *, action: Action, rule: Rule, named: Mapping[str, Parsed]
) -> str | None:
    operands = action.tool.operands(named)
    totals = await ctx.totals.of(ctx.log, action, totals_of(rule))
    for running in totals.values():
        running.add(at, operands)
    needs_approval = f"{action.tool.name} needs an approval when `{rule.text}`"
    # The rule is tried with each sum at its highest and at its lowest, since other calls may still be open.
    for amounts in product(*(dict.fromkeys(running.bounds_with(at)) for running in totals.values())):
        sums = dict(zip(totals, amounts, strict=True))
        variables = {total.variable: as_operand(amount) for total, amount in sums.items() if amount is not None}
        notes = "".join(_note_on_total(total, amount) for total, amount in sums.items())
        try:
            if holds(rule.condition, operands | variables, decimal=True):
                return f"{needs_approval}.{notes}"
        except DeclarationError as error:
            return f"{needs_approval}, and that rule failed: {error}"
    return None


def _note_on_total(total: Total, amount: Decimal | None) -> str:
    if amount is None:
        return ""
    return f" With this call, `{total.text}` is {amount:f}."


@dataclass(frozen=True)
class ShownCall:
    """A call's arguments as a reviewer is shown them, and as an approval covers them."""

    arguments: Sequence[Json]
    named: Mapping[str, Parsed] | None = None
    """As the tool has validated them. None if they have no names."""
    revealed: RealValues = field(default_factory=RealValues)
    """The real values that `named` has where `arguments` has masks."""
    masked: Mapping[str, Json] = field(default_factory=dict)
    """The arguments that have those masks, by name. They are shown as they were written."""

    @property
    def by_name(self) -> dict[str, Json] | None:
        """The named arguments as JSON, with masks."""
        if self.named is None:
            return None
        shown = {name: as_shown(value) for name, value in self.named.items()}
        return cast(dict[str, Json], self.revealed.conceal_all(shown | dict(self.masked)))


@dataclass(frozen=True)
class CallQuestions:
    """The questions about the call at `at`. One whose tool has changed since it was asked is asked anew."""

    ctx: RunContext
    at: Position
    action: Action
    untrusted: Explanation | None = None
    """Why untrusted content stops the call, if it does."""

    def last_reason(self) -> ReviewReason | None:
        """What a reviewer was last asked about this call."""
        for event in reversed(self.ctx.log.within(self.at)):
            if isinstance(event, Escalated) and event.at.is_child_of(self.at) and event.reason in ("approval", "doubt"):
                return event.reason
        return None

    def approved_changes(self, call: ShownCall) -> Mapping[str, Json] | None:
        """The arguments that a reviewer changed, if an approval with changes covers this call."""
        decision = self.ctx.recorded(Reviewed, self._position("approval", call))
        if decision and decision.verdict == "approve":
            return decision.arguments
        return None

    def ask_for_approval(self, call: ShownCall, cause: str | None) -> str | None:
        """Gives None if the reviewer approved, and otherwise the script's error. Until then, this raises `Parked`."""
        expires = None
        if self.action.expires is not None:
            wait = timedelta(seconds=min(self.action.expires, _LONGEST_WAIT_SECONDS))
            expires = (datetime.now(UTC) + wait).isoformat(timespec="microseconds")
        cause = cause or f"{self.action.tool.name} needs an approval."
        return self._ask("approval", self._position("approval", call), call=call, cause=cause, expires=expires)

    def ask_about_doubt(self, call: ShownCall, attempts_under_key: int, cause: str | None) -> str | None:
        """As `ask_for_approval`. A doubt is numbered by the attempts so far, so an approval covers only one more.

        No second question follows, so this one also states any `cause` for an approval.
        """
        attempts = max(len(self.ctx.log.all(Called, self.at)), attempts_under_key)
        cause = f"{_DOUBT.format(tool=self.action.tool.name)} {cause or ''}".strip()
        return self._ask("doubt", self._position(f"doubt{attempts}", call), call=call, cause=cause, expires=None)

    def _ask(
        self, reason: ReviewReason, at: Position, *, call: ShownCall, cause: str, expires: str | None
    ) -> str | None:
        tool = self.action.tool
        if self._was_asked_before(at):
            cause = f"{tool.name} has changed since this call was first asked about. {cause}"
        doubtful: Sequence[DoubtfulValue] = ()
        if self.untrusted:
            cause = f"{cause} {self.untrusted.text}"
            doubtful = self.untrusted.doubtful
        question = Escalated(
            at,
            lane=self.ctx.lane,
            reason=reason,
            message=f"{cause} Make this call?",
            tool=tool.name,
            arguments=call.arguments,
            named_arguments=call.by_name,
            signature=tool.signature_digest,
            expires=expires,
            doubtful=doubtful,
        )
        asked = self.ctx.recorded(Escalated, at) or question
        if asked.tool != tool.name or canonical(list(asked.arguments)) != canonical(list(call.arguments)):
            raise self.ctx.latch.trip(Diverged(f"The call at {at} is not the one that the reviewer saw."))
        decision = self.ctx.ask_reviewer(question)
        if decision.verdict == "approve":
            return None
        if decision.expired:
            return _EXPIRED.format(tool=tool.name)
        return f"{_DENIALS[reason].format(tool=tool.name)} {decision.value or ''}".strip()

    def _position(self, name: str, call: ShownCall) -> Position:
        """Where the question of this name stands for the call as it is now: `approval`, `approval-2` and so on."""
        latest = self.at / name
        for version in count(2):
            following = self.at / f"{name}-{version}"
            if self.ctx.recorded(Escalated, following) is None:
                break
            latest = following
        if self._is_outdated(latest, call):
            return following
        return latest

    def _is_outdated(self, at: Position, call: ShownCall) -> bool:
        """Whether the question at `at` was about another signature or other arguments. A denial stands all the same."""
        asked = self.ctx.recorded(Escalated, at)
        decision = self.ctx.recorded(Reviewed, at)
        if asked is None or asked.signature is None or (decision and decision.verdict != "approve"):
            return False
        if not self.action.tool.has_signature(asked.signature):
            return True
        if asked.named_arguments is None or call.by_name is None:
            return False
        return canonical(dict(asked.named_arguments)) != canonical(call.by_name)

    @staticmethod
    def _was_asked_before(at: Position) -> bool:
        return "-" in at.name
