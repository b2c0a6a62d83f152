"""The `Model` that calls llama.cpp on this machine."""

import asyncio
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from axon.errors import ConfigError, InvalidInput
from axon.models.local.steering import grammar_for, opening_for, text_of
from axon.models.model import Completion, Message, Model, PromptRefused, ProviderFault, lowest_cap
from axon.models.openai_chat import ChatCompletionsReader
from axon.models.prices import FREE, Price, Rates
from axon.models.replies import ErrorInReply, UnusableReply
from axon.models.settings import ModelSpec
from axon.values import Json

if TYPE_CHECKING:
    from axon.models.local.server import LlamaServer

DEFAULT_WINDOW = 8192
DEFAULT_MAX_OUTPUT = 1024
"""A small model can fall into a loop, which would otherwise go on for minutes, until the window is full."""
TEMPLATE_BOUND = 512
"""Stands for the template's tokens around a message while there is no tokenizer to ask."""

_GREEDY: dict[str, Json] = {"temperature": 0}
_SAMPLED: dict[str, Json] = {"temperature": 0.6, "top_p": 0.95}
_REPOSITORY = re.compile(r"\w[\w.-]*/\w([\w.-]*\w)?(:[\w.-]+)?", re.ASCII)


class LocalModel(Model):
    """A `Model` that llama.cpp runs on this machine. Its server starts at the first use, and again if it dies."""

    loads_weights = True

    def __init__(self, spec: ModelSpec) -> None:
        _refuse_server_settings(spec)
        self._source = _resolve_source(spec.model, spec.folder)
        self._options = spec.settings.options
        self._wanted_window = spec.settings.window or DEFAULT_WINDOW
        self._server: LlamaServer | None = None
        self.name = spec.name
        self.window: int = self._wanted_window
        self.max_output = spec.settings.max_output or DEFAULT_MAX_OUTPUT

    async def prepare(self) -> None:
        """Gets the weights, and waits until llama.cpp has loaded them."""
        await self._loaded_server()

    def price(self, own: Rates | None) -> Price | None:
        """Nothing, unless the project gives it rates."""
        return super().price(own) or FREE

    def input_bound(self, messages: Sequence[Message]) -> int:
        """An upper bound on the input tokens of the messages: by the tokenizer if it is loaded, or else by bytes."""
        if server := self._server:
            import httpx2

            with suppress(httpx2.RequestError):  # It died, and the next call starts another.
                return sum(_count_tokens(server, message) for message in messages)
        texts = (text_of(message) + opening_for(message) for message in messages)
        return sum(len(text.encode(errors="replace")) + TEMPLATE_BOUND for text in texts)

    async def count_input(self, messages: Sequence[Message]) -> int | None:
        """The tokens of the messages in the model's chat template, or None if llama.cpp dies while it counts."""
        server = await self._loaded_server()
        import httpx2

        try:
            return len(await asyncio.to_thread(_prompt_tokens, server, messages))
        except httpx2.RequestError:
            return None

    async def complete(
        self,
        messages: Sequence[Message],
        *,
        max_output: int | None,
        repair: bool,
        on_text: Callable[[str], None] | None,
    ) -> Completion:
        """Makes exactly one call to llama.cpp. The last message decides how the reply is steered."""
        if any(message.attachments for message in messages):
            raise InvalidInput(f"{self.name} reads only text. Use an openai: or anthropic: model for attachments.")
        server = await self._loaded_server()
        import httpx2

        try:
            prompt = await asyncio.to_thread(_prompt_tokens, server, messages)
            body = self._request_body(prompt, grammar_for(messages[-1]), max_output=max_output, repair=repair)
            return await _generate(server, body, opening=opening_for(messages[-1]), on_text=on_text)
        except ErrorInReply as error:
            raise ProviderFault(f"{self.name} failed: {error}", transient=False, billed="nothing") from None
        except UnusableReply as error:
            raise ProviderFault(f"{self.name} {error}", transient=True, billed=error.billed) from None
        except httpx2.RequestError:
            message = f"{self.name} stopped in the middle of a call. Is memory short?"
            raise ProviderFault(message, transient=True, billed="unknown") from None

    def _request_body(
        self, prompt: list[int], grammar: str, *, max_output: int | None, repair: bool
    ) -> Mapping[str, object]:
        room = self.window - len(prompt)
        if room <= 0:
            raise PromptRefused(
                f"The prompt has {len(prompt):,} tokens, and {self.name} has a window of {self.window:,}. "
                "Shorten the prompt, or raise the model's `window`."
            )
        # A small model that decodes greedily repeats a rejected reply word for word.
        decoding = _SAMPLED if repair else _GREEDY
        return {
            **decoding,
            "grammar": grammar,
            **self._options,
            "prompt": prompt,
            "max_tokens": lowest_cap(room, max_output, self.max_output),
            "cache_prompt": True,
            "stream": True,
            "stream_options": {"include_usage": True},
        }

    async def _loaded_server(self) -> "LlamaServer":
        if self._server is None or not self._server.is_alive():
            server = await asyncio.to_thread(self._start_server)
            sizes = await asyncio.wrap_future(server.loaded)
            self._server = server
            self.window = sizes.window
        return self._server

    def _start_server(self) -> "LlamaServer":
        if not all(map(find_spec, ("xllamacpp", "huggingface_hub", "gguf"))):
            raise ConfigError(f"{self.name} needs the `local` extra: pip install 'axon-runtime[local]'")
        from axon.models.local.server import server_for

        return server_for(self._source, self._wanted_window)


