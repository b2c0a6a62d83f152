"""A declared agent's job, and the attempts that it makes at it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from axon.agents.memory import AgentMemory
from axon.agents.mind import Mind, briefing, gathered, identity
from axon.agents.registry import Registry
from axon.agents.strategies import BUILT_IN, PsycheStrategy
from axon.engine import prompts
from axon.engine.call_reports import calls_to_rewrite
from axon.engine.catalogue import Catalogue
from axon.engine.context import RunContext
from axon.engine.conversation import first_script
from axon.engine.gate import Gate
from axon.engine.loop import Loop
from axon.engine.output import OutputSpec, Task, text_of
from axon.engine.quarantine import quarantine_notice, with_rest
from axon.engine.requests import open_gate
from axon.engine.script_session import ScriptSession
from axon.engine.stall_detector import StallDetector
from axon.events import Attached, Continued, Started
from axon.journal.spending import today
from axon.lang.program import AgentBlock
from axon.models.model import Message
from axon.position import INPUT, ROOT
from axon.shields.masks import without_numbers
from axon.usage import Budgets
from axon.values import Json

_STRATEGIES_WITH_DRAFTS = ("reflexion", "custom")
"""These may revise an answer, so a stream shows only the last."""

_MAX_GATHERED_CHARACTERS = 60_000
_MIN_GATHERED_CHARACTERS = 200
_FORGED_TOKENS = 500
"""The room for its reply that `forge` tries to leave, by trimming what was gathered."""


@dataclass(frozen=True, kw_only=True)
class Job:
    """An agent with an input to work on, in the lane of `ctx`. Its stall policy chooses which attempts it makes."""

    registry: Registry
    agent: AgentBlock
    ctx: RunContext
    input: Json
    """As it was given. No shield has seen it."""
    output: OutputSpec | None
    budgets: Budgets
    catalogue: Catalogue
    memory: AgentMemory | None

    async def attempt(self, number: int, continuations: Sequence[Continued] = ()) -> Json:
        """The answer that the agent's strategy comes to. Attempt 1 is a retry, and is told what attempt 0 did."""
        ctx = self.ctx.attempt(number)
        if self.agent.strategy in _STRATEGIES_WITH_DRAFTS:
            ctx = ctx.without_reader()
        catalogue = with_rest(ctx, self.catalogue)
        gate = open_gate(ctx, catalogue)
        stalls = StallDetector(ctx.lane, ctx.ledger.budgets.max_iterations, "agent")
        async with ctx.deadline():
            started = await self._start()
            brief = self._brief(started)
            rewrites = None
            if number:
                stalled_attempt = ctx.lane / 0
                events = ctx.log.within(stalled_attempt)
                brief = prompts.join(brief, prompts.fill("retry"), calls_to_rewrite(events, ctx.lane))
                rewrites = first_script(events, stalled_attempt)
            with ScriptSession(gate, catalogue, rewrites=rewrites) as scripts:
                standing = prompts.join(quarantine_notice(ctx, catalogue), identity(started))
                loop = Loop(gate, scripts, stalls, identity=standing, continuations=continuations)
                loop.continue_conversation()
                mind = Mind(
                    ctx=ctx,
                    registry=self.registry,
                    started=started,
                    brief=brief,
                    output=self.output,
                    catalogue=catalogue,
                    loop=loop,
                    stalls=stalls,
                )
                strategy = BUILT_IN.get(self.agent.strategy) or PsycheStrategy(
                    self.registry, self.agent, gate, self.output
                )
                return await strategy(mind)

    async def forge(self) -> Json:
        """The last call under the policy `forge`: an answer from what was gathered, with no tools and no repair."""
        ctx = self.ctx.attempt(1).in_phase("reflect")
        ctx.ledger.release_kept_back()
        gate = Gate(ctx, {})
        stalls = StallDetector(ctx.lane, 1, "request", retries=0)
        async with ctx.deadline():
            started = await self._start()
            prompt = await self._forge_prompt(started)
            with ScriptSession(gate, self.catalogue.without_tools) as scripts:
                loop = Loop(gate, scripts, stalls, thread="forge", identity=identity(started))
                return await loop.solve(Task(prompt, self.output, "forge"))

    async def _forge_prompt(self, started: Started) -> str:
        """The prompt with as much of what was gathered as the window and the budgets have room for."""
        ctx = self.ctx
        model = ctx.binding.model
        await model.prepare()
        brief = self._brief(started)
        rules = prompts.join(
            prompts.fill("system"),
            identity(started),
            prompts.fill("date", date=today()),
            prompts.fill("declared", output=text_of(self.output)),
        )
        size = _MAX_GATHERED_CHARACTERS
        while True:
            prompt = prompts.join(brief, prompts.fill("forge", gathered=gathered(ctx, size)))
            tokens = model.input_bound([Message("system", rules), Message("user", prompt)])
            fits_window = not model.window or tokens < model.window * 3 // 4
            fits_budgets = ctx.ledger.affords(tokens, _FORGED_TOKENS, ctx.binding.price)
            if (fits_window and fits_budgets) or size < _MIN_GATHERED_CHARACTERS:
                return prompt
            size = size * 3 // 4

    def _brief(self, started: Started) -> str:
        """What a first task opens with: the news of earlier runs, the recalled memories and the input."""
        news = without_numbers(self.ctx.news)  # The masks of another run may stand for other values in this one.
        return prompts.join(str(news), briefing(started))

    async def _start(self) -> Started:
        """The job's first step. It is taken within an attempt, since a shield's judge draws on the budgets."""
        ctx = self.ctx
        started = await ctx.step(Started, ctx.lane, self._screen_input_and_recall)
        # What a shield masked or withheld must not be kept. After that, a resumed run has no input but `started`'s.
        if ctx.is_root and self.input not in (None, started.input):
            await ctx.log.drop(INPUT)
        return started

    async def _screen_input_and_recall(self) -> Started:
        self._label_input()
        gate = Gate(self.ctx, {})
        input = await gate.screen_or_replace(self.ctx.lane, "input", self.input)
        memories: list[str] = []
        if self.memory:
            memories = await gate.recall(partial(self.memory.search, prompts.text(input)))
        return Started(
            self.ctx.lane,
            name=self.agent.name,
            declared="agent",
            input=input,
            budgets=self.budgets,
            output=text_of(self.output),
            goal=self.agent.goal,
            strategy=self.agent.strategy,
            memories=memories,
        )

    def _label_input(self) -> None:
        """Labels an input that is marked untrusted, and attachments where a shield cannot scan them."""
        ctx = self.ctx
        name = self.agent.name
        if self.agent.trust:
            ctx.label_untrusted(ctx.lane, f"the input of {name}", "input")
        if ctx.is_root and ctx.log.all(Attached, ROOT) and self.registry.shielded(name):
            ctx.label_untrusted(ROOT / "attachments", "an attachment", "input")
