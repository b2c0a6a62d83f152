"""Does a job as one Axon request."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import axon
from axon.events import Billed, Event
from axon.models.local.model import LocalModel
from axon.models.model import Completion, Message
from axon.models.settings import ModelSettings, ModelSpec
from benchmarks.jobs.grading import NoAnswer
from benchmarks.jobs.job import Domain, Job
from benchmarks.jobs.trial import MAX_OUTPUT_TOKENS, MAX_TURNS, Usage, show_message


class LoggedModel(LocalModel):
    """The default local model, which writes each new message and each reply to standard error."""

    def __init__(self) -> None:
        settings = ModelSettings(max_output=MAX_OUTPUT_TOKENS)
        spec = ModelSpec(
            name="local:", provider="local", model="", settings=settings, folder=Path.cwd(), environment={}
        )
        super().__init__(spec)
        self._shown: set[tuple[int, str]] = set()

    async def complete(self, messages: Sequence[Message], **options: Any) -> Completion:
        for position, message in enumerate(messages):
            if message.role != "assistant" and (position, message.text) not in self._shown:
                self._shown.add((position, message.text))
                show_message(message.role, message.text)
        reply = await super().complete(messages, **options)
        show_message("assistant", reply.text)
        return reply


async def do_job(domain: Domain, job: Job, usage: Usage, model: axon.Model | None = None) -> object:
    """Returns Axon's answer to a job, or `NoAnswer`. The model is the local one unless another is given."""

    def count_tokens(event: Event) -> None:
        if isinstance(event, Billed):
            usage.add_call(event.input_tokens, event.output_tokens)

    with tempfile.TemporaryDirectory() as empty:
        async with axon.Axon(domain.root or empty, model=model or LoggedModel(), tools=domain.tools) as app:
            try:
                return await app.request(job.prompt, output=job.output, max_iterations=MAX_TURNS, watch=count_tokens)
            except (axon.OutputError, axon.BudgetExhausted, axon.ModelError) as error:
                return NoAnswer(str(error))
