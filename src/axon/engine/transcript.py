"""What the model is shown: a linear history that only grows, until it must be compacted to fit the window."""

import copy
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from axon.engine import observations, prompts
from axon.engine.attempts import Prompt
from axon.engine.call_reports import calls_changed, calls_made, calls_reused, calls_to_rewrite
from axon.engine.catalogue import Catalogue
from axon.engine.conversation import Turn, is_undone
from axon.engine.expectation import Expectation
from axon.engine.image_view import TOKENS_PER_IMAGE, ImageView, MessageWithImages, images_of
from axon.engine.output import declares
from axon.engine.repeats import FailedReplies
from axon.engine.replies import without_reasoning
from axon.engine.samples import Samples
from axon.engine.system_message import system_message
from axon.events import Answered, Checked, Continued, Event, Observed, Posed, Rejected
from axon.images import ids_in
from axon.models.model import Attachment, Message, Model
from axon.models.prices import Tokens
from axon.position import ROOT, Position
from axon.tools.names import needed

_DIAGNOSTICS_CHARACTERS = 8_000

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


class _NewLog(NamedTuple):
    """A log that no model has been shown yet, with the text before and after it in its message."""

    before: str
    log: str
    after: str

    def as_message(self, size: int) -> Message:
        """Its message, with the log cut to `size` characters."""
        text = prompts.join(self.before, observations.observation(self.log, size), self.after)
        return MessageWithImages("user", text, images=ids_in(self.log))


