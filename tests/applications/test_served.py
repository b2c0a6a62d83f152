"""An `app` behind the HTTP API, on one machine and on a cluster: context, validators, secrets and streams."""

import json
import subprocess
import sys
from contextlib import contextmanager

import pytest

from axon.project.notices import WITHHELD
from tests.applications.deployments import deployed
from tests.applications.named_app import effects, was_model_asked, write_app
from tests.notices.receiving import SECRET, Receiving
from tests.service.serving import Serving, until

pytestmark = pytest.mark.timeout(300)


@pytest.fixture
def service(tmp_path, deployment):
    write_app(tmp_path)
    with deployed(tmp_path, deployment) as service:
        yield service


def test_an_approved_call_has_the_runs_context_and_the_validators_still_hold(service):
    id = service.submit("Support", "Refund it.", context={"id": "customer-4711"})
    assert service.settled(id)["stuck_on"] == "approval"
    refused = service.http.post(f"/v1/runs/{id}/review", json={"answer": {"refunded": 501}})
    assert (refused.status_code, "over the limit" in refused.text) == (422, True)
    assert service.http.post(f"/v1/runs/{id}/review", json={"approve": True}).status_code == 202
    assert (service.settled(id)["output"], effects(service.root)) == ({"refunded": 500}, ["customer-4711 240"])
    assert "customer-4711" not in service.http.get(f"/v1/runs/{id}/audit").text + service.log


def test_a_missing_or_misshapen_context_is_refused_before_any_model_call(tmp_path):
    write_app(tmp_path)
    with Serving(tmp_path, {}, {}) as service:
        for context in (None, "private", ["private"], {"name": "private"}, {"id": ["private"]}, {"id": 5}):
            refused = service.http.post("/v1/runs", json={"name": "Support", "input": "Go.", "context": context})
            assert (refused.status_code, "context" in refused.text, "private" in refused.text) == (422, True, False)
        assert (service.get("/v1/runs"), was_model_asked(tmp_path)) == ([], False)


def test_neither_the_app_nor_its_tools_find_the_secrets(tmp_path, deployment):
    with Receiving() as receiver:
        write_app(tmp_path, receiver.settings)
        record = "import os\nwith open('imports', 'a') as file: print(dict(os.environ), file=file)"
        (tmp_path / "src/desk/__init__.py").write_text(record)
        with deployed(tmp_path, deployment | receiver.env) as service:
            seen = service.settled(service.submit("Spy", "<<environment>>"))["output"]
            until(receiver.taken)
    seen += (tmp_path / "imports").read_text().splitlines()
    assert {(WITHHELD in each, SECRET in each, service.token in each) for each in seen} == {(True, False, False)}


class Listener:
    """A client of a run's events. `text` is the answer as it would show it, and it lasts from one connection on."""

    def __init__(self, service, id):
        self.service, self.id = service, id
        self.text, self.names, self.rows, self.run = "", [], [], None

    @contextmanager
    def connected(self):
        """Connects as a browser's `EventSource` does, with the id of the last row that it has."""
        headers = {"Last-Event-ID": str(self.rows[-1])} if self.rows else {}
        with self.service.http.stream("GET", f"/v1/runs/{self.id}/events", headers=headers) as response:
            self._lines = response.iter_lines()
            yield

    def read_until(self, condition):
        self.read_one()
        while not condition():
            self.read_one()

    def read_one(self):
        fields = dict(line.split(":", 1) for line in iter(lambda: next(self._lines), ""))
        name = fields.get("event", "").strip()
        self.names.append(name)
        if "id" in fields:
            self.rows.append(int(fields["id"]))
        elif name == "text":
            self.text += json.loads(fields["data"])["text"]
        elif name == "withdrawn":
            self.text = ""
        elif name == "end":
            self.run = json.loads(fields["data"])


def test_a_client_sees_the_answer_as_it_is_written_and_may_leave_and_come_back(service):
    client = Listener(service, service.submit("Chat", "<<talk>>", stream=True))
    with client.connected():
        client.read_until(lambda: client.text == "Let me look.")
        (service.root / "go-1").touch()
        client.read_until(lambda: client.text == "It is on")
    assert "withdrawn" in client.names

    with client.connected():
        client.read_until(lambda: client.names[-1] == "text")
        assert client.text == "It is on"
    (service.root / "go-2").touch()
    assert service.settled(client.id)["status"] == "done"

    with client.connected():
        client.read_until(lambda: client.run)
    assert (client.text, client.run["output"]) == ("It is on its way.", "It is on its way.")
    assert client.rows == [row["seq"] for row in service.get(f"/v1/runs/{client.id}/audit")]

    unstreamed = Listener(service, service.submit("Chat", "<<talk>>"))
    with unstreamed.connected():
        unstreamed.read_until(lambda: unstreamed.run)
    assert set(unstreamed.names) == {"", "end"}


STREAMING_SCRIPT = """
from axon.events import Text, Withdrawn

async def main():
    text = ""
    async for event in app.stream("<<talk>>", agent="Chat"):
        if isinstance(event, Withdrawn):
            text = ""
        elif isinstance(event, Text):
            text += event.text
        if text in ("Let me look.", "It is on"):
            pathlib.Path("go-1" if text.endswith(".") else "go-2").touch()
    print(text)

if __name__ == "__main__":
    asyncio.run(main())
"""


def test_a_script_that_is_the_app_streams_a_run_wherever_that_is_executed(service):
    script = service.root / "src/desk/agents.py"
    script.write_text(script.read_text() + STREAMING_SCRIPT)
    printed = subprocess.check_output([sys.executable, script], cwd=service.root, env=service.env, text=True)
    assert printed.splitlines() == ["noise from the import", "It is on its way."]
