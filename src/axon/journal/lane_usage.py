"""What each agent, flow and ensemble of a run has used, beside its budgets."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from axon.events import Accepted, Continued, Counted, Event, Kind, Replied, Resumed, Returned, Stalled, Started, Voted
from axon.journal import bills, tables, timing
from axon.journal.chain import Row
from axon.journal.timing import Timing
from axon.position import Position
from axon.storage.database import Sql
from axon.usage import DEFAULT_ITERATIONS, Budgets, Usage


@dataclass(frozen=True)
class LaneUsage:
    """What one lane has used of its budgets."""

    at: Position
    name: str
    declared: Kind
    usage: Usage
    """With the lane's children. An agent's iterations are only those that its own `max_iterations` counts."""
    budgets: Budgets
    """As they stand after any resume."""
    stuck_on: str | None
    """The budget that the lane has stalled on, or `no_progress`. None once it has gone on."""


def read(sql: Sql, run: str) -> list[LaneUsage]:
    """The lanes of a run in the order in which they started, the run's own first. Raises `UnknownRun`."""
    tables.run(sql, run)
    return _of_rows(tables.rows(sql, run), timing.read(sql, run))


def _of_rows(rows: Sequence[Row], measured: Timing) -> list[LaneUsage]:
    lanes = _Lanes()
    for row, worked in zip(rows, timing.estimates(rows), strict=True):
        lanes.add(row.event, worked)
    for bill in bills.of_rows(rows).settled:
        for lane in lanes.around(bill.at):
            lane.billed += bills.usage_of(bill)
    return [lane.summary(measured) for lane in lanes.by_position.values()]


@dataclass
class _Lane:
    """The counts of one lane, while its run's rows are read."""

    at: Position
    name: str
    declared: Kind
    budgets: Budgets
    began: float
    """The run's time at work when the lane began, as the rows' times tell it. `ended` is of the same kind."""
    ended: float | None = None
    iterations: int = 0
    billed: Usage = field(default_factory=Usage)
    stall: Stalled | None = None

    def summary(self, measured: Timing) -> LaneUsage:
        return LaneUsage(
            at=self.at,
            name=self.name,
            declared=self.declared,
            usage=replace(self.billed, iterations=self.iterations, seconds=self._seconds(measured)),
            budgets=self.budgets,
            stuck_on=self.stall.reason if self.stall else None,
        )

    def _seconds(self, measured: Timing) -> float:
        if self.at.is_root:
            return measured.seconds
        if self.ended is not None:
            return min(self.ended - self.began, measured.seconds)
        began = measured.lane_starts.get(self.at, self.began)
        return max(measured.seconds - began, 0.0)


class _Lanes:
    """The lanes of one run, built up from its events."""

    def __init__(self) -> None:
        self.by_position: dict[Position, _Lane] = {}

    def around(self, at: Position) -> list[_Lane]:
        """The lanes that contain a position, innermost first."""
        return [self.by_position[position] for position in at.lineage() if position in self.by_position]

    def add(self, event: Event, worked: float) -> None:
        """Takes in the next event. `worked` is the run's time at work until then."""
        match event:
            case Accepted() | Started():
                self._start(event, worked)
            case Resumed():
                lane = self.around(event.at)[0]
                lane.budgets = lane.budgets.overridden(event.budgets)
            case Replied(iteration=True) if event.spoiled != "starved":
                self._count_iteration(event.at)
            case Stalled():
                lane = self.around(event.at)[0]
                lane.stall = event
                if event.policy == "retry":
                    lane.iterations = 0
            case Continued():
                lane = self.around(event.at)[0]
                lane.stall = None
                if event.afresh:
                    lane.iterations = 0
            case Returned() | Voted() | Counted() if event.at in self.by_position:
                self._end_within(event.at, worked)

    def _start(self, event: Accepted | Started, worked: float) -> None:
        # The run's own lane opens when it is accepted, since in a cluster its members may start before it does.
        lane = self.by_position.setdefault(event.at, _Lane(event.at, event.name, event.declared, Budgets(), worked))
        lane.budgets = event.budgets.overridden(lane.budgets)
        if isinstance(event, Started) and event.declared == "agent":
            lane.budgets = Budgets(max_iterations=DEFAULT_ITERATIONS).overridden(lane.budgets)

    def _count_iteration(self, at: Position) -> None:
        around = self.around(at)
        for lane in around:
            # An agent's limit is on its own loop, and the last call under `forge` is outside that.
            is_forging = lane.stall is not None and lane.stall.policy == "forge"
            if lane.declared != "agent" or (lane is around[0] and not is_forging):
                lane.iterations += 1

    def _end_within(self, at: Position, worked: float) -> None:
        for lane in self.by_position.values():
            if lane.ended is None and lane.at.is_within(at):
                lane.ended = worked
