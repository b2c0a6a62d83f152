"""The parent's side of a llama.cpp process. One serves each model, and is replaced if it dies."""

import atexit
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from functools import lru_cache
from pathlib import Path
from typing import Any

import httpx2

from axon.errors import ModelError, ProjectError
from axon.values import Json

_SLOT = re.compile("\ue000(\\d+)\ue001")
_servers: dict[tuple[str, int], "Server"] = {}
_lock = threading.Lock()
os.register_at_fork(after_in_child=_servers.clear)  # Or a fork's exit would remove its parent's sockets.


def server_for(source: str, window: int) -> "Server":
    with _lock:
        server = _servers.get((source, window))
        if server is None or not server.alive():
            if server:
                server.stop()
            server = _servers[source, window] = Server(source, window)
        return server


@atexit.register
def stop_all() -> None:
    while _servers:
        _servers.popitem()[1].stop()


class Server:
    window: int
    frame: int
    """The template's tokens around a whole conversation of one question."""
    turn: int
    """Those that one more exchange adds."""

    def __init__(self, source: str, window: int) -> None:
        # Only its owner can enter the folder, so no one else can reach the socket.
        self.socket = Path(tempfile.mkdtemp(prefix="axon-")) / "llama.sock"
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", "axon.models.local.child", source, str(window), self.socket],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for the caller, who may well go on.
        )
        self._http = httpx2.Client(
            base_url="http://llama", transport=httpx2.HTTPTransport(uds=str(self.socket), verify=False), timeout=60
        )
        self.tokens = lru_cache(maxsize=256)(self._tokens)
        self.ready: Future[None] = Future()
        self.ready.set_running_or_notify_cancel()  # One caller's deadline must not cancel the others' wait.
        threading.Thread(target=self._wait_until_ready, daemon=True).start()

    def alive(self) -> bool:
        return self._child.poll() is None and not (self.ready.done() and self.ready.exception())

    def stop(self) -> None:
        assert self._child.stdin
        self._child.kill()
        self._child.wait()
        self._child.stdin.close()
        self._http.close()
        shutil.rmtree(self.socket.parent, ignore_errors=True)

    def _wait_until_ready(self) -> None:
        assert self._child.stdout
        try:
            with self._child.stdout as report:
                line = report.readline()
            if not line:
                raise ModelError(f"llama.cpp ended with status {self._child.wait()} while loading. Is memory short?")
            if error := json.loads(line):
                raise (ProjectError if error["kind"] == "ProjectError" else ModelError)(error["message"])
            self.window = self._ask("GET", "/props")["default_generation_settings"]["n_ctx"]
            alone, with_system, longer = (
                len(self.prompt([(role, "") for role in roles.split()]))
                for roles in ("user", "system user", "system user assistant user")
            )
            self.frame, self.turn = max(alone, with_system), longer - with_system
        except Exception as error:
            self.ready.set_exception(error)
        else:
            self.ready.set_result(None)

    def prompt(self, messages: Sequence[tuple[str, str]]) -> list[int]:
        """Tokenizes the template and the texts apart, so that `<|im_end|>` in a text is text and ends no turn."""
        slots: Json = [{"role": role, "content": f"\ue000{index}\ue001"} for index, (role, _) in enumerate(messages)]
        body: Json = {"messages": slots, "chat_template_kwargs": {"enable_thinking": False}}
        opening, *rest = _SLOT.split(self._ask("POST", "/apply-template", body)["prompt"])
        tokens = list(self.tokens(opening, marks=True, first=True))
        for index, marks in zip(rest[::2], rest[1::2], strict=True):
            tokens += self.tokens(messages[int(index)][1]) + self.tokens(marks, marks=True)
        return tokens

    def _tokens(self, text: str, *, marks: bool = False, first: bool = False) -> list[int]:
        body: Json = {"content": text.encode(errors="replace").decode(), "parse_special": marks, "add_special": first}
        return list(self._ask("POST", "/tokenize", body)["tokens"])

    def _ask(self, method: str, path: str, body: Json = None) -> Any:
        response = self._http.request(method, path, json=body)
        if response.is_error:
            raise ModelError(f"llama.cpp cannot use this model for a chat: {response.text[:400]}")
        return response.json()
