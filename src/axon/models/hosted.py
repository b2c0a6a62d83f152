"""One call to a model behind an HTTP API: all that OpenAI and Anthropic have in common."""

import asyncio
import json
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, ClassVar, Literal
from urllib.parse import urlsplit

from axon.errors import ModelError, ProjectError
from axon.models.attachments import attachment_bound
from axon.models.clients import Client, client_for, preload_certificates
from axon.models.draft import Draft
from axon.models.faults import Endpoint, Reported, Unusable, lost, refusal
from axon.models.model import Completion, Message, ProviderFault
from axon.models.prices import listing
from axon.models.settings import ModelSettings
from axon.values import Json

if TYPE_CHECKING:
    from httpx2 import Response

MESSAGE_OVERHEAD = 32
"""Tokens for the marks around one message and the opening of the reply. OpenAI uses about 7."""

_loaded: set[Endpoint] = set()
_loading = threading.Lock()


class HostedModel(ABC):
    prefix: ClassVar[Literal["OPENAI", "ANTHROPIC"]]
    draft: ClassVar[type[Draft]]

    def __init__(self, name: str, model: str, settings: ModelSettings) -> None:
        self.name, self.window = name, settings.window
        self.max_output = settings.max_output or self._output_limit(model)
        self._model, self._settings = model, settings
        self._prepared: Endpoint | None = None

    @staticmethod
    @abstractmethod
    def _output_limit(model: str) -> int | None: ...

    @abstractmethod
    def _image_tokens(self) -> int:
        """The most that one image can take."""

    @abstractmethod
    def _connect(self, endpoint: Endpoint) -> Client: ...

    @abstractmethod
    def _body(self, messages: Sequence[Message], max_output: int | None, stream: bool) -> dict[str, Json]: ...

    async def prepare(self) -> None:
        await self._ready()

    async def _ready(self) -> Endpoint:
        endpoint = self._endpoint()  # Read each time, so that a key corrected in a notebook takes effect.
        if endpoint == self._prepared:
            return endpoint
        if endpoint not in _loaded:
            await asyncio.to_thread(self._load, endpoint)
        if self.window is None and endpoint.base_url is None:
            # On another server, a model's name says nothing about the window that it was started with.
            entry = await asyncio.to_thread(listing, self.prefix.lower(), self._model, None)
            self.window = entry.context_window if entry else None
        self._prepared = endpoint
        return endpoint

    def _load(self, endpoint: Endpoint) -> None:
        with _loading:
            if endpoint not in _loaded:
                preload_certificates()
                self._connect(endpoint)  # It opens no connection, and leaves its libraries imported.
                _loaded.add(endpoint)

    def _endpoint(self) -> Endpoint:
        key = os.environ.get(f"{self.prefix}_API_KEY", "").strip()
        base_url = os.environ.get(f"{self.prefix}_BASE_URL", "").strip() or None
        if not (key.isascii() and key.isprintable()):
            raise ProjectError(f"{self.prefix}_API_KEY holds a character that no key has. Copy it again.")
        if base_url and not _is_web_address(base_url):
            raise ProjectError(f"{self.prefix}_BASE_URL is not an address. Write it as http://host:port/path.")
        return Endpoint(self.prefix, base_url, key)

    def _no_key(self) -> ModelError:
        return ModelError(f"{self.name} needs a key. Set {self.prefix}_API_KEY, or use `local:`, which needs none.")

    def input_bound(self, messages: Sequence[Message]) -> int:
        # A token is never less than a byte.
        text = sum(len(message.text.encode(errors="replace")) + MESSAGE_OVERHEAD for message in messages)
        return text + sum(attachment_bound(a, self._image_tokens()) for m in messages for a in m.attachments)

    async def complete(
        self,
        messages: Sequence[Message],
        *,
        max_output: int | None,
        repair: bool,
        on_text: Callable[[str], None] | None,
    ) -> Completion:
        endpoint = await self._ready()
        import httpx2

        caps = [cap for cap in (max_output, self._settings.max_output) if cap is not None]
        body = {**self._settings.options, **self._body(messages, min(caps, default=None), on_text is not None)}
        content = json.dumps(body, ensure_ascii=False).encode(errors="replace")
        try:
            async with client_for(endpoint, self._connect) as client, client.post(content) as response:
                if response.is_success:
                    return await self.draft(on_text).read(response)
                await response.aread()
            raise self._refusal(endpoint, body, response)
        except httpx2.RequestError as error:
            raise lost(self.name, endpoint, error) from None
        except Reported as error:
            raise refusal(self.name, endpoint, error.status, {}, str(error), began=True) from None
        except Unusable as error:
            message = f"{self.name} {endpoint.quote(str(error))}"
            raise ProviderFault(
                message, transient=error.transient, billed=error.tokens or "unknown", blames_prompt=not error.transient
            ) from None

    def _refusal(self, endpoint: Endpoint, body: dict[str, Json], response: "Response") -> ProviderFault:
        return refusal(self.name, endpoint, response.status_code, response.headers, response.text)


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return url.isprintable() and parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
