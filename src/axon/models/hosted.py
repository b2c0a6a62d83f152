"""The base of every model behind an HTTP API."""

import asyncio
import json
import threading
from abc import abstractmethod
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import TYPE_CHECKING, ClassVar
from urllib.parse import urlsplit

from axon.cache import LruCache
from axon.errors import ModelError
from axon.models.clients import HttpClient, borrow_client, preload_certificates
from axon.models.endpoint import KEYS_ARE_READ_ONCE, Endpoint
from axon.models.faults import Faults, is_refused_tool_call
from axon.models.model import Completion, Message, Model, lowest_cap
from axon.models.price_list import listed_price, listing
from axon.models.prices import Price, Rates
from axon.models.reasoning import asks_for_reasoning, thinking_budget
from axon.models.replies import ErrorInReply, ReplyReader, UnusableReply, as_count, as_object
from axon.models.settings import ModelSpec
from axon.models.truncation import OLLAMA_FINGERPRINT, ask_ollama_context, check_prompt_fits, check_prompt_was_read
from axon.values import Json

if TYPE_CHECKING:
    from httpx2 import Response

_COUNT_TIMEOUT = 10
_REFUSED_TOOL_CALL = Completion("", cut_off=False, tokens=None, called_tool=True)
"""The reply of a model whose tool call the provider turned into an error. The model ran, so it may be billed."""

_warmed_up: LruCache[Endpoint, bool] = LruCache(256)
_warm_up_lock = threading.Lock()


@dataclass(frozen=True)
class HostedCall:
    """One call, before it is written in the format of an API."""

    messages: Sequence[Message]
    max_output: int | None
    """The lower of the budget's cap and the project's. None if neither sets one."""
    stream: bool


@dataclass(frozen=True)
class HostedRequest:
    """One call in the format of an API."""

    path: str
    body: dict[str, Json]
    reader: type[ReplyReader]
    cap: int | None
    """The cap on output that the body holds."""


class _ErrorStatus(Exception):
    """A response whose status is an error."""

    def __init__(self, status: int, headers: Mapping[str, str], body: str) -> None:
        super().__init__(status)
        self.status = status
        self.headers = headers
        self.body = body


