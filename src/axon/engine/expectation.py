"""`Expectation`, which says what kind of reply suits the next message. A small model is steered by it."""

from dataclasses import replace

from axon.engine import prompts
from axon.engine.catalogue import Action, Catalogue
from axon.engine.conversation import Turn
from axon.engine.output import Task
from axon.engine.set_aside import REST
from axon.engine.short_results import has_prose, is_text, names_in
from axon.events import HeldBack, Rejected, Returned
from axon.models.hints import AnswerKind, ExpectedReply, Hints
from axon.models.model import Message
from axon.tools.kinds import ReadOnly, Unmarked
from axon.values import Json

_REMINDER_CHARACTERS = 1_000
_MOST_TOOLS_IN_A_LOOK = 3


class Expectation:
    """The kind of reply that one task needs next."""

    def __init__(self, catalogue: Catalogue, task: Task) -> None:
        self._catalogue = catalogue
        self._task = task
        # Beside untrusted tools, a model that logs what it reads is no longer clean.
        self._may_look = not task.wants_script and not catalogue.has_untrusted
        self._last_turn: Turn | None = None
        self._turns = 0
        self._last_results: list[Returned] = []
        self._finished_scripts: set[str] = set()
        self._failures_in_a_row = 0
        self._tried_tools: set[str] = set()
        self._seen_tools: set[str] = set()
        self._variables: dict[str, None] = {}

    def follow(self, turn: Turn) -> None:
        """Takes in a turn that has just ended."""
        self._last_turn = turn
        self._turns += 1
        results = self._last_results = _results(turn)
        self._tried_tools.update(result.tool for result in results)
        self._seen_tools.update(result.tool for result in results if result.error is None)
        if turn.failed or isinstance(turn.result, Rejected):
            self._failures_in_a_row += 1
            return
        self._failures_in_a_row = 0
        if turn.script:
            self._finished_scripts.add(turn.script.source)
        if turn.script and set(self._tools_of_kind(Unmarked)).intersection(result.tool for result in results):
            self._variables |= dict.fromkeys(name for name in turn.script.variables if name != "result")

    def note_last_iteration(self) -> None:
        """Notes that no turn can follow the next, which therefore cannot be a look."""
        self._may_look = False

    def put_on(self, message: Message) -> Message:
        """The last message of a prompt, with the reply that it expects."""
        if tools := self._tools_to_call_each():
            return replace(message, expects="look_at_each", hints=Hints(unseen_tools=tools))
        if tools := self._tools_for_first_look() or self._tools_to_open_a_name(message):
            return replace(message, expects="look", hints=Hints(self._with_reminder(message.text), unseen_tools=tools))
        output = self._task.output
        if output is None:
            return self._for_prose(message)
        hints = Hints(
            text=self._with_reminder(message.text),
            shape=output.script_contract.shape,
            tools=tuple(self._catalogue.actions),
            unseen_tools=self._unseen_tools(),
            acting_tools=self._acting_tools(),
            sources=self._sources(),
            names=self._names_shown_in(message),
            variables=tuple(self._variables),
        )
        return replace(message, expects=self._kind_of_reply(hints), hints=hints)

    def _for_prose(self, message: Message) -> Message:
        """No script is forced here. A model that must write one, where prose would do, finds a tool to call."""
        if self._repeated_a_finished_script():
            return replace(message, expects="prose", hints=Hints(text=prompts.fill("small_done")))
        expects: ExpectedReply = "unfenced" if self._catalogue.actions else "any"
        return replace(message, expects=expects, hints=Hints(text=self._with_reminder(message.text)))

    def _repeated_a_finished_script(self) -> bool:
        """Whether the last script was held back, and had run before. A small model shows its script as its answer."""
        turn = self._last_turn
        if turn is None or turn.script is None or turn.script.source not in self._finished_scripts:
            return False
        return any(isinstance(event, HeldBack) for event in turn.events)

    def _kind_of_reply(self, hints: Hints) -> ExpectedReply:
        if self._failures_in_a_row > 1:
            return "restart"
        if self._failures_in_a_row:
            return "repair"
        if hints.sources:
            return "choice"
        if self._catalogue.actions or self._task.wants_script:
            return _kind_of_answer([result.value for result in self._last_results])
        return "value"

    def _sources(self) -> tuple[tuple[str, AnswerKind], ...]:
        """The tools of the first look, if the model must say which has the task's data.

        Made to quote a text that is beside the point, it would make up a fact.
        """
        if self._turns != 1:
            return ()
        last_values = {result.tool: result.value for result in self._last_results}
        kinds = {tool: _kind_of_answer([value]) for tool, value in last_values.items()}
        has_choice = len(kinds) > 1 or ("reading" in kinds.values() and self._untried_reads())
        return tuple(kinds.items()) if has_choice else ()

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
        acting_tools = self._acting_tools()
        if acting_tools and self._tried_tools.isdisjoint(acting_tools):
            return prompts.join(text, task, prompts.fill("small_unchanged"))
        return prompts.join(text, task, prompts.fill("small_prose"))

    def _tools_to_call_each(self) -> tuple[str, ...]:
        """For the first look, the read-only tools with no parameters, if they are few.

        A small model often picks the wrong tool by its name, or makes up an argument.
        """
        if self._last_turn:
            return ()
        tools = tuple(name for name in self._tools_for_first_look() if not self._has_parameters(name))
        return tools if len(tools) <= _MOST_TOOLS_IN_A_LOOK else ()

    def _tools_for_first_look(self) -> tuple[str, ...]:
        """The read-only tools with which to begin. If the first look threw, those that it did not try."""
        turn = self._last_turn
        is_due = turn is None or (turn.failed and not self._seen_tools)
        if not (is_due and self._may_look):
            return ()
        return self._untried_reads()

    def _tools_to_open_a_name(self, message: Message) -> tuple[str, ...]:
        """Before prose, the tools for a second look, if the first gave a list of names, such as those of files."""
        if self._task.output or self._turns != 1 or not self._names_shown_in(message):
            return ()
        return tuple(name for name in self._untried_reads() if self._has_parameters(name))

    def _has_parameters(self, tool: str) -> bool:
        return not self._catalogue.actions[tool].tool.signature.startswith("()")

    def _names_shown_in(self, message: Message) -> tuple[str, ...]:
        """The names that the last script was given and has logged. A shield may have kept others from the log."""
        if not self._may_look or len(self._last_results) > _MOST_TOOLS_IN_A_LOOK:
            return ()
        return tuple(name for result in self._last_results for name in names_in(result.value) if name in message.text)

    def _untried_reads(self) -> tuple[str, ...]:
        return tuple(name for name in self._tools_of_kind(ReadOnly) if name not in self._tried_tools)

    def _unseen_tools(self) -> tuple[str, ...]:
        """The tools that give data, and have given none yet. Where no tool is marked read-only, any may give data."""
        if not self._may_look:
            return ()
        tools = self._tools_of_kind(ReadOnly) or list(filter(self._needs_a_look, self._tools_of_kind(Unmarked)))
        return tuple(name for name in tools if name not in self._seen_tools)

    def _needs_a_look(self, tool: str) -> bool:
        """Whether it lists data or gives a text. The type of any other says enough, and a look would use up a call."""
        return not self._has_parameters(tool) or "): Promise<string" in self._catalogue.actions[tool].tool.signature

    def _acting_tools(self) -> tuple[str, ...]:
        actions = self._catalogue.actions.items()
        return tuple(name for name, action in actions if not isinstance(action.tool.kind, ReadOnly))

    def _tools_of_kind(self, kind: type[ReadOnly | Unmarked]) -> list[str]:
        """Those of this kind that a look may use."""
        actions = self._catalogue.actions.items()
        return [name for name, action in actions if isinstance(action.tool.kind, kind) and _suits_a_look(action)]


def _kind_of_answer(values: list[Json]) -> AnswerKind:
    """The kind of reply that suits these results of tools."""
    if any(map(is_text, values)):
        return "reading"
    if has_prose(values):
        return "records"
    return "answer"


def _suits_a_look(action: Action) -> bool:
    """Whether it only gives data. `remember` counts as read-only though it stores, and so does a child with it."""
    if action.may_need_approval or action.tool.name == REST:
        return False
    return not (action.stores_arguments or action.starts_child)


def _results(turn: Turn) -> list[Returned]:
    """The results of the calls that a turn's script made itself."""
    return [event for event in turn.events if isinstance(event, Returned) and event.at.is_child_of(turn.reply.at)]
