"""Getting weights, with the real Hugging Face client and a hub on loopback."""

import hashlib
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from axon.models.local.weights import PUBLISHER, READY_MADE, choose_files
from tests.models.tiny_model import write_tiny_model

COMMIT = "c" * 40


class Hub(BaseHTTPRequestHandler):
    """Answers as Hugging Face does, from the server's `repositories`."""

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        self.server.calls += 1
        found = re.match(r"(?:/api/models)?/([^/]+/[^/?]+)/?(\w*)/?\w*/?([^?]*)", self.path)
        repository, action, name = found.groups() if found else ("", "", "")
        files = self.server.repositories.get(repository)
        if files is None:
            body = b"{}"
        elif action == "resolve":
            body = files[name]
        elif action == "tree":
            entries = [{"type": "file", "path": n, "size": len(d), "oid": digest(d)} for n, d in files.items()]
            body = json.dumps(entries).encode()
        else:
            body = json.dumps({"id": repository, "sha": COMMIT, "siblings": [{"rfilename": n} for n in files]}).encode()
        self.send_response(404 if files is None else 200)
        for header in {"Content-Length": len(body), "ETag": digest(body), "X-Repo-Commit": COMMIT}.items():
            self.send_header(*header)
        self.end_headers()
        return body

    def log_message(self, *_):
        pass


def digest(data):
    return hashlib.sha1(data).hexdigest()


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.repositories, server.calls = {}, 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def find(hub, tmp_path):
    """Finds weights in a new process, since the client reads its environment once."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    env |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "XDG_CACHE_HOME": str(tmp_path / "cache")}
    script = """
import sys
from axon.models.local.weights import find_weights
print(find_weights(sys.argv[1]).read_bytes()[:4])
"""
    return lambda source: subprocess.run(
        [sys.executable, "-c", script, source], env=env, capture_output=True, text=True
    )


def test_the_ready_made_file_is_announced_downloaded_and_then_found_offline(hub, find):
    hub.repositories[READY_MADE] = {"SmolLM3-Q4_K_M.gguf": b"four" * 500_000, "SmolLM3-f16.gguf": b"full"}
    first, calls = find(""), hub.calls
    assert first.stdout == "b'four'\n"
    assert first.stderr.startswith(f"Downloading 2 MB from huggingface.co/{READY_MADE}")
    assert "100%" in first.stderr
    second = find(PUBLISHER)
    assert (second.stdout, second.stderr, hub.calls) == (first.stdout, "", calls)
    assert find(f"{READY_MADE}:F16").stdout == "b'full'\n"


def test_without_it_the_file_is_built_once_and_a_failed_build_leaves_none(hub, find, tmp_path):
    files = {file.name: file.read_bytes() for file in write_tiny_model(tmp_path).iterdir()}
    hub.repositories[PUBLISHER] = files
    work = tmp_path / "cache/axon/models/SmolLM3-3B-Q4_0.build"
    (work / "partial.gguf").mkdir(parents=True)
    assert "ModelError" in find("").stderr
    assert not list(work.parent.glob("*.gguf"))

    (work / "partial.gguf").rmdir()
    first, calls = find(""), hub.calls
    assert (first.stdout, work.exists()) == ("b'GGUF'\n", False)
    assert (find("").stdout, hub.calls) == (first.stdout, calls)


def test_a_repository_that_is_missing_or_has_no_gguf_is_named(hub, find):
    hub.repositories["some/weights"] = {"model.safetensors": b""}
    assert "ProjectError: some/weights has no GGUF" in find("some/weights").stderr
    assert "ModelError: Cannot get some/typo" in find("some/typo").stderr


@pytest.mark.parametrize(
    ("files", "quantization", "chosen"),
    [
        (["m-f16.gguf", "m-Q8_0.gguf", "m-q4_k_m.gguf", "README.md"], "", ["m-q4_k_m.gguf"]),
        (["mmproj-Q4_K_M.gguf", "m.gguf"], "", ["m.gguf"]),
        (["m-BF16.gguf", "m-F16.gguf"], "f16", ["m-F16.gguf"]),
        (["m-Q4_0_4_4.gguf"], "Q4_0", []),
        (["Q8_0/m-00002-of-00002.gguf"], "", ["Q8_0/m-00001-of-00002.gguf", "Q8_0/m-00002-of-00002.gguf"]),
    ],
)
def test_the_file_is_chosen_by_its_quantization_with_all_its_shards(files, quantization, chosen):
    assert choose_files(files, quantization) == chosen
