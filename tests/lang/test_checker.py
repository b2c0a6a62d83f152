import itertools
import subprocess
import sys
import unicodedata
from decimal import Decimal

import pytest

from axon.lang import World, check, permits
from axon.lang import program as p
from tests.lang.samples import EVERYTHING, WORLD, checked, program, rendered


def test_declarations_arrive_with_their_values_converted():
    found = program(EVERYTHING)
    assert found.agents["Researcher"] == p.AgentBlock(
        "Researcher",
        goal="Find out.",
        tools=(
            p.Target("files", "namespace"),
            p.Target("Refund", "tool"),
            p.Target("Triage", "flow"),
            p.Target("shop.list_orders", "function"),
        ),
        memory="Notes",
        strategy="custom",
        psyche="Careful",
        shield="Guard",
        returns=p.Named("Finding"),
        max_iterations=8,
        max_tokens=32_000,
        max_time=5400.0,
        max_cost=Decimal("1.50"),
    )
    assert found.tools == {
        "Refund": p.ToolBlock("Refund", "bank.refund", 10.0, destructive=True),
        "Read": p.ToolBlock("Read", "files.read", read_only=True),
    }
    assert found.memories["Notes"] == p.MemoryBlock("Notes", "session", "hybrid", 30 * 86_400)
    assert found.personas["Clerk"] == p.Persona("Clerk", ("billing",), "precise", "en", 'Says "no" # politely')
    assert found.shields["Guard"].redact == ("national_id", "card", "email")
    assert found.shields["Guard"].deflect_message == "Not this.\nAsk again."
    assert found.ensembles["Panel"].returns == p.TypeScript("{ n: number }")
    triggers = [listener.trigger for listener in found.daemons["Inbox"].listeners]
    assert triggers == [p.Topic("mail"), p.Cron("0 9 * * 1", "Europe/Paris")]


def test_defaults_are_filled_in_and_zero_is_not_absent():
    found = program("agent A {}\nagent Z { max_tokens: 0 max_time: 0s max_cost: 0 max_iterations: 0 }\nmemory M {}")
    bare, zero = found.agents["A"], found.agents["Z"]
    assert (bare.strategy, bare.on_stuck, bare.tools, bare.max_iterations) == ("react", "escalate", (), None)
    assert (zero.max_tokens, zero.max_time, zero.max_cost, zero.max_iterations) == (0, 0, 0, 0)
    assert found.memories["M"] == p.MemoryBlock("M", "persistent", "exact", None)


@pytest.mark.parametrize(("written", "seconds"), [("250ms", 0.25), ("1.5m", 90), ("1m30s", 90), ("2w", 1_209_600)])
def test_durations_are_seconds(written, seconds):
    assert program(f"agent A {{ max_time: {written} }}").agents["A"].max_time == seconds


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("    ", "\t"),
        lambda text: text.replace("    ", "\u00a0\u3000"),
        lambda text: "\n\n" + text.replace("}\n", "}  \n\n").rstrip(),
    ],
)
def test_a_file_means_the_same_however_it_was_saved(save):
    assert program(save(EVERYTHING)) == program(EVERYTHING)


@pytest.mark.parametrize("name", ["Prüfer", "研究员", "शोधकर्ता", "باحث"])
def test_names_may_be_in_any_script_and_normal_form(name):
    found = program(f"agent {unicodedata.normalize('NFD', name)} {{}}\nagent B {{ tools: [{name}] }}")
    assert found.agents["B"].tools == (p.Target(name, "agent"),)


def test_order_and_file_do_not_matter():
    parts = EVERYTHING.split("\n\n")
    scattered = check({f"{9 - index}.axon": part for index, part in enumerate(parts)}, WORLD)
    assert (scattered.program, scattered.diagnostics) == (program(EVERYTHING), ())


def test_a_keyword_may_name_a_field_and_a_declaration_word_a_variable():
    found = program(
        """type T { type: String  return: Int  in: Bool  output: String }
        flow F(agent: T, input: Int) -> Int {
            step S { ask: agent.type  given: { output: agent.output, in: agent.in } }
            let tool = agent.return
            return tool + input
        }"""
    )
    assert list(found.types["T"].fields) == ["type", "return", "in", "output"]


def test_only_a_flow_interpolates():
    found = program(r'agent A { goal: "${x} \u00e9\t" } flow F() -> String { return "\${x} $5" }')
    assert found.agents["A"].goal == "${x} é\t"
    assert found.flows["F"].body == (p.Return(p.Constant("${x} $5")),)


def test_faults_after_a_syntax_error_are_found_in_the_same_pass():
    text = """agent A {
      tools: [files bank]
      max_time: 5
      goal = "x"
      max_cots: 1
    agent B { shield: Missing }
    flow F(n: Int) {
      let a = = 1
      step S { ask: "x" output: Nope }
      for x in n {}
    }"""
    assert [error.span.line for error in checked(text).errors] == [1, 2, 3, 4, 5, 6, 8, 9, 10]


def test_reading_stops_in_a_file_that_is_not_axon():
    diagnostics = checked("@" * 900_000).diagnostics
    assert len(diagnostics) == 101
    assert "stopped reading" in diagnostics[-1].message


@pytest.mark.parametrize(
    "body",
    [
        "let a = " + "1 + " * 5000 + "1",
        "let a = " + "not " * 5000 + "true",
        'let a = "${x' + ".a" * 5000 + '}"',
        "if true {} " + "else if true {} " * 2000,
        "if true { " * 2000 + "}" * 2000,
        f'step S {{ ask: "" output: {"List<" * 2000}Int{">" * 2000} }}',
    ],
    ids=lambda body: body[:20],
)
def test_every_way_to_nest_meets_the_limit(body):
    assert [error.code for error in checked(f"flow F() {{ {body} }}").errors] == ["axon-E005"]


