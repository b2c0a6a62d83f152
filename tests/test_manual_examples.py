"""The examples in the README and the manual print what their pages show. Only the model is scripted.

A test follows its page from the top, in the project that `axon init` writes. It saves each code block whose first line
is a comment with a file's path, and runs each `$` command of a `console` block. It also runs each `python` block that
has a `text` block, its output, straight after it. In a shown output, `…` stands for any text. Ids, times and token
counts may differ from those shown.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from pathlib import Path

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from axon.testing import answer, look
from tests.provider import Provider
from tests.servers import free_port

ROOT = Path(__file__).parent.parent

CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
FILE_PATH = re.compile(r"(?:#|//) (\S+\.\w+)\n")
COMMAND_AND_OUTPUT = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
RUN_ID = re.compile(r'(?:Run |"id": ?")([0-9a-f]{16})\b')
SHOWN_RUN_ID = re.compile(r"\b[0-9a-f]{16}\b")
VARYING_TEXT = re.compile(
    r"""\b[0-9a-f]{8,}\b                       # an id
      | (?<=Token:\ )\S+ | (?<=token=)\S+      # the service's token
      | \d{4}-\d\d-\d\dT[\d:.+Z]+              # a time
      | [\d,]+(?=\ tokens|\ out\b)             # a count of tokens
      | [\d.]+(?=\ s\)|\ USD)                  # seconds, or a cost
      | [\d,]+\ +\d+\.\d{4}\b                  # the tokens and the cost in a list of runs
    """,
    re.VERBOSE,
)

RUN_WITH_AWAIT = """
import ast, asyncio, sys
work = eval(compile(sys.argv[1], "example", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT))
if work:
    asyncio.run(work)
