"""The one loop: ask, read, check, run, and tell the model what came of it, until there is an answer."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Self, assert_never

from axon import capsule, typescript
from axon.engine import prompts
from axon.engine.call_reports import calls_made
from axon.engine.catalogue import Catalogue
from axon.engine.execution import Ran, execute, restore
from axon.engine.gate import Gate
from axon.engine.history import MAIN, Turn, attachments, is_undone, main_thread
from axon.engine.replies import Malformed, Prose, ScriptReply, read_reply
from axon.engine.shielding import Withheld, screen, screen_or_note
from axon.engine.stall_detector import StallDetector
from axon.engine.starts import ScriptStarts
from axon.engine.stops import Diverged, Hold
from axon.engine.task import Task, spoiled_by_masking, text_of
from axon.engine.transcript import Transcript
from axon.events import (
    Answered,
    Attached,
    Checked,
    Continued,
    Ended,
    Event,
    Observed,
    Posed,
    Rejected,
    Replied,
    Returned,
)
from axon.values import Json

Verdict = Answered | Observed | Rejected

_CUT_OFF = "The reply was cut off before its end, so nothing was run. Write a shorter one."
_NOT_PROSE = (
    "The reply has no script. Write <script>const result = …</script>, "
    'then <template lang="json">{{ result }}</template>.'
)


class Loop:
    """One conversation with the model, whose scripts share their variables. Use it in a `with` block."""

    def __init__(
        self,
        gate: Gate,
        catalogue: Catalogue,
        patience: StallDetector,
        *,
        name: str = MAIN,
        identity: str = "",
        constants: Mapping[str, Json] | None = None,
        rewrites: Checked | None = None,
    ) -> None:
        """`rewrites` is the first script of the attempt that this thread retries."""
        self._gate, self._catalogue, self._patience, self._name = gate, catalogue, patience, name
        self._lane, self._constants = gate.lane, constants
        self._transcript = Transcript(catalogue, identity)
        self._attachments = () if gate.lane.at else attachments(gate.lane.record.all(Attached, ""))
        self._starts = ScriptStarts(rewrites)
        self._kept: list[str] = []
        self._seed: int | None = None
        self._capsule: capsule.Capsule | None = None
        self._to_restore: list[Turn] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._capsule:
            self._capsule.close()

    async def solve(self, task: Task) -> Json:
        self._transcript.pose(self._pose(task), self._attachments)
        self._attachments = ()
        while True:
            at = self._next_step()
            prose_is_output = task.is_output and not task.wanted
            reply = await self._gate.ask(at, self._transcript, prose_is_output=prose_is_output, iteration=self._counts)
            checked = self._recorded(at, Checked) or self._lane.note(await self._check(reply, task))
            script = checked if isinstance(checked, Checked) else None
            verdict = await self._run(checked, task) if isinstance(checked, Checked) else checked
            turn = Turn(reply, script, verdict, self._lane.record.under(at))
            self._take(turn, self._lane.at)
            self._starts.follow(turn)
            self._patience.count(turn)
            if isinstance(verdict, Answered):
                return verdict.value

    async def perform(self, script: typescript.CompiledScript, task: Task) -> Verdict:
        """Runs a script that was saved earlier, with no model."""
        self._pose(task)
        return await self._run(self._lane.once(self._checked(self._lane.step(), script)), task)

    def recall(self, earlier: Sequence[Sequence[Event]]) -> None:
        """Takes up the conversation of earlier requests or runs, with their variables."""
        for events in earlier:
            attached = attachments(events)
            for item in main_thread(events):
                if isinstance(item, Posed):
                    self._seed = self._seed or item.seed
                    self._transcript.pose(item, attached)
                    attached = ()
                elif isinstance(item, Continued):
                    self._transcript.guide(item)
                else:
                    self._take(item, "")
                    self._to_restore += [item] if item.script and not is_undone(item.verdict) else []
            if isinstance(ended := events[-1], Ended):
                ran = calls_made(events, "") if ended.error else ""
                self._transcript.answered_otherwise(prompts.join(prompts.text(ended.error or ended.output), ran))

    @property
    def _counts(self) -> bool:
        """A question that a script asks is no iteration of the run."""
        return self._name != "ask"

    def _pose(self, task: Task) -> Posed:
        output = text_of(task.wanted)
        new = Posed(
            self._lane.step(), self._name, task.purpose, task.prompt, output, self._seed or secrets.randbits(48)
        )
        posed = self._lane.once(new)
        if (posed.thread, posed.purpose) != (new.thread, new.purpose):
            raise self._lane.latch.trip(Diverged(f"The strategy took another path at {new.at} than the one on record."))
        self._seed = posed.seed
        return posed

    def _next_step(self) -> str:
        at, patience = self._lane.step(), self._patience
        is_new = not self._lane.record.find(Replied, at)
        if is_new:
            for continued in patience.pending:
                self._lane.note(replace(continued, at=at))
            patience.pending = ()
        for continued in self._lane.record.all(Continued, at):
            patience.go_on(continued)
            self._transcript.guide(continued)
            self._starts.go_on_after_stall()
        if is_new:
            patience.check()
        return at

    def _recorded(self, at: str, *also: type[Checked]) -> Checked | Verdict | None:
        kinds: tuple[type[Checked | Verdict], ...] = (*also, Answered, Observed, Rejected)
        return next((event for kind in kinds if (event := self._lane.record.find(kind, at))), None)

    def _take(self, turn: Turn, lane: str) -> None:
        self._transcript.add(turn.reply, turn.verdict, turn.events, lane)
        if turn.script and turn.keeps_variables:
            self._kept.append(turn.script.kept)

    async def _check(self, reply: Replied, task: Task) -> Checked | Verdict:
        at, contract = reply.at, task.wanted.contract if task.wanted else None
        if reply.spoiled:
            return Rejected(at, [reply.text or _CUT_OFF], free=reply.spoiled in ("starved", "sanitized"))
        match read_reply(reply.text, typed=contract is not None):
            case Malformed(reason):
                return Rejected(at, [reason])
            case Prose(text):
                return Rejected(at, [_NOT_PROSE]) if contract else Answered(at, text)
            case ScriptReply(source, expression, done):
                draft = typescript.Draft(source, expression, may_look=bool(self._catalogue.actions) and not done)
                script = await typescript.check(draft, self._catalogue.scope, contract, self._kept)
                if task.unrun and isinstance(script, typescript.CompiledScript) and script.answers:
                    alone = source if expression in (None, "result") else f"{source}\nconst result = {expression}"
                    script = await typescript.check(
                        typescript.Draft(alone, None, False), self._catalogue.scope, contract, ()
                    )
                    if isinstance(script, typescript.CompiledScript):
                        return Answered(at, alone)
                if isinstance(script, typescript.CompiledScript):
                    return self._checked(at, script)
                return Rejected(at, script.diagnostics)
            case other:
                assert_never(other)

    async def _run(self, script: Checked, task: Task) -> Verdict:
        recorded = self._recorded(script.at)
        assert not isinstance(recorded, Checked)
        if recorded and is_undone(recorded):
            return recorded
        sandbox = await self._sandbox()
        ran = await execute(self._gate, sandbox, script, task.wanted.contract.shape if task.wanted else None)
        verdict = recorded or self._lane.note(await self._judge(script, ran, task))
        if is_undone(verdict):
            await sandbox.undo()
        elif isinstance(verdict, Rejected):
            await sandbox.forget()
        return verdict

    def _checked(self, at: str, script: typescript.CompiledScript) -> Checked:
        return Checked(
            at,
            source=script.source,
            answers=script.answers,
            js=script.js,
            variables=script.variables,
            lines=script.lines,
            kept=script.kept,
            clock=self._starts.clock,
            seed=self._starts.seed,
            rewrites=self._starts.rewrites.at if self._starts.rewrites else None,
        )

    async def _sandbox(self) -> capsule.Capsule:
        if self._capsule is None:
            limits = self._lane.supply.limits
            # An earlier script may have used a tool that is gone. The compiler and the gate refuse it to new ones.
            used = {e.tool for turn in self._to_restore for e in turn.events if isinstance(e, Returned)}
            tools = [*self._catalogue.actions, *sorted(used - self._gate.actions.keys())]
            self._capsule = capsule.Capsule(tools, self._seed or 0, self._constants, limits)
            for turn in self._to_restore:
                assert turn.script
                await restore(self._capsule, self._gate.actions, turn.script, turn.events)
                if not turn.keeps_variables:
                    await self._capsule.forget()
        return self._capsule

    async def _judge(self, script: Checked, ran: Ran, task: Task) -> Verdict:
        at, lane, outcome = script.at, self._lane, ran.outcome
        value: Json = None
        faults: Sequence[str] = ()
        match outcome:
            case capsule.Threw(message):
                faults = [message]
            case capsule.Misshapen(faults):
                pass
            case capsule.ScriptValue(value) if task.wanted:
                faults = task.wanted.complaints(value)
            case capsule.ScriptValue(value):
                value = prompts.text(value)
        lost = isinstance(outcome, capsule.Threw) and outcome.lost
        if not script.answers and not isinstance(outcome, Hold):
            text = str(await screen_or_note(lane, at, "log", prompts.join(ran.logs, *faults)))
            return Observed(at, text, threw=bool(faults), lost=lost, undone=bool(faults))
        logs = str(await screen_or_note(lane, at, "log", ran.logs)) if ran.logs else ""
        if isinstance(outcome, Hold):
            lane.once(outcome.event)
            return Rejected(at, [outcome.message], logs, free=True, undone=True, held_back=True)
        if faults:
            fault = str(await screen_or_note(lane, f"{at}/fault", "log", "\n".join(faults)))
            return Rejected(at, [fault], logs, lost=lost, undone=True)
        try:
            # In a place of its own, since the text of the reply has crossed at `at`.
            clean = await screen(lane, f"{at}/value", "output" if task.is_output else "reply", value, [value, logs])
        except Withheld as withheld:
            return Rejected(at, [str(withheld)], logs, free=withheld.free, undone=True)
        if faults := await spoiled_by_masking(task.wanted, value, clean):
            return Rejected(at, faults, logs, undone=True)
        return Answered(at, clean, logs)
