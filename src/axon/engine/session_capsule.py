"""The capsule of one conversation. Of earlier requests or runs, it replays only the scripts that a new one can need."""

from collections.abc import Iterable, Mapping, Set
from functools import cached_property

from axon.capsule import Capsule, outer_names
from axon.engine import idle_capsules
from axon.engine.catalogue import Catalogue
from axon.engine.conversation import Turn, TurnResult, is_undone
from axon.engine.earlier_scripts import PastScript, ScriptGroups
from axon.engine.execution import ScriptEnding, execute, restore
from axon.engine.gate import Gate
from axon.engine.idle_capsules import LoadedCapsule
from axon.events import Checked, Observed, Rejected
from axon.values import Json


class SessionCapsule:
    """Runs the scripts of one conversation, each with the variables that those before it have left."""

    def __init__(self, gate: Gate, catalogue: Catalogue, constants: Mapping[str, Json] | None) -> None:
        self._gate = gate
        self._catalogue = catalogue
        self._constants = constants
        self._seed = 0
        self._earlier: list[PastScript] = []
        """The scripts of earlier requests or runs."""
        self._own: list[PastScript] = []
        self._own_variables: set[str] = set()
        self._needed: set[int] = set()
        """The indexes of the earlier scripts that this session's scripts can depend on."""
        self._loaded: LoadedCapsule | None = None
        self._running: Checked | None = None
        self._is_replay_whole = True

    def seed_with(self, seed: int) -> None:
        """Sets the seed that the capsule opens with."""
        self._seed = seed

    def take_up(self, turn: Turn) -> None:
        """Takes in a turn of an earlier request or run. Its script is replayed once a new one needs it."""
        if turn.script and not is_undone(turn.result):
            past = PastScript(turn.script, turn.events, keeps_variables=turn.keeps_variables, failed=turn.failed)
            self._earlier.append(past)

    async def execute(self, script: Checked, shape: str | None) -> ScriptEnding:
        """Runs a script to its end. `shape` is what its answer is checked against."""
        self._running = script
        if self._earlier:
            names = outer_names(script.js, script.variables) - self._own_variables
            self._needed |= self._groups.needed_for(names)
        if self._loaded is None or not self._needed <= self._loaded.scripts.keys():
            await self._load()
        assert self._loaded
        return await execute(self._gate, self._loaded.capsule, script, shape)

    async def conclude(self, result: TurnResult) -> None:
        """Keeps or undoes what the script that was just executed did to the variables, as its result says."""
        assert self._loaded
        assert self._running
        if is_undone(result):
            await self._loaded.capsule.undo()
        else:
            await self._keep(self._loaded, self._running, result)
        self._running = None

    def close(self) -> None:
        """Frees the capsule. One that needed earlier scripts is kept for a while, as the next request may need them."""
        if self._loaded is None:
            return
        if self._needed and self._running is None and self._is_replay_whole:
            idle_capsules.keep(self._loaded)
        else:
            self._loaded.capsule.close()
        self._loaded = None

    @cached_property
    def _groups(self) -> ScriptGroups:
        return ScriptGroups(self._earlier)

    async def _keep(self, loaded: LoadedCapsule, script: Checked, result: TurnResult) -> None:
        # Format 1 did not undo a script that was rejected, or a look that threw.
        is_rejected = isinstance(result, Rejected)
        failed = is_rejected or (isinstance(result, Observed) and result.threw)
        if is_rejected:
            await loaded.capsule.forget()
        if not failed:
            self._own_variables.update(script.variables)
        events = self._gate.ctx.log.within(script.at)
        past = PastScript(script, events, keeps_variables=not is_rejected, failed=failed)
        loaded.scripts[len(self._earlier) + len(self._own)] = past
        self._own.append(past)

    async def _load(self) -> None:
        """Gets a capsule that has run the needed scripts and then this session's own, in the conversation's order."""
        if self._loaded:
            self._loaded.capsule.close()
            self._loaded = None
        else:
            self._note_recorded_results()
        loaded = self._loaded = await self._idle_or_new()
        to_replay = {index: self._earlier[index] for index in sorted(self._needed - loaded.scripts.keys())}
        to_replay.update(enumerate(self._own, start=len(self._earlier)))
        for index, past in to_replay.items():
            if not await restore(loaded.capsule, self._gate, past.script, past.deliveries):
                self._is_replay_whole = False
            if not past.keeps_variables:
                await loaded.capsule.forget()
            loaded.scripts[index] = past

    async def _idle_or_new(self) -> LoadedCapsule:
        tools = [*self._catalogue.actions, *self._tools_that_are_gone(self._needed)]
        limits = self._gate.ctx.script_limits
        if self._needed and (idle := await idle_capsules.take(self._earlier, self._needed, tools=tools, limits=limits)):
            return idle
        return LoadedCapsule(Capsule(tools, self._seed, self._constants, limits), tools, limits)

    def _tools_that_are_gone(self, needed: Set[int]) -> list[str]:
        """The tools that only earlier scripts had. The compiler and the gate refuse them to new ones."""
        used = _tools_called_by(self._earlier[index] for index in needed)
        return sorted(used - self._gate.actions.keys())

    def _note_recorded_results(self) -> None:
        """Tells the tools that the conversation holds results of theirs, whether or not those are replayed."""
        for tool in _tools_called_by(self._earlier) & self._gate.actions.keys():
            self._gate.actions[tool].tool.on_recorded_result()


def _tools_called_by(scripts: Iterable[PastScript]) -> set[str]:
    return {result.tool for past in scripts for result in past.deliveries if not result.is_timer}