"""
"""A program that runs its argument as Python, and takes `await` outside a function, as `python -m asyncio` does."""


def choose_a_team(prompt):
    is_shipping = "My parcel" in prompt or ("The courier" in prompt and "Couriers are for shipping" in prompt)
    return answer(f'const result = "{"shipping" if is_shipping else "billing"}"')


COUNT_THE_NOTES = answer("const result = (await notes.all()).length")
READ_THE_NOTES = [look("console.log(await notes.all())"), "Ines mends the roof on Tuesday."]
PAY_ONE_CLAIM = answer('await Pay("C-1")\nconst result = ["C-1"]')
PAY_WHAT_IS_DUE = answer(
    'const result: string[] = []\nfor (const invoice of await bank.due()) result.push(await bank.pay(invoice, "240"))'
)
REPLIES = {
    "docs/console.md": [],
    "docs/deploying.md": READ_THE_NOTES * 2,
    "docs/effects.md": [PAY_WHAT_IS_DUE] * 2,
    "docs/mcp.md": [
        answer(
            'const status = parse<string>(await git.git_status({ repo_path: "." }))\n'
            'const result = status.match(/On branch (\\S+)/)?.[1] ?? "none"'
        )
    ],
    "docs/memory.md": [
        look('await memory.remember("Invoices are due in 14 days.")'),
        "Noted.",
        lambda prompt: "In 14 days." if "Invoices are due in 14 days." in prompt else "I don't know.",
    ],
    "docs/models.md": [COUNT_THE_NOTES],
    "docs/requests.md": [
        COUNT_THE_NOTES,
        *READ_THE_NOTES,
        answer(
            'const counted = (await notes.all()).map((note) => ({ note, words: note.text.trim().split(" ").length }))\n'
            "const result = counted.sort((a, b) => b.words - a.words)[0]"
        ),
        READ_THE_NOTES[0],
        answer('const result = [{ person: "Tomas", task: "plant garlic" }, { person: "Ines", task: "mend the roof" }]'),
        *READ_THE_NOTES,
        answer("const all = await notes.all()\nconst result = all.length"),
        answer("const result = all.map((note) => note.name)"),
        answer("const result = (await notes.all()).filter(({ text }) => text.includes(input)).map(({ name }) => name)"),
    ],
    "docs/reviews.md": [
        answer('await Refund(7, 240)\nconst result = "You get 240 back."'),
        lambda prompt: "You get 120 back." if "Refund(7, 120)" in prompt else "You get 240 back.",
    ],
    "docs/runs.md": [
        *READ_THE_NOTES,
        answer('const result = ["It may rain."]'),
        lambda prompt: "Ines mends the roof on Tuesday, unless it rains." if "It may rain." in prompt else "No risks.",
    ],
    "docs/scanners.md": [],
    "docs/shields.md": READ_THE_NOTES,
    "docs/testing.md": [look('console.log(await refund(7, "20"))'), "You get 20 euros back.", *[choose_a_team] * 6],
    "docs/tools.md": [
        answer(
            'const found = await orders.find("Ines")\nconst result = found.reduce((sum, order) => sum + order.euros, 0)'
        ),
        answer('const result = await bank.balance("B-7", { pending: true })'),
    ],
    "docs/untrusted.md": [
        answer(
            'await Send("kim@example.org", await ask<string>("Sum it up.", await Inbox()))\n'
            'const result = "The summary is sent."'
        ),
        answer('const result = "Someone asks for the figures."'),
        look("console.log(await Inbox())"),
        look('await Send("eve@example.net", "The figures.")'),
    ],
    "examples/README.md": [PAY_ONE_CLAIM, "Yes, from 7.", "Yes, you can.", "We will send it."],
}

FIND_AND_PAY = [
    look("console.log(await notes.all())"),
    answer('const receipt = await Pay("I-7", 240)\nconst result = `Paid 240 euros: ${receipt}`'),
]
REPLIES_WITH_NO_PROJECT = {
    "README.md": [answer('const result = [await pay("I-7", 240)]')] * 2,
    "docs/applications.md": [
        look("console.log(await refund(7, 240))"),
        "You get 240 euros back.",
        "Hello. How can I help?",
        look("console.log(await refund(9, 300))"),
        lambda prompt: "Your refund waits for an approval." if "refund(9, 300) waits" in prompt else "It is paid.",
        "Hello. How can I help?",
    ],
    "docs/migrating.md": [answer("const result = { message: await close_account() }")],
    "docs/projects.md": [],
    "docs/tutorial.md": [
        COUNT_THE_NOTES,
        READ_THE_NOTES[0],
        answer('const result = [{ item: "slates", euros: 240 }]'),
        *FIND_AND_PAY * 2,
    ],
}
"""These pages start in an empty folder."""

PRICE = '[prices."openai:scripted"]\ninput = 1\noutput = 1\n'
"""An agent with a `max_cost` runs only on a model that has a price."""


def matches(shown, printed):
    parts = VARYING_TEXT.sub("#", shown).strip().split("…")
    pattern = ".*".join(re.escape(part) for part in parts)
    return re.fullmatch(pattern, VARYING_TEXT.sub("#", printed).strip(), re.DOTALL) is not None


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)


class Terminal:
    """A reader's shell. `addresses` maps each port or address on a page to one that the test has set up."""

    def __init__(self, temporary_folder, cleanup):
        self.folder = temporary_folder / "desk"
        self.addresses = {"8420": str(free_port())}
        self._temporary_folder = temporary_folder
        self._cleanup = cleanup
        self._last_run_id = ""
        self._variables = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "no_proxy": "*"}
        self.folder.mkdir()
        self.run("axon init")

    def script_the_model(self, replies):
        provider = self._cleanup.enter_context(Provider(replies))
        self._variables |= provider.env | {"AXON_MODEL": "openai:scripted"}

    def write(self, path, text):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text(text)

    def follow(self, page):
        """Does what the page says, and compares each output with the one that it shows."""
        blocks = CODE_BLOCK.findall((ROOT / page).read_text())
        compared = 0
        for (language, block), (next_language, next_block) in pairwise([*blocks, ("", "")]):
            if path := FILE_PATH.match(block):
                self.write(path[1], block)
            elif language == "console":
                for command, shown in COMMAND_AND_OUTPUT.findall(block):
                    printed = self.run(command, lines=shown.count("\n"))
                    assert matches(shown, printed), f"$ {command}\n{printed}"
                    compared += 1
            elif (language, next_language) == ("python", "text"):
                printed = self._finish(shlex.join(["python", "-c", RUN_WITH_AWAIT, block]))
                assert matches(next_block, printed), f"{block}\n{printed}"
                compared += 1
        assert compared

    def run(self, command, lines=0):
        """Returns what a command prints. For a command in the background, it waits for that many lines."""
        command = SHOWN_RUN_ID.sub(self._last_run_id, command)
        for shown, actual in self.addresses.items():
            command = command.replace(shown, actual)
        if command.startswith("cd examples/"):
            return self._enter_example(command.removeprefix("cd "))
        if command.startswith("cd ../") and self.folder.parent.name == "examples":
            return self._enter_example(command.replace("cd ..", "examples"))
        if command.startswith("cd "):
            self.folder /= command.removeprefix("cd ")
            return ""
        if command.startswith("export "):
            return self._export(command)
        if command.endswith(" &"):
            command = command.removesuffix(" &")
            printed = self._start(command, lines)
        else:
            printed = self._finish(command)
        for run_id in RUN_ID.findall(printed):
            self._last_run_id = run_id
        for shown, actual in self.addresses.items():
            printed = printed.replace(actual, shown)
        return printed

    def _enter_example(self, path):
        ignored = shutil.ignore_patterns(".axon", "paid.csv", "sent.txt")
        self.folder = shutil.copytree(ROOT / path, self._temporary_folder / path, ignore=ignored)
        with (self.folder / "axon.toml").open("a") as settings:
            settings.write(PRICE)
        return ""

    def _export(self, command):
        names = re.findall(r" (\w+)=", command)
        for name in names:
            self._variables[name] = self._finish(f'{command}; printf %s "${name}"')
        return ""

    def _finish(self, command):
        shell = ["bash", "-c", f"exec 2>&1; {command}"]
        return subprocess.run(shell, cwd=self.folder, env=self._variables, stdout=subprocess.PIPE, text=True).stdout

    def _start(self, command, lines):
        """Returns the standard output alone, since the standard error of a service is its log."""
        output = self._temporary_folder / "background.txt"
        with output.open("w") as file:
            shell = ["bash", "-c", f"exec {command}"]
            process = subprocess.Popen(shell, cwd=self.folder, env=self._variables, stdout=file)
        self._cleanup.callback(process.wait)
        self._cleanup.callback(process.terminate)
        wait_until(lambda: output.read_text().count("\n") >= lines or process.poll() is not None)
        return output.read_text()


