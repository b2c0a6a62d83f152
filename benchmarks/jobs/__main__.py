"""Runs jobs on the local model: python -m benchmarks.jobs [FILTER ...] [--way axon|usual]

A filter is a set (tuning, aside, demo), a third (reading, tools, effects) or a job's name. `tuning tools` runs the
jobs that are in both. With no set, a third is taken from tuning and aside. With no filter, those sixty jobs run.
Each conversation goes to standard error, and a table of the outcomes to standard output.
"""

import argparse
import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterator
from statistics import mean
from typing import NamedTuple, get_args

from benchmarks.jobs import aside, axon_way, demo, tuning, usual_way
from benchmarks.jobs.grading import Outcome
from benchmarks.jobs.job import Domain, Job, Third
from benchmarks.jobs.trial import MAX_TURNS, Trial, run_trial
from benchmarks.tables import table

SETS = {"tuning": tuning.DOMAINS, "aside": aside.DOMAINS, "demo": demo.DOMAINS}
THIRDS = get_args(Third)
WAYS = {"axon": axon_way.do_job, "usual": usual_way.do_job}


class Entry(NamedTuple):
    """A job, with where it belongs."""

    set_name: str
    third: Third
    domain: Domain
    job: Job


def all_entries() -> Iterator[Entry]:
    """Every job, by domain, so that neighbours share the start of their prompts and the server's cache helps."""
    for set_name, domains in SETS.items():
        for domain in domains:
            for third, jobs in domain.jobs.items():
                yield from (Entry(set_name, third, domain, job) for job in jobs)


def is_chosen(entry: Entry, filters: set[str]) -> bool:
    """Whether the command's filters select a job."""
    if entry.job.name in filters:
        return True
    sets, thirds = filters.intersection(SETS), filters.intersection(THIRDS)
    if filters and not sets and not thirds:
        return False
    return entry.set_name in (sets or {"tuning", "aside"}) and entry.third in (thirds or THIRDS)


async def run_all(entries: list[Entry], ways: list[str]) -> dict[tuple[str, str, str], list[Trial]]:
    """Runs the jobs in each way, and returns their trials by set, third and way."""
    trials = defaultdict(list)
    for way in ways:
        for set_name, third, domain, job in entries:
            if set_name == "demo" and way != "axon":  # Its tools and its output type are TypeScript.
                continue
            trials[set_name, third, way].append(await run_trial(domain, job, way=WAYS[way], way_name=way))
    return trials


def summarise(trials: list[Trial]) -> list[int]:
    """The count of each outcome, and then the mean tokens of input and of output."""
    counts = Counter(trial.outcome for trial in trials)
    return [
        *(counts[outcome] for outcome in Outcome),
        round(mean(trial.usage.input_tokens for trial in trials)),
        round(mean(trial.usage.output_tokens for trial in trials)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("filters", nargs="*", metavar="FILTER")
    parser.add_argument("--way", choices=WAYS, help="run only this way (default: both)")
    arguments = parser.parse_intermixed_args()
    filters = set(arguments.filters)
    if unknown := filters - {*SETS, *THIRDS, *(entry.job.name for entry in all_entries())}:
        parser.error(f"no set, third or job is called {', '.join(sorted(unknown))}")

    entries = [entry for entry in all_entries() if is_chosen(entry, filters)]
    trials = asyncio.run(run_all(entries, [way for way in WAYS if arguments.way in (None, way)]))
    table(
        "Everyday jobs",
        f"The local model has at most {MAX_TURNS} replies for each job. Tokens are the mean for one job.",
        ["Set", "Third", "Way", *map(str.capitalize, Outcome), "Input tokens", "Output tokens"],
        [[*group, *summarise(trials[group])] for group in sorted(trials)],
    )


if __name__ == "__main__":
    main()
