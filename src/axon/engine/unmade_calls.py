"""The results of calls that the gate answers without making them: those that it reuses, and those that it refuses."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from axon.engine import call_reports
from axon.engine.admission import PastCall, Refuse
from axon.engine.context import RunContext
from axon.engine.proposal import CallWork, Proposal
from axon.engine.tool_call import ToolCall, ToolResult
from axon.events import Returned
from axon.journal.keys import Attempt
from axon.values import Json


def reuse(proposal: Proposal, source: PastCall) -> Returned:
    """The result of an equal call of the same request or agent, with its labels."""
    assert source.returned
    call = proposal.call
    proposal.label()
    call.ctx.label_untrusted(call.at, call.ctx.log.labels.source_within(source.at), "derived")
    call.action.tool.on_recorded_result()
    return call.reused(source.returned.value, source.at, source.returned.clock)


async def reuse_keyed(proposal: Proposal) -> Returned:
    """The result that is stored under the call's key."""
    assert proposal.keyed and proposal.keyed.record
    record = proposal.keyed.record
    proposal.label()
    await proposal.call.ctx.log.flush()  # A shield may hold the result, which must not outlast its label.
    proposal.call.action.tool.on_recorded_result()
    if proposal.keyed.is_own_record:  # Its process died before the result reached the journal.
        return await proposal.call.finish(ToolResult("ok", record.result, has_own_masks=True))
    has_own_masks = _was_masked_here(proposal.call.ctx, record.attempt)
    reused = ToolResult("reused", record.result, source=record.attempt.source, has_own_masks=has_own_masks)
    return await proposal.call.finish(reused)


def _was_masked_here(ctx: RunContext, attempt: Attempt) -> bool:
    """Whether a call was made in this run, under a redacting shield that is still in force."""
    if attempt.run != ctx.mode.id:
        return False
    return any(shield.declaration.redact and attempt.at.is_within(shield.lane) for shield in ctx.shields)


def refuse(proposal: Proposal, refusal: Refuse) -> Returned | CallWork:
    """The error that a script gets for a refused call."""
    call = proposal.call
    if refusal.reason == "key_has_other_arguments" and proposal.keyed and not proposal.keyed.has_same_context:
        return not_made(call, call_reports.used_by_another(call.action.tool))
    earlier_arguments: Sequence[Json] | None = None
    if proposal.keyed and proposal.keyed.record:
        earlier_arguments = proposal.keyed.record.attempt.arguments
    message = call_reports.refused(call.action.tool, refusal, earlier_arguments)
    if refusal.reason == "key_has_other_arguments":  # The message quotes another run, which no shield here has seen.
        assert proposal.keyed and proposal.keyed.record
        call.ctx.label_untrusted(call.at, proposal.keyed.record.attempt.untrusted, "derived")
        return partial(call.finish, ToolResult("refused", message))
    if refusal.reason == "key_done":
        assert proposal.keyed and proposal.keyed.record
        record = proposal.keyed.record
        if record.result_was_stopped:
            return replace(not_made(call, message), source=record.attempt.source)
    if refusal.reason == "untrusted" and (explanation := proposal.explanation):
        return not_made(call, f"{message} {explanation.text}")
    return not_made(call, message)


def not_made(call: ToolCall, error: str) -> Returned:
    """The result of a call that the gate stops. If an earlier process began it, it stays in doubt."""
    if call.was_begun:
        return Returned(call.at, call.tool, "unknown", time.time(), error=error)
    return Returned(call.at, call.tool, "refused", time.time(), error=error)
