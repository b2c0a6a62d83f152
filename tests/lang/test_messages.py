import pytest

from axon.lang import Diagnostic, DiagnosticCode, Span, World, check, render
from tests.lang.samples import checked, rendered

THREE = "agent A {}\nagent B {}\nagent C {}\n"
FINDING = "type Finding { claim: String  source: String? }\n"


def flow(body, head="(text: String)"):
    return f"flow F{head} {{\n    {body}\n}}\n"


def ensemble(fields):
    return f"{THREE}agent D {{}}\nensemble E {{ {fields} }}"


# Each has exactly one fault.
FAULTS = {
    "curly quotes": "agent A { goal: “Find it” }",
    "curly closing quote": 'agent A {\n  goal: "Find it”\n}',
    "single quotes": "agent A { goal: 'Find it' }",
    "open string": 'agent A {\n  goal: "Find it\n}\npersona P { language: "en" }',
    "open string on one line": 'agent A { goal: "Find it }',
    "backslash": 'agent A { goal: "C:\\data" }',
    "full-width colon": "agent A { strategy： react }",
    "semicolon": "agent A { strategy: react; }",
    "block comment": "/* note */ agent A {}",
    "markdown fence": "```axon\nagent A {}",
    "control character": "agent A { \x1b }",
    "foreign operator": flow("if true && false {}"),
    "missing brace": "agent A {\n  strategy: react\n\nagent B { tools: [A] }",
    "missing last brace": "agent A {\n  strategy: react\n",
    "missing inner brace": 'flow F() {\n    step S {\n        ask: "x"\n    let a = 1\n}\n',
    "missing opening brace": "agent A\n  strategy: react\n}\n",
    "extra brace": "agent A {}\n}",
    "missing bracket": "agent A {\n  tools: [files\n  strategy: react\n}",
    "missing comma": "agent A { tools: [files bank] }",
    "missing colon": "agent A {\n  strategy react\n}",
    "equals for colon": "agent A { max_tokens = 5 }",
    "missing value": "agent A {\n  goal:\n  strategy: react\n}",
    "missing name": "agent { }",
    "hyphen in a name": "agent my-agent { }",
    "text without quotes": "persona P { tone: very calm }",
    "nested agent": "flow F() {\n  agent A {}\n}\nagent B { tools: [A] }",
    "misspelt keyword": "agnet A {}\nagent B { tools: [A] }",
    "foreign declaration": 'import "other.axon"\nagent A {}',
    "thousands comma": "agent A { max_tokens: 32,000 }",
    "thousands space": "agent A { max_tokens: 32 000 }",
    "thousands point": "agent A { max_tokens: 32.000 }",
    "thousands suffix": "agent A { max_tokens: 32k }",
    "currency": "agent A { max_cost: $1.50 }",
    "negative": "agent A { max_tokens: -5 }",
    "huge": "agent A { max_tokens: 1e30 }",
    "spaced duration": "agent A { max_time: 5 min }",
    "long duration": "agent A { max_time: 30seconds }",
    "bare duration": "agent A { max_time: 5 }",
    "zero timeout": 'tool T { source: "bank.charge" timeout: 0s }',
    "percent": "shield S { scan: [bias] confidence_threshold: 80 }",
    "field twice": "agent A {\n  max_cost: 1\n  max_cost: 2\n}",
    "unknown field": "agent A { max_cots: 1 }",
    "foreign field": "memory M { backend: redis }",
    "catalogue": "agent A { strategy: reflection }",
    "catalogue with nothing near": "shield S { scan: [spam] }",
    "effect": 'tool T { source: "bank.charge" effects: <network> }',
    "not a list": "agent A { tools: files }",
    "not one name": "agent A { shield: [S] }",
    "not a string": "agent A { goal: 5 }",
    "no source": "tool T {}",
    "unknown source": 'tool T { source: "bank.chrage" }',
    "namespace as source": 'tool T { source: "bank" }',
    "function without namespace": "agent A { tools: [refund] }",
    "psyche source": 'psyche P { source: "careful" }',
    "wrong kind": "memory M {}\nagent A { shield: M }",
    "declared twice": "agent A {}\nmemory A {}",
    "named as a built-in": "flow parse() {}",
    "named as a keyword": "agent step {}",
    "named as TypeScript": "flow delete() {}",
    "parameter named as TypeScript": "flow F(class: String) {}",
    "named as a namespace": "agent bank {}",
    "named as a tool's type": "type FileEntry {}",
    "named as a built-in type": "type Promise {}",
    "named as a global": "agent JSON {}\nagent A { tools: [JSON] }",
    "custom without psyche": "agent A { strategy: custom }",
    "psyche without custom": 'psyche P { source: "a.b" }\nagent A { psyche: P }',
    "denied": "shield S { deny_tools: [bank] }\nagent A { tools: [bank] shield: S }",
    "empty shield": "shield S {}",
    "idle shield field": 'shield S { scan: [bias] deflect_message: "No." }',
    "lower-case type": "type T { a: string }",
    "foreign type": "type T { a: integer }",
    "array type": "type T { a: String[] }",
    "optional key": "type T { a?: String }",
    "inline type": "agent A { return: { n: number } }",
    "quoted field type": 'type T { a: "string" }',
    "bare list": "type T { a: List }",
    "type argument": "type T { a: Int<String> }",
    "range on text": "type T { a: String(1..2) }",
    "range with a unit": "type T { a: Int(1s..2s) }",
    "empty range": "type T { a: Float(1..0) }",
    "fractional range": "type T { a: Int(0..1.5) }",
    "flow without parentheses": "flow F {}\nflow G() { step S { F() } }",
    "unknown variable": flow('step S { ask: "About ${txet}" }'),
    "open interpolation": flow('step S { ask: "About ${text" }'),
    "empty interpolation": flow('step S { ask: "About ${}" }'),
    "unknown persona": flow('step S use Clerk { ask: "x" }'),
    "unknown step field": flow('step S { ask: "x" ouput: List<String> }'),
    "empty step": flow("step S {}"),
    "ask and call": flow('step S { ask: "x" bank.charge(1) }'),
    "call outside a step": flow("let a = charge(1)"),
    "misspelt statement": flow("retrun text"),
    "assignment in a condition": flow('if text = "a" {}'),
    "step without output": flow('step S { ask: "x" }\n    let a = S'),
    "step's other field": FINDING + flow('step S { ask: "x" output: Finding }\n    let a = S.claim'),
    "step assigned": flow('step S { ask: "x" }\n    S = "y"'),
    "step out of scope": flow('if true { step S { ask: "x" } }\n    let a = S.output'),
    "defined twice": flow("let text = 1"),
    "variable named as a keyword": flow("let null = 1"),
    "unknown member": FINDING + flow("let a = f.clam", "(f: Finding)"),
    "may be null": FINDING + flow("return f.source", "(f: Finding) -> String"),
    "member of null": FINDING + flow("let a = f.claim", "(f: Finding?)"),
    "wrong return": flow("return text", "(text: String) -> Int"),
    "return out of range": flow("return 7", "() -> Int(0..5)"),
    "bare return": flow("return", "() -> Int"),
    "undeclared return": flow("return text"),
    "no return": flow("if true { return 1 }", "() -> Int"),
    "unreachable": flow("return 1\n    let a = 2", "() -> Int"),
    "condition": flow("if text {}"),
    "loop": flow("for c in text {}"),
    "operator": flow("let a = text + 1"),
    "negation": flow("let a = -text"),
    "comparison": flow("let a = text == 1"),
    "reassigned": flow("text = 1"),
    "entry twice": flow("let a = { b: 1, b: 2 }"),
    "large constant": flow("let a = 9007199254740993"),
    "arity": "flow G(n: Int) {}\n" + flow("step S { G() }"),
    "argument": "flow G(n: Int) {}\n" + flow("step S { G(text) }"),
    "two inputs": "agent A {}\n" + flow("step S { A(text, text) }"),
    "other output": "agent A { return: Int }\n" + flow("step S { A(text) output: String }"),
    "cycle": "flow F() { step S { G() } }\nflow G() { step S { H() } }\nflow H() { step S { F() } }",
    "one member": ensemble("agents: [A]"),
    "member twice": ensemble("agents: [A, A, B]"),
    "quorum too large": ensemble("agents: [A, B, C] quorum: 4"),
    "quorum of half": ensemble("agents: [A, B, C, D] quorum: 2"),
    "fractional quorum": ensemble("agents: [A, B, C] quorum: 0.66"),
    "byzantine three": ensemble("agents: [A, B, C] aggregation: byzantine"),
    "byzantine unanimous": ensemble("agents: [A, B, C, D] aggregation: byzantine quorum: 4"),
    "idle weights": ensemble("agents: [A, B] weights: [1, 2]"),
    "no weights": ensemble("agents: [A, B] aggregation: weighted"),
    "too few weights": ensemble("agents: [A, B] aggregation: weighted weights: [1]"),
    "zero weight": ensemble("agents: [A, B] aggregation: weighted weights: [1, 0]"),
    "mixed members": "agent A { return: Int }\nagent B {}\nensemble E { agents: [A, B] }",
    "empty key": 'tool T { source: "bank.charge" once: [] }',
    "two effects": 'tool T { source: "bank.charge" effects: <read, repeat> }',
    "a key and an effect": 'tool T { source: "bank.charge" effects: <repeat> once: [amount] }',
    "deaf daemon": "daemon D {}",
    "topic": 'daemon D { listen "0 9 * * 1" {} }',
    "cron fields": 'daemon D { listen "cron:0 9 * *" {} }',
    "cron value": 'daemon D { listen "cron:0 25 * * *" {} }',
    "cron never": 'daemon D { listen "cron:0 0 30 2 *" {} }',
    "cron zone": 'daemon D { listen "cron:0 9 * * 1 Mars/Olympus" {} }',
    "too deep": flow(f"let a = {'[' * 200}{']' * 200}"),
    "too large": "#" * 1_000_001,
}


