"""One run of one job, with its usage and its log."""

import sys
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from textwrap import indent

from benchmarks.jobs.grading import Outcome, grade
from benchmarks.jobs.job import Domain, Job
from benchmarks.jobs.world import fresh_world

MAX_TURNS = 6
MAX_OUTPUT_TOKENS = 700
"""The cap on one reply, in both ways."""


@dataclass
class Usage:
    """What a run has used so far."""

    input_tokens: int = 0
    output_tokens: int = 0
    calls: int = 0

    def add_call(self, input_tokens: int, output_tokens: int) -> None:
        self.input_tokens += input_tokens
        self.output_tokens += output_tokens
        self.calls += 1


Way = Callable[[Domain, Job, Usage], Awaitable[object]]
"""Does a job, counts what it uses, and returns the answer or `NoAnswer`."""


@dataclass(frozen=True)
class Trial:
    """The result of one run."""

    outcome: Outcome
    usage: Usage


async def run_trial(domain: Domain, job: Job, *, way: Way, way_name: str) -> Trial:
    """Runs a job in a fresh world, grades it, and writes one line about it to standard error."""
    print(f"\n=== {job.name} ({way_name})", file=sys.stderr)
    usage = Usage()
    began = time.monotonic()
    with fresh_world() as effects:
        answer = await way(domain, job, usage)
    outcome = grade(job, answer, effects)
    print(
        f"--- {job.name} | {way_name} | {outcome} | gave {answer!r} with effects {effects} | "
        f"expected {job.expected!r} with effects {list(job.effects)} | "
        f"{usage.input_tokens} in, {usage.output_tokens} out, {usage.calls} calls, {time.monotonic() - began:.0f} s",
        file=sys.stderr,
    )
    return Trial(outcome, usage)


def show_message(role: str, text: str) -> None:
    """Writes a whole message to standard error."""
    print(f"{role}:\n{indent(text, '  │ ', lambda line: True)}", file=sys.stderr)
