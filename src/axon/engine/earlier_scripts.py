"""The scripts of a conversation's earlier requests or runs, and which of them a new script can depend on."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from functools import cached_property

from axon.capsule import may_change_globals, outer_names
from axon.engine.timers import deliveries_to
from axon.events import Checked, Event, Returned


@dataclass(frozen=True, eq=False)
class PastScript:
    """A script that has ended and was not undone, with all that its replay needs."""

    script: Checked
    events: Sequence[Event]
    """All that happened at its position and below it."""
    keeps_variables: bool
    failed: bool
    """Only format 1 kept a script that failed. It may not have set all its variables."""

    @cached_property
    def deliveries(self) -> Sequence[Returned]:
        return deliveries_to(self.script.at, self.events)

    def replays_as(self, other: "PastScript") -> bool:
        """Whether the two leave the same state in a capsule."""
        return self._inputs == other._inputs

    @property
    def _inputs(self) -> tuple[object, ...]:
        return self.script.js, self.script.clock, self.script.seed, self.keeps_variables, self.deliveries


class ScriptGroups:
    """Splits scripts into groups that share no state, so that each group can be replayed without the others.

    A script is in the group of each variable that it names. It may change that value, or keep it in one of its own.
    Scripts with one seed are in one group too, since they draw from one sequence of random numbers.
    """

    def __init__(self, scripts: Sequence[PastScript]) -> None:
        self._groups: list[set[int]] = []
        """For each script, the indexes of the scripts in its group."""
        self._declarers: dict[str, list[int]] = {}
        """For each variable, the scripts whose value it may have."""
        self._changers_of_globals: list[int] = []
        first_with_seed: dict[int | None, int] = {}
        for index, past in enumerate(scripts):
            script = past.script
            self._groups.append({index})
            self._join(index, first_with_seed.setdefault(script.seed, index))
            for declarer in self._declarers_of(outer_names(script.js, script.variables)):
                self._join(index, declarer)
            if may_change_globals(script.js):
                self._changers_of_globals.append(index)
            if past.keeps_variables:
                self._declare(index, past)

    def needed_for(self, names: Set[str]) -> set[int]:
        """The indexes of the scripts to replay before a new one that mentions these names."""
        needed: set[int] = set()
        for index in (*self._declarers_of(names), *self._changers_of_globals):
            if index not in needed:
                needed |= self._groups[index]
        return needed

    def _declarers_of(self, names: Set[str]) -> list[int]:
        return [index for name in names for index in self._declarers.get(name, ())]

    def _declare(self, index: int, past: PastScript) -> None:
        for name in past.script.variables:
            if past.failed:
                self._declarers.setdefault(name, []).append(index)
            else:
                self._declarers[name] = [index]

    def _join(self, one: int, other: int) -> None:
        smaller, larger = sorted((self._groups[one], self._groups[other]), key=len)
        if smaller is larger:
            return
        larger |= smaller
        for index in smaller:
            self._groups[index] = larger
