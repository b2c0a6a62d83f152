"""The capsule of one conversation. It opens for the first script, with the variables of earlier requests or runs."""

from collections.abc import Mapping

from axon.capsule import Capsule
from axon.engine.catalogue import Catalogue
from axon.engine.conversation import Turn, TurnResult, is_undone
from axon.engine.execution import ScriptEnding, execute, restore
from axon.engine.gate import Gate
from axon.events import Checked, Rejected, Returned
from axon.values import Json


class SessionCapsule:
    """Runs the scripts of one conversation, each with the variables that those before it have left."""

    def __init__(self, gate: Gate, catalogue: Catalogue, constants: Mapping[str, Json] | None) -> None:
        self._gate = gate
        self._catalogue = catalogue
        self._constants = constants
        self._seed = 0
        self._to_restore: list[Turn] = []
        self._capsule: Capsule | None = None

    def seed_with(self, seed: int) -> None:
        """Sets the seed that the capsule opens with."""
        self._seed = seed

    def take_up(self, turn: Turn) -> None:
        """Takes in a turn of an earlier request or run. Its script is replayed once a new one needs it."""
        if turn.script and not is_undone(turn.result):
            self._to_restore.append(turn)

    async def execute(self, script: Checked, shape: str | None) -> ScriptEnding:
        """Runs a script to its end. `shape` is what its answer is checked against."""
        return await execute(self._gate, await self._open(), script, shape)

    async def conclude(self, result: TurnResult) -> None:
        """Keeps or undoes what the script that was just executed did to the variables, as its result says."""
        assert self._capsule
        if is_undone(result):
            await self._capsule.undo()
        elif isinstance(result, Rejected):  # Format 1 did not undo a rejected script.
            await self._capsule.forget()

    def close(self) -> None:
        if self._capsule:
            self._capsule.close()

    async def _open(self) -> Capsule:
        if self._capsule is None:
            tools = [*self._catalogue.actions, *self._tools_that_are_gone()]
            self._capsule = Capsule(tools, self._seed, self._constants, self._gate.ctx.script_limits)
            for turn in self._to_restore:
                assert turn.script
                await restore(self._capsule, self._gate.actions, turn.script, turn.events)
                if not turn.keeps_variables:
                    await self._capsule.forget()
        return self._capsule

    def _tools_that_are_gone(self) -> list[str]:
        """The tools that only earlier scripts had. The compiler and the gate refuse them to new ones."""
        used: set[str] = set()
        for turn in self._to_restore:
            used.update(event.tool for event in turn.events if isinstance(event, Returned))
        return sorted(used - self._gate.actions.keys())
