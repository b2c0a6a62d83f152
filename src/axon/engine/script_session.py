"""The scripts of one conversation: each is checked by the compiler, run in the capsule, and judged by its outcome."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Self, TypeAlias, assert_never

from axon import capsule, typescript
from axon.engine import prompts
from axon.engine.call_reports import calls_changed
from axon.engine.catalogue import Catalogue
from axon.engine.conversation import TURN_RESULTS, Turn, TurnResult, is_undone
from axon.engine.execution import ScriptEnding
from axon.engine.gate import Gate
from axon.engine.output import GoodAnswer, SpoiledByMasking, Task, WrongType, accept_answer
from axon.engine.replies import NATIVE_CALL, Malformed, Prose, ScriptReply, read_reply
from axon.engine.script_clock import NextScriptStart
from axon.engine.session_capsule import SessionCapsule
from axon.engine.set_aside import was_ended_by_quarantine
from axon.engine.stops import Hold, Withheld
from axon.events import Answered, Checked, Observed, Rejected, Replied
from axon.position import Position
from axon.shields.findings import Crossing
from axon.values import Json

CheckResult: TypeAlias = Checked | TurnResult
"""What checking a reply gives: a script to run, or else the end of the turn."""

CHECK_RESULTS: tuple[type[CheckResult], ...] = (Checked, *TURN_RESULTS)

_CUT_OFF = "The reply was cut off by max_output or the window, so nothing was run. Write a shorter one."
_NO_ANSWER = "The script ended before it gave its answer."
_NOT_PROSE = (
    "The reply has no script. Write <script>const result = …</script>, "
    'then <template lang="json">{{ result }}</template>.'
)


class ScriptSession:
    """The scripts of one conversation, which share their variables in one capsule. Use it in a `with` block."""

    def __init__(
        self,
        gate: Gate,
        catalogue: Catalogue,
        *,
        constants: Mapping[str, Json] | None = None,
        rewrites: Checked | None = None,
    ) -> None:
        """`constants` are in every script's scope. `rewrites` is the first script of the attempt that is retried."""
        self.catalogue = catalogue
        self._gate = gate
        self._next_start = NextScriptStart(rewrites)
        self._kept: list[str] = []
        """What the compiler needs to know of each script whose variables are in scope."""
        self._capsule = SessionCapsule(gate, catalogue, constants)
        self._has_used_capsule = False
        self._literals: dict[Position, Json] = {}
        """The value of each script that is only a literal and needs no capsule, until its turn ends."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._capsule.close()

    # Following the conversation

    def seed_with(self, seed: int) -> None:
        """Sets the seed that the capsule opens with."""
        self._capsule.seed_with(seed)

    def follow(self, turn: Turn) -> None:
        """Takes in a turn that has just ended."""
        self._keep_variables(turn)
        self._next_start.follow(turn)
        if turn.reply.at in self._literals:
            del self._literals[turn.reply.at]
            self._capsule.take_up(turn)  # A later script may need its `result`.

    def take_up(self, turn: Turn) -> None:
        """Takes in a turn of an earlier request or run. Its script is replayed once a new one needs the capsule."""
        self._keep_variables(turn)
        self._capsule.take_up(turn)

    def continue_after_stall(self) -> None:
        self._next_start.continue_after_stall()

    def _keep_variables(self, turn: Turn) -> None:
        if turn.script and turn.keeps_variables:
            self._kept.append(turn.script.kept)

    # Checking

    async def check(self, reply: Replied, task: Task) -> CheckResult:
        """Reads a reply, and has the compiler check its script. This is the work of a `RunContext.step`."""
        at = reply.at
        if reply.spoiled == "tool_call":
            return Rejected(at, [NATIVE_CALL])
        if reply.spoiled:
            return Rejected(at, [reply.text or _CUT_OFF], free=reply.spoiled in ("starved", "sanitized"))
        has_tools = bool(self.catalogue.actions)
        match read_reply(reply.text, typed=task.output is not None, tools=self._gate.actions, takes_json=not has_tools):
            case Malformed(reason):
                return Rejected(at, [reason])
            case Prose() if task.output:
                return Rejected(at, [_NOT_PROSE])
            case Prose(text):
                return Answered(at, text)
            case ScriptReply() as script:
                return await self._compile(at, script, task)
            case other:
                assert_never(other)

    async def _compile(self, at: Position, reply: ScriptReply, task: Task) -> CheckResult:
        may_look = bool(self.catalogue.actions) and not reply.done
        draft = typescript.Draft(reply.source, reply.expression, may_look=may_look)
        if literal := self._check_literal(draft, task):
            if not self._has_used_capsule:  # Or else it must take its place after the scripts that have run.
                self._literals[at] = literal.value
            return self.checked_event(at, literal.script)
        compiled = await self._run_compiler(draft, task, self._kept)
        if isinstance(compiled, typescript.CompileErrors):
            return Rejected(at, compiled.diagnostics)
        if task.wants_script and compiled.answers:
            return await self._as_saved_script(at, reply, task)
        return self.checked_event(at, compiled)

    def _check_literal(self, draft: typescript.Draft, task: Task) -> typescript.LiteralAnswer | None:
        if task.output is None or task.wants_script:
            return None
        return typescript.check_literal(draft, self.catalogue.scope, task.output.script_contract, self._kept)

    async def _as_saved_script(self, at: Position, reply: ScriptReply, task: Task) -> Answered | Rejected:
        """The script's source as the answer, if it compiles with no template and no earlier variables."""
        source = reply.source
        if reply.expression not in (None, "result"):
            source = f"{source}\nconst result = {reply.expression}"
        compiled = await self._run_compiler(typescript.Draft(source, None, may_look=False), task, kept=())
        if isinstance(compiled, typescript.CompileErrors):
            return Rejected(at, compiled.diagnostics)
        return Answered(at, source)

    async def _run_compiler(
        self, draft: typescript.Draft, task: Task, kept: Sequence[str]
    ) -> typescript.CompiledScript | typescript.CompileErrors:
        contract = task.output.script_contract if task.output else None
        return await typescript.check(draft, self.catalogue.scope, contract, kept)

    def checked_event(self, at: Position, script: typescript.CompiledScript) -> Checked:
        """The event for a script that has passed the compiler, with the clock and the seed that it starts from."""
        start = self._next_start
        return Checked(
            at,
            source=script.source,
            answers=script.answers,
            js=script.js,
            variables=script.variables,
            lines=script.lines,
            kept=script.kept,
            clock=start.clock,
            seed=start.seed,
            rewrites=start.rewrites.at if start.rewrites else None,
        )

    # Running

    async def run(self, script: Checked, task: Task) -> TurnResult:
        """Runs a checked script, and gives its result.

        A script whose result is on record runs too, against its recorded calls, since that rebuilds its variables.
        """
        ctx = self._gate.ctx
        recorded = ctx.recorded(TURN_RESULTS, script.at)
        if recorded and is_undone(recorded):
            return recorded
        if script.at in self._literals:
            ending = ScriptEnding(capsule.ScriptValue(self._literals[script.at]), logs="")
            return await ctx.step(TURN_RESULTS, script.at, partial(self._result_of, script, ending, task))
        self._has_used_capsule = True
        shape = task.output.script_contract.shape if task.output else None
        ending = await self._capsule.execute(script, shape)
        result = await ctx.step(TURN_RESULTS, script.at, partial(self._result_of, script, ending, task))
        await self._capsule.conclude(result)
        return result

    # Judging

    async def _result_of(self, script: Checked, ending: ScriptEnding, task: Task) -> TurnResult:
        at, outcome = script.at, ending.outcome
        faults = _faults_of(outcome)
        if faults and self._gate.ctx.shields and self._gate.author == "model":
            faults = self._with_advice_on_quarantine(at, faults)
        lost = isinstance(outcome, capsule.Threw) and outcome.lost
        if not script.answers and not isinstance(outcome, Hold):
            text = await self._screen_log(at, prompts.join(ending.logs, *faults))
            return Observed(at, text, threw=bool(faults), lost=lost, undone=bool(faults))

        logs = ""
        if ending.logs:
            logs = await self._screen_log(at, ending.logs)
        if isinstance(outcome, Hold):
            self._gate.ctx.record_once(outcome.event)
            return Rejected(at, [outcome.message], logs, free=True, undone=True, held_back=True)
        if isinstance(outcome, capsule.ScriptValue):
            if self._gate.author == "model" and calls_changed(self._gate.ctx.log.within(at), self._gate.ctx.lane):
                return Observed(at, logs)  # The script was written for other arguments, and so was its answer.
            return await self._accept(at, outcome.value, logs, task)
        return await self._reject(at, faults or [_NO_ANSWER], logs, lost=lost)

    def _with_advice_on_quarantine(self, at: Position, faults: Sequence[str]) -> Sequence[str]:
        if was_ended_by_quarantine(self._gate.ctx.log, at, faults[0]):
            return [*faults, prompts.fill("quarantine_uncaught")]
        return faults

    async def _accept(self, at: Position, value: Json, logs: str, task: Task) -> Answered | Rejected:
        if task.output is None:
            value = prompts.text(value)
        crossing: Crossing = "output" if task.is_output else "reply"
        # The value crosses in a place of its own, since the text of the reply has crossed at `at`.
        screen = partial(self._gate.screen, at / "value", crossing, computed=[value, logs])
        try:
            answer = await accept_answer(value, task.output, screen, has_shape=True)
        except Withheld as withheld:
            return Rejected(at, [str(withheld)], logs, free=withheld.asks_for_repair, undone=True)
        match answer:
            case GoodAnswer():
                return Answered(at, answer.value, logs)
            case WrongType(faults):
                return await self._reject(at, faults, logs)
            case SpoiledByMasking(faults):
                return Rejected(at, faults, logs, undone=True)

    async def _reject(self, at: Position, faults: Sequence[str], logs: str, *, lost: bool = False) -> Rejected:
        diagnostic = await self._screen_log(at / "fault", "\n".join(faults))
        return Rejected(at, [diagnostic], logs, lost=lost, undone=True)

    async def _screen_log(self, at: Position, text: str) -> str:
        return str(await self._gate.screen_or_replace(at, "log", text))


def _faults_of(outcome: capsule.Outcome | Hold) -> Sequence[str]:
    match outcome:
        case capsule.Threw(message):
            return [message]
        case capsule.Misshapen(faults):
            return faults
        case _:
            return ()
