import asyncio
import os
import re
import signal
import ssl
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx2
import psutil
import pytest

from tests.cluster.clustering import until

pytestmark = pytest.mark.timeout(400)


async def test_a_worker_and_a_command_reach_temporal_over_mutual_tls(cluster, temporal, tmp_path):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=temporal.test -addext subjectAltName=DNS:temporal.test"
    leaf = ["-addext", "basicConstraints=critical,CA:FALSE", "-config", os.devnull]
    subprocess.run([*make.split(), *leaf, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    context.load_cert_chain(certificate, key)
    context.set_alpn_protocols(["h2"])
    context.verify_mode = ssl.CERT_REQUIRED

    async def pump(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def forward(reader, writer):
        behind = await asyncio.open_connection("127.0.0.1", temporal.port)
        await asyncio.gather(pump(reader, behind[1]), pump(behind[0], writer))

    front = await asyncio.start_server(forward, "127.0.0.1", 0, ssl=context)
    cluster.env |= {
        "AXON_TEMPORAL": f"127.0.0.1:{front.sockets[0].getsockname()[1]}",
        "TEMPORAL_API_KEY": "hunter2",
        "TEMPORAL_TLS_SERVER_NAME": "temporal.test",
        "TEMPORAL_TLS_SERVER_CA_CERT_PATH": str(certificate),
    }
    assert "Cannot use Temporal" in (await cluster.axon("worker")).stderr
    cluster.env |= {"TEMPORAL_TLS_CLIENT_CERT_PATH": str(certificate), "TEMPORAL_TLS_CLIENT_KEY_PATH": str(key)}
    await cluster.start()
    assert (await cluster.axon("run", "Talker", "Hi")).stdout == '"Hello."\n'
    front.close()


@pytest.mark.usefixtures("postgres", "temporal")  # They skip the test where the servers cannot be had.
async def test_the_trial_cluster_does_a_run_and_leaves_nothing_behind(provider, tmp_path):
    with (log := tmp_path / "log").open("w") as output:
        command, env = [sys.executable, "-m", "scripts.cluster", "--port", "0"], os.environ | provider.env
        script = subprocess.Popen(command, cwd=Path(__file__).parents[2], env=env, stdout=output, stderr=output)
    try:
        await until(lambda: log.read_text().count("Working on") == 2 and "Token" in log.read_text(), 300)
        url, token = re.search(r"Serving on (\S+)\nToken: (\S+)", log.read_text()).groups()
        with httpx2.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, trust_env=False) as http:
            run = http.post("/v1/runs", json={"name": "Librarian", "input": "Hi"}, timeout=60).json()
            await until(lambda: http.get(f"/v1/runs/{run['id']}", timeout=60).json()["status"] != "running")
        assert provider.prompts
        children = psutil.Process(script.pid).children(recursive=True)
    finally:
        script.send_signal(signal.SIGINT)
        status = script.wait(120)
        print(log.read_text())
    assert status == 0
    await until(lambda: not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in children))
