"""Generates projects from a seed, and the decisions of the reviewers that their runs wait for."""

import random
from dataclasses import dataclass
from decimal import Decimal

from axon.usage import Budgets
from tests.properties.random_model import PRICES
from tests.properties.random_replies import MEMBER_TOOLS, MEMBERS

STRATEGIES = ("react", "plan_and_execute", "reflexion", "custom")
POLICIES = ("retry", "forge", "hibernate", "escalate")
BREACHES = ("halt", "quarantine", "escalate", "sanitize_and_retry", "deflect")
EXTRAS = ("Wipe", "shield", "Helper", "memory", "Chore", "judge", "Poll")
"""What only some agents have. Those with a capital letter are tools."""

_PSYCHE = """
async def careful(mind):
    for step in await mind.think("Plan it.", "string[]"):
        await mind.act(step)
    return await mind.answer()
"""

_FIXED = """
type Tally { total: Int  note: String }
tool Wipe { source: "wipe"  risk: destructive }
tool Act { source: "act"  timeout: TIMEOUT }
tool Redo { source: "act"  effects: <repeat> }
tool Purge { source: "wipe"  effects: <repeat> }
tool Skim { source: "fetch"  effects: <repeat> }
tool Repost { source: "post"  effects: <repeat> }
memory Notes { store: ephemeral }
psyche Careful { source: "strategies.careful" }
ensemble Panel { agents: [Left, Middle, Right]  quorum: QUORUM }
flow Poll(text: String) -> Tally {
    step Vote { Panel(text) }
    return Vote.output
}
flow Chore(text: String) -> Tally {
    for name in ["a", "b"] {
        step Mark { act("${text} chore ${name}") }
    }
    step Count { ask: "Count the words of ${text}"  output: Int }
    step Help { Helper("${text}/chore") }
    return Help.output
}
"""


@dataclass(frozen=True)
class GeneratedProject:
    """What a test needs to know of a project that `write_project` has written."""

    runnable: str
    """The name of the agent, flow or ensemble to run."""
    budgets: dict[str, Budgets]
    """The budgets that each agent declares, by its name."""


def random_budgets(rng, tokens):
    """Returns budgets for tokens, for money or for both, of up to about that many tokens."""
    kinds = rng.choice(["tokens", "cost", "tokens cost"])
    limits = {}
    if "tokens" in kinds:
        limits["max_tokens"] = rng.randint(tokens // 20, tokens)
    if "cost" in kinds:
        limits["max_cost"] = Decimal(rng.randint(tokens // 20, tokens) * 6) / 10**6
    return Budgets(**limits)


def as_options(budgets):
    """Returns the budgets that are set, as keyword arguments."""
    return {name: limit for name, limit in vars(budgets).items() if limit is not None}


def write_project(root, seed, *, budgeted=False, timeout="60s"):
    """Writes a project with a leading agent, a helper, two flows and an ensemble, and returns what to run.

    Neighbouring seeds take turns at the strategies, policies and extras, so that a few of them cover all.
    """
    rng = random.Random(seed)
    agents = _AgentWriter(rng, budgeted)
    extras = {EXTRAS[seed % len(EXTRAS)], rng.choice(EXTRAS[:4])}
    strategy = STRATEGIES[seed % 4]
    policy = POLICIES[(seed + seed // 4) % 4]
    declarations = [
        _FIXED.replace("QUORUM", rng.choice("223")).replace("TIMEOUT", timeout),
        f"shield Rules {{ scan: [prompt_injection]  on_breach: {BREACHES[seed % len(BREACHES)]} }}",
        f"shield Judge {{ scan: [toxicity]  on_breach: {rng.choice(BREACHES)} }}",
        agents.agent("Lead", strategy=strategy, policy=policy, extras=extras, tokens=60_000),
        agents.child("Helper", POLICIES),
        *(agents.child(name, ("retry", "forge", "escalate")) for name in MEMBERS),
    ]
    (root / "generated.axon").write_text("\n".join(declarations))
    (root / "axon.toml").write_text(f"max_output = {rng.choice([600, 2000, 8192])}\n{PRICES}")
    (root / "strategies.py").write_text(_PSYCHE)
    runnable = {9: "Chore", 10: "Panel"}.get(seed % 11, "Lead")
    return GeneratedProject(runnable, agents.budgets)


class _AgentWriter:
    """Writes the declarations of agents, and keeps the `budgets` that it gave each."""

    def __init__(self, rng, budgeted):
        self.budgets = {}
        self._rng = rng
        self._budgeted = budgeted

    def agent(self, name, *, strategy, policy, extras, tokens):
        iterations = self._rng.choice([2, 3, 8] if strategy == "react" else [3, 5, 9])
        self.budgets[name] = Budgets()
        if self._budgeted and self._rng.random() < 0.6:
            self.budgets[name] = random_budgets(self._rng, tokens)
        fields = [
            f"tools: [{', '.join(_tools_of(name, extras))}]",
            f'goal: "Be {name}"',
            "return: Tally",
            f"strategy: {strategy}",
            f"on_stuck: {policy}",
            f"max_iterations: {iterations}",
        ]
        if strategy == "custom":
            fields.append("psyche: Careful")
        if "memory" in extras:
            fields.append("memory: Notes")
        if "judge" in extras:
            fields.append("shield: Judge")
        elif "shield" in extras:
            fields.append("shield: Rules")
        fields += [f"{budget}: {limit}" for budget, limit in as_options(self.budgets[name]).items()]
        return f"agent {name} {{ {'  '.join(fields)} }}"

    def child(self, name, policies):
        extras = {self._rng.choice(["Wipe", "shield", "nothing", "nothing"])}
        return self.agent(name, strategy="react", policy=self._rng.choice(policies), extras=extras, tokens=20_000)


def _tools_of(agent, extras):
    tools = ["act", "refuse", "witness", *(extra for extra in extras if extra[0].isupper())]
    if {"shield", "judge"} & extras:
        tools += ["fetch", "post"]
    if agent in MEMBERS:
        return [MEMBER_TOOLS.get(tool, tool) for tool in tools]
    return [*tools, "settle"]


def random_decision(seed, question):
    """Returns a reviewer's decision, as the options of `review`. The same question always gets the same."""
    rng = random.Random(f"{seed} {question.at}")
    answer = {"answer": {"total": 7, "note": "reviewed"}}
    if question.reason == "doubt":
        return {"deny": True}
    if question.reason == "quorum":
        return answer
    if question.reason == "stall":
        return rng.choice([answer, {"approve": True}, {"guide": "Go on."}, {"guide": "Go on."}])
    if rng.random() < 0.7:
        return {"approve": True}
    return {"deny": True}
