"""A small project with real tools, for tests of the whole runtime. Only the model is scripted."""

import asyncio
import os
import subprocess
import sys
from contextlib import ExitStack
from typing import Any

import pytest

import axon
from axon.testing import ScriptedModel
from tests.provider import Provider

PRICES = '[prices.scripted]\ninput = 10\noutput = 10\n[prices."openai:mock-1"]\ninput = 10\noutput = 10\n'


class SampleProject:
    """Each `app` is a new `Axon` on the same folder, as a new process would have."""

    def __init__(self, root):
        self.root, self.effects, self.pages = root, [], {}
        self.waiting = asyncio.Event()
        self.apps, self.models, self.stack = [], [], ExitStack()
        self.write("axon.toml", PRICES)

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(text if isinstance(text, bytes) else text.encode())

    def declare(self, text):
        self.write("shop.axon", text)

    def app(self, *replies, tools=None):
        self.models.append(ScriptedModel(*replies))
        self.apps.append(axon.Axon(self.root, model=self.model, tools=self.tools() if tools is None else tools))
        return self.apps[-1]

    @property
    def model(self):
        return self.models[-1]

    @property
    def calls(self):
        return sum(len(model.prompts) for model in self.models)

    @property
    def told(self):
        return "\n".join(prompt for model in self.models for prompt in model.prompts)

    @property
    def last_told(self):
        return [prompt for model in self.models for prompt in model.prompts][-1]

    @property
    def stored(self):
        """Every byte under `.axon/`."""
        return b"".join(p.read_bytes() for p in (self.root / ".axon").rglob("*") if p.is_file()).decode("latin-1")

    async def tags(self, run):
        return [row.tag for row in await self.apps[-1].audit(run.id)]

    async def events(self, run, kind):
        return [row.event for row in await self.apps[-1].audit(run.id) if isinstance(row.event, kind)]

    def tools(self):
        def charge(amount: int) -> int:
            """Charges the customer, and gives the receipt's number."""
            self.effects.append(f"charge {amount}")
            return len(self.effects)

        def send(text: str) -> None:
            self.effects.append(f"send {text}")

        def refuse(page: str = "") -> str:
            self.effects.append("refuse")
            raise RuntimeError(self.pages.get(page, "the bank is closed"))

        async def wait(seconds: float) -> None:
            self.effects.append("wait")
            self.waiting.set()
            await asyncio.sleep(seconds)

        @axon.read_only
        def read(page: str) -> str:
            return self.pages[page]

        @axon.read_only
        def query() -> Any:
            return [{"id": 1}]

        return [charge, send, refuse, wait, read, query]

    def serve(self, *replies, repeat=False):
        """Scripts the provider that `command` talks to."""
        self.provider = self.stack.enter_context(Provider(replies, repeat))

    def command(self, *arguments, status=0, input=None, **variables):
        """Runs the real command, and holds it to its exit status and to showing no traceback."""
        env = os.environ | (self.provider.env if hasattr(self, "provider") else {}) | variables
        done = subprocess.run(
            [sys.executable, "-m", "axon", *arguments],
            cwd=self.root,
            env=env,
            input=input,
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        assert "fault in Axon" not in done.stderr
        return done


@pytest.fixture
async def sample(tmp_path):
    sample = SampleProject(tmp_path)
    with sample.stack:
        yield sample
    for app in sample.apps:
        await app.project.close()
