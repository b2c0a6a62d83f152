"""`Proposal`: a call of a tool between the first stage of the gate and its decision."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeAlias

from axon.capsule import CallMode
from axon.engine.admission import CallFacts
from axon.engine.approvals import CallQuestions, ShownCall
from axon.engine.keyed import KeyedCall
from axon.engine.tool_call import ToolCall
from axon.engine.trust.call_trust import CallTrust, label_call
from axon.engine.trust.explanation import Explanation, explain
from axon.events import Returned

CallWork: TypeAlias = Callable[[], Awaitable[Returned]]
"""A function that carries out an admitted call, and gives its result. It is passed to `RunContext.step`."""


@dataclass(frozen=True)
class Proposal:
    """A call that has been examined, and waits for its decision."""

    call: ToolCall
    mode: CallMode
    is_listed: bool = True
    keyed: KeyedCall | None = None
    """Its business key, if its tool has one."""
    cause: str | None = None
    """Why it needs an approval, if it does."""
    as_written: ShownCall | None = None
    """What an approval is asked for: the call as the script wrote it."""
    as_made: ShownCall | None = None
    """What a doubt is asked about: the call with any changes by a reviewer."""
    trust: CallTrust = field(default_factory=CallTrust)

    @property
    def questions(self) -> CallQuestions:
        """The questions about it."""
        return CallQuestions(self.call.ctx, self.call.at, self.call.action)

    @property
    def facts(self) -> CallFacts:
        """What `admission.decide` needs to know of the call itself."""
        call = self.call
        return CallFacts(
            kind=call.action.tool.kind,
            mode=self.mode,
            is_listed=self.is_listed,
            needs_approval=self.cause is not None,
            starts_child=call.action.starts_child,
            was_begun=call.was_begun,
            question=self.questions.last_reason(),
            trust=self.trust.facts,
        )

    @property
    def explanation(self) -> Explanation | None:
        """Why untrusted content stops it, if it does."""
        if not self.facts.may_be_planted:
            return None
        call = self.call
        return explain(call.ctx, call.action, call.written or call.arguments, self.trust)

    def label(self) -> None:
        """Records the labels of its result. They come before the result, so that no crash can lose them."""
        label_call(self.call.ctx, self.call.at, self.call.action, self.trust)