def _refuse_server_settings(spec: ModelSpec) -> None:
    settings = spec.settings
    for name, value in (("base_url", settings.base_url), ("api_key_env", settings.api_key_env)):
        if value is not None:
            raise ConfigError(
                f"{spec.name} runs on this machine and calls no server, so it takes no `{name}`. "
                "Remove it, or name the model as openai:MODEL to call a server."
            )


def _count_tokens(server: "LlamaServer", message: Message) -> int:
    sizes = server.loaded.result()
    # Any question may be the only message, so each one is counted with the template of a whole conversation.
    overhead = {"system": 0, "user": sizes.conversation_overhead, "assistant": sizes.exchange_overhead}
    return len(server.tokenize(text_of(message))) + len(server.tokenize(opening_for(message))) + overhead[message.role]


def _prompt_tokens(server: "LlamaServer", messages: Sequence[Message]) -> list[int]:
    chat = server.tokenize_chat([(message.role, text_of(message)) for message in messages])
    return chat + server.tokenize(opening_for(messages[-1]))


async def _generate(
    server: "LlamaServer", body: Mapping[str, object], *, opening: str, on_text: Callable[[str], None] | None
) -> Completion:
    import httpx2

    # The connection lasts one call: llama.cpp stops when it closes, and that is how a call is cancelled.
    transport = httpx2.AsyncHTTPTransport(uds=str(server.socket), verify=False)
    async with (
        httpx2.AsyncClient(transport=transport, timeout=None) as http,
        http.stream("POST", "http://llama/v1/completions", json=body) as response,
    ):
        if on_text and opening:
            on_text(opening)
        reply = await ChatCompletionsReader(on_text).read(response)
        return replace(reply, text=opening + reply.text)


def _resolve_source(source: str, folder: Path) -> str:
    """What follows `local:`, with a file made absolute. A repository, or nothing for the default, stays as it is."""
    if not source:
        return source
    file = folder.absolute() / os.path.expanduser(source)  # noqa: PTH111  Path's own raises for an unknown user.
    if file.is_file():
        return str(file)
    if source.lower().endswith(".gguf") or not _REPOSITORY.fullmatch(source):
        raise ConfigError(
            f"There is no file {file}. After `local:`, give a GGUF file, a Hugging Face repository "
            "(OWNER/NAME or OWNER/NAME:Q4_K_M), or nothing for SmolLM3-3B."
        )
    return source
