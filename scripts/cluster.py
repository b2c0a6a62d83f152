"""A cluster on this machine, to try: `python -m scripts.cluster [PROJECT]`. Ctrl-C stops it and deletes its data.

It starts PostgreSQL, Temporal's development server, `axon serve` and two workers, on the project that `axon init`
writes unless another is given.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.servers import PostgresServer, TemporalServer, Unavailable

AXON = [sys.executable, "-m", "axon"]


def parse_arguments():
    """Returns the command's arguments."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", nargs="?", type=Path)
    parser.add_argument("--port", default="8420", help="the service's")
    arguments = parser.parse_args()
    if arguments.project and not arguments.project.is_dir():
        parser.error(f"there is no folder {arguments.project}")
    return arguments


def example_project(stack):
    """Returns a folder with the project that `axon init` writes. It is deleted when `stack` closes."""
    root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="axon-project-")))
    subprocess.run([*AXON, "init"], cwd=root, check=True, capture_output=True)
    return root


def start_servers(stack):
    """Starts PostgreSQL and Temporal until `stack` closes, and returns the variables that point Axon at them."""
    postgres = stack.enter_context(PostgresServer())
    temporal = stack.enter_context(TemporalServer())
    return {
        "AXON_DATABASE_URL": postgres.url,
        "AXON_TEMPORAL": temporal.address,
        "TEMPORAL_CONFIG_FILE": os.devnull,  # The user's own settings are for another Temporal.
    }


def stop(processes):
    """Tells the processes to drain, and waits for them."""
    for number in (signal.SIGINT, signal.SIGTERM):  # A second Ctrl-C must not leave the servers behind.
        signal.signal(number, signal.SIG_IGN)
    for process in processes:
        process.terminate()
    for process in processes:
        process.wait()


def main():
    """Runs the cluster until a signal comes, or one of its parts stops."""
    arguments = parse_arguments()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        root = arguments.project or example_project(stack)
        variables = start_servers(stack)
        if not arguments.project:
            variables["AXON_MODEL"] = os.environ.get("AXON_MODEL", "local:")
        exports = " ".join(f"{name}={value}" for name, value in variables.items())
        print(f"To use it from another terminal:\n  cd {root.resolve()}\n  export {exports}", flush=True)
        env = {name: value for name, value in os.environ.items() if not name.startswith("TEMPORAL_")} | variables
        processes = []
        stack.callback(stop, processes)
        for command in (["serve", "--port", arguments.port], ["worker"], ["worker"]):
            # In sessions of their own, or Ctrl-C would reach them twice, and the second signal cuts a drain short.
            processes.append(subprocess.Popen([*AXON, *command], cwd=root, env=env, start_new_session=True))
        while all(process.poll() is None for process in processes):
            time.sleep(0.2)
        sys.exit("A part of the cluster has stopped, so the rest stops too.")


if __name__ == "__main__":
    try:
        main()
    except Unavailable as reason:
        sys.exit(f"error: {reason}")
