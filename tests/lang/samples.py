"""A project that uses the whole language, and the tools that it needs."""

from axon.lang import World, check, render

WORLD = World(
    tools=frozenset({"bank.charge", "bank.refund", "files.list", "files.read", "my_function"}),
    open_namespaces=frozenset({"shop"}),
    types=frozenset({"FileEntry"}),
)

EVERYTHING = """\
# Grüße, 你好
type Finding { claim: String  confidence: Float(0.0..1.0)  source: String? }
type Summary {
    findings: List<Finding>
    count: Int(-1..100)
    at: Timestamp  // when
    files: List<FileEntry>?
}

tool Refund { source: "bank.refund"  timeout: 10s  risk: destructive }
tool Read { source: "files.read"  effects: <read> }
memory Notes { store: session  retrieval: hybrid  decay: 30d }
persona Clerk { domain: ["billing"]  tone: precise  language: "en"  description: "Says \\"no\\" # politely" }
psyche Careful { source: "strategies.careful" }
shield Guard {
    scan: [
        prompt_injection,
        pii_leak,  # the rest is off
    ]
    redact: [ssn, credit_card, email]
    deny_tools: [bank.charge]
    on_breach: deflect
    deflect_message: "Not this.
Ask again."
}

flow Triage(texts: List<String>, floor: Float) -> List<Finding> {
    let kept = []
    for text in texts {
        step Look use Clerk { given: text  ask: "What does ${text} claim?"  output: Finding }
        if Look.output.confidence >= floor and not (Look.output.source == null) {
            kept = kept + [Look.output]
        } else if -floor * 2 < -1 {
            step Check { Researcher({ claim: Look.output.claim, urgent: true }) }
            return [Check.output]
        } else {
            step Order { shop.list_orders({}) }
        }
    }
    return kept
}

agent Researcher {
    goal: "Find out."
    tools: [files, Refund, Triage, shop.list_orders]
    memory: Notes
    return: Finding
    strategy: custom
    psyche: Careful
    shield: Guard
    max_iterations: 8
    max_tokens: 32_000
    max_time: 1h30m
    max_cost: 1.50
}
agent A { shield: Guard  return: "{ n: number }" }
agent B { shield: Guard  return: "{ n: number }" }
ensemble Panel { agents: [A, B]  aggregation: weighted  weights: [2, 0.5] }
daemon Inbox {
    listen "mail" as message { step Handle { Researcher(message) } }
    listen "cron:0 9 * * 1 Europe/Paris" { step Vote { Panel("How many?") } }
}
"""


def checked(text, world=WORLD):
    return check({"a.axon": text}, world)


def rendered(text, world=WORLD):
    """Every diagnostic but the warning for an agent with no shield."""
    return "\n".join(render(d, text) for d in checked(text, world).diagnostics if d.code != "axon-W008")


def program(text):
    result = checked(text)
    assert not result.errors, rendered(text)
    return result.program