class Transcript:
    """The messages of one conversation, exactly as the model sees them."""

    def __init__(self, catalogue: Catalogue, images: ImageView, identity: str, history: Sequence[Message] = ()) -> None:
        self._catalogue = catalogue
        self.images = images
        self.expectation: Expectation | None = None
        """What the model is to reply to the task in hand."""
        self._identity = identity
        system = system_message(catalogue, identity)
        self._messages = [system, *history]
        self._new_logs: dict[int, _NewLog] = {}
        """By the index of their messages. How much of each is shown is known only once the model is."""
        self._last_log: tuple[Message, _NewLog] | None = None
        """The latest message with a log, and what it was made from."""
        self._first_task = system
        self._current_task = system
        self._output_instructions = ""
        self._samples = Samples()
        self._failed_replies = FailedReplies()
        self._is_repairing = False
        self._reuses_to_tell = ""
        """The reused calls of an answer, of which the model is told with its next task."""

        # What a compaction's note says.
        self._variables: dict[str, None] = {}
        self._events: list[Event] = []
        self._lane = ROOT
        self._dropped_messages = 0

        self._sent: Sequence[Message] = ()
        """The messages of the last prompt, with the ids of its images."""
        self._count = _NOT_COUNTED
        self._recorded_count: tuple[_Count, str] | None = None

    @property
    def is_repairing(self) -> bool:
        """Whether the last message asks the model to repair a rejected reply."""
        return self._is_repairing

    @property
    def awaits_reply(self) -> bool:
        """Whether the model has yet to reply to the last message."""
        return self._messages[-1].role == "user"

    # Adding messages

    def add_task(self, task: Posed, attachments: tuple[Attachment, ...] = ()) -> None:
        """Adds a task, with the form that its answer must have."""
        self._output_instructions = self._instructions_for(task.output)
        self._failed_replies = FailedReplies()
        suggested_tools = self._catalogue.suggested(task.prompt)
        if task.date:  # Beside the task, the date would draw a small model away from that task.
            self._messages[0] = system_message(
                self._catalogue, self._identity, date=task.date, is_typed=task.output is not None
            )
        text = prompts.join(self._reuses_to_tell, suggested_tools, task.prompt, self._output_instructions)
        self._reuses_to_tell = ""
        self._current_task = MessageWithImages("user", text, attachments, images=ids_in(task.prompt))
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
        self._samples.follow(turn)
        if not self._is_repairing:
            self._note_success(turn)
        reused = prompts.join(calls_reused(turn.events, turn.reply.at), calls_changed(turn.events, lane))
        match turn.result:
            case Answered():
                self._reuses_to_tell = reused
            case Observed(text=text, threw=False) if turn.script and turn.script.answers:
                again = f"{prompts.fill('answer_again')} {self._output_instructions}"
                self._tell_log(text, after=prompts.join(reused, again))
            case Observed(text=text, threw=False):
                self._tell_log(text or "(no logs)", after=reused)
            case Observed(text=text) as failure:
                after = prompts.join(reused, self._after_failure(failure, turn))
                self._tell_log(text or "(no logs)", after=after)
            case Rejected() as failure:
                rewrite = f"{prompts.fill('rewrite')} {self._output_instructions}"
                after = prompts.join(reused, self._after_failure(failure, turn), rewrite)
                self._tell_log(failure.logs, before=_rejection(failure, is_shown=kept is not None), after=after)

    def add_answer(self, text: str, calls: str) -> None:
        """Ends a task that has no last reply, since its answer came from a reviewer or from `forge`.

        `calls` lists the effects that were made before that.
        """
        if calls:
            self._tell(calls)
        self._messages.append(Message("assistant", text))

    def add_failure(self, text: str) -> None:
        """Ends a task that got no answer. The model is told so, and is not shown that as a reply of its own."""
        self._tell(text)

    def _tell(self, *parts: str | None) -> None:
        self._messages.append(Message("user", prompts.join(*parts)))

    def _tell_log(self, log: str, *, before: str = "", after: str) -> None:
        if log:
            self._new_logs[len(self._messages)] = _NewLog(before, log, after)
        self._tell(before, after)

    def _instructions_for(self, output: str | None) -> str:
        if output is None and self._catalogue.has_untrusted:
            return prompts.fill("prose_with_untrusted")
        if output is None and self._catalogue.actions:
            return prompts.fill("prose_with_tools")
        if output is None:
            return prompts.fill("prose")
        types = needed(output, self._catalogue.without_tools.types).values()
        not_yet_shown = [declaration for declaration in types if declaration not in self._catalogue.shown]
        form = "declared" if declares("Output", output) else "typed"
        return prompts.join("\n".join(not_yet_shown), prompts.fill(form, output=output))

    def _note_success(self, turn: Turn) -> None:
        if is_undone(turn.result):
            return
        for event in turn.events:
            if isinstance(event, Checked):
                self._variables |= dict.fromkeys(event.variables)

    def _after_failure(self, failure: Observed | Rejected, turn: Turn) -> str:
        """What a failed script read and did, that its variables are gone, and whether it had failed before."""
        calls = calls_to_rewrite(turn.events, self._lane)
        parts = [self._samples.after_failure(turn), calls]
        # An answer that is rewritten whole needs the second note only if it could have changed an earlier variable.
        if failure.undone and (isinstance(failure, Observed) or self._variables):
            parts.append(prompts.fill("undone"))
        # A model that is told to take another way, after an effect or a held-back call, may reword that call.
        is_held_back = isinstance(failure, Rejected) and failure.held_back
        if not (turn.reply.spoiled or is_held_back or calls_made(self._events, self._lane)):
            parts.append(self._failed_replies.add(without_reasoning(turn.reply.text)))
        return prompts.join(*parts)

    # The next prompt, and its size

    def cut_new_logs(self, model: Model, size: int | None, affords: Callable[[int], bool]) -> None:
        """Puts the new logs into their messages, each cut to `size` characters. `next_prompt` needs this done first.

        With no `size`, it follows from the model's window, and from the tokens that the budgets can afford.
        """
        if not self._new_logs:
            return
        if size is None:
            size = observations.default_size([new.log for new in self._new_logs.values()], _window(model), affords)
        size = min(size, _window(model))  # A setting must not make one log fill the window.
        for index, new in self._new_logs.items():
            self._messages[index] = new.as_message(size)
            self._last_log = self._messages[index], new
        self._new_logs = {}

    async def next_prompt(self, model: Model) -> Prompt:
        """The messages for the next call of `model`, which fit its window, and an upper bound on their tokens."""
        window = _window(model)
        room = window - min(window // 4, model.max_output or window)
        room = min(room, model.max_input or room)
        chosen = self._choose_images(model, room)
        self._verify_recorded_count(model, chosen)
        if self._estimated_tokens(chosen, room) > room:
            self._compact(room // 2)
            chosen = self._choose_images(model, room)
        self._sent = chosen
        *earlier, last = await self.images.attach(chosen)
        if self.expectation:
            last = self.expectation.put_on(last)
        messages = (*earlier, last)
        uncounted = model.input_bound(messages[self._count.messages :])
        return Prompt(messages, self._count.tokens, uncounted, images=images_of(chosen))

    def _choose_images(self, model: Model, room: int) -> list[Message]:
        chosen = self.images.choose(self._messages, model, room)
        counted = self._count.messages
        if self._sent and chosen[:counted] != self._sent[:counted]:  # An earlier image has been left out.
            self._count = _NOT_COUNTED
        return chosen

    async def prompt_for_fallback(self, model: Model) -> Prompt:
        """As `next_prompt`, for a model with its own window and tokens. What is dropped for it stays for the others."""
        spare = copy.copy(self)
        spare._messages = list(self._messages)
        spare._count = _NOT_COUNTED
        spare._recorded_count = None
        return await spare.next_prompt(model)

    def note_count(self, tokens: Tokens | None) -> None:
        """Takes the provider's count of the last prompt, which makes the next bound tighter."""
        if tokens and tokens.input:
            self._count = _Count(len(self._sent), tokens.input)

    def digest(self, model: Model) -> str:
        """A digest of the last prompt if the provider counted it, and otherwise nothing."""
        if self._count.messages == len(self._sent):
            return _digest(model, self._sent)
        return ""

    def note_recorded_count(self, tokens: int, digest: str) -> None:
        """Takes a count from the journal, of the messages so far. It is used only if they still have this `digest`."""
        self._recorded_count = _Count(len(self._messages), tokens), digest

    def _verify_recorded_count(self, model: Model, messages: Sequence[Message]) -> None:
        """An upgrade, a new tool or another model may have changed the prompt since it was counted."""
        if self._recorded_count is None:
            return
        count, digest = self._recorded_count
        self._recorded_count = None
        if count == self._count:  # This process had it counted.
            return
        if digest == _digest(model, messages[: count.messages]):
            self._count = count
        else:
            self._count = _NOT_COUNTED

    def _estimated_tokens(self, messages: Sequence[Message], room: int) -> int:
        uncounted = messages[self._count.messages :]
        images = min(len(images_of(uncounted)) * TOKENS_PER_IMAGE, room // 2)
        return self._count.tokens + sum(map(_size, uncounted)) + images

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
            self._messages[-1] = self._shortened(last, target // 2)

    def _shortened(self, message: Message, characters: int) -> Message:
        """A message cut to about so many characters. A log is cut anew, so that its note on the cut stays true."""
        if self._last_log and self._last_log[0] is message:
            shorter = self._last_log[1].as_message(characters)
            if _size(shorter) <= characters:
                return shorter
        return replace(message, text=prompts.cut(message.text, characters))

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


def _as_kept(turn: Turn) -> str | None:
    """A reply as later prompts show it, or None if they leave it out. Its reasoning would only fill the window.

    No note stands in for a spoiled reply, since a model may copy that and give it as its answer.
    """
    if turn.reply.spoiled == "tool_call":
        return "<tool_call></tool_call>"  # A copy of this is rejected like the call itself.
    if turn.reply.spoiled:
        return None
    return without_reasoning(turn.reply.text) or turn.reply.text


def _window(model: Model) -> int:
    return model.window or ASSUMED_WINDOW


def _rejection(rejected: Rejected, *, is_shown: bool) -> str:
    diagnostics = prompts.cut("\n".join(rejected.diagnostics), _DIAGNOSTICS_CHARACTERS)
    form = "rejected" if is_shown else "rejected_unshown"
    return prompts.fill(form, diagnostics=prompts.data("diagnostics", diagnostics))


def _digest(model: Model, messages: Sequence[Message]) -> str:
    texts = [model.name, *(message.text for message in messages)]
    return hashlib.sha256("\0".join(texts).encode(errors="replace")).hexdigest()[:16]


def _size(message: Message) -> int:
    """An estimate of a message's tokens."""
    return len(message.text.encode(errors="replace")) // _BYTES_PER_TOKEN + 8
