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
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import httpx2

from axon.errors import ConfigError, ModelError
from axon.values import Json, encodable

_PLACEHOLDER = re.compile("\ue000(\\d+)\ue001")
"""Stands for the text of a message, by its index, while the chat template is applied."""

_servers: dict[tuple[str, int], "LlamaServer"] = {}
_lock = threading.Lock()
os.register_at_fork(after_in_child=_servers.clear)  # Or a fork's exit would remove its parent's sockets.


def server_for(source: str, window: int) -> "LlamaServer":
    """The server of this model and window, which is started if none is alive. It may still be loading."""
    with _lock:
        server = _servers.get((source, window))
        if server is None or not server.is_alive():
            if server:
                server.stop()
            server = _servers[source, window] = LlamaServer(source, window)
        return server


@atexit.register
def stop_all() -> None:
    """Stops every server that this process has started."""
    while _servers:
        _, server = _servers.popitem()
        server.stop()


@dataclass(frozen=True)
class ModelSizes:
    """The sizes, in tokens, that are known only once a model is loaded."""

    window: int
    conversation_overhead: int
    """What the chat template puts around a whole conversation of one question."""
    exchange_overhead: int
    """What the chat template adds for one more answer and question."""


class LlamaServer:
    """A child process that serves one model on the Unix socket `socket`. It can be used once `loaded` is done."""

    def __init__(self, source: str, window: int) -> None:
        # Only its owner can enter the folder, so no one else can reach the socket.
        self.socket = Path(tempfile.mkdtemp(prefix="axon-")) / "llama.sock"
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", "axon.models.local.child", source, str(window), self.socket],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for the caller, who may well go on.
        )
        transport = httpx2.HTTPTransport(uds=str(self.socket), verify=False)
        self._http = httpx2.Client(base_url="http://llama", transport=transport, timeout=60)
        self.tokenize = lru_cache(maxsize=256)(self._tokenize)
        self.loaded: Future[ModelSizes] = Future()
        self.loaded.set_running_or_notify_cancel()  # One caller's deadline must not cancel the others' wait.
        threading.Thread(target=self._load, daemon=True).start()

    def is_alive(self) -> bool:
        """Whether the process is serving the model, or still loading it."""
        failed_to_load = self.loaded.done() and self.loaded.exception()
        return self._child.poll() is None and not failed_to_load

    def stop(self) -> None:
        """Kills the process, and removes its socket."""
        assert self._child.stdin
        self._child.kill()
        self._child.wait()
        self._child.stdin.close()
        self._http.close()
        shutil.rmtree(self.socket.parent, ignore_errors=True)

    def tokenize_chat(self, messages: Sequence[tuple[str, str]]) -> list[int]:
        """The tokens of the prompt for these roles and texts, in the model's chat template.

        The template and the texts are tokenized apart, so that `<|im_end|>` in a text is text and ends no turn.
        """
        placeholders: Json = [
            {"role": role, "content": f"\ue000{index}\ue001"} for index, (role, _) in enumerate(messages)
        ]
        body: Json = {"messages": placeholders, "chat_template_kwargs": {"enable_thinking": False}}
        template = self._request("POST", "/apply-template", body)["prompt"]
        opening, *rest = _PLACEHOLDER.split(template)
        tokens = list(self.tokenize(opening, is_template=True, starts_prompt=True))
        for index, template_after in zip(rest[::2], rest[1::2], strict=True):
            _, text = messages[int(index)]
            tokens += self.tokenize(text)
            tokens += self.tokenize(template_after, is_template=True)
        return tokens

    def _tokenize(self, text: str, *, is_template: bool = False, starts_prompt: bool = False) -> list[int]:
        body: Json = {"content": encodable(text), "parse_special": is_template, "add_special": starts_prompt}
        return list(self._request("POST", "/tokenize", body)["tokens"])

    def _load(self) -> None:
        try:
            self._wait_for_report()
            sizes = self._measure()
        except Exception as error:
            self.loaded.set_exception(error)
        else:
            self.loaded.set_result(sizes)

    def _wait_for_report(self) -> None:
        """Waits until the child says that it is ready, or raises the error that it reports."""
        assert self._child.stdout
        with self._child.stdout as report:
            line = report.readline()
        if not line:
            raise ModelError(f"llama.cpp ended with status {self._child.wait()} while loading. Is memory short?")
        if failure := json.loads(line):
            if failure["is_project_error"]:
                raise ConfigError(failure["message"])
            raise ModelError(failure["message"])

    def _measure(self) -> ModelSizes:
        def overhead(*roles: str) -> int:
            return len(self.tokenize_chat([(role, "") for role in roles]))

        window = self._request("GET", "/props")["default_generation_settings"]["n_ctx"]
        with_system = overhead("system", "user")
        return ModelSizes(
            window=window,
            conversation_overhead=max(overhead("user"), with_system),
            exchange_overhead=overhead("system", "user", "assistant", "user") - with_system,
        )

    def _request(self, method: str, path: str, body: Json = None) -> Any:
        response = self._http.request(method, path, json=body)
        if response.is_error:
            raise ModelError(f"llama.cpp cannot use this model for a chat: {response.text[:400]}")
        return response.json()
