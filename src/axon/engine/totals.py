"""The sums behind `total(…)` in approval rules, over all the calls that one run or request makes of a tool."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING

from axon.engine.log import EventLog
from axon.errors import DeclarationError
from axon.events import Answered, Called, Observed, Rejected, Returned
from axon.lang.evaluation import evaluate
from axon.lang.program import Total
from axon.position import ROOT, Position
from axon.tools.tool import OutcomeUnknown, ToolRaised
from axon.values import Json

if TYPE_CHECKING:
    from axon.engine.catalogue import Action


class RunningTotal:
    """The sum of one `total(…)` over the calls of one tool. It follows the log, so a resumed run has the same sum.

    A call counts from when it reaches the gate until it is known not to have been made. So calls that are made
    together count each other, and so do those that wait for a reviewer.
    """

    def __init__(self, log: EventLog, total: Total) -> None:
        self._log = log
        self._total = total
        self._events_read = 0
        self._sum = Decimal(0)
        self._counted: dict[Position, Decimal] = {}
        self._credits: dict[Position, Decimal] = {}
        """Negative amounts. Each counts only once its call has worked, or it could hide another call's amount."""
        self._unreadable: set[Position] = set()
        self._by_script: dict[Position, list[Position]] = defaultdict(list)

    def add(self, at: Position, operands: Mapping[str, Json] | None) -> None:
        """Counts the call at a position, in place of what it counted before. None is a call that cannot be read."""
        self._remove(at)
        self._by_script[at.parent].append(at)
        amount = self._amount(operands)
        if amount is None:
            self._unreadable.add(at)
        elif amount < 0:
            self._credits[at] = amount
        else:
            self._count(at, amount)

    def sum_with(self, at: Position) -> Decimal | None:
        """The sum as the call at `at` sees it. None if the amount of some call is not known."""
        self._read_new_events()
        if self._unreadable:
            return None
        return self._sum + self._credits.get(at, 0)

    def _amount(self, operands: Mapping[str, Json] | None) -> Decimal | None:
        if operands is None:
            return None
        try:
            amount = evaluate(self._total.operand, operands)
        except DeclarationError:
            return None
        if isinstance(amount, bool) or not isinstance(amount, int | float):
            return None
        return Decimal(str(amount))

    def _count(self, at: Position, amount: Decimal) -> None:
        self._counted[at] = amount
        self._sum += amount

    def _remove(self, at: Position) -> None:
        self._sum -= self._counted.pop(at, 0)
        self._credits.pop(at, None)
        self._unreadable.discard(at)

    def _read_new_events(self) -> None:
        events = self._log.within(ROOT)
        for event in events[self._events_read :]:
            match event:
                case Returned(outcome="ok") if event.at in self._credits:
                    self._count(event.at, self._credits.pop(event.at))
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
    for event in list(log.within(ROOT)):
        if isinstance(event, Called) and event.tool in action.names:
            try:
                operands = action.tool.operands(await action.tool.validated(list(event.arguments)))
            except (ToolRaised, OutcomeUnknown):  # The tool has changed since.
                operands = None
            for total in totals:
                total.add(event.at, operands)
