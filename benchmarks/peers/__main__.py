"""Runs Axon beside its peers, and prints Markdown. A run with the parts warm, cold and files also draws the plot."""

import argparse
import os
import platform

from benchmarks import catalogue, request
from benchmarks.peers import faults, harness, plot, speed, tokens
from benchmarks.peers.provider import serving

PARTS = {
    "warm": speed.warm,
    "run": speed.durable_run,
    "cold": speed.cold,
    "files": tokens.files,
    "growth": tokens.growth,
    "memory": speed.memory,
    "faults": faults.faults,
    "request": request.measure,
    "catalogue": lambda provider: catalogue.measure(),
}
SPEED = ("warm", "run", "cold")
PANELS = {
    "warm": ("A warm request, ms", ".1f"),
    "cold": ("A cold process, s", ".2f"),
    "files": (f"A job over {tokens.FILES} files, tokens", ","),
}


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.peers", description=__doc__)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="the parts to run")
    choice.add_argument("--speed", dest="only", action="store_const", const=SPEED, help=f"run only {', '.join(SPEED)}")
    parts = parser.parse_args().only
    harness.install()
    print(
        f"# Axon beside its peers\n\n{platform.system()} on {platform.machine()}, {os.cpu_count()} cores, a load of "
        f"{os.getloadavg()[0]:.1f}, Python {platform.python_version()}. Peers: {harness.versions()}."
    )
    with serving() as provider:
        results = {part: PARTS[part](provider) for part in parts}
    if PANELS.keys() <= results.keys():
        picture = plot.draw([(*panel, results[part]) for part, panel in PANELS.items()])
        (harness.ROOT / "docs" / "benchmark.svg").write_text(picture)


if __name__ == "__main__":
    main()