def test_long_chains_and_growing_types_are_no_burden():
    chain = "".join(f"flow F{n}() {{ step S {{ F{n + 1}() }} }}\n" for n in range(1500)) + "flow F1500() {}"
    doubling = "".join(f"let a{n + 1} = [{{ x: a{n}, y: a{n} }}]\n" for n in range(1500))
    assert len(program(f"{chain}\nflow G(a0: Int) {{ {doubling} }}").flows) == 1502


@pytest.mark.parametrize(
    "body",
    [
        'if f.source != null { return f.source } return ""',
        'if f.source == null { return "" } return f.source',
        'if not (f.source == null or f.source.length < 2) { return f.source } else { return "" }',
        'let s = f.source  if s == null { s = "none" } return s',
        """let best = null
        for g in [f] { if best == null or g.claim > best.claim { best = g } }
        if best == null { return "" } return best.claim""",
        'let n = 0  n = n + 0.5  return "${n}"',
        "step S { files.list(f.claim) } for entry in S.output { return entry.path } return f.claim",
        'step S { Echo({ claim: "x" }) } return S.output.claim',
        'if true { step S { ask: "a" } return S.output } else { step S { ask: "b" } return S.output }',
    ],
)
def test_sound_flows_pass(body):
    shared = "type Finding { claim: String source: String? next: Finding? }"
    echo = "flow Echo(f: Finding) -> Finding { return f }"
    assert rendered(f"{shared} {echo} flow F(f: Finding) -> String {{ {body} }}") == ""


@pytest.mark.parametrize(
    "body",
    [
        'if s != null { s = null  return s } return ""',
        'if s == null { return "" } for n in [1, 2] { let a = s.length  s = null } return ""',
        'if s != null or true { return s } return ""',
        'for n in [1] { return "" }',
        'step S { Echo({ claim: "x", sorce: "y" }) } return ""',
        'step S { Echo({}) } return ""',
        "step S { Twice(1 / 2) } return S.output",
    ],
)
def test_unsound_flows_do_not(body):
    shared = "type Finding { claim: String source: String? } flow Echo(f: Finding) {}"
    twice = 'flow Twice(n: Int) -> String { return "" }'
    assert len(checked(f"{shared} {twice} flow F(s: String?) -> String {{ {body} }}").errors) == 1


@pytest.mark.parametrize(
    ("policy", "listed", "refused"),
    [
        ("deny_tools: [bank]", "Charge", True),
        ("deny_tools: [Charge]", "bank.charge", True),
        ("deny_tools: [Charge]", "Bill", True),
        ("deny_tools: [Charge]", "bank.refund", False),
        ("deny_tools: [Charge]", "bank", False),
        ("deny_tools: [Charge, bank.refund]", "bank", True),
        ("deny_tools: [shop]", "shop", True),
        ("allow_tools: [shop.list]", "shop", False),
        ("allow_tools: [Charge]", "bank.charge", False),
        ("allow_tools: [files]", "bank", True),
        ("allow_tools: []", "my_function", True),
        ("allow_tools: [bank] deny_tools: [Bill]", "Charge", True),
    ],
)
def test_listing_a_denied_tool_is_an_error_by_any_name(policy, listed, refused):
    aliases = 'tool Charge { source: "bank.charge" } tool Bill { source: "bank.charge" }'
    errors = checked(f"{aliases} shield S {{ {policy} }} agent A {{ shield: S tools: [{listed}] }}").errors
    assert [error.code for error in errors] == ["axon-E017"] * refused


def test_a_namespace_covers_its_members_and_no_longer_name():
    shield = p.ShieldBlock("S", deny_tools=("bank",))
    assert not permits(shield, {"Charge", "bank.charge"})
    assert permits(shield, {"banking.charge"})


def test_a_tool_may_set_a_policy_on_a_function_under_its_own_name():
    text = 'tool my_function { source: "my_function" risk: destructive } agent A { tools: [my_function] }'
    assert program(text).agents["A"].tools == (p.Target("my_function", "tool"),)


def panel(size, fields):
    names = [f"A{n}" for n in range(size)]
    return "".join(f"agent {name} {{}}" for name in names) + f"ensemble E {{ agents: [{', '.join(names)}] {fields} }}"


@pytest.mark.parametrize(
    ("size", "fields", "quorum"),
    [
        (2, "", 2),
        (3, "", 2),
        (4, "", 3),
        (4, "aggregation: byzantine", 3),
        (6, "aggregation: byzantine", 4),
        (7, "aggregation: byzantine", 5),
        (3, "aggregation: weighted weights: [20, 10, 10]", 21),
        (3, "aggregation: weighted weights: [0.5, 0.25, 0.25]", Decimal("0.51")),
    ],
)
def test_the_default_quorum(size, fields, quorum):
    assert program(panel(size, fields)).ensembles["E"].quorum == quorum


def test_an_accepted_byzantine_quorum_is_safe_and_reachable():
    for size, quorum in itertools.product(range(4, 11), range(12)):
        faulty = (size - 1) // 3
        works = 2 * quorum - size > faulty and quorum <= size - faulty
        assert (not checked(panel(size, f"aggregation: byzantine quorum: {quorum}")).errors) == works


def test_a_project_with_no_axon_file_never_loads_lark():
    script = "import sys, axon.lang as l; l.check({}, l.World()); print('lark' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "False\n"
    assert check({"a.axon": "# nothing"}, World()).program == p.Program()
