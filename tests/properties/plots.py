"""Generates projects from a seed, and plays the people that their runs wait for."""

import random
from dataclasses import dataclass
from decimal import Decimal

from axon.usage import Budgets
from tests.properties.actor import FOR_MEMBERS, MEMBERS, PRICES

STRATEGIES = ("react", "plan_and_execute", "reflexion", "custom")
POLICIES = ("retry", "forge", "hibernate", "escalate")
BREACHES = ("halt", "quarantine", "escalate", "sanitize_and_retry", "deflect")
EXTRAS = ("Wipe", "shield", "Helper", "memory", "Chore", "judge", "Poll")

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
class Plot:
    name: str
    """What to run."""
    budgets: dict[str, Budgets]
    """Of each agent."""


def some_budgets(chance, tokens):
    """For tokens, for money or for both, up to about that many tokens."""
    kinds = chance.choice(["tokens", "cost", "tokens cost"])
    return Budgets(
        max_tokens=chance.randint(tokens // 20, tokens) if "tokens" in kinds else None,
        max_cost=Decimal(chance.randint(tokens // 20, tokens) * 6) / 10**6 if "cost" in kinds else None,
    )


def given(budgets):
    return {name: limit for name, limit in vars(budgets).items() if limit is not None}


def write_project(root, seed, *, budgeted=False, timeout="60s"):
    """Neighbouring seeds take turns at the strategies, policies and extras, so that a few of them cover all."""
    chance, budgets = random.Random(seed), {}

    def agent(name, strategy, policy, extras, tokens):
        tools = ["act", "refuse", "witness", *(extra for extra in extras if extra[0].isupper())]
        fields = [f'goal: "Be {name}"', "return: Tally", f"strategy: {strategy}", f"on_stuck: {policy}"]
        fields += [f"max_iterations: {chance.choice([2, 3, 8] if strategy == 'react' else [3, 5, 9])}"]
        fields += ["psyche: Careful"] * (strategy == "custom") + ["memory: Notes"] * ("memory" in extras)
        if {"shield", "judge"} & extras:
            tools += ["fetch", "post"]
            fields += ["shield: Judge" if "judge" in extras else "shield: Rules"]
        if name in MEMBERS:
            tools = [FOR_MEMBERS.get(tool, tool) for tool in tools]
        else:
            tools.append("settle")
        budgets[name] = some_budgets(chance, tokens) if budgeted and chance.random() < 0.6 else Budgets()
        fields += [f"{budget}: {limit}" for budget, limit in given(budgets[name]).items()]
        return f"agent {name} {{ tools: [{', '.join(tools)}]  {'  '.join(fields)} }}"

    def minor(name, policies):
        extras = {chance.choice(["Wipe", "shield", "nothing", "nothing"])}
        return agent(name, "react", chance.choice(policies), extras, 20_000)

    extras = {EXTRAS[seed % len(EXTRAS)], chance.choice(EXTRAS[:4])}
    declarations = [
        _FIXED.replace("QUORUM", chance.choice("223")).replace("TIMEOUT", timeout),
        f"shield Rules {{ scan: [prompt_injection]  on_breach: {BREACHES[seed % len(BREACHES)]} }}",
        f"shield Judge {{ scan: [toxicity]  on_breach: {chance.choice(BREACHES)} }}",
        agent("Lead", STRATEGIES[seed % 4], POLICIES[(seed + seed // 4) % 4], extras, 60_000),
        minor("Helper", POLICIES),
        *(minor(name, ("retry", "forge", "escalate")) for name in MEMBERS),
    ]
    (root / "plot.axon").write_text("\n".join(declarations))
    (root / "axon.toml").write_text(f"max_output = {chance.choice([600, 2000, 8192])}\n{PRICES}")
    (root / "strategies.py").write_text(_PSYCHE)
    return Plot({9: "Chore", 10: "Panel"}.get(seed % 11, "Lead"), budgets)


def decision(seed, question):
    """A reviewer's word. The same question always gets the same."""
    chance = random.Random(f"{seed} {question.at}")
    answer = {"answer": {"total": 7, "note": "reviewed"}}
    if question.reason == "doubt":
        return {"deny": True}
    if question.reason == "quorum":
        return answer
    if question.reason == "stall":
        return chance.choice([answer, {"approve": True}, {"guide": "Go on."}, {"guide": "Go on."}])
    return {"approve" if chance.random() < 0.7 else "deny": True}
