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


def test_importing_axon_and_asking_for_help_or_a_check_load_no_sdk(shop):
    shop.declare("agent A {}")
    program = """
import sys, threading, axon
assert threading.active_count() == 1 and [name for name in sys.modules if name.startswith("axon.")] == ["axon.errors"]
from axon.cli import app
for arguments in (["--help"], ["check"]):
    app(arguments, standalone_mode=False)
print(sorted({"openai", "anthropic", "mcp", "fastapi", "temporalio"} & sys.modules.keys()))
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=shop.root, capture_output=True, text=True, check=True)
    assert done.stderr.endswith("[]\n")


def test_init_writes_a_working_project_and_replaces_nothing(shop):
    assert "axon.toml" in shop.command("init", status=2).stderr
    (shop.root / "axon.toml").unlink()
    shop.command("init")
    assert "0 errors, 0 warnings" in shop.command("check").stderr
    assert "AXON_MODEL" in shop.command("run", "Librarian", "Who?", status=2).stderr
    shop.serve(look("console.log(await notes.all())"), "Ines.")
    assert json.loads(shop.command("run", "Librarian", "Who mends the roof?").stdout) == "Ines."
    assert "Ines mends the roof" in shop.provider.prompts[-1]


def test_standard_output_holds_only_the_value_and_progress_shows_the_work(shop):
    shop.write("src/tools/bank.py", BANK)
    shop.serve(answer("const result = 'five'"), answer("const result = await bank.charge(5)"))
    done = shop.command("request", "-", "--output", "number", input="Charge five.")
    assert done.stdout == "5\n"
    for shown in ("const result = 'five'", "is not assignable", "→ bank.charge(5)", "← bank.charge: 5", "USD"):
        assert shown in done.stderr
    assert "Charge five." in shop.provider.prompts[0]


def test_control_characters_stay_text_in_the_terminal(shop):
    shop.declare("agent A {}")
    shop.serve(answer("// \x1b[2J\nconst result = '\\x1b]0;x\\x07\\x9b\\u202e'"))
    done = shop.command("run", "A", "\x1b[31m", "--json")
    run = json.loads(done.stdout)
    assert run["output"] == "\x1b]0;x\x07\x9b\u202e"
    assert not re.search("[\x1b\x07\x9b\u202e]", done.stdout + done.stderr + shop.command("audit", run["id"]).stdout)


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
def test_the_exit_status_says_whose_fault_it_is(shop, arguments, status, said):
    shop.serve("Words.")
    done = shop.command(*arguments, status=status)
    assert (said in done.stderr, done.stdout) == (True, "")


def test_a_run_is_parked_reviewed_audited_and_pruned(shop):
    shop.write("src/tools/bank.py", BANK)
    shop.declare('tool Pay { source: "bank.charge" risk: destructive }\nagent A { goal: "Settle up." tools: [Pay] }')
    shop.serve(answer("const result = await Pay(500)"))
    assert "axon-W008" in shop.command("run", "A", "go", "--output", "number", status=3).stderr
    [run] = json.loads(shop.command("runs", "--json").stdout)
    assert "Pay(500)" in shop.command("review", run["id"], status=3).stderr
    shop.command("review", run["id"], "--answer", "seven", status=2)
    assert shop.command("review", run["id"], "--approve").stdout == "500\n"
    assert re.search(rf"{run['id']} .* A +default +done", shop.command("runs").stdout)
    assert re.search(r"(?s)Settle up.*escalated.*approve.*→ Pay\(500\).*done", shop.command("audit", run["id"]).stdout)
    rows = json.loads(shop.command("audit", run["id"], "--json").stdout)
    assert list(rows[0]) == ["seq", "time", "tag", "data", "hash"]
    assert rows[-1]["hash"] in shop.command("audit", run["id"], "--verify").stdout
    assert "sk-mock" not in shop.stored
    shop.command("prune", run["id"])
    assert shop.command("runs", "--json").stdout == "[]\n"


def test_check_reports_every_fault_in_one_pass(shop):
    shop.declare("agent A {\n  tools: [Nowhere]\n  max_cots: 1\n}")
    shop.write("b.axon", "agent B { strategy: reflection }")
    said = shop.command("check", status=2).stderr
    assert all(part in said for part in ("shop.axon:2", "shop.axon:3", "max_cost", "b.axon:1", "reflexion"))


def test_fmt_changes_files_only_when_it_may_and_all_of_them_parse(shop):
    shop.declare("agent   A{}  # kept\n")
    shop.command("fmt", "--check", status=1)
    shop.write("z.axon", "agent B {")
    shop.command("fmt", status=2)
    assert "agent   A" in (shop.root / "shop.axon").read_text()
    shop.command("fmt", "shop.axon")
    assert re.fullmatch(r"agent A \{\} +# kept\n", (shop.root / "shop.axon").read_text())


def test_memories_are_listed_exported_and_deleted(shop):
    shop.declare("memory M {}\nagent A { memory: M }")
    shop.serve(look("await memory.remember('tea at \"five\"')"), "Kept.")
    run = json.loads(shop.command("run", "A", "go", "--tenant", "north", "--json").stdout)
    assert "tea at" in shop.command("memory", "list").stdout
    assert json.loads(shop.command("memory", "export", "--tenant", "south").stdout) == []
    shop.command("memory", "delete", status=2)
    assert f"axon prune {run['id']}" in shop.command("memory", "delete", "--tenant", "north").stderr
    shop.command("prune", run["id"])
    assert "tea at" not in shop.stored


def test_a_conversation_lives_in_a_file(shop):
    shop.serve(answer("const n = 20\nconst result = n"), answer("const result = n + 1"))
    for expected in ("20\n", "21\n"):
        assert shop.command("request", "go", "--output", "number", "--conversation", "chat.json").stdout == expected
    shop.write("notes.txt", "My notes.")
    shop.command("request", "go", "--conversation", "notes.txt", status=2)
    assert (shop.root / "notes.txt").read_text() == "My notes."


def test_a_compiled_script_runs_with_no_model_set(shop):
    shop.serve(answer("const result = input * 2"))
    done = shop.command("compile", "Double it.", "--input", "number", "--output", "number")
    assert done.stdout == "scripts/double_it.axon.ts\n"
    assert shop.command("run", "double_it", "21", AXON_MODEL="").stdout == "42\n"


def test_a_full_disk_is_a_clear_error_and_starts_no_effect(shop):
    shop.declare("agent A {}")
    shop.serve("Hello.", repeat=True)
    shop.command("run", "A", "go")
    limited = (
        "import resource, runpy; resource.setrlimit(resource.RLIMIT_FSIZE, (200_000,) * 2); runpy.run_module('axon')"
    )
    arguments = [sys.executable, "-c", limited, "run", "A", "-"]
    done = subprocess.run(
        arguments, cwd=shop.root, env=shop.provider.env, input="x " * 10**6, capture_output=True, text=True
    )
    assert (done.returncode, "disk" in done.stderr, len(shop.provider.prompts)) == (1, True, 1)
    assert len(json.loads(shop.command("runs", "--json").stdout)) == 1


def test_the_version_is_that_of_the_distribution(shop):
    assert shop.command("--version").stdout == f"axon {version('axon-runtime')}\n"


def test_a_command_in_a_projects_subfolder_says_where_the_project_is(shop):
    project = shop.root
    shop.write("notes/a.txt", "")
    assert "inside the project" not in shop.command("check").stderr
    shop.root = project / "notes"
    assert f"inside the project {project}." in shop.command("check").stderr
    shop.write("axon.toml", "")
    assert "inside the project" not in shop.command("check").stderr
