"""`Expectation`, which says what kind of reply suits the next message. A small model is steered by it."""

from dataclasses import replace

from axon.engine import prompts
from axon.engine.catalogue import Action, Catalogue
from axon.engine.conversation import Turn
from axon.engine.output import Task
from axon.engine.set_aside import REST
from axon.engine.short_results import has_prose, names_in
from axon.events import Rejected, Returned
from axon.models.hints import ExpectedReply, Hints
from axon.models.model import Message
from axon.tools.kinds import ReadOnly, Unmarked
from axon.values import Json

_REMINDER_CHARACTERS = 1_000


class Expectation:
    """The kind of reply that one task needs next."""

    def __init__(self, catalogue: Catalogue, task: Task) -> None:
        self._catalogue = catalogue
        self._task = task
        # Beside untrusted tools, a model that logs what it reads is no longer clean.
        self._may_look = not task.wants_script and not catalogue.has_untrusted
        self._last_turn: Turn | None = None
        self._last_values: list[Json] = []
        self._failures_in_a_row = 0
        self._tried_tools: set[str] = set()
        self._seen_tools: set[str] = set()
        self._variables: dict[str, None] = {}

    def follow(self, turn: Turn) -> None:
        """Takes in a turn that has just ended."""
        self._last_turn = turn
        results = _results(turn)
        self._last_values = [result.value for result in results]
        self._tried_tools.update(result.tool for result in results)
        self._seen_tools.update(result.tool for result in results if result.error is None)
        if turn.failed or isinstance(turn.result, Rejected):
            self._failures_in_a_row += 1
            return
        self._failures_in_a_row = 0
        if turn.script and set(self._tools_of_kind(Unmarked)).intersection(result.tool for result in results):
            self._variables |= dict.fromkeys(name for name in turn.script.variables if name != "result")

    def note_last_iteration(self) -> None:
        """Notes that no turn can follow the next, which therefore cannot be a look."""
        self._may_look = False

    def put_on(self, message: Message) -> Message:
        """The last message of a prompt, with the reply that it expects."""
        if tools := self._tools_for_first_look() or self._tools_to_open_a_name(message):
            return replace(message, expects="look", hints=Hints(self._with_reminder(message.text), unseen_tools=tools))
        output = self._task.output
        if output is None:
            # A model that is made to write a script, where it might have written prose, finds a tool to call.
            return replace(message, hints=Hints(text=self._with_reminder(message.text)))
        hints = Hints(
            text=self._with_reminder(message.text),
            shape=output.script_contract.shape,
            tools=tuple(self._catalogue.actions),
            unseen_tools=self._unseen_tools(),
            acting_tools=self._acting_tools(),
            names=self._names_shown_in(message),
            variables=tuple(self._variables),
        )
        return replace(message, expects=self._kind_of_reply(), hints=hints)

    def _kind_of_reply(self) -> ExpectedReply:
        if self._failures_in_a_row > 1:
            return "restart"
        if self._failures_in_a_row:
            return "repair"
        if any(isinstance(value, str) for value in self._last_values):
            return "reading"
        if has_prose(self._last_values):
            return "records"
        if self._catalogue.actions or self._task.wants_script:
            return "answer"
        return "value"

    def _with_reminder(self, text: str) -> str | None:
        """A log, and then the task again. A small model loses sight of a task that stands before a log.

        A first repair is to stay close to its script, so it gets no reminder. A long task is not said again.
        Nor is a part of it, since a cut could part some data from its tags.
        """
        if self._last_turn is None or self._failures_in_a_row == 1 or self._catalogue.has_untrusted:
            return None
        task = ""
        if len(self._task.prompt) <= _REMINDER_CHARACTERS:
            task = prompts.fill("small_reminder", task=self._task.prompt)
        if output := self._task.output:
            return prompts.join(text, prompts.fill("typed", output=output.script_contract.text), task)
        return prompts.join(text, task, prompts.fill("small_prose"))

    def _tools_for_first_look(self) -> tuple[str, ...]:
        """The read-only tools with which to begin. If the first look threw, those that it did not try."""
        turn = self._last_turn
        is_due = turn is None or (turn.failed and not self._seen_tools)
        if not (is_due and self._may_look):
            return ()
        return self._untried_reads()

    def _tools_to_open_a_name(self, message: Message) -> tuple[str, ...]:
        """Before prose, the tools for a second look, if the first gave only a list of names, such as those of files."""
        if self._task.output or len(self._tried_tools) != 1 or not self._names_shown_in(message):
            return ()
        return tuple(name for name in self._untried_reads() if self._catalogue.actions[name].tool.parameters)

    def _names_shown_in(self, message: Message) -> tuple[str, ...]:
        """The names that the last script was given and has logged. A shield may have kept others from the log."""
        if not self._may_look or len(self._last_values) != 1:
            return ()
        return tuple(name for name in names_in(self._last_values[0]) if name in message.text)

    def _untried_reads(self) -> tuple[str, ...]:
        return tuple(name for name in self._tools_of_kind(ReadOnly) if name not in self._tried_tools)

    def _unseen_tools(self) -> tuple[str, ...]:
        """The tools that give data, and have given none yet. Where no tool is marked read-only, any may give data."""
        if not self._may_look:
            return ()
        tools = self._tools_of_kind(ReadOnly) or self._tools_of_kind(Unmarked)
        return tuple(name for name in tools if name not in self._seen_tools)

    def _acting_tools(self) -> tuple[str, ...]:
        actions = self._catalogue.actions.items()
        return tuple(name for name, action in actions if not isinstance(action.tool.kind, ReadOnly))

    def _tools_of_kind(self, kind: type[ReadOnly | Unmarked]) -> list[str]:
        """Those of this kind that a look may use."""
        actions = self._catalogue.actions.items()
        return [name for name, action in actions if isinstance(action.tool.kind, kind) and _suits_a_look(action)]


def _suits_a_look(action: Action) -> bool:
    """Whether it only gives data. `remember` counts as read-only though it stores, and so does a child with it."""
    if action.may_need_approval or action.tool.name == REST:
        return False
    return not (action.stores_arguments or action.starts_child)


def _results(turn: Turn) -> list[Returned]:
    """The results of the calls that a turn's script made itself."""
    return [event for event in turn.events if isinstance(event, Returned) and event.at.is_child_of(turn.reply.at)]
