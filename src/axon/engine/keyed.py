"""One call of a keyed tool against the store of keys: looking its key up, and holding the key while the call runs."""

from dataclasses import dataclass, replace
from typing import Self

from axon.background import acquire
from axon.engine.admission import KeyStatus
from axon.engine.catalogue import Action
from axon.engine.context import RunContext, RunMode
from axon.engine.masks.keys import MaskedArguments, fault_of_masked_key, key_of_first_spelling
from axon.journal.keys import Attempt, HeldKey, Key, KeyRecord, KeyStore
from axon.position import Position
from axon.tools.kinds import Keyed, fault_of_key
from axon.tools.tool import ToolDeclined
from axon.values import Json, digest_of


@dataclass(frozen=True)
class KeyedCall:
    """A call with its key. `record` is what the store knew of that key when it was last looked up."""

    store: KeyStore
    key: Key
    attempt: Attempt
    record: KeyRecord | None = None

    @classmethod
    async def look_up(
        cls,
        ctx: RunContext,
        at: Position,
        action: Action,
        arguments: list[Json],
        *,
        untrusted: str | None,
        is_on_record: bool,
    ) -> Self:
        """The call with its key's record. Raises `ToolDeclined` if the arguments give no key.

        `untrusted` is the call's label, which the key keeps with the arguments.
        A call that `is_on_record` keeps its key even if that holds a mask, which an older Axon allowed.
        """
        kind = action.tool.kind
        assert isinstance(kind, Keyed)
        if fault := fault_of_key(kind, action.tool.parameters):  # A parked run's `tool` block may be out of date.
            raise ToolDeclined(f"{action.tool.name} cannot be called: {fault}.")
        named = await action.tool.by_name(arguments)
        values: dict[str, Json] = {name: named.get(name) for name in kind.parameters}
        if all(value is None for value in values.values()):
            raise ToolDeclined(f"{action.tool.name} needs its key. Give {' or '.join(values)} a value.")
        key = Key(ctx.keys.tenant, action.identity, digest_of(values))
        digests: tuple[str, ...] = (digest_of(arguments), digest_of(named))
        normalized_key = None
        if ctx.may_have_masks:
            if not is_on_record and (refusal := fault_of_masked_key(action.tool.name, values)):
                raise ToolDeclined(refusal)
            masked = await MaskedArguments.of(ctx, action, arguments, named)
            key = replace(key, digest=masked.digest_of_key(kind.parameters))
            digests = masked.digests
            normalized_key = masked.normalized_key(key, kind.parameters)
        key = await key_of_first_spelling(ctx.keys, spelled=key, normalized=normalized_key)
        run = ctx.mode.id if isinstance(ctx.mode, RunMode) else None
        attempt = Attempt(run, at, digests, arguments, context=_context_digest(ctx, action, key), untrusted=untrusted)
        return await cls(ctx.keys, key, attempt).refreshed()

    async def refreshed(self) -> Self:
        """The same call, with what the store knows now."""
        return replace(self, record=await self.store.find(self.key))

    @property
    def idempotency_key(self) -> str:
        """The same for every call under this business key."""
        return digest_of(list(self.key.columns))[:32]

    @property
    def attempts(self) -> int:
        """How many calls have been begun under this key."""
        if self.record is None:
            return 0
        return self.record.attempts

    @property
    def is_own_record(self) -> bool:
        """Whether the latest attempt is this very call, in a process that had the run before."""
        if self.record is None or self.attempt.run is None:
            return False
        return (self.record.attempt.run, self.record.attempt.at) == (self.attempt.run, self.attempt.at)

    @property
    def has_same_context(self) -> bool:
        """Whether the latest attempt, if there is one, was made for the same caller as far as its tool could tell."""
        return self.record is None or self.record.attempt.context == self.attempt.context

    def status(self, *, was_begun: bool) -> KeyStatus:
        """What `admission.decide` needs to know of the key. `was_begun` says that the journal has this call."""
        record = self.record
        if record is None:
            return KeyStatus("free")
        same_arguments = self.has_same_context and not set(record.attempt.digests).isdisjoint(self.attempt.digests)
        if record.state == "done" and not record.has_result:
            return KeyStatus("done_unrecorded", same_arguments)
        if record.state != "open":
            return KeyStatus(record.state, same_arguments)
        if not self.is_own_record:
            return KeyStatus("under_way" if record.is_under_way else "doubt", same_arguments)
        if record.attempts == 1 and not was_begun:  # No call starts before the journal has it.
            return KeyStatus("free")
        return KeyStatus("doubt", same_arguments)

    async def take(self) -> HeldKey | None:
        """Takes the key for this call. Gives None if another call was quicker."""
        return await acquire(self.store.take(self.key, self.attempt, self.record), HeldKey.give_back)


def _context_digest(ctx: RunContext, action: Action, key: Key) -> str | None:
    """A tool that sees the context may refuse some callers, so its recorded result is only for the same one."""
    if action.tool.fault_of_context is None or ctx.caller.data is None:
        return None
    return digest_of([key.digest, ctx.caller.data])