class HostedModel(Model):
    """A `Model` behind an HTTP API. A subclass sets `default_base_url` and writes the abstract methods."""

    default_base_url: ClassVar[str]

    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec
        self._endpoint = Endpoint.of(spec)
        self._host = urlsplit(self._endpoint.base_url or self.default_base_url).hostname or ""
        self._faults = Faults(spec.name, self._endpoint)
        self._prepared = False
        self.name = spec.name
        self.window = spec.settings.window
        self.takes_images = spec.settings.images
        self.max_output = spec.settings.max_output or self._output_limit()
        self.thinking_budget = thinking_budget(spec.settings.options)
        self.reasons = asks_for_reasoning(spec.settings.options)

    @abstractmethod
    def _is_at_own_host(self) -> bool:
        """Whether its calls go to the provider itself."""

    @abstractmethod
    def _highest_factor(self) -> Decimal:
        """The highest multiple of the standard rates that a call under a budget may pay."""

    @abstractmethod
    def _rate_factor(self, tier: str) -> Decimal:
        """The multiple of the standard rates for a call whose reply names this service tier or region."""

    @abstractmethod
    def _output_limit(self) -> int | None:
        """The most tokens that the provider allows in one reply of this model, where that is known."""

    @abstractmethod
    def _image_tokens(self) -> int:
        """The most input tokens that one image can take."""

    @abstractmethod
    def _new_client(self, endpoint: Endpoint) -> HttpClient:
        """A client that never retries and has no connection yet. Raises `_missing_key()` if it lacks a key."""

    @abstractmethod
    def _request(self, call: HostedCall) -> HostedRequest:
        """What to send for a call, with the project's options."""

    async def prepare(self) -> None:
        """Imports the client's libraries, checks for a key, and looks up the window."""
        if self._prepared:
            return
        if not _warmed_up.get(self._endpoint):
            await asyncio.to_thread(self._warm_up, self._endpoint)
        # On another server, a model's name says nothing about the window that it was started with.
        if self.window is None and self._is_at_own_host():
            entry = await asyncio.to_thread(listing, self._spec.provider, self._spec.model, None)
            if entry:
                self.window = entry.context_window
        self._prepared = True

    def price(self, own: Rates | None) -> Price | None:
        """The project's own rates, or else the listed price at this model's endpoint."""
        price = super().price(own) or listed_price(self._spec.provider, self._spec.model, self._endpoint.base_url)
        if price is None:
            return None
        return replace(price, highest_factor=self._highest_factor())

    async def complete(
        self,
        messages: Sequence[Message],
        *,
        max_output: int | None,
        repair: bool,
        on_text: Callable[[str], None] | None,
    ) -> Completion:
        """Makes one call that can be billed, and gives its reply or raises a `ProviderFault`.

        A request that the server refuses for its form is free, so it is sent again at once in a form that may suit.
        """
        await self.prepare()
        check_prompt_fits(self.name, messages, self._spec.settings.window)
        cap = lowest_cap(max_output, self._spec.settings.max_output)
        call = HostedCall(messages, max_output=cap, stream=on_text is not None)
        request = self._request(call)
        while True:
            try:
                return await self._send(request, messages, on_text)
            except _ErrorStatus as error:
                if is_refused_tool_call(error.body):
                    return _REFUSED_TOOL_CALL
                if fault := self._faults.cap_too_high(error.status, error.body, request.cap):
                    raise fault from None
                self._adapt_to_error(request, error.status, error.body)
                refused, request = request, self._request(call)
                if request == refused or not 400 <= error.status < 500:
                    raise self._faults.error_response(error.status, error.headers, error.body) from None

    async def _send(
        self, request: HostedRequest, messages: Sequence[Message], on_text: Callable[[str], None] | None
    ) -> Completion:
        """Makes one HTTP call. Raises `_ErrorStatus` for an error status, and `ProviderFault` for any other failure."""
        import httpx2

        reader = request.reader(on_text, cap=request.cap, rate_factor=self._rate_factor)
        try:
            async with self._post(request.path, request.body) as response:
                if response.is_success:
                    reply = await reader.read(response)
                    await self._check_for_truncation(messages, reply, reader.fingerprint)
                    return reply
                await response.aread()
        except httpx2.RequestError as error:
            raise self._faults.failed_connection(error) from None
        except ErrorInReply as error:
            if is_refused_tool_call(error.body):
                return _REFUSED_TOOL_CALL
            raise self._faults.error_in_reply(error) from None
        except UnusableReply as error:
            raise self._faults.unusable_reply(error) from None
        raise _ErrorStatus(response.status_code, response.headers, response.text)

    async def _check_for_truncation(self, messages: Sequence[Message], reply: Completion, fingerprint: str) -> None:
        """Raises a `ProviderFault` if a compatible server read only part of the prompt. Learns Ollama's window."""
        if self._is_at_own_host() or reply.tokens is None:
            return
        context = None
        if fingerprint == OLLAMA_FINGERPRINT:
            # Asked after every reply: Ollama knows it only while the model is loaded, and a restart may change it.
            context = await ask_ollama_context(self._endpoint, self._spec.model)
        if context:
            self.window = lowest_cap(context, self._spec.settings.window)
        check_prompt_was_read(self.name, messages, reply.tokens, ollama_context=context)

    @asynccontextmanager
    async def _post(self, path: str, body: dict[str, Json]) -> AsyncIterator["Response"]:
        content = json.dumps(body, ensure_ascii=False).encode(errors="replace")
        async with borrow_client(self._endpoint, self._new_client) as client, client.post(path, content) as response:
            yield response

    async def _ask_for_count(self, path: str, body: dict[str, Json]) -> int | None:
        """The `input_tokens` that a counting endpoint answers, or None after any failure."""
        import httpx2

        try:
            await self.prepare()
            async with asyncio.timeout(_COUNT_TIMEOUT), self._post(path, body) as response:
                document = json.loads(await response.aread())
        except (httpx2.RequestError, ModelError, TimeoutError, ValueError):
            return None
        if not response.is_success:
            return None
        return as_count(as_object(document).get("input_tokens")) or None

    def _adapt_to_error(self, request: HostedRequest, status: int, error: str) -> None:
        """Lets a subclass learn from an error how to write its requests. It must never undo what it has learned."""

    def _missing_key(self) -> ModelError:
        variable = self._endpoint.key_variable
        if variable is None:
            return ModelError(f"{self.name} needs a key. Set its `api_key_env` to the variable that holds one.")
        return ModelError(
            f"{self.name} needs a key. Set {variable}, or use `local:`, which needs none. {KEYS_ARE_READ_ONCE}"
        )

    def _warm_up(self, endpoint: Endpoint) -> None:
        """Makes a client and drops it. That opens no connection, and leaves its libraries imported."""
        with _warm_up_lock:
            if not _warmed_up.get(endpoint):
                preload_certificates()
                self._new_client(endpoint)
                _warmed_up.put(endpoint, True)
