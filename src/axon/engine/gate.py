"""The gate: the only way to a model, a tool or a store."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeAlias

from axon.engine import prompts
from axon.engine.attempts import Prompt
from axon.engine.binding import ModelBinding
from axon.engine.budget import MIN_OUTPUT
from axon.engine.call_stages import Author, CallStages
from axon.engine.catalogue import Action
from axon.engine.context import RunContext
from axon.engine.model_call import complete
from axon.engine.replies import Prose, read_reply, without_reasoning
from axon.engine.shield import ShieldScreen, in_words
from axon.engine.stops import Withheld
from axon.engine.transcript import Transcript
from axon.errors import InvalidInput
from axon.events import Replied, Returned, SpoiledBy
from axon.models.model import Completion, Message, Model, PromptRefused
from axon.position import Position
from axon.shields.exemptions import Contacts
from axon.shields.findings import Crossing, Evidence
from axon.values import Json

if TYPE_CHECKING:
    from axon.memory import Memory
    from axon.shields import Scanner

_RepliedWith: TypeAlias = Callable[[str, SpoiledBy | None], Replied]
"""Makes the event for a reply from its text, and from what spoiled it."""

_PROBABILITY = re.compile(r"\W*(0(?:\.\d+)?|1(?:\.0+)?)\W*")


class Gate:
    """The only way to a model, a tool or a store. It applies the budgets, the shields and the journal.

    Its parts are `model_call.py` for the budgets, `shield.py` for content, and `call_stages.py` for tools.
    Which calls of tools may be made is decided in `admission.py`.
    """

    def __init__(self, ctx: RunContext, actions: Mapping[str, Action], author: Author = "model") -> None:
        """`actions` is the closed list of what may be called, and `author` is what writes the calls."""
        self.ctx = ctx
        self.actions = actions
        self.author: Author = author

    @property
    def _shields(self) -> ShieldScreen:
        return ShieldScreen(self.ctx, self._judge)

    # The model

    async def call_model(
        self, at: Position, transcript: Transcript, *, prose_is_output: bool, is_iteration: bool
    ) -> Replied:
        """The model's next reply, as the shields let it through. This is the work of a `RunContext.step`.

        With `prose_is_output`, a reply with no script would leave the agent, so it is scanned as output.
        """
        ctx = self.ctx
        ctx.raise_if_stopped()
        replied = partial(Replied, at, iteration=is_iteration)
        # A shield that has decided on an earlier process's reply stands by that, so no new reply is paid for.
        if self._shields.has_decided(at, "output"):
            return await self._screened_reply(at, "output", "", replied)
        if self._shields.has_decided(at, "reply"):
            return await self._screened_reply(at, "reply", "", replied)

        open_stream = None
        # Text is shown only once the shields have seen it, which they do when the reply is whole.
        if ctx.reader and prose_is_output and not ctx.shields:
            open_stream = partial(ctx.reader.open_reply, at)
        prompt_for = partial(self._prompt_for, transcript)
        call = partial(
            complete, ctx, at, ctx.binding, prompt_for, repair=transcript.is_repairing, open_stream=open_stream
        )
        try:
            reply = await call()
        except PromptRefused:  # New images may be the cause, so the prompt is sent once more without them.
            if not transcript.images.leave_out_new_images():
                raise
            reply = await call()
        transcript.images.note_reply()
        if reply.model is ctx.binding.model:
            transcript.note_count(reply.completion.tokens)
            if ctx.is_run:
                replied = partial(replied, prompt=transcript.digest(reply.model))

        if reply.starved_by:
            ctx.record(replied("", "starved"))
            raise reply.overbilled or reply.starved_by
        event = await self._usable_reply(at, reply.completion, replied, prose_is_output=prose_is_output)
        if reply.overbilled:
            ctx.record(event)  # It is paid for, so a resumed run goes on from it.
            raise reply.overbilled
        return event

    async def _prompt_for(self, transcript: Transcript, model: Model) -> Prompt:
        if model is not self.ctx.binding.model:
            return await transcript.prompt_for_fallback(model)
        transcript.cut_new_logs(model, self.ctx.script_limits.log_characters, self._affords_input)
        return await transcript.next_prompt(model)

    def _affords_input(self, tokens: int) -> bool:
        return self.ctx.ledger.affords(tokens, MIN_OUTPUT, self.ctx.binding.price)

    async def _usable_reply(
        self, at: Position, completion: Completion, replied: _RepliedWith, *, prose_is_output: bool
    ) -> Replied:
        ctx = self.ctx
        if completion.cut_off:
            return replied("", "cut_off")
        if completion.called_tool:
            return replied("", "tool_call")
        text = completion.text
        if prose_is_output and ctx.shields:
            prose = read_reply(text, typed=False, tools=self.actions)
            if isinstance(prose, Prose):
                return await self._screened_reply(at, "output", prose.text, replied)
        return await self._screened_reply(at, "reply", text, replied)

    async def _screened_reply(self, at: Position, crossing: Crossing, text: str, replied: _RepliedWith) -> Replied:
        try:
            return replied(str(await self.screen(at, crossing, text)), None)
        except Withheld as withheld:
            return replied(str(withheld), "sanitized" if withheld.asks_for_repair else "withheld")

    async def _judge(self, at: Position, binding: ModelBinding, question: str, content: Json) -> float:
        """Asks a model a shield's question, on the budgets. The reply may quote the content, so it is not kept."""
        text = prompts.fill("judge", question=question, content=prompts.data("content", content))
        messages = [Message("user", text)]

        async def prompt_for(model: Model) -> Prompt:
            return Prompt(messages, 0, model.input_bound(messages))

        reply = await complete(self.ctx, at, binding, prompt_for)
        if stop := reply.overbilled or reply.starved_by:
            raise stop
        answer = without_reasoning(reply.completion.text).rpartition("</think>")[2]
        probability = _PROBABILITY.fullmatch(answer)
        if probability is None:
            raise ValueError("the judge gave no probability")
        return float(probability[1])

    # Tools

    @cached_property
    def calls(self) -> CallStages:
        """The stages that each call of a tool passes, for a scheduler that takes several through together."""
        return CallStages(self.ctx, self._shields, self.actions, self.author)

    async def call_tool(self, at: Position, tool: str, arguments: list[Json]) -> Returned:
        """Makes one call by itself, as a step. Raises `Diverged` if the journal holds another call there."""
        self.calls.confirm_replay(at, tool, arguments)
        return await self.ctx.step(Returned, at, partial(self.calls.pass_all, at, tool, arguments))

    # Memory

    async def recall(self, search: "Callable[[], Awaitable[Sequence[Memory]]]") -> list[str]:
        """The memories that an agent begins with: those that `search` finds and the shields pass."""
        self.ctx.raise_if_stopped()
        texts = []
        for memory in await search():
            with suppress(Withheld):
                text = await self.screen(self.ctx.lane / f"memory-{memory.id}", "memory_read", memory.text)
                texts.append(str(text))
                self.ctx.label_untrusted(self.ctx.lane / "memories", memory.untrusted, "input")
        return texts

    # Other content

    async def screen(self, at: Position, crossing: Crossing, value: Json, computed: Sequence[Json] = ()) -> Json:
        """The value as the shields let it go on. Raises `Withheld`, `Blocked` or `Parked` if they do not."""
        return await self._shields.screen(at, crossing, value, computed)

    async def mask(self, value: Json) -> Json:
        """The value with the run's masks for what the shields redact. It is not scanned."""
        return await self._shields.mask(value)

    async def screen_or_replace(self, at: Position, crossing: Crossing, value: Json) -> Json:
        """As `screen`, but what is withheld is replaced by a note that says so."""
        try:
            return await self.screen(at, crossing, value)
        except Withheld as withheld:
            return f"[{withheld}]"

    @staticmethod
    async def screen_review(scanners: "Mapping[str, Scanner]", own: Contacts, crossing: Crossing, value: Json) -> Json:
        """A reviewer's answer or guidance, as the shields with these names and scanners let it into a parked run.

        `own` has the contact details of the run's caller.
        The reviewer is there to be told, so a breach raises `InvalidInput` whatever the shield's policy.
        """
        for name, scanner in scanners.items():
            value = scanner.redact(value)
            evidence = Evidence(given=[value])
            if findings := in_words(await scanner.scan(value, crossing, evidence, _reviewer_as_judge, own=own)):
                raise InvalidInput(f"The shield {name} would stop this: {'; '.join(findings)}. Nothing was recorded.")
        return value


async def _reviewer_as_judge(question: str, content: Json) -> float:
    """The judge for a reviewer's text. A person has already judged it, so no model is asked."""
    return 0.0
