"""Starts a real `axon serve` on a temporary project.

with Provider(["Hello."]) as provider, Serving(tmp_path, {"a.axon": "agent A {}"}, provider.env) as service:
    run = service.settled(service.submit("A", "Hi"))
"""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx2

TOKEN = "test-token-4f1c9a7be02d"


def until(condition, seconds=60):
    """Waits until `condition` gives something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


class Serving:
    """A running `axon serve`. With `token=None` it makes its own token.

    It has `url`, `token`, `process`, and `http`, a client that sends the token.
    """

    def __init__(self, root, files, env, token=TOKEN):
        write(root, files)
        self.root, self.token = root, token
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("AXON_")}
        self.env = inherited | env | ({"AXON_TOKEN": token} if token else {})
        self._folder = tempfile.TemporaryDirectory()
        self._out, self._err = Path(self._folder.name, "out"), Path(self._folder.name, "err")
        self.start()

    def start(self):
        """Starts the service. It also starts it again, on a new port, after `stop`."""
        with self._out.open("w") as out, self._err.open("a") as err:
            command = [sys.executable, "-m", "axon", "serve", "--port", "0"]
            self.process = subprocess.Popen(command, cwd=self.root, env=self.env, stdout=out, stderr=err)
        until(lambda: self.printed.endswith("\n") or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        self.url = re.search(r"http://\S+", self.printed)[0]
        self.token = self.env.get("AXON_TOKEN") or re.search(r"Token: (\S+)", self.printed)[1]
        headers = {"Authorization": f"Bearer {self.token}"}
        self.http = httpx2.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False)

    def stop(self, how=signal.SIGTERM):
        """Sends the service a signal, and returns its exit status."""
        self.http.close()
        self.process.send_signal(how)
        return self.process.wait(60)

    @property
    def printed(self):
        return self._out.read_text()

    @property
    def log(self):
        return self._err.read_text()

    def get(self, path, **parameters):
        response = self.http.get(path, params=parameters)
        assert response.status_code == 200, response.text
        return response.json()

    def submit(self, name, input=None, **fields):
        """Starts a run, and returns its id."""
        response = self.http.post("/v1/runs", json={"name": name, "input": input, **fields})
        assert response.status_code == 202, response.text
        return response.json()["id"]

    def settled(self, id):
        """Returns the run, once it has finished or parked."""
        return until(lambda: (run := self.get(f"/v1/runs/{id}"))["status"] != "running" and run)

    def health(self, name):
        return next(agent["health"] for agent in self.get("/v1/agents")["agents"] if agent["name"] == name)

    def axon(self, *arguments, **options):
        """Runs a command in the project, with no token."""
        env = {name: value for name, value in self.env.items() if name != "AXON_TOKEN"}
        command = [sys.executable, "-m", "axon", *arguments]
        return subprocess.run(command, cwd=self.root, env=env, capture_output=True, text=True, **options)

    def add_token(self, name, role, tenant=None):
        """Makes a named token, and returns it."""
        for_tenant = ["--tenant", tenant] if tenant else []
        return self.axon("token", "add", name, "--role", role, *for_tenant, check=True).stdout.strip()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)
        print(self.log, file=sys.stderr)  # pytest shows it if the test has failed.
        self._folder.cleanup()