def test_every_message(snapshot):
    assert "\n\n".join(f"# {name}\n{rendered(text)}" for name, text in FAULTS.items()) == snapshot


@pytest.mark.parametrize("name", FAULTS)
def test_one_fault_gives_one_message(name):
    assert rendered(FAULTS[name]).count("┌─") == 1, rendered(FAULTS[name])


def test_the_snapshot_has_every_code():
    shown = {diagnostic.code for text in FAULTS.values() for diagnostic in checked(text).diagnostics}
    # Loading a project finds these.
    assert set(DiagnosticCode) - shown == {
        DiagnosticCode.TYPESCRIPT,
        DiagnosticCode.PSYCHE,
        DiagnosticCode.ACTS_BEFORE_VOTE,
    }


@pytest.mark.parametrize("production", [False, True])
def test_no_shield_warns_and_stops_production(production, snapshot):
    result = check({"a.axon": "agent Bare {}"}, World(production=production))
    assert bool(result.errors) == production
    assert render(*result.diagnostics, "agent Bare {}") == snapshot


def test_a_rendered_line_cannot_redraw_the_terminal():
    text = "x \x1b[2J\u202e\x07\x9b"
    shown = render(Diagnostic("axon-E001", text, Span(text, 1, 1, 1, 2), text), text)
    assert all(line.isprintable() for line in shown.split("\n"))
    assert shown.count("\\x1b[2J\\u202e") == 4


def test_carets_stand_under_the_fault_after_tabs_and_wide_letters():
    source, carets = rendered('agent A {\tgoal: "你好" strategy: nope }').split("\n")[2:]
    assert carets.index("^^^^") == source.index("nope") + 2


def test_a_long_line_is_cut_around_the_fault():
    shown = rendered(f'agent A {{ goal: "{"x" * 5000}" strategy: nope {" " * 5000}}}')
    source, carets = shown.split("\n")[2:]
    assert carets.index("^^^^") == source.index("nope")
    assert len(shown) < 500
