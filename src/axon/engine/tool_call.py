"""One call of a tool at the gate: journal it, run it, and scan what came of it."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Literal, Self, TypeAlias, cast

from axon.engine.call_history import acted
from axon.engine.catalogue import Action
from axon.engine.context import RunContext
from axon.engine.heartbeats import heartbeats
from axon.engine.keyed import KeyedCall
from axon.engine.script_clock import ScriptClock
from axon.engine.set_aside import REST, SuspectItems, has_separable_items, reasons_held_at, rest_held_at
from axon.engine.shield import Quarantined, ShieldScreen
from axon.engine.stops import Parked, Stuck, Withheld
from axon.errors import AxonError, ModelError, StorageError
from axon.events import Called, ImageReturned, Returned
from axon.images import Image, decode_images, encode_images
from axon.journal.images import held_beside
from axon.journal.keys import HeldKey
from axon.journal.lease import LeaseLost
from axon.position import Position
from axon.subprocesses import SubprocessDied
from axon.tools.context import current_context
from axon.tools.images import images_from
from axon.tools.kinds import Repeatable
from axon.tools.tool import OutcomeLost, OutcomeUnknown, ToolDeclined, ToolRaised, current_key
from axon.values import Json

_UnscannedOutcome: TypeAlias = Literal["ok", "reused", "declined", "raised", "unknown", "refused"]
_FailedOutcome: TypeAlias = Literal["declined", "raised", "withheld", "unknown", "refused"]

current_call: ContextVar[Position] = ContextVar("axon_call")
"""The position of the call in progress, for a built-in tool that reads or sets the call's labels."""


class ChildInDoubt(AxonError):
    """A child ended on a call that may have acted. The message already says so."""


@dataclass(frozen=True)
class ToolResult:
    """What came of a call, before any shield has seen it."""

    outcome: _UnscannedOutcome
    content: Json
    """Its value, or its error's message."""
    source: str | None = None
    """The call that a reused value comes from."""
    has_warning: bool = False
    """The message already says that the tool may have acted."""
    images: Sequence[Image] = ()
    """The images whose handles its value holds."""
    has_own_masks: bool = False
    """It has passed this run's shields before, so its masks are the run's own."""

    def as_json(self) -> Json:
        """The form in which it is scanned, and held for a reviewer."""
        return {self.outcome: self.content}

    @classmethod
    def from_json(cls, held: Json) -> Self:
        assert isinstance(held, dict), "a result keeps its key through a shield"
        [(outcome, content)] = held.items()
        return cls(cast(_UnscannedOutcome, outcome), content)


