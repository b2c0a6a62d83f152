"""The one way to a model or a tool: budget, shield, journal, and only then the deed."""

import asyncio
import hashlib
import secrets
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Literal

from axon.child import ChildDied
from axon.engine.billing import complete
from axon.engine.catalogue import Action
from axon.engine.effects import Effects, acted
from axon.engine.lane import Lane
from axon.engine.replies import Prose, read_reply
from axon.engine.shielding import Withheld, holds, redacted, screen
from axon.engine.stops import Diverged, Stuck
from axon.engine.transcript import Transcript
from axon.errors import AxonError, ModelError, StorageError
from axon.events import Billed, Called, Escalated, Replied, Returned, Reviewed, Text
from axon.journal.claim import Disowned
from axon.lang.rules import permits
from axon.tools.tool import OutcomeUnknown, ToolRaised, current_key
from axon.values import Json, canonical

Permit = Callable[[], Awaitable[Returned]]
"""Makes a call that the gate has admitted."""


@dataclass(frozen=True)
class Gate:
    """`effects` is None where an equal call is meant to run again, as in a flow's loop."""

    lane: Lane
    actions: Mapping[str, Action]
    effects: Effects | None

    async def ask(self, at: str, transcript: Transcript, *, prose_is_output: bool, iteration: bool) -> Replied:
        """The model's next reply. A reply that is a run's output is scanned as such, before it is stored."""
        lane, text, prompt = self.lane, "", ""
        if recorded := lane.record.find(Replied, at):
            if recorded.prompt and (bill := lane.record.find(Billed, at)):
                transcript.measured_earlier(bill.input_tokens, recorded.prompt)
            return recorded
        lane.check()
        is_output = holds(lane, at, "output")
        if not is_output and not holds(lane, at, "reply"):
            await lane.supply.model.prepare()
            watch = lane.record.watch if lane.record.streams and not lane.layers else None
            on_text = (lambda piece: watch(Text(at, piece))) if watch else None
            messages, bound = transcript.prompt(lane.supply.model)
            completion, starved = await complete(
                lane, at, messages, bound, repair=transcript.repairing, on_text=on_text
            )
            transcript.measured(completion.tokens)
            prompt = transcript.digest(lane.supply.model) if lane.record.claim else ""
            if completion.cut_off:
                cut_off = lane.note(Replied(at, "", "starved" if starved else "cut_off", iteration, prompt))
                if starved:
                    raise starved
                return cut_off
            text = completion.text
            if prose_is_output and lane.layers and isinstance(prose := read_reply(text, typed=False), Prose):
                text, is_output = prose.text, True
        try:
            text = str(await screen(lane, at, "output" if is_output else "reply", text))
        except Withheld as withheld:
            return lane.note(
                Replied(at, str(withheld), "sanitized" if withheld.free else "withheld", iteration, prompt)
            )
        return lane.note(Replied(at, text, None, iteration, prompt))

    def replay(self, at: str, tool: str, arguments: list[Json], *, again: bool) -> None:
        """Confirms that a call whose result is on record is the call that the script makes now."""
        called, returned = self.lane.record.find(Called, at), self.lane.record.find(Returned, at)
        arguments = list(called.arguments) if called and called.child and self.effects is None else arguments
        clean = self._clean(arguments)
        if (returned and returned.tool != tool) or (called and canonical(clean) != canonical(list(called.arguments))):
            raise self.lane.latch.trip(Diverged(f"The call of {tool} at {at} is not the one that the journal holds."))
        if self.effects and returned and returned.outcome != "refused" and not (called and called.read_only):
            self.effects.earlier(at, tool, clean, again=again)

    def _clean(self, arguments: list[Json]) -> list[Json]:
        return [redacted(self.lane, argument) for argument in arguments]

    async def admit(self, at: str, tool: str, arguments: list[Json], *, again: bool) -> Returned | Permit:
        """Decides a call that has no result on record: it is answered at once, or may be made."""
        lane, action = self.lane, self.actions.get(tool)
        lane.check()
        if action is None or not all(permits(layer.shield, action.names) for layer in lane.layers if action.names):
            return self._end(at, tool, "refused", error=f"{tool} is not among the tools that may be called here.")
        begun = lane.record.all(Called, at)
        try:
            if begun:
                self.replay(at, tool, arguments, again=again)
            else:
                await screen(lane, at, action.crossings[0], arguments)
            arguments = self._clean(arguments)
            earlier = (
                self.effects and not action.tool.read_only and self.effects.earlier(at, tool, arguments, again=again)
            )
            held = await lane.record.held(f"{at}/{action.crossings[1]}") if begun else None
            if held or holds(lane, at, action.crossings[1]):
                return partial(self._screen_outcome, at, action, held)
            if isinstance(earlier, Returned) and not begun:
                return self._end(at, tool, "reused", earlier.value)
            in_doubt = not (action.child or action.tool.read_only) if begun else earlier == "doubt"
            if in_doubt and lane.record.claim is None:
                raise Withheld(f"An equal call of {tool} may already have acted, so it is not made again.")
            if in_doubt:
                message = f"A call of {tool} may have acted, but its outcome is unknown. Make it again?"
                self._approve(Escalated(f"{at}/doubt{len(begun)}", lane.at, "doubt", message, tool, arguments))
            elif action.destructive and not begun:
                message = f"{tool} is destructive. Make this call?"
                self._approve(Escalated(f"{at}/approval", lane.at, "approval", message, tool, arguments))
        except Withheld as withheld:
            return self._end(at, tool, "unknown" if begun else "refused", error=str(withheld))
        return partial(self._make, at, action, arguments)

    def _approve(self, question: Escalated) -> None:
        asked = self.lane.once(question)
        if (asked.tool, canonical(list(asked.arguments))) != (question.tool, canonical(list(question.arguments))):
            raise self.lane.latch.trip(Diverged(f"The call at {question.at} is not the one that the reviewer saw."))
        decision: Reviewed = self.lane.decision(question)
        if decision.verdict != "approve":
            refusal = "may have acted, and a reviewer denied a repeat" if asked.reason == "doubt" else "was denied"
            raise Withheld(f"The call of {question.tool} {refusal}. {decision.value or ''}".strip())

    async def _make(self, at: str, action: Action, arguments: list[Json]) -> Returned:
        lane, tool = self.lane, action.tool
        lane.check()
        # What a flow gives an agent is recorded by that agent, once its shield has seen it.
        kept = [] if action.child and self.effects is None else arguments
        called = Called(at, tool.name, kept, tool.read_only, bool(action.child), lane.at)
        called = lane.once(called) if action.child else lane.note(called)
        if self.effects:
            self.effects.began(called)
        try:
            await lane.record.flush()
            outcome = await self._outcome(at, action, arguments)
        except asyncio.CancelledError:
            if lane.ledger.seconds_left <= 0 and not (action.child or tool.read_only):
                self._end(at, tool.name, "unknown", error=f"The deadline cut off {tool.name}, which may have acted.")
            raise
        return await self._screen_outcome(at, action, outcome)

    async def _outcome(self, at: str, action: Action, arguments: list[Json]) -> Json:
        claim = self.lane.record.claim
        key = hashlib.sha256(f"{claim.run}{at}".encode()).hexdigest()[:32] if claim else secrets.token_hex(16)
        current_key.set(key)
        try:
            async with asyncio.timeout(action.timeout):
                work = action.child(self.lane, at, arguments) if action.child else action.tool.call(arguments)
                return {"ok": await work}
        except ToolRaised as error:
            return {"raised": str(error)}
        except OutcomeUnknown as error:
            return {"unknown": str(error)}
        except TimeoutError:
            return {"unknown": f"{action.tool.name} timed out after {action.timeout:g} s."}
        except (StorageError, Disowned, ModelError, ChildDied):
            raise
        except AxonError as error:
            return {"unknown" if action.child and acted(self.lane.record.under(at)) else "raised": str(error)}

    async def _screen_outcome(self, at: str, action: Action, outcome: Json) -> Returned:
        crossing, tool = action.crossings[1], action.tool
        try:
            outcome = await screen(self.lane, at, crossing, outcome)
        except Withheld as withheld:
            outcome = {"unknown": str(withheld)}
        except Stuck:  # The judge ran out of budget. The call must not be lost for that.
            await self.lane.record.hold(f"{at}/{crossing}", outcome)
            raise
        match outcome:
            case {"ok": value}:
                return self._end(at, tool.name, "ok", value)
            case {"raised": str(error)}:
                return self._end(at, tool.name, "raised", error=error)
            case {"unknown": str(error)} if tool.read_only:
                return self._end(at, tool.name, "raised", error=error)
            case {"unknown": str(error)}:
                warning = "" if "may have acted" in error else " The call may have acted, so do not repeat it."
                return self._end(at, tool.name, "unknown", error=error + warning)
        raise AssertionError("an outcome keeps its key through a shield")

    def _end(
        self,
        at: str,
        tool: str,
        outcome: Literal["ok", "reused", "raised", "unknown", "refused"],
        value: Json = None,
        error: str | None = None,
    ) -> Returned:
        returned = self.lane.note(Returned(at, tool, outcome, time.time(), value, error))
        if self.effects:
            self.effects.ended(returned)
        return returned
