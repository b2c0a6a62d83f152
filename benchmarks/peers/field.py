"""Who takes part, and their processes."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.peers.jobs import JOBS
from benchmarks.peers.replies import Format, message

ROOT = Path(__file__).resolve().parents[2]
_PEERS = ROOT / ".tools" / "peers"
_LOCK = Path(__file__).with_name("requirements.lock")
_NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
}


@dataclass(frozen=True)
class Contender:
    name: str
    module: str
    distribution: str
    format: Format
    output_tool: str | None = None

    @property
    def writes_scripts(self):
        return self.format not in ("answers", "calls")

    def replies(self, job, steps):
        tool = self.output_tool and self.output_tool.format(type=JOBS[job].output.__name__)
        return [message(step, self.format, tool) for step in steps]


AXON = Contender("Axon", "axon", "axon-runtime", "axon")
SDK = Contender("Bare SDK", "sdk", "openai", "answers")
INSTRUCTOR = Contender("instructor", "instructor", "instructor", "answers", "{type}")
CODE_MODE = Contender("pydantic-ai, code mode", "code_mode", "pydantic-ai-harness", "code_mode", "final_result")
AGENT_LIBRARIES = (
    Contender("LangGraph", "langgraph", "langgraph", "calls"),
    Contender("OpenAI Agents", "agents", "openai-agents", "calls"),
    Contender("pydantic-ai", "pydantic_ai", "pydantic-ai-slim", "calls", "final_result"),
    CODE_MODE,
    Contender("smolagents", "smolagents", "smolagents", "smolagents"),
)
EVERYONE = (AXON, SDK, INSTRUCTOR, *AGENT_LIBRARIES)


def install():
    """Gives the peers an environment of their own on our Python, and compiles everyone's byte code alike."""
    uv = [ROOT / ".tools" / "uv" / "bin" / "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, _PEERS], check=True)
    subprocess.run([*uv, "pip", "sync", "--compile-bytecode", "--python", _PEERS, _LOCK], check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", ROOT / "src", ROOT / "benchmarks"], check=True)


def versions():
    pins = dict(line.split()[0].split("==") for line in _LOCK.read_text().splitlines())
    return ", ".join(f"{each.distribution} {pins[each.distribution]}" for each in EVERYONE if each is not AXON)


def ahead(figure, values):
    """Says who beats Axon on a figure of which less is better."""
    names = [each.name for each in sorted(values, key=values.get) if values[each] < values[AXON]]
    print(f"- Ahead of Axon in {figure}: {'; '.join(names) or 'no one'}.", flush=True)


class Worker:
    """A contender's process, in an empty folder. It sees none of the user's environment, and so none of their keys."""

    def __init__(self, contender, provider):
        self.contender, self._provider = contender, provider
        self._folder = tempfile.TemporaryDirectory(prefix="axon-bench-")
        self.folder = Path(self._folder.name)
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115 (closed with the worker)
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()
        self._log.close()
        self._folder.cleanup()

    def start(self):
        python = sys.executable if self.contender is AXON else _PEERS / "bin" / "python"
        env = {"PATH": os.defpath, "HOME": str(self.folder), "PYTHONPATH": str(ROOT), **_NO_TELEMETRY}
        env |= {"OPENAI_BASE_URL": self._provider.base_url(), "OPENAI_API_KEY": "sk-scripted"}
        command = [python, "-m", "benchmarks.peers.worker", self.contender.module]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._log}
        self._process = subprocess.Popen(command, cwd=self.folder, env=env, text=True, **pipes)

    def restart(self):
        self._process.kill()
        self._process.communicate()
        self.start()

    def do(self, job, steps, *, metered=False, numbers=(0,), limit=None, **order):
        """An outcome for each number: `seconds` and a `value`, or an `error`. None if the process was killed."""
        self._provider.play(self.contender.replies(job, steps), metered=metered)
        print(json.dumps({"job": job, "numbers": [*numbers], "limit": limit, **order}), file=self._process.stdin)
        self._process.stdin.flush()
        if line := self._process.stdout.readline():
            return json.loads(line)
        self._process.communicate()
        if self._process.returncode < 0:
            return None
        self._log.seek(0)
        raise SystemExit(f"{self.contender.name} stopped:\n{self._log.read()}")

    def seconds(self, job, steps, expected, **order):
        """Only a right answer has a time. `expected` has one value for each request."""
        outcomes = self.do(job, steps, **order)
        for outcome, value in zip(outcomes, expected, strict=True):
            if outcome.get("value") != value:
                raise SystemExit(f"{self.contender.name} got the job `{job}` wrong: {str(outcome)[:2000]}")
        return [outcome["seconds"] for outcome in outcomes]

    def megabytes(self):
        """Resident, in all its processes. Pages that they share count once for each."""
        return self._total(lambda process: process.memory_info().rss) / 2**20

    def processor_seconds(self):
        return self._total(lambda process: sum(process.cpu_times()[:4]))

    def _total(self, measure):
        root, total = psutil.Process(self._process.pid), 0
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += measure(process)
        return total