@dataclass(frozen=True)
class ToolCall:
    """The call at the position `at`. Its methods give its `Returned` event, for the caller to record."""

    ctx: RunContext
    shields: ShieldScreen
    at: Position
    action: Action
    arguments: list[Json]
    """With the shields' masks."""
    clock: ScriptClock | None = None
    """The clock of the script that makes it. A flow's step has none."""
    written: list[Json] | None = None
    """The arguments that the script wrote, if a reviewer has changed them."""
    offers_rest: bool = False
    """Its script can ask for the items of its result that a shield did not set aside."""

    @property
    def tool(self) -> str:
        """The name that it was called by."""
        return self.action.tool.name

    @property
    def was_begun(self) -> bool:
        """Whether the journal has this call as made, by this process or by an earlier one."""
        return self.ctx.recorded(Called, self.at) is not None

    # Making the call

    async def make(self, called: Called, idempotency_key: str) -> Returned:
        """Stores `called`, runs the tool, and scans its result."""
        await self._store(called)
        return await self.finish(await self._run_in_span(idempotency_key))

    async def make_under_key(self, called: Called, keyed: KeyedCall, held_key: HeldKey) -> Returned:
        """As `make`. The key is settled before the result is recorded, so a crash between the two loses neither."""
        result = ToolResult("declined", None)
        with heartbeats(held_key.beat):
            try:
                await self._store(called)
                result = ToolResult("unknown", None)
                result = await self._run_in_span(keyed.idempotency_key)
                returned = await self.finish(result)
            except BaseException:
                with suppress(StorageError):  # An open key falls into doubt by itself.
                    await asyncio.shield(_settle_key(held_key, result, None))
                raise
            await asyncio.shield(_settle_key(held_key, result, returned))
        return returned

    async def _store(self, called: Called) -> None:
        self.ctx.raise_if_stopped()
        if called.child:  # A child goes on where it was, so this is no further attempt.
            self.ctx.record_once(called)
        else:
            self.ctx.record(called)
        await self.ctx.log.flush()

    async def _run_in_span(self, idempotency_key: str) -> ToolResult:
        with self.ctx.enter_span(self.at):
            return await self._run(idempotency_key)

    async def _run(self, idempotency_key: str) -> ToolResult:
        action = self.action
        current_key.set(idempotency_key)
        current_call.set(self.at)
        current_context.set(self.ctx.caller)
        try:
            async with asyncio.timeout(action.timeout):
                if action.child:
                    return ToolResult("ok", await action.child(self.ctx, self.at, self.arguments), has_own_masks=True)
                with images_from(self.ctx.log.image) as images:
                    value = await action.tool.call(self.arguments)
                return ToolResult("ok", value, images=images.made_for(value), has_own_masks=self.tool == REST)
        except ToolDeclined as error:
            return ToolResult("declined", str(error))
        except ToolRaised as error:
            return ToolResult("raised", str(error))
        except OutcomeUnknown as error:
            return ToolResult("unknown", str(error), has_warning=isinstance(error, OutcomeLost))
        except TimeoutError:
            return ToolResult("unknown", f"{self.tool} timed out after {action.timeout:g} s.")
        except (StorageError, LeaseLost, ModelError, SubprocessDied):
            raise
        except AxonError as error:
            if action.starts_child and acted(self.ctx.log.within(self.at)):
                return ToolResult("unknown", str(error), has_warning=isinstance(error, ChildInDoubt))
            return ToolResult("declined", str(error))
        except asyncio.CancelledError:
            self._record_if_cut_off_by_deadline()
            raise

    def _record_if_cut_off_by_deadline(self) -> None:
        if self.ctx.ledger.seconds_left > 0 or self.action.starts_child or self.action.tool.read_only:
            return
        error = f"The deadline cut off {self.tool}, which may have acted."
        self.ctx.record(Returned(self.at, self.tool, "unknown", time.time(), error=error))

    # Its result

    async def finish(self, result: ToolResult) -> Returned:
        """The event for a result, once the shields have seen it. The images of a stopped result are not kept."""
        result = await self._with_own_masks(result)
        call = self
        if result.images:  # The images of a stopped result are not kept, so the rest of it would be of no use.
            call = replace(self, offers_rest=False, action=replace(self.action, is_looped_over=False))
        try:
            returned = await call._screened(result.as_json(), source=result.source, has_warning=result.has_warning)
        except (Stuck, Parked):  # The result is held, and may yet pass.
            if result.images:
                await self.ctx.log.hold(self._images_held_at, encode_images(result.images))
            raise
        if returned.outcome == "ok":
            await self._store_images(result.images)
        return returned

    async def _with_own_masks(self, result: ToolResult) -> ToolResult:
        """The result with no mask that a stranger wrote, and with masks for the real values that the run holds."""
        if result.has_own_masks or not self.ctx.redacted_kinds:
            return result
        content = self.shields.without_foreign_masks(result.content, "result")
        return replace(result, content=await self.shields.conceal(content))

    @property
    def _images_held_at(self) -> Position:
        return held_beside(self.at / self.action.result_crossing)

    async def _store_images(self, images: Sequence[Image]) -> None:
        for image in images:
            await self.ctx.log.store_image(image)
            self.ctx.record(ImageReturned(self.at, self.tool, image.id, image.media_type, size=len(image.data)))
        if images:  # A business key is settled next, with the handles in its result.
            await self.ctx.log.flush()

    async def finish_held(self, held: Json) -> Returned:
        """As `finish`, for a result that a shield stopped or has yet to judge. `held` is None if it was deleted."""
        returned = await self._screened(held)
        if images := decode_images(await self.ctx.log.held(self._images_held_at)):
            if returned.outcome == "ok":
                await self._store_images(images)
            await self.ctx.log.drop(self._images_held_at)
        return returned

    def reused(self, value: Json, source: str | None, clock: float) -> Returned:
        """The event for this call when it gets the result of the call at `source`, which ended at `clock`."""
        clock = self._end_time_of_call_without_effect(clock)
        return Returned(self.at, self.tool, "reused", clock, value=value, arguments=self.arguments, source=source)

    async def _screened(self, unscanned: Json, *, source: str | None = None, has_warning: bool = False) -> Returned:
        crossing = self.action.result_crossing
        try:
            result = ToolResult.from_json(await self._screen(unscanned))
        except Withheld as withheld:
            return self._withheld(unscanned, str(withheld))
        except (Stuck, Parked) as stop:
            # The judge ran out of a budget, or met a spending limit. The call must not be lost for that.
            if isinstance(stop, Stuck) or stop.stuck_on == "spending":
                await self.ctx.log.hold(self.at / crossing, unscanned)
            raise
        if result.outcome == "reused":
            return self.reused(result.content, source, time.time())
        if result.outcome != "ok":
            return self._failed(result.outcome, str(result.content), has_warning=has_warning)
        clock = time.time()
        if self.action.tool.read_only:
            clock = self._end_time_of_call_without_effect(clock)
        return Returned(self.at, self.tool, "ok", clock, value=result.content)

    async def _screen(self, unscanned: Json) -> Json:
        """As `ShieldScreen.screen`. Where only some items of a value are quarantined, the others are held."""
        try:
            return await self.shields.screen(self.at, self.action.result_crossing, unscanned, tool=self.tool)
        except Quarantined as quarantined:
            wants_rest = self.offers_rest or self.action.is_looped_over
            if not (wants_rest and has_separable_items(self.action) and isinstance(unscanned, dict)):
                raise
            value = unscanned.get("ok")
            suspects = SuspectItems(value, await self.shields.suspect_items(self.at, value))
            if not suspects.findings:
                raise
            await self.ctx.log.hold(rest_held_at(self.at), await self.shields.mask(suspects.rest))
            if self.action.is_looped_over:
                await self.ctx.log.hold(reasons_held_at(self.at), suspects.reasons)
                raise Quarantined(f"{quarantined} {suspects.summary}") from None
            raise Quarantined(f"{quarantined} {suspects.summary} `{REST}` gives the others.") from None

    def _end_time_of_call_without_effect(self, otherwise: float) -> float:
        """When a read or a reused call ends, as its script sees it. A rewrite sees the failed script's times."""
        if self.clock is None:
            return otherwise
        return self.clock.at_end_of(self.at, self.tool, otherwise)

    def _withheld(self, unscanned: Json, reason: str) -> Returned:
        if not self.was_begun:
            return self._failed("refused", reason)
        if isinstance(unscanned, dict) and "unknown" in unscanned:
            return self._failed("unknown", reason)
        return self._failed("withheld", reason)

    def _failed(self, outcome: _FailedOutcome, error: str, *, has_warning: bool = False) -> Returned:
        may_have_acted = outcome in ("unknown", "withheld")
        if may_have_acted and self.action.tool.read_only:
            outcome = "raised"
        elif may_have_acted and not has_warning:
            error = f"{error.rstrip('.')}. {self._warning()}"
        return Returned(self.at, self.tool, outcome, time.time(), error=error)

    def _warning(self) -> str:
        if isinstance(self.action.tool.kind, Repeatable):
            return "The call may have acted."
        return "The call may have acted, so do not repeat it."


async def _settle_key(held_key: HeldKey, result: ToolResult, returned: Returned | None) -> None:
    """Stores how the call under a key ended. Only a value that has passed the shields is stored with it."""
    if returned and returned.outcome == "ok":
        await held_key.done(returned.value)
    elif result.outcome == "ok":
        await held_key.done_with_no_result()
    elif result.outcome == "declined":
        await held_key.give_back()
    elif result.outcome == "raised":
        await held_key.raised()
    else:
        await held_key.in_doubt()
