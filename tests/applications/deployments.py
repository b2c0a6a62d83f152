"""A project behind `axon serve`, on one machine or with a cluster's worker."""

import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.service.serving import Serving, until


@pytest.fixture(params=["one machine", "cluster"])
def deployment(request):
    """The variables that choose where runs are executed. A test that takes them runs in both ways."""
    if request.param == "one machine":
        return {}
    address = request.getfixturevalue("temporal").start().address
    return {"AXON_DATABASE_URL": request.getfixturevalue("postgres_url"), "AXON_TEMPORAL": address}


@contextmanager
def deployed(root, env):
    """Gives a running service. If `env` names a cluster, a worker runs beside it with the same variables."""
    with Serving(root, {}, env) as service:
        if "AXON_TEMPORAL" not in env:
            yield service
            return
        log = root / "worker.log"
        with log.open("w") as output:
            command = [sys.executable, "-m", "axon", "worker"]
            worker = subprocess.Popen(command, cwd=root, env=service.env, stdout=output, stderr=output)
        try:
            until(lambda: "Working on" in log.read_text() or worker.poll() is not None, seconds=120)
            assert worker.poll() is None
            yield service
        finally:
            worker.kill()
            worker.wait()
            print(log.read_text(), file=sys.stderr)  # pytest shows it if the test has failed.
