"""What the model is shown: a linear history that only grows, until it must be compacted to fit the window."""

import copy
import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from axon.engine import prompts
from axon.engine.attempts import Prompt
from axon.engine.call_reports import calls_changed, calls_made, calls_reused, calls_to_rewrite
from axon.engine.catalogue import Catalogue
from axon.engine.conversation import Turn, is_undone
from axon.engine.output import declares
from axon.engine.replies import without_reasoning
from axon.events import Answered, Checked, Continued, Event, Observed, Posed, Rejected
from axon.models.model import Attachment, ExpectedReply, Message, Model
from axon.models.prices import Tokens
from axon.position import ROOT, Position
from axon.tools.names import needed

OBSERVATION_CHARACTERS = 8_000
"""What a script logged is cut to this before the model sees it. A small window may cut it further."""

ASSUMED_WINDOW = 100_000
"""The window of a model that states none, in tokens."""

_BYTES_PER_TOKEN = 2
"""A cautious guess, for fitting the window. Budgets never rest on it."""

_MIN_KEPT_MESSAGES = 2
"""The last reply, and what came of it."""


class _Count(NamedTuple):
    """The provider's count of the tokens in the first so many messages."""

    messages: int
    tokens: int


_NOT_COUNTED = _Count(0, 0)


class Transcript:
    """The messages of one conversation, exactly as the model sees them."""

    def __init__(self, catalogue: Catalogue, identity: str) -> None:
        self._catalogue = catalogue
        system = Message("system", prompts.join(_rules(catalogue), identity))
        self._messages = [system]
        self._first_task = system
        self._current_task = system
        self._output_instructions = ""
        self._expected: ExpectedReply = "any"
        self._is_repairing = False
        self._reuses_to_tell = ""
        """The reused calls of an answer, of which the model is told with its next task."""

        # What a compaction's note says.
        self._variables: dict[str, None] = {}
        self._events: list[Event] = []
        self._lane = ROOT
        self._dropped_messages = 0

        self._sent_messages = 0
        self._count = _NOT_COUNTED
        self._recorded_count: tuple[_Count, str] | None = None

    @property
    def is_repairing(self) -> bool:
        """Whether the last message asks the model to repair a rejected reply."""
        return self._is_repairing

    # Adding messages

    def add_task(self, task: Posed, attachments: tuple[Attachment, ...] = ()) -> None:
        """Adds a task, with the form that its answer must have."""
        self._output_instructions = self._instructions_for(task.output)
        if task.output is not None:
            self._expected = "answer"
        elif self._catalogue.actions:
            self._expected = "look"
        else:
            self._expected = "any"
        suggested_tools = self._catalogue.suggested(task.prompt)
        text = prompts.join(self._reuses_to_tell, suggested_tools, task.prompt, self._output_instructions)
        self._reuses_to_tell = ""
        self._current_task = Message("user", text, attachments)
        if len(self._messages) == 1:
            self._first_task = self._current_task
        self._messages.append(self._current_task)
        self._is_repairing = False

    def add_guidance(self, continued: Continued) -> None:
        """Adds what a reviewer said at a stall, if anything."""
        if continued.guidance:
            self._tell(prompts.fill("guidance", guidance=continued.guidance))

    def add_turn(self, turn: Turn, lane: Position) -> None:
        """Adds a reply of the model in `lane`, and what came of it."""
        self._events += turn.events
        self._lane = lane
        kept = _as_kept(turn)
        if kept is not None:
            self._messages.append(Message("assistant", kept))
        self._is_repairing = isinstance(turn.result, Rejected)
        if not self._is_repairing:
            self._note_success(turn)
        reused = prompts.join(calls_reused(turn.events, turn.reply.at), calls_changed(turn.events, lane))
        match turn.result:
            case Answered():
                self._reuses_to_tell = reused
            case Observed(text=text, threw=False) if turn.script and turn.script.answers:
                again = f"{prompts.fill('answer_again')} {self._output_instructions}"
                self._tell(_observation(text) if text else None, reused, again)
            case Observed(text=text, threw=False):
                self._tell(_observation(text or "(no logs)"), reused)
            case Observed(text=text) as failure:
                self._tell(_observation(text or "(no logs)"), reused, self._after_failure(failure, turn.events))
            case Rejected() as failure:
                self._tell(
                    _rejection(failure, is_shown=kept is not None),
                    _observation(failure.logs) if failure.logs else None,
                    reused,
                    self._after_failure(failure, turn.events),
                    f"{prompts.fill('rewrite')} {self._output_instructions}",
                )

    def add_answer(self, text: str) -> None:
        """Ends a task that has no last reply, since its answer came from a reviewer or from `forge`."""
        if self._messages[-1].role == "user":
            self._messages.append(Message("assistant", text))

    def add_failure(self, text: str) -> None:
        """Ends a task that got no answer. The model is told so, and is not shown that as a reply of its own."""
        if self._messages[-1].role == "user":
            self._tell(text)

    def _tell(self, *parts: str | None) -> None:
        self._messages.append(Message("user", prompts.join(*parts)))

    def _instructions_for(self, output: str | None) -> str:
        if output is None and self._catalogue.actions:
            return prompts.fill("prose_with_tools")
        if output is None:
            return prompts.fill("prose")
        types = needed(output, self._catalogue.without_tools.types).values()
        not_yet_shown = [declaration for declaration in types if declaration not in self._catalogue.shown]
        form = "declared" if declares("Output", output) else "typed"
        return prompts.join("\n".join(not_yet_shown), prompts.fill(form, output=output))

    def _note_success(self, turn: Turn) -> None:
        if self._expected == "look":
            self._expected = "any"
        if is_undone(turn.result):
            return
        for event in turn.events:
            if isinstance(event, Checked):
                self._variables |= dict.fromkeys(event.variables)

    def _after_failure(self, failure: Observed | Rejected, events: Sequence[Event]) -> str:
        """What a failed script did, and that its variables are gone."""
        calls = calls_to_rewrite(events, self._lane)
        # An answer that is rewritten whole needs the second note only if it could have changed an earlier variable.
        if failure.undone and (isinstance(failure, Observed) or self._variables):
            return prompts.join(calls, prompts.fill("undone"))
        return calls

    # The next prompt, and its size

    def next_prompt(self, model: Model) -> Prompt:
        """The messages for the next call of `model`, which fit its window, and an upper bound on their tokens."""
        self._verify_recorded_count(model)
        window = model.window or ASSUMED_WINDOW
        room = window - min(window // 4, model.max_output or window)
        room = min(room, model.max_input or room)
        if self._estimated_tokens() > room:
            self._compact(room // 2)
        self._sent_messages = len(self._messages)
        expects = self._expected
        if self._is_repairing and expects != "any":
            expects = "repair"
        messages = (*self._messages[:-1], replace(self._messages[-1], expects=expects))
        return Prompt(messages, self._count.tokens, model.input_bound(messages[self._count.messages :]))

    def prompt_for_fallback(self, model: Model) -> Prompt:
        """As `next_prompt`, for a model with its own window and tokens. What is dropped for it stays for the others."""
        spare = copy.copy(self)
        spare._messages = list(self._messages)
        spare._count = _NOT_COUNTED
        spare._recorded_count = None
        return spare.next_prompt(model)

    def note_count(self, tokens: Tokens | None) -> None:
        """Takes the provider's count of the last prompt, which makes the next bound tighter."""
        if tokens and tokens.input:
            self._count = _Count(self._sent_messages, tokens.input)

    def digest(self, model: Model) -> str:
        """A digest of the last prompt if the provider counted it, and otherwise nothing."""
        if self._count.messages == self._sent_messages:
            return _digest(model, self._messages)
        return ""

    def note_recorded_count(self, tokens: int, digest: str) -> None:
        """Takes a count from the journal, of the messages so far. It is used only if they still have this `digest`."""
        self._recorded_count = _Count(len(self._messages), tokens), digest

    def _verify_recorded_count(self, model: Model) -> None:
        """An upgrade, a new tool or another model may have changed the prompt since it was counted."""
        if self._recorded_count is None:
            return
        count, digest = self._recorded_count
        self._recorded_count = None
        if count == self._count:  # This process had it counted.
            return
        if digest == _digest(model, self._messages[: count.messages]):
            self._count = count
        else:
            self._count = _NOT_COUNTED

    def _estimated_tokens(self) -> int:
        return self._count.tokens + sum(map(_size, self._messages[self._count.messages :]))

    # Compacting

    def _compact(self, target: int) -> None:
        """Drops old exchanges in one large cut, so that the prefix then stays the same for many calls."""
        system, *rest = self._messages
        cut = self._first_to_keep(system, rest, target)
        tasks = [message for message in rest[:cut] if self._is_pinned(message)]
        dropped = cut - len(tasks)
        if self._dropped_messages:  # The note of the last compaction goes too, and does not count.
            dropped -= 1
        if dropped:
            self._dropped_messages += dropped
            self._messages = [system, *tasks, self._compaction_note(target), *rest[cut:]]
            self._count = _NOT_COUNTED
        # What is left may still be too much, when the last observation was large and the window is small.
        last = self._messages[-1]
        if last is not self._current_task and _size(last) > target // 2:
            self._messages[-1] = replace(last, text=prompts.cut(last.text, target // 2))

    def _first_to_keep(self, system: Message, rest: Sequence[Message], target: int) -> int:
        """The index of the oldest reply in `rest` from which on the messages fit into `target` tokens."""
        size = _size(system) + sum(_size(message) for message in rest if self._is_pinned(message))
        first = len(rest)
        while first and (size <= target or len(rest) - first < _MIN_KEPT_MESSAGES):
            first -= 1
            size += _size(rest[first])
        if size > target and len(rest) - first > _MIN_KEPT_MESSAGES:
            first += 1
        while first < len(rest) and rest[first].role != "assistant":
            first += 1
        return first

    def _is_pinned(self, message: Message) -> bool:
        return message is self._first_task or message is self._current_task

    def _compaction_note(self, target: int) -> Message:
        variables = prompts.cut(", ".join(self._variables), 600) or "none"
        note = prompts.fill("compacted", count=self._dropped_messages, variables=variables)
        calls = prompts.cut(calls_made(self._events, self._lane), max(400, target // 4))
        return Message("user", prompts.join(note, calls))


def _rules(catalogue: Catalogue) -> str:
    if catalogue.actions:
        return prompts.fill("system_with_tools", tools=catalogue.shown)
    return prompts.fill("system")


def _as_kept(turn: Turn) -> str | None:
    """A reply as later prompts show it, or None if they leave it out. Its reasoning would only fill the window.

    No note stands in for a spoiled reply, since a model may copy that and give it as its answer.
    """
    if turn.reply.spoiled == "tool_call":
        return "<tool_call></tool_call>"  # A copy of this is rejected like the call itself.
    if turn.reply.spoiled:
        return None
    return without_reasoning(turn.reply.text) or turn.reply.text


def _observation(text: str) -> str:
    return prompts.data("observation", prompts.cut(text, OBSERVATION_CHARACTERS))


def _rejection(rejected: Rejected, *, is_shown: bool) -> str:
    diagnostics = prompts.cut("\n".join(rejected.diagnostics), OBSERVATION_CHARACTERS)
    form = "rejected" if is_shown else "rejected_unshown"
    return prompts.fill(form, diagnostics=prompts.data("diagnostics", diagnostics))


def _digest(model: Model, messages: Sequence[Message]) -> str:
    texts = [model.name, *(message.text for message in messages)]
    return hashlib.sha256("\0".join(texts).encode(errors="replace")).hexdigest()[:16]


def _size(message: Message) -> int:
    """An estimate of a message's tokens."""
    return len(message.text.encode(errors="replace")) // _BYTES_PER_TOKEN + 8
