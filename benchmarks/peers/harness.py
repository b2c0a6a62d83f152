"""The libraries that are compared, and the processes in which they run."""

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
    """One library in the comparison, and the format in which it wants the model's replies."""

    name: str
    module: str
    """Its module in `benchmarks.peers.contenders`."""
    distribution: str
    """Its name on PyPI."""
    format: Format
    output_tool: str | None = None
    """The tool through which it wants its answer, if any. `{type}` stands for the name of the output type."""

    @property
    def writes_scripts(self):
        """Whether its model writes scripts, rather than tool calls or bare answers."""
        return self.format not in ("answers", "calls")

    def replies(self, job, steps):
        """The steps of a job, as the messages that this library expects from the model."""
        tool = self.output_tool and self.output_tool.format(type=JOBS[job].output.__name__)
        return [message(step, self.format, tool) for step in steps]


AXON = Contender("Axon", "axon", "axon-runtime", "axon")
SDK = Contender("Bare SDK", "sdk", "openai", "answers")
INSTRUCTOR = Contender("instructor", "instructor", "instructor", "answers", output_tool="{type}")
CODE_MODE = Contender(
    "pydantic-ai, code mode", "code_mode", "pydantic-ai-harness", "code_mode", output_tool="final_result"
)
LANGGRAPH = Contender("LangGraph", "langgraph", "langgraph", "calls")
OPENAI_AGENTS = Contender("OpenAI Agents", "agents", "openai-agents", "calls")
PYDANTIC_AI = Contender("pydantic-ai", "pydantic_ai", "pydantic-ai-slim", "calls", output_tool="final_result")
AGENT_LIBRARIES = (
    LANGGRAPH,
    OPENAI_AGENTS,
    PYDANTIC_AI,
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
    """The pinned version of each peer, as one line."""
    pins = dict(line.split()[0].split("==") for line in _LOCK.read_text().splitlines())
    return ", ".join(f"{each.distribution} {pins[each.distribution]}" for each in EVERYONE if each is not AXON)


def print_who_is_ahead(figure, values):
    """Prints who beats Axon on a figure of which less is better."""
    names = [each.name for each in sorted(values, key=values.get) if values[each] < values[AXON]]
    print(f"- Ahead of Axon in {figure}: {'; '.join(names) or 'no one'}.", flush=True)


class WorkerProcess:
    """The process that runs one contender's jobs, in an empty folder.

    It sees none of the user's environment, and so none of their keys.
    """

    def __init__(self, contender, provider):
        self.contender = contender
        self._provider = provider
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
        """Starts a new process in the same folder."""
        python = sys.executable if self.contender is AXON else _PEERS / "bin" / "python"
        env = {"PATH": os.defpath, "HOME": str(self.folder), "PYTHONPATH": str(ROOT), **_NO_TELEMETRY}
        env |= {"OPENAI_BASE_URL": self._provider.base_url(), "OPENAI_API_KEY": "sk-scripted"}
        command = [python, "-m", "benchmarks.peers.worker", self.contender.module]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._log}
        self._process = subprocess.Popen(command, cwd=self.folder, env=env, text=True, **pipes)

    def restart(self):
        """Kills the process, and starts a new one in the same folder."""
        self._process.kill()
        self._process.communicate()
        self.start()

    def run_job(self, job, steps, *, metered=False, numbers=(0,), limit=None, **options):
        """Runs a job once for each of `numbers`, with `steps` as the model's replies.

        Returns an outcome for each: `seconds` and a `value`, or an `error`. Returns None if the process was killed.
        """
        self._provider.set_replies(self.contender.replies(job, steps), metered=metered)
        print(json.dumps({"job": job, "numbers": [*numbers], "limit": limit, **options}), file=self._process.stdin)
        self._process.stdin.flush()
        if line := self._process.stdout.readline():
            return json.loads(line)
        self._process.communicate()
        if self._process.returncode < 0:
            return None
        self._log.seek(0)
        raise SystemExit(f"{self.contender.name} stopped:\n{self._log.read()}")

    def time_job(self, job, steps, expected, **options):
        """Runs a job, and returns the seconds of each request. An answer that is not `expected` ends the benchmark."""
        outcomes = self.run_job(job, steps, **options)
        for outcome, value in zip(outcomes, expected, strict=True):
            if outcome.get("value") != value:
                raise SystemExit(f"{self.contender.name} got the job `{job}` wrong: {str(outcome)[:2000]}")
        return [outcome["seconds"] for outcome in outcomes]

    def megabytes(self):
        """The resident memory of the process and its descendants. Pages that they share count once for each."""
        return self._total(lambda process: process.memory_info().rss) / 2**20

    def processor_seconds(self):
        """The processor time that the process and its descendants have used."""
        return self._total(lambda process: sum(process.cpu_times()[:4]))

    def _total(self, measure):
        root = psutil.Process(self._process.pid)
        total = 0
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += measure(process)
        return total
