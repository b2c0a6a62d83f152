"""Notices from commands, from Python programs that end, and from the service."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest
from mcp import Client, StdioServerParameters

from axon.project.notices import WITHHELD
from tests.cluster import clustering
from tests.notices.receiving import SECRET, URL_SECRET
from tests.service.serving import Serving, until

DECLARATIONS = """
tool Refund { source: "shop.refund"  risk: destructive }
flow Echo(text: String) -> String { return text }
flow Pay() { step Once { Refund() } }
flow Inherited() -> String { step Read { shop.inherited() }  return Read.output }
flow Crash() { step Die { shop.die() } }
"""
TOOLS = """
import os, axon
def refund() -> None: ...
def inherited() -> str: return os.environ["NOTIFY_SECRET"]
@axon.read_only
def die() -> None: os._exit(1)
"""
PATIENT = "from axon.notices import notifier; notifier.CLOSING_SECONDS = 100\n"
"""The start of a program whose last posts a busy machine cannot cut short."""

COMMAND = "from axon.cli import main; main()"
PROGRAM = "import asyncio, axon; asyncio.run(axon.run('Echo', 'hi'))"
FORKING = f"""
import multiprocessing
{PROGRAM}
child = multiprocessing.get_context("fork").Process(target=lambda: asyncio.run(axon.run("Echo", "hi")))
child.start()
child.join()
"""


@pytest.fixture(autouse=True)
def project(sample):
    sample.declare(DECLARATIONS)
    sample.write("src/tools/shop.py", TOOLS)


def python(sample, code, *arguments):
    done = subprocess.run([sys.executable, "-c", code, *arguments], cwd=sample.root, capture_output=True, text=True)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    return done


@pytest.mark.parametrize(("code", "runs"), [(PROGRAM, 1), (FORKING, 2)], ids=["alone", "forking"])
def test_a_program_posts_its_notices_before_it_ends(sample, receiver, code, runs):
    python(sample, PATIENT + code)
    assert [status for _, status in receiver.taken()] == ["done"] * runs


def test_a_command_posts_its_notice_and_its_tools_do_not_inherit_the_secret(sample, receiver):
    run = json.loads(python(sample, PATIENT + COMMAND, "run", "Inherited", "--json").stdout)
    assert (run["output"], receiver.taken()) == (WITHHELD, [(run["id"], "done")])


def test_a_command_does_not_wait_for_a_silent_receiver_and_the_next_posts_its_notice(sample, receiver):
    receiver.status = None
    never_times_out = "from axon.notices import notifier, receiver; receiver.TIMEOUT_SECONDS = 3600\n"
    waits_for_the_store = "notifier._RELEASE_SECONDS = 100\n"
    done = python(sample, never_times_out + waits_for_the_store + COMMAND, "run", "Echo", "hi", "--json")
    assert "Not every notice was delivered in the 2 s that Axon waits as it ends." in done.stderr
    receiver.status = 204
    python(sample, PATIENT + PROGRAM)
    assert (json.loads(done.stdout)["id"], "done") in receiver.taken()


def test_a_look_up_of_the_receiver_that_hangs_does_not_keep_a_program_from_ending(sample, receiver, monkeypatch):
    monkeypatch.setenv("NOTIFY_URL", receiver.url.replace("127.0.0.1", "localhost"))
    hang = "import socket, threading; socket.getaddrinfo = lambda *_, **__: threading.Event().wait()\n"
    assert "Not every notice was delivered" in python(sample, hang + PROGRAM).stderr


def test_a_run_is_cancelled_without_the_secret_and_its_notice_waits(sample, receiver):
    id = json.loads(sample.command("run", "Pay", "--json", status=3).stdout)["id"]
    assert "notice is stored, and waits" in sample.command("cancel", id, NOTIFY_SECRET="").stderr
    python(sample, PATIENT + PROGRAM)
    assert (id, "cancelled") in receiver.taken()


def test_a_project_with_no_receiver_loads_nothing_of_notices(sample):
    loaded = "import sys; print({'axon.notices', 'standardwebhooks'} & sys.modules.keys())"
    assert python(sample, f"{PROGRAM}\n{loaded}").stdout == "set()\n"


@pytest.mark.timeout(300)
def test_a_notice_survives_a_kill_of_the_service_in_the_middle_of_its_post(sample, receiver):
    receiver.status = None
    with Serving(sample.root, {}, {}) as service:
        run = service.settled(service.submit("Inherited"))
        assert run["output"] == WITHHELD
        until(lambda: receiver.posts)
        service.stop(signal.SIGKILL)
        receiver.status = 204
        service.start()
        assert until(receiver.taken, 120) == [(run["id"], "done")]
        assert len({post.headers["webhook-id"] for post in receiver.posts}) == 1
        assert URL_SECRET not in service.log


@pytest.mark.timeout(300)
def test_the_service_posts_a_cancel_and_a_failure_after_crashes_and_keeps_the_secret(sample, receiver):
    with Serving(sample.root, {}, {}) as service:
        parked = service.settled(service.submit("Pay"))["id"]
        pid = service.health("Pay")["pid"]
        assert SECRET not in psutil.Process(pid).environ().values()
        assert service.http.post(f"/v1/runs/{parked}/cancel").is_success
        crashed = service.submit("Crash")
        until(lambda: set(receiver.taken()) == {(parked, "escalated"), (parked, "cancelled"), (crashed, "failed")}, 200)


async def test_a_call_through_mcp_gets_a_notice(sample, receiver):
    server = StdioServerParameters(
        command=sys.executable, args=["-m", "axon", "mcp", os.fspath(sample.root)], env=receiver.env
    )
    async with Client(server) as client:
        result = await client.call_tool("Inherited", {})
        assert result.structured_content == {"result": WITHHELD}
        await clustering.until(lambda: receiver.taken() == [(result.meta["axon/run"], "done")])
