"""The one loop: call the model, check its reply, run its script, and tell it what came of that."""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from axon.engine import prompts
from axon.engine.call_reports import calls_made
from axon.engine.conversation import MAIN_THREAD, Turn, attachments, main_thread
from axon.engine.expectation import Expectation
from axon.engine.gate import Gate
from axon.engine.image_view import ImageView
from axon.engine.output import Task
from axon.engine.script_session import CHECK_RESULTS, ScriptSession
from axon.engine.stall_detector import StallDetector
from axon.engine.stops import Diverged
from axon.engine.transcript import Transcript
from axon.engine.trust.exposure import Exposure
from axon.events import Answered, Attached, Billed, Checked, Continued, Ended, Event, Posed, Replied
from axon.journal.runs import PARKED, WITH_OUTPUT
from axon.journal.spending import today
from axon.models.model import Attachment, Message
from axon.position import ROOT, Position
from axon.values import Json

ASK_THREAD = "ask"
"""The thread of a script's question. Its turns are no iterations of the run."""

FLOW_STEP_THREAD = "step"
"""The thread of a flow's `ask:` step."""


class Loop:
    """One conversation with the model, which solves one task after another.

    A resumed run calls the same code again. Each `step` then gives its recorded result, up to where the run stopped.
    """

    def __init__(
        self,
        gate: Gate,
        scripts: ScriptSession,
        stalls: StallDetector,
        *,
        thread: str = MAIN_THREAD,
        identity: str = "",
        history: Sequence[Message] = (),
        continuations: Sequence[Continued] = (),
    ) -> None:
        """`identity` is a goal, a persona or instructions, for the system message. `history` follows that message.

        `continuations` is what people have said since the loop last stalled. It takes effect at the first new turn.
        """
        self._gate = gate
        self._ctx = gate.ctx
        self._scripts = scripts
        self._stalls = stalls
        self._thread = thread
        self._continuations = continuations
        is_question = thread in (ASK_THREAD, FLOW_STEP_THREAD)
        images = ImageView(self._ctx.log, is_shielded=bool(self._ctx.shields), are_required=is_question)
        if self._ctx.redacted_kinds:
            identity = prompts.join(prompts.fill("masks"), identity)
        self._transcript = Transcript(scripts.catalogue, images, identity, history)
        self._exposure = Exposure(self._ctx)
        self._seed: int | None = None
        self._unsent_attachments: tuple[Attachment, ...] = ()
        if self._ctx.is_root:
            self._unsent_attachments = attachments(self._ctx.log.all(Attached, ROOT))

    async def solve(self, task: Task) -> Json:
        """The answer to a task. Raises `Stuck` when a budget runs out, or the model makes no progress."""
        ctx = self._ctx
        self._pose(task)
        expectation = self._transcript.expectation = Expectation(self._scripts.catalogue, task)
        call_model = partial(
            self._gate.call_model,
            transcript=self._transcript,
            prose_is_output=task.is_output and task.output is None,
            is_iteration=self._thread != ASK_THREAD,
        )
        while True:
            at = self._begin_turn()
            if self._stalls.iterations_left <= 1:
                expectation.note_last_iteration()
            reply = await ctx.step(Replied, at, partial(call_model, at))
            checked = await ctx.step(CHECK_RESULTS, at, partial(self._scripts.check, reply, task))
            if ctx.reader and not isinstance(checked, Answered):
                ctx.reader.withdraw()
            match checked:
                case Checked() as script:
                    turn = Turn(reply, script, await self._scripts.run(script, task), ctx.log.within(at))
                case result:  # The reply is prose, or it was rejected. Nothing runs.
                    turn = Turn(reply, None, result, ctx.log.within(at))
            self._end_turn(turn)
            expectation.follow(turn)
            if isinstance(turn.result, Answered):
                return turn.result.value

    def continue_conversation(self) -> None:
        """Takes up the earlier requests or runs that this one continues, with their scripts' variables."""
        for events in self._ctx.earlier_conversation:
            self._take_up(events)

    def _pose(self, task: Task) -> None:
        posed = record_task(self._gate, task, thread=self._thread, seed=self._seed)
        self._seed = posed.seed
        self._scripts.seed_with(posed.seed)
        self._transcript.add_task(posed, self._unsent_attachments)
        self._unsent_attachments = ()
        self._exposure.note_task()

    def _begin_turn(self) -> Position:
        """The position of the next turn. Only a turn that is not yet on record can be refused as a stall."""
        ctx = self._ctx
        at = ctx.next_position()
        is_new = ctx.recorded(Replied, at) is None
        if is_new:
            for continued in self._continuations:
                ctx.record(replace(continued, at=at))
            self._continuations = ()
        for continued in ctx.log.all(Continued, at):
            self._stalls.reset(afresh=continued.afresh)
            self._transcript.add_guidance(continued)
            self._scripts.continue_after_stall()
        if is_new:
            self._stalls.check()
            self._exposure.label_turn(at)
        return at

    def _end_turn(self, turn: Turn) -> None:
        bill = self._ctx.recorded(Billed, turn.reply.at)
        if bill and turn.reply.prompt:
            self._transcript.note_recorded_count(bill.input_tokens, turn.reply.prompt)
        self._transcript.add_turn(turn, self._ctx.lane)
        self._scripts.follow(turn)
        self._exposure.follow(turn)
        self._stalls.count(turn)

    def _take_up(self, events: Sequence[Event]) -> None:
        attached = attachments(events)
        for item in main_thread(events):
            match item:
                case Posed():
                    self._seed = self._seed or item.seed
                    self._transcript.add_task(item, attached)
                    attached = ()
                case Continued():
                    self._transcript.add_guidance(item)
                case Turn():
                    self._transcript.add_turn(item, ROOT)
                    self._scripts.take_up(item)
                    self._exposure.take_up(item)
        if self._transcript.awaits_reply:
            self._end_open_task(events)

    def _end_open_task(self, events: Sequence[Event]) -> None:
        """Tells the model how an earlier request or run ended, where no reply of its own did."""
        # A script that was stopped halfway is no turn, so only this list tells the model what it did.
        calls = calls_made(events, ROOT)
        self._exposure.note_ending(events)
        match events[-1]:
            case Ended(status=status, output=output) if status in WITH_OUTPUT:
                self._transcript.add_answer(prompts.text(output), calls)
            case Ended(status=status, error=error) if status not in PARKED:
                self._transcript.add_failure(prompts.join(error or prompts.fill("stopped", status=status), calls))
            case _:
                self._transcript.add_failure(prompts.join(prompts.fill("parked"), calls))


def record_task(gate: Gate, task: Task, *, thread: str = MAIN_THREAD, seed: int | None = None) -> Posed:
    """Records a task as the next step. Raises `Diverged` if the journal holds another kind of task there."""
    ctx = gate.ctx
    new = Posed(
        ctx.next_position(),
        thread=thread,
        purpose=task.purpose,
        prompt=task.prompt,
        output=task.output.script_contract.text if task.output else None,
        seed=seed or secrets.randbits(48),
        date=today(),
    )
    posed = ctx.record_once(new)
    if posed.thread != new.thread or posed.purpose != new.purpose:
        raise ctx.latch.trip(Diverged(f"The strategy took another path at {new.at} than the one on record."))
    return posed