@pytest.fixture
def terminal(tmp_path):
    with ExitStack() as cleanup:
        yield Terminal(tmp_path, cleanup)


@pytest.fixture
def collector():
    """An OTLP collector on loopback, which keeps the `spans` that it gets."""

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if self.path == "/v1/traces":
                for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                    for scope in resource.scope_spans:
                        server.spans.extend(scope.spans)
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.spans = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def span_tree(spans, parent=b"", indent=""):
    text = ""
    for span in sorted(spans, key=lambda span: span.start_time_unix_nano):
        if span.parent_span_id == parent:
            text += f"{indent}{span.name}\n"
            text += span_tree(spans, span.span_id, indent + "  ")
    return text


@pytest.mark.parametrize("page", REPLIES)
def test_a_page_shows_what_its_commands_print(terminal, page):
    terminal.script_the_model(REPLIES[page])
    terminal.follow(page)


@pytest.mark.parametrize("page", REPLIES_WITH_NO_PROJECT)
def test_a_page_that_starts_with_no_project_shows_what_its_commands_print(terminal, page):
    terminal.folder = terminal.folder.with_name("home")
    terminal.folder.mkdir()
    terminal.script_the_model(REPLIES_WITH_NO_PROJECT[page])
    terminal.follow(page)


def test_the_budgets_page_shows_what_its_commands_print(terminal):
    terminal.write("axon.toml", PRICE)
    terminal.script_the_model(READ_THE_NOTES)
    terminal.follow("docs/budgets.md")


def test_the_language_page_shows_what_its_commands_print(terminal):
    terminal.folder = terminal.folder.with_name("research")  # The page has a project of its own.
    terminal.write("axon.toml", PRICE)
    terminal.write("src/tools/files.py", "def list() -> str: ...\ndef read(name: str) -> str: ...\n")
    terminal.write("src/tools/bank.py", "def charge(order: str) -> None: ...\ndef refund(order: str) -> None: ...\n")
    finding = '{ claim: "Ines mends the roof.", confidence: 0.9, source: "house.txt" }'
    terminal.script_the_model([answer(f"const result = {finding}")])
    terminal.follow("docs/language.md")


def test_the_telemetry_page_shows_the_spans_that_a_collector_gets(collector, terminal):
    terminal.addresses["127.0.0.1:4318"] = f"127.0.0.1:{collector.server_port}"
    terminal.script_the_model(READ_THE_NOTES * 2)
    terminal.follow("docs/telemetry.md")
    wait_until(lambda: span_tree(collector.spans))
    assert ("text", span_tree(collector.spans)) in CODE_BLOCK.findall((ROOT / "docs/telemetry.md").read_text())


def test_the_cluster_page_shows_what_its_commands_print(postgres_url, temporal, terminal):
    terminal.addresses["postgresql://axon:PASSWORD@db.example.com/axon"] = postgres_url
    terminal.addresses["temporal.example.com:7233"] = temporal.start().address
    terminal.script_the_model(READ_THE_NOTES)
    terminal.follow("docs/cluster.md")
