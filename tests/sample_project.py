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
    """A project in a temporary folder, with a record of what its tools did and what its models were told.

    Each `app` is a new `Axon` on the same folder, as a new process would have.
    """

    def __init__(self, root):
        self.root = root
        self.effects = []  # What the tools have done, in order, such as "charge 5".
        self.pages = {}  # The texts that the tools `read` and `refuse` give, by name. A test fills it.
        self.waiting = asyncio.Event()  # Set once the tool `wait` has begun.
        self.apps = []
        self.models = []
        self.provider = None
        self.stack = ExitStack()  # Closed after the test.
        self.write("axon.toml", PRICES)

    def write(self, path, text):
        """Writes a text, or bytes, to a file of the project."""
        if isinstance(text, str):
            text = text.encode()
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text)

    def declare(self, text):
        """Replaces the project's declarations with `text`."""
        self.write("shop.axon", text)

    def app(self, *replies, tools=None):
        """Returns a new `Axon` whose model gives `replies`. It has the sample's tools, unless others are given."""
        if tools is None:
            tools = self.tools()
        self.models.append(ScriptedModel(*replies))
        self.apps.append(axon.Axon(self.root, model=self.model, tools=tools))
        return self.apps[-1]

    @property
    def model(self):
        """The `ScriptedModel` of the newest app."""
        return self.models[-1]

    @property
    def calls(self):
        """The number of model calls that all the apps have made."""
        return sum(len(model.prompts) for model in self.models)

    @property
    def told(self):
        """The prompts of all model calls, as one text."""
        return "\n".join(prompt for model in self.models for prompt in model.prompts)

    @property
    def last_told(self):
        """The prompt of the latest model call."""
        return [prompt for model in self.models for prompt in model.prompts][-1]

    @property
    def stored(self):
        """Every byte under `.axon/`, as one text."""
        files = [path for path in (self.root / ".axon").rglob("*") if path.is_file()]
        return b"".join(file.read_bytes() for file in files).decode("latin-1")

    async def tags(self, run):
        """The tag of each row in a run's audit chain."""
        return [row.tag for row in await self.apps[-1].audit(run.id)]

    async def events(self, run, kind):
        """The events of the class `kind` in a run's audit chain."""
        return [row.event for row in await self.apps[-1].audit(run.id) if isinstance(row.event, kind)]

    def tools(self):
        """Returns the sample's tools. A tool's docstring goes into the prompt, where budgets count it."""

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
        """Starts the `Provider` that `command` talks to, with these replies."""
        self.provider = self.stack.enter_context(Provider(replies, repeat))

    def command(self, *arguments, status=0, input=None, **variables):
        """Runs `axon` in a new process, with `variables` in its environment, and returns the finished process.

        It asserts that the command exits with `status` and shows no traceback.
        """
        env = dict(os.environ)
        if self.provider:
            env |= self.provider.env
        done = subprocess.run(
            [sys.executable, "-m", "axon", *arguments],
            cwd=self.root,
            env=env | variables,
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
    """A `SampleProject` with no declarations. Its apps and its provider are closed after the test."""
    sample = SampleProject(tmp_path)
    with sample.stack:
        yield sample
    for app in sample.apps:
        await app.project.close()
