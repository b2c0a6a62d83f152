"""Makes one call that the gate has admitted: journal it, run it, scan what came of it, and record that."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, Self, TypeAlias, cast

from axon.engine.call_history import acted
from axon.engine.catalogue import Action
from axon.engine.context import RunContext
from axon.engine.keyed import KeyedCall, heartbeats
from axon.engine.shielding import Withheld, screen
from axon.engine.starts import ScriptClock
from axon.engine.stops import Stuck
from axon.errors import AxonError, ModelError, StorageError
from axon.events import Called, Returned
from axon.journal.keys import HeldKey
from axon.journal.lease import LeaseLost
from axon.subprocesses import SubprocessDied
from axon.tools.kinds import Repeatable
from axon.tools.tool import OutcomeUnknown, ToolDeclined, ToolRaised, current_key
from axon.values import Json

_Name: TypeAlias = Literal["ok", "reused", "declined", "raised", "unknown", "refused"]


@dataclass(frozen=True)
class Outcome:
    """What came of a call, before any shield has seen it. `content` is its value or its error's message."""

    name: _Name
    content: Json

    def as_json(self) -> Json:
        """The form in which it is scanned, and held for a reviewer."""
        return {self.name: self.content}

    @classmethod
    def from_json(cls, held: Json) -> Self:
        assert isinstance(held, dict), "an outcome keeps its key through a shield"
        [(name, content)] = held.items()
        return cls(cast(_Name, name), content)


@dataclass(frozen=True)
class ToolCall:
    """The call at the position `at`. Its arguments have passed the shields."""

    lane: RunContext
    at: str
    action: Action
    arguments: list[Json]
    script_clock: ScriptClock | None = None
    """None for a flow's step."""

    async def make(self, called: Called, idempotency_key: str) -> Returned:
        await self._journal(called)
        return await self.finish(await self._run(idempotency_key))

    async def make_under_key(self, called: Called, keyed: KeyedCall, held: HeldKey) -> Returned:
        """As `make`. The key is settled before the result is recorded, so a crash between the two loses neither."""
        outcome, returned = Outcome("declined", None), None
        with heartbeats(held):
            try:
                await self._journal(called)
                outcome = Outcome("unknown", None)
                outcome = await self._run(keyed.idempotency_key)
                returned = await self._screened(outcome.as_json())
            except BaseException:
                with suppress(StorageError):  # An open key falls into doubt by itself.
                    await asyncio.shield(_settle(held, outcome, None))
                raise
            await asyncio.shield(_settle(held, outcome, returned))
        return self.lane.note(returned)

    async def finish(self, outcome: Outcome, source: str | None = None) -> Returned:
        return self.lane.note(await self._screened(outcome.as_json(), source))

    async def finish_held(self, held: Json) -> Returned:
        """For an outcome that a shield stopped or has yet to judge. None if it was deleted."""
        return self.lane.note(await self._screened(held))

    def reused(self, value: Json, source: str | None, clock: float) -> Returned:
        """The event for this call, when it gets another's result."""
        name = self.action.tool.name
        return Returned(self.at, name, "reused", self._clock(clock), value, arguments=self.arguments, source=source)

    def _clock(self, otherwise: float) -> float:
        if self.script_clock is None:
            return otherwise
        return self.script_clock.at_end_of(self.at, self.action.tool.name, otherwise)

    async def _journal(self, called: Called) -> None:
        self.lane.check()
        if called.child:
            self.lane.once(called)
        else:
            self.lane.note(called)
        await self.lane.record.flush()

    async def _run(self, idempotency_key: str) -> Outcome:
        action, tool = self.action, self.action.tool
        current_key.set(idempotency_key)
        try:
            async with asyncio.timeout(action.timeout):
                if action.child:
                    return Outcome("ok", await action.child(self.lane, self.at, self.arguments))
                return Outcome("ok", await tool.call(self.arguments))
        except ToolDeclined as error:
            return Outcome("declined", str(error))
        except ToolRaised as error:
            return Outcome("raised", str(error))
        except OutcomeUnknown as error:
            return Outcome("unknown", str(error))
        except TimeoutError:
            return Outcome("unknown", f"{tool.name} timed out after {action.timeout:g} s.")
        except (StorageError, LeaseLost, ModelError, SubprocessDied):
            raise
        except AxonError as error:
            if action.child and acted(self.lane.record.under(self.at)):
                return Outcome("unknown", str(error))
            return Outcome("declined", str(error))
        except asyncio.CancelledError:
            if self.lane.ledger.seconds_left <= 0 and not (action.child or tool.read_only):
                error_text = f"The deadline cut off {tool.name}, which may have acted."
                self.lane.note(Returned(self.at, tool.name, "unknown", time.time(), error=error_text))
            raise

    async def _screened(self, unseen: Json, source: str | None = None) -> Returned:
        crossing, name = self.action.crossings[1], self.action.tool.name
        try:
            outcome = Outcome.from_json(await screen(self.lane, self.at, crossing, unseen))
        except Withheld as withheld:
            return self._withheld(unseen, str(withheld))
        except Stuck:  # The judge ran out of budget. The call must not be lost for that.
            await self.lane.record.hold(f"{self.at}/{crossing}", unseen)
            raise
        if outcome.name == "reused":
            return self.reused(outcome.content, source, time.time())
        if outcome.name == "ok" and self.action.tool.read_only:
            return Returned(self.at, name, "ok", self._clock(time.time()), outcome.content)
        if outcome.name == "ok":
            return Returned(self.at, name, "ok", time.time(), outcome.content)
        return self._failed(outcome.name, str(outcome.content))

    def _withheld(self, unseen: Json, reason: str) -> Returned:
        if not self.lane.record.find(Called, self.at):
            return self._failed("refused", reason)
        if isinstance(unseen, dict) and "unknown" in unseen:
            return self._failed("unknown", reason)
        return self._failed("withheld", reason)

    def _failed(self, name: Literal["declined", "raised", "withheld", "unknown", "refused"], error: str) -> Returned:
        tool = self.action.tool
        may_have_acted = name in ("unknown", "withheld")
        if may_have_acted and tool.read_only:
            name = "raised"
        elif may_have_acted and "may have acted" not in error:
            advice = "." if isinstance(tool.kind, Repeatable) else ", so do not repeat it."
            error = f"{error.rstrip('.')}. The call may have acted{advice}"
        return Returned(self.at, tool.name, name, time.time(), error=error)


async def _settle(held: HeldKey, outcome: Outcome, returned: Returned | None) -> None:
    """Only a result that has passed the shields is stored."""
    if returned and returned.outcome == "ok":
        await held.done(returned.value)
    elif outcome.name == "ok":
        await held.done_with_no_result()
    elif outcome.name == "declined":
        await held.give_back()
    elif outcome.name == "raised":
        await held.raised()
    else:
        await held.in_doubt()
