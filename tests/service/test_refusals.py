"""When the service cannot start, is full, or has lost its store."""

import asyncio
import os
import socket
import subprocess
import sys

import httpx2
import pytest

from axon.project.project import Project
from axon.runs.runner import Runner
from axon.service import routes
from axon.service.api import application
from axon.service.server import is_public
from axon.service.supervisor import Supervisor
from tests.service.serving import write

FLOWS = {"a.axon": 'flow One() -> Int { return 1 }\ndaemon D { listen "t" { return 1 } }'}


@pytest.fixture
async def http(tmp_path):
    """The supervisor is not started, so every run waits."""
    write(tmp_path, FLOWS)
    project = Project(tmp_path)
    runner, declarations = Runner(project), await project.declarations()
    app = application(
        routes.Service(runner, declarations, Supervisor(project, runner, declarations), asyncio.Event()), "t"
    )
    headers = {"Authorization": "Bearer t"}
    async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://x", headers=headers) as http:
        yield http
    await project.close()


async def test_a_full_queue_gets_429_but_a_repeat_gets_its_run(http, monkeypatch):
    monkeypatch.setattr(routes, "MAX_QUEUE", 1)
    first = await http.post("/v1/runs", json={"name": "One"}, headers={"Idempotency-Key": "k"})
    for path in ("/v1/runs", "/v1/events/t"):
        full = await http.post(path, json={"name": "One"})
        assert (full.status_code, full.headers["retry-after"]) == (429, "5")
    assert (await http.post("/v1/runs", json={"name": "One"}, headers={"Idempotency-Key": "k"})).json() == first.json()
    await http.post(f"/v1/runs/{first.json()['id']}/cancel")
    assert (await http.post("/v1/runs", json={"name": "One"})).status_code == 202


async def test_a_damaged_store_gets_503(http, tmp_path):
    write(tmp_path, {".axon/axon.db": "not a database " * 100})
    response = await http.post("/v1/runs", json={"name": "One"})
    assert (response.status_code, "Restore it from a backup" in response.text) == (503, True)
    assert (await http.get("/healthz")).json() == {"status": "unavailable"}


def refused(root, *arguments):
    env = {name: value for name, value in os.environ.items() if not name.startswith("AXON_")}
    command = [sys.executable, "-m", "axon", "serve", *arguments]
    done = subprocess.run(command, cwd=root, env=env, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (2, "")
    return done.stderr


@pytest.mark.parametrize(("settings", "host"), [("production = true", "127.0.0.1"), ("", "0.0.0.0")])
def test_an_agent_with_no_shield_is_not_served_in_production_or_beyond_loopback(tmp_path, settings, host):
    write(tmp_path, {"a.axon": 'agent A { goal: "Help" }', "axon.toml": settings})
    assert "error[axon-W008]" in refused(tmp_path, "--port", "0", "--host", host)


def test_a_port_that_is_taken_and_an_empty_project_are_explained(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert not is_public(taken)
        assert "Try another --host or --port" in refused(tmp_path, "--port", str(taken.getsockname()[1]))
    assert "axon init" in refused(tmp_path, "--port", "0")
