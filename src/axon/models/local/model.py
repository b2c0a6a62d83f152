"""A call to the local model."""

import asyncio
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from axon.errors import ProjectError
from axon.models.draft import ChatDraft
from axon.models.faults import Reported, Unusable
from axon.models.local.prefills import prefill
from axon.models.model import Completion, Message, PromptRefused, ProviderFault
from axon.models.settings import ModelSettings
from axon.values import Json

if TYPE_CHECKING:
    from axon.models.local.server import Server

DEFAULT_WINDOW = 8192
TEMPLATE_BOUND = 512
"""Stands for the template's tokens around a message while there is no tokenizer to ask."""

_GREEDY: dict[str, Json] = {"temperature": 0}
_SAMPLED: dict[str, Json] = {"temperature": 0.6, "top_p": 0.95}
_REPOSITORY = re.compile(r"\w[\w.-]*/\w([\w.-]*\w)?(:[\w.-]+)?", re.ASCII)


class LocalModel:
    def __init__(self, name: str, source: str, settings: ModelSettings, folder: Path) -> None:
        self.name, self.max_output = name, settings.max_output
        self.window = self._wanted_window = settings.window or DEFAULT_WINDOW
        self._source, self._options = _resolve(source, folder), settings.options
        self._server: Server | None = None

    async def prepare(self) -> None:
        await self._running()

    async def _running(self) -> "Server":
        if self._server is None or not self._server.alive():
            server = await asyncio.to_thread(self._start)
            await asyncio.wrap_future(server.ready)
            self._server, self.window = server, server.window
        return self._server

    def _start(self) -> "Server":
        if not all(map(find_spec, ("xllamacpp", "huggingface_hub", "gguf"))):
            raise ProjectError(f"{self.name} needs the `local` extra: pip install 'axon-runtime[local]'")
        from axon.models.local.server import server_for

        return server_for(self._source, self._wanted_window)

    def input_bound(self, messages: Sequence[Message]) -> int:
        if server := self._server:
            import httpx2

            with suppress(httpx2.RequestError):  # It died, and the next call starts another.
                # Any question may be the only message, so each one answers for the template's whole frame.
                marks = {"system": 0, "user": server.frame, "assistant": server.turn}
                return sum(len(server.tokens(m.text) + server.tokens(prefill(m))) + marks[m.role] for m in messages)
        return sum(len((m.text + prefill(m)).encode(errors="replace")) + TEMPLATE_BOUND for m in messages)

    async def complete(
        self,
        messages: Sequence[Message],
        *,
        max_output: int | None,
        repair: bool,
        on_text: Callable[[str], None] | None,
    ) -> Completion:
        if any(message.attachments for message in messages):
            raise ProjectError(f"{self.name} reads only text. Use an openai: or anthropic: model for attachments.")
        server = await self._running()
        import httpx2

        try:
            turns, opening = [(message.role, message.text) for message in messages], prefill(messages[-1])
            prompt = await asyncio.to_thread(lambda: server.prompt(turns) + server.tokens(opening))
            body = {
                # A small model that decodes greedily repeats a rejected reply word for word.
                **(_SAMPLED if repair else _GREEDY),
                **self._options,
                "prompt": prompt,
                "max_tokens": min(cap for cap in (self._room(prompt), max_output, self.max_output) if cap is not None),
                "cache_prompt": True,
                "stream": True,
                "stream_options": {"include_usage": True},
            }
            # The connection lasts one call: llama.cpp stops when it closes, and that is how a call is cancelled.
            transport = httpx2.AsyncHTTPTransport(uds=str(server.socket), verify=False)
            async with (
                httpx2.AsyncClient(transport=transport, timeout=None) as http,
                http.stream("POST", "http://llama/v1/completions", json=body) as response,
            ):
                if on_text and opening:
                    on_text(opening)
                reply = await ChatDraft(on_text).read(response)
                return replace(reply, text=opening + reply.text)
        except Reported as error:
            raise ProviderFault(f"{self.name} failed: {error}", transient=False, billed="nothing") from None
        except Unusable as error:
            raise ProviderFault(f"{self.name} {error}", transient=True, billed=error.tokens or "unknown") from None
        except httpx2.RequestError:
            message = f"{self.name} stopped in the middle of a call. Is memory short?"
            raise ProviderFault(message, transient=True, billed="unknown") from None

    def _room(self, prompt: Sequence[int]) -> int:
        if len(prompt) >= self.window:
            raise PromptRefused(
                f"The prompt has {len(prompt):,} tokens, and {self.name} has a window of {self.window:,}. "
                "Shorten the prompt, or raise the model's `window`."
            )
        return self.window - len(prompt)


def _resolve(source: str, folder: Path) -> str:
    """A file becomes an absolute path. A repository, or nothing for the default, stays as it is."""
    file = folder.absolute() / os.path.expanduser(source)  # noqa: PTH111  Path's own raises for an unknown user.
    if not source or file.is_file():
        return source and str(file)
    if source.lower().endswith(".gguf") or not _REPOSITORY.fullmatch(source):
        raise ProjectError(
            f"There is no file {file}. After `local:`, give a GGUF file, a Hugging Face repository "
            "(OWNER/NAME or OWNER/NAME:Q4_K_M), or nothing for SmolLM3-3B."
        )
    return source
