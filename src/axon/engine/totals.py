"""The sums behind `total(…)` in approval rules, over all the calls that one run or request makes of a tool."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import MAX_PREC, Context, Decimal
from typing import TYPE_CHECKING

from axon.engine.log import EventLog
from axon.errors import DeclarationError
from axon.events import Answered, Called, Escalated, Observed, Rejected, Returned
from axon.lang.evaluation import evaluate
from axon.lang.program import Total
from axon.position import ROOT, Position
from axon.tools.tool import OutcomeUnknown, ToolRaised
from axon.values import Json

if TYPE_CHECKING:
    from axon.engine.catalogue import Action

_ZERO = Decimal(0)
_EXACT = Context(prec=MAX_PREC)
"""Sums are never rounded. Otherwise a huge amount that is added and taken away again would erase the others."""


class RunningTotal:
    """The sum of one `total(…)` over the calls of one tool. It follows the log, so a resumed run has the same sum.

    A call is open from when it reaches the gate until it is known to have worked, or not to have been made. An open
    call may or may not come to count, so the sum has a highest and a lowest value.
    """

    def __init__(self, log: EventLog, total: Total) -> None:
        self._log = log
        self._total = total
        self._events_read = 0
        self._highest = _ZERO
        """With each open amount that is positive."""
        self._lowest = _ZERO
        """With each open amount that is negative."""
        self._open: dict[Position, Decimal] = {}
        self._unreadable: set[Position] = set()
        self._by_script: dict[Position, list[Position]] = defaultdict(list)

    def add(self, at: Position, operands: Mapping[str, Json] | None) -> None:
        """Counts an open call, in place of what its position counted before. None is a call that cannot be read."""
        self._remove(at)
        self._by_script[at.parent].append(at)
        amount = self._amount(operands)
        if amount is None:
            self._unreadable.add(at)
            return
        self._open[at] = amount
        self._highest = _EXACT.add(self._highest, max(amount, _ZERO))
        self._lowest = _EXACT.add(self._lowest, min(amount, _ZERO))

    def bounds_with(self, at: Position) -> Sequence[Decimal | None]:
        """The highest and the lowest sum if the call at `at` works. Only None if some call's amount is not known."""
        self._read_new_events()
        if self._unreadable:
            return [None]
        return [_EXACT.normalize(bound) for bound in self._bounds_once_worked(self._open.get(at, _ZERO))]

    def _bounds_once_worked(self, amount: Decimal) -> tuple[Decimal, Decimal]:
        return _EXACT.add(self._highest, min(amount, _ZERO)), _EXACT.add(self._lowest, max(amount, _ZERO))

    def _amount(self, operands: Mapping[str, Json] | None) -> Decimal | None:
        if operands is None:
            return None
        try:
            amount = evaluate(self._total.operand, operands, decimal=True)
        except DeclarationError:
            return None
        if isinstance(amount, bool) or not isinstance(amount, int | float):
            return None
        return Decimal(str(amount))

    def _remove(self, at: Position) -> None:
        amount = self._open.pop(at, _ZERO)
        self._highest = _EXACT.subtract(self._highest, max(amount, _ZERO))
        self._lowest = _EXACT.subtract(self._lowest, min(amount, _ZERO))
        self._unreadable.discard(at)

    def _read_new_events(self) -> None:
        events = self._log.within(ROOT)
        for event in events[self._events_read :]:
            match event:
                case Returned(outcome="ok") if event.at in self._open:
                    self._highest, self._lowest = self._bounds_once_worked(self._open.pop(event.at))
                case Returned(outcome="declined" | "refused" | "reused") if len(self._log.all(Called, event.at)) < 2:
                    self._remove(event.at)
                case Answered() | Observed() | Rejected():  # The script has ended, perhaps before it made every call.
                    for at in self._by_script.pop(event.at, ()):
                        if not self._log.find(Called, at):
                            self._remove(at)
        self._events_read = len(events)


class Totals:
    """The running totals of one run or request. All its lanes share them."""

    def __init__(self) -> None:
        self._totals: dict[tuple[str, Total], RunningTotal] = {}
        self._loading = asyncio.Lock()

    async def of(self, log: EventLog, action: "Action", totals: Sequence[Total]) -> Mapping[Total, RunningTotal]:
        """These totals for a tool. A total that is new to this process first counts the calls on record."""
        async with self._loading:
            new = {total: RunningTotal(log, total) for total in totals if (action.identity, total) not in self._totals}
            if new:
                await _count_recorded_calls(log, action, list(new.values()))
                self._totals |= {(action.identity, total): running for total, running in new.items()}
        return {total: self._totals[action.identity, total] for total in totals}


async def _count_recorded_calls(log: EventLog, action: "Action", totals: Sequence[RunningTotal]) -> None:
    """Counts the calls that were made, and those that wait for a reviewer: their lanes may be replayed only later."""
    events = list(log.within(ROOT))
    outdated = [
        index for index, event in enumerate(events) if isinstance(event, Escalated) and action.has_changed_since(event)
    ]
    for index, event in enumerate(events):
        match event:
            case Called() if event.tool in action.names:
                at = event.at
            case Escalated(reason="approval" | "doubt") if event.tool in action.names:
                at = event.at.parent
            case _:
                continue
        operands = None
        # Arguments from before the tool changed may be refused today, or be taken for other parameters.
        if not outdated or index > outdated[-1]:
            with suppress(ToolRaised, OutcomeUnknown):
                operands = action.tool.operands(await action.tool.validated(list(event.arguments)))
        for total in totals:
            total.add(at, operands)
