"""The real command, in a process of its own."""

import json
import re
import subprocess
import sys
from importlib.metadata import version

import pytest

from axon.testing import answer, look

BANK = """
def charge(amount: int) -> int:
    print("a tool's own chatter")
    return amount
"""


def test_importing_axon_and_asking_for_help_or_a_check_load_no_sdk(sample):
    sample.declare("agent A {}")
    program = """
import sys, threading, axon
assert threading.active_count() == 1 and [name for name in sys.modules if name.startswith("axon.")] == ["axon.errors"]
from axon.cli import app
for arguments in (["--help"], ["check"]):
    app(arguments, standalone_mode=False)
print(sorted({"openai", "anthropic", "mcp", "fastapi", "temporalio"} & sys.modules.keys()))
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=sample.root, capture_output=True, text=True, check=True)
    assert done.stderr.endswith("[]\n")


def test_init_writes_a_working_project_and_replaces_nothing(sample):
    assert "axon.toml" in sample.command("init", status=2).stderr
    (sample.root / "axon.toml").unlink()
    sample.command("init")
    assert "0 errors, 0 warnings" in sample.command("check").stderr
    assert "AXON_MODEL" in sample.command("run", "Librarian", "Who?", status=2).stderr
    sample.serve(look("console.log(await notes.all())"), "Ines.")
    assert json.loads(sample.command("run", "Librarian", "Who mends the roof?").stdout) == "Ines."
    assert "Ines mends the roof" in sample.provider.prompts[-1]


def test_standard_output_holds_only_the_value_and_progress_shows_the_work(sample):
    sample.write("src/tools/bank.py", BANK)
    sample.serve(answer("const result = 'five'"), answer("const result = await bank.charge(5)"))
    done = sample.command("request", "-", "--output", "number", input="Charge five.")
    assert done.stdout == "5\n"
    for shown in ("const result = 'five'", "is not assignable", "→ bank.charge(5)", "← bank.charge: 5", "USD"):
        assert shown in done.stderr
    assert "Charge five." in sample.provider.prompts[0]


def test_control_characters_stay_text_in_the_terminal(sample):
    sample.declare("agent A {}")
    sample.serve(answer("// \x1b[2J\nconst result = '\\x1b]0;x\\x07\\x9b\\u202e'"))
    done = sample.command("run", "A", "\x1b[31m", "--json")
    run = json.loads(done.stdout)
    assert run["output"] == "\x1b]0;x\x07\x9b\u202e"
    assert not re.search("[\x1b\x07\x9b\u202e]", done.stdout + done.stderr + sample.command("audit", run["id"]).stdout)


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["request", "go", "--output", "nubmer"], 2, "nubmer"),
        (["request", "go", "--max-time", "5"], 2, "30s"),
        (["request", "go", "--max-tokens", "0"], 1, "max_tokens"),
        (["request", "go", "--output", "number", "--retries", "0"], 1, "no answer"),
        (["audit", "nope"], 2, "axon runs"),
        (["runs", "--tenant", b"caf\xe9"], 2, "UTF-8"),
    ],
)
def test_the_exit_status_says_whose_fault_it_is(sample, arguments, status, said):
    sample.serve("Words.")
    done = sample.command(*arguments, status=status)
    assert (said in done.stderr, done.stdout) == (True, "")


def test_a_run_is_parked_reviewed_audited_and_pruned(sample):
    sample.write("src/tools/bank.py", BANK)
    sample.declare('tool Pay { source: "bank.charge" risk: destructive }\nagent A { goal: "Settle up." tools: [Pay] }')
    sample.serve(answer("const result = await Pay(500)"))
    assert "axon-W008" in sample.command("run", "A", "go", "--output", "number", status=3).stderr
    [run] = json.loads(sample.command("runs", "--json").stdout)
    assert "Pay(amount: 500)" in sample.command("review", run["id"], status=3).stderr
    sample.command("review", run["id"], "--answer", "seven", status=2)
    assert sample.command("review", run["id"], "--approve").stdout == "500\n"
    assert re.search(rf"{run['id']} .* A +default +done", sample.command("runs").stdout)
    assert re.search(
        r"(?s)Settle up.*escalated.*approve.*→ Pay\(500\).*done", sample.command("audit", run["id"]).stdout
    )
    rows = json.loads(sample.command("audit", run["id"], "--json").stdout)
    assert list(rows[0]) == ["seq", "time", "tag", "data", "hash"]
    assert rows[-1]["hash"] in sample.command("audit", run["id"], "--verify").stdout
    assert "sk-mock" not in sample.stored
    sample.command("prune", run["id"])
    assert sample.command("runs", "--json").stdout == "[]\n"


def test_check_reports_every_fault_in_one_pass(sample):
    sample.declare("agent A {\n  tools: [Nowhere]\n  max_cots: 1\n}")
    sample.write("b.axon", "agent B { strategy: reflection }")
    said = sample.command("check", status=2).stderr
    assert all(part in said for part in ("shop.axon:2", "shop.axon:3", "max_cost", "b.axon:1", "reflexion"))


def test_fmt_changes_files_only_when_it_may_and_all_of_them_parse(sample):
    sample.declare("agent   A{}  # kept\n")
    sample.command("fmt", "--check", status=1)
    sample.write("z.axon", "agent B {")
    sample.command("fmt", status=2)
    assert "agent   A" in (sample.root / "shop.axon").read_text()
    sample.command("fmt", "shop.axon")
    assert re.fullmatch(r"agent A \{\} +# kept\n", (sample.root / "shop.axon").read_text())


def test_memories_are_listed_exported_and_deleted(sample):
    sample.declare("memory M {}\nagent A { memory: M }")
    sample.serve(look("await memory.remember('tea at \"five\"')"), "Kept.")
    run = json.loads(sample.command("run", "A", "go", "--tenant", "north", "--json").stdout)
    assert "tea at" in sample.command("memory", "list").stdout
    assert json.loads(sample.command("memory", "export", "--tenant", "south").stdout) == []
    sample.command("memory", "delete", status=2)
    assert f"axon prune {run['id']}" in sample.command("memory", "delete", "--tenant", "north").stderr
    sample.command("prune", run["id"])
    assert "tea at" not in sample.stored


def test_a_conversation_lives_in_a_file(sample):
    sample.serve(answer("const n = 20\nconst result = n"), answer("const result = n + 1"))
    for expected in ("20\n", "21\n"):
        assert sample.command("request", "go", "--output", "number", "--conversation", "chat.json").stdout == expected
    sample.write("notes.txt", "My notes.")
    sample.command("request", "go", "--conversation", "notes.txt", status=2)
    assert (sample.root / "notes.txt").read_text() == "My notes."


def test_a_compiled_script_runs_with_no_model_set(sample):
    sample.serve(answer("const result = input * 2"))
    done = sample.command("compile", "Double it.", "--input", "number", "--output", "number")
    assert done.stdout == "scripts/double_it.axon.ts\n"
    assert sample.command("run", "double_it", "21", AXON_MODEL="").stdout == "42\n"


def test_a_full_disk_is_a_clear_error_and_starts_no_effect(sample):
    sample.declare("agent A {}")
    sample.serve("Hello.", repeat=True)
    sample.command("run", "A", "go")
    limited = (
        "import resource, runpy; resource.setrlimit(resource.RLIMIT_FSIZE, (200_000,) * 2); runpy.run_module('axon')"
    )
    arguments = [sys.executable, "-c", limited, "run", "A", "-"]
    done = subprocess.run(
        arguments, cwd=sample.root, env=sample.provider.env, input="x " * 10**6, capture_output=True, text=True
    )
    assert (done.returncode, "disk" in done.stderr, len(sample.provider.prompts)) == (1, True, 1)
    assert len(json.loads(sample.command("runs", "--json").stdout)) == 1


def test_the_version_is_that_of_the_distribution(sample):
    assert sample.command("--version").stdout == f"axon {version('axon-runtime')}\n"


def test_a_command_in_a_projects_subfolder_says_where_the_project_is(sample):
    project = sample.root
    sample.write("notes/a.txt", "")
    assert "inside the project" not in sample.command("check").stderr
    sample.root = project / "notes"
    assert f"inside the project {project}." in sample.command("check").stderr
    sample.write("axon.toml", "")
    assert "inside the project" not in sample.command("check").stderr
