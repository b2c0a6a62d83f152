"""What the model is shown: a linear history that only grows, until it must be compacted to fit the window."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from axon.engine import prompts
from axon.engine.call_reports import calls_made, calls_reused, calls_to_rewrite
from axon.engine.catalogue import Catalogue
from axon.engine.history import is_undone
from axon.engine.replies import without_reasoning
from axon.engine.task import declares
from axon.events import Answered, Checked, Continued, Event, Observed, Posed, Rejected, Replied
from axon.models.model import Attachment, ExpectedReply, Message, Model, Tokens
from axon.tools.names import needed

OBSERVATION_CHARACTERS = 8_000
"""What a script logged is cut to this before the model sees it. A small window may cut it further."""

ASSUMED_WINDOW = 100_000
_BYTES_PER_TOKEN = 2
"""A cautious guess, for fitting the window. Budgets never rest on it."""


class Transcript:
    def __init__(self, catalogue: Catalogue, identity: str) -> None:
        self._catalogue = catalogue
        rules = (
            prompts.fill("system_with_tools", tools=catalogue.shown) if catalogue.actions else prompts.fill("system")
        )
        self._messages = [Message("system", prompts.join(rules, identity))]
        self._task = self._first_task = self._messages[0]
        self._wanted = ""
        self._expects: ExpectedReply = "any"
        self._variables: dict[str, None] = {}
        self._effects: list[Event] = []
        self._lane = ""
        self._untold = ""
        """The reused calls of an answer, of which the model is told with its next task."""
        self._dropped = 0
        self._sent = 0
        self._measure: tuple[int, int] | None = None
        """How many messages the provider last counted, and their tokens."""
        self._measure_on_record: tuple[int, int, str] | None = None
        self.repairing = False

    def pose(self, task: Posed, attachments: tuple[Attachment, ...] = ()) -> None:
        self._wanted = self._describe(task.output)
        self._expects = "answer" if task.output is not None else "look" if self._catalogue.actions else "any"
        text = prompts.join(self._untold, self._catalogue.suggested(task.prompt), task.prompt, self._wanted)
        self._untold = ""
        self._task = Message("user", text, attachments)
        if len(self._messages) == 1:
            self._first_task = self._task
        self._messages.append(self._task)
        self.repairing = False

    def _describe(self, output: str | None) -> str:
        if output is None:
            return prompts.fill("prose_with_tools" if self._catalogue.actions else "prose")
        shown = self._catalogue.shown
        unseen = [text for text in needed(output, self._catalogue.bare.types).values() if text not in shown]
        form = "declared" if declares("Output", output) else "typed"
        return prompts.join("\n".join(unseen), prompts.fill(form, output=output))

    def guide(self, continued: Continued) -> None:
        if continued.guidance:
            self._messages.append(Message("user", prompts.fill("guidance", guidance=continued.guidance)))

    def add(self, reply: Replied, verdict: Answered | Observed | Rejected, step: Sequence[Event], lane: str) -> None:
        """`step` is all that happened between the reply and its verdict."""
        self._effects += step
        self._lane = lane
        said = without_reasoning(reply.text) or reply.text  # Reasoning would only fill the window.
        self._messages.append(Message("assistant", "[This reply was not kept.]" if reply.spoiled else said))
        self.repairing = isinstance(verdict, Rejected)
        if not isinstance(verdict, Rejected):
            self._expects = "any" if self._expects == "look" else self._expects
        if not isinstance(verdict, Rejected) and not is_undone(verdict):
            self._variables |= {name: None for e in step if isinstance(e, Checked) for name in e.variables}
        reused = calls_reused(step, reply.at)
        if isinstance(verdict, Answered):
            self._untold = reused
        elif isinstance(verdict, Observed):
            failure = self._after_failure(verdict, step) if verdict.threw else None
            self._tell(self._observation(verdict.text or "(no logs)"), reused, failure)
        else:
            self._tell(
                self._rejection(verdict),
                verdict.logs and self._observation(verdict.logs),
                reused,
                self._after_failure(verdict, step),
                f"{prompts.fill('rewrite')} {self._wanted}",
            )

    def _tell(self, *parts: str | None) -> None:
        self._messages.append(Message("user", prompts.join(*parts)))

    def _rejection(self, verdict: Rejected) -> str:
        diagnostics = prompts.cut("\n".join(verdict.diagnostics), OBSERVATION_CHARACTERS)
        return prompts.fill("rejected", diagnostics=prompts.data("diagnostics", diagnostics))

    def _after_failure(self, verdict: Observed | Rejected, step: Sequence[Event]) -> str:
        # An answer that is rewritten whole needs this note only if it could have changed an earlier variable.
        matters = isinstance(verdict, Observed) or bool(self._variables)
        undone = prompts.fill("undone") if verdict.undone and matters else None
        return prompts.join(calls_to_rewrite(step, self._lane), undone)

    def answered_otherwise(self, text: str) -> None:
        """Closes a task whose answer came from elsewhere: from a reviewer, or from `forge`."""
        if self._messages[-1].role == "user":
            self._messages.append(Message("assistant", text))

    def _observation(self, text: str) -> str:
        return prompts.data("observation", prompts.cut(text, OBSERVATION_CHARACTERS))

    def prompt(self, model: Model) -> tuple[Sequence[Message], int]:
        """The messages for the next call, and an upper bound on their tokens."""
        if self._measure_on_record:
            (counted, tokens, digest), self._measure_on_record = self._measure_on_record, None
            self._measure = (counted, tokens) if digest == _digest(model, self._messages[:counted]) else None
        window = model.window or ASSUMED_WINDOW
        room = window - min(window // 4, model.max_output or window)
        if self._estimate() > room:
            self._compact(room // 2)
        self._sent = len(self._messages)
        counted, tokens = self._measure or (0, 0)
        expects: ExpectedReply = "repair" if self._expects != "any" and self.repairing else self._expects
        messages = (*self._messages[:-1], replace(self._messages[-1], expects=expects))
        return messages, tokens + model.input_bound(messages[counted:])

    def measured(self, tokens: Tokens | None) -> None:
        if tokens and tokens.input:
            self._measure = self._sent, tokens.input

    def digest(self, model: Model) -> str:
        """Of the last prompt, if the provider counted it."""
        return _digest(model, self._messages) if self._measure and self._measure[0] == self._sent else ""

    def measured_earlier(self, tokens: int, digest: str) -> None:
        """A count from the journal holds only if no upgrade, new tool or other model has changed the prompt since."""
        self._measure_on_record = len(self._messages), tokens, digest

    def _estimate(self) -> int:
        counted, tokens = self._measure or (0, 0)
        return tokens + sum(_size(message) for message in self._messages[counted:])

    def _compact(self, target: int) -> None:
        """Drops old exchanges in one large cut, so that the prefix then stays the same for many calls."""
        system, *rest = self._messages
        pinned = [message for message in rest if message is self._first_task or message is self._task]
        size, keep = _size(system) + sum(map(_size, pinned)), len(rest)
        while keep and (size <= target or len(rest) - keep < 2):
            keep -= 1
            size += _size(rest[keep])
        keep += size > target and len(rest) - keep > 2
        while keep < len(rest) and rest[keep].role != "assistant":
            keep += 1
        head = [message for message in rest[:keep] if any(message is pin for pin in pinned)]
        if dropped := keep - len(head) - bool(self._dropped):
            self._dropped += dropped
            variables = prompts.cut(", ".join(self._variables), 600) or "none"
            note = prompts.fill("compacted", count=self._dropped, variables=variables)
            ran = prompts.cut(calls_made(self._effects, self._lane), max(400, target // 4))
            self._messages = [system, *head, Message("user", prompts.join(note, ran)), *rest[keep:]]
            self._measure = None
        # What is left may still be too much, when the last observation was large and the window is small.
        last = self._messages[-1]
        if last is not self._task and _size(last) > target // 2:
            self._messages[-1] = replace(last, text=prompts.cut(last.text, target // 2))


def _digest(model: Model, messages: Sequence[Message]) -> str:
    texts = [model.name, *(message.text for message in messages)]
    return hashlib.sha256("\0".join(texts).encode(errors="replace")).hexdigest()[:16]


def _size(message: Message) -> int:
    return len(message.text.encode(errors="replace")) // _BYTES_PER_TOKEN + 8
