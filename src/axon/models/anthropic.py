"""The provider `anthropic:`, which speaks the Messages API."""

import math
import os
import re
from base64 import b64encode
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from decimal import Decimal

from axon.errors import ModelError
from axon.models import claude
from axon.models.attachments import PDF
from axon.models.clients import HttpClient, certificates, connection_limits, plain_client
from axon.models.counting import count_at_server
from axon.models.endpoint import Endpoint
from axon.models.hosted import HostedCall, HostedModel, HostedRequest
from axon.models.model import MESSAGE_OVERHEAD, Attachment, Message
from axon.models.openai_usage import stated_cost
from axon.models.prices import Price, Rates, Tokens
from axon.models.replies import ReplyReader, as_count, as_object, as_objects, as_text
from axon.models.settings import ModelSpec
from axon.values import Json

_DEFAULT_BASE_URL = "https://api.anthropic.com"
_OWN_HOST = re.compile(r"api\.anthropic\.com")
_API_VERSION = "2026-10-21"
_REASONS_BY_DEFAULT = re.compile(r"claude-[a-z]+-[5-9]")
_HAS_REGIONAL_RATES = re.compile(r"claude-[a-z]+-(4-[6-9]|[5-9])")
_US_ONLY_FACTOR = Decimal("1.1")
"""The price of inference in the US alone, which a workspace can make its default."""
_COUNT_MARGIN = 1.05
"""Anthropic calls its count an estimate that may be off by a small amount."""
_OUTPUT_LIMITS = {
    r"claude-3-(haiku|sonnet|opus)": 4_096,
    r"claude-3-5": 8_192,
    r"claude-(4-opus|opus-4-([01]\b|20))": 32_000,
    r"claude-": 64_000,  # Every later model allows at least this.
}
_DEFAULT_CAP = 8_192
"""The API wants a cap with every call. This is the one for a model whose limit is not known, under no budget."""


class MessagesReader(ReplyReader):
    """Reads a reply in the format of the Messages API."""

    def _read_document(self, document: dict[str, Json]) -> None:
        match document.get("type"):
            case "message_start":
                usage = as_object(document.get("message")).get("usage")
                # The output is counted at the end; what stands here is not the bill.
                self._usage = {**as_object(usage), "output_tokens": None}
            case "content_block_start":
                self._read_blocks([document.get("content_block")])
            case "content_block_delta":
                self._add_text(as_object(document.get("delta")).get("text"))
            case "message_delta":
                self._read_ending(as_object(document.get("delta")).get("stop_reason"), document.get("usage"))
            case "message" | None:
                self._read_blocks(document.get("content"))
                self._read_ending(document.get("stop_reason"), document.get("usage"))

    def _read_blocks(self, blocks: Json) -> None:
        self._began = True
        self._called_tool |= any(block.get("type") == "tool_use" for block in as_objects(blocks))
        self._add_text(blocks)

    def _read_ending(self, stop_reason: Json, usage: Json) -> None:
        self._stop_reason = as_text(stop_reason) or self._stop_reason
        self._usage |= {name: count for name, count in as_object(usage).items() if count is not None}
        self._tier = as_text(self._usage.get("inference_geo"))

    def _tokens(self) -> Tokens | None:
        uncached = as_count(self._usage.get("input_tokens")) or 0
        cache_read = as_count(self._usage.get("cache_read_input_tokens")) or 0
        cache_write = as_count(self._usage.get("cache_creation_input_tokens")) or 0
        input_tokens = uncached + cache_read + cache_write
        output_tokens = as_count(self._usage.get("output_tokens"))
        if not input_tokens or output_tokens is None:
            return None
        for_an_hour = as_count(as_object(self._usage.get("cache_creation")).get("ephemeral_1h_input_tokens")) or 0
        return Tokens(
            input=input_tokens,
            output=output_tokens,
            cache_read=cache_read,
            cache_write=cache_write,
            long_cache_write=min(for_an_hour, cache_write),
            dollars=stated_cost(self._usage),
        )


class AnthropicModel(HostedModel):
    """A model at Anthropic, or at a server that speaks its API."""

    default_base_url = _DEFAULT_BASE_URL

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.reasons = self.reasons or _REASONS_BY_DEFAULT.search(spec.model) is not None

    async def count_input(self, messages: Sequence[Message]) -> int | None:
        """The input tokens as Anthropic estimates them, free of charge, or as a compatible server does."""
        if not self._is_at_own_host():
            return await count_at_server(self._endpoint, self._spec, messages)
        sent = self._request(HostedCall(messages, max_output=None, stream=False)).body
        body = {name: value for name, value in sent.items() if name in ("model", "system", "messages", "thinking")}
        count = await self._ask_for_count("/v1/messages/count_tokens", body)
        if count is None:
            return None
        return math.ceil(count * _COUNT_MARGIN) + MESSAGE_OVERHEAD

    def price(self, own: Rates | None) -> Price | None:
        """The price, with a rate for cache writes."""
        return super().price(claude.with_cache_writes(own))

    def _is_at_own_host(self) -> bool:
        return _OWN_HOST.fullmatch(self._host) is not None

    def _highest_factor(self) -> Decimal:
        if _HAS_REGIONAL_RATES.search(self._spec.model):
            return _US_ONLY_FACTOR
        return Decimal(1)

    def _rate_factor(self, tier: str) -> Decimal:
        if tier == "us":
            return self._highest_factor()
        return Decimal(1)

    def _output_limit(self) -> int | None:
        for pattern, limit in _OUTPUT_LIMITS.items():
            if re.search(pattern, self._spec.model):
                return limit
        return None

    def _image_tokens(self) -> int:
        return claude.IMAGE_TOKENS

    def _new_client(self, endpoint: Endpoint) -> HttpClient:
        if endpoint.key or endpoint.key_variable is None:
            headers = {"anthropic-version": _API_VERSION, **endpoint.request_headers()}
            return plain_client(endpoint.base_url or _DEFAULT_BASE_URL, headers)
        return self._signed_in_client(endpoint)

    def _signed_in_client(self, endpoint: Endpoint) -> HttpClient:
        """A client of Anthropic's SDK, which signs in with a saved profile or a workload's identity."""
        import anthropic
        from httpx2 import RequestError, Response

        http = anthropic.DefaultAsyncHttpxClient(verify=certificates(), limits=connection_limits())
        base_url = endpoint.base_url
        if base_url is None and "ANTHROPIC_BASE_URL" in os.environ:
            base_url = _DEFAULT_BASE_URL  # The SDK would take the variable as it is now, even if it is empty.
        try:
            client = anthropic.AsyncAnthropic(
                profile=endpoint.profile,
                base_url=base_url,
                default_headers=dict(endpoint.headers),
                max_retries=0,
                http_client=http,
            )
        except anthropic.AnthropicError as error:
            raise self._cannot_sign_in(endpoint, error) from None
        if not client.credentials:  # A key that the SDK found was set after the project was opened.
            raise self._missing_key()

        @asynccontextmanager
        async def post(path: str, body: bytes) -> AsyncIterator[Response]:
            try:
                # Plain JSON skips the import of the SDK's resources and the building of its types.
                response = await client.post(path, cast_to=Response, content=body, stream=True)
                async with aclosing(response):
                    yield response
            except anthropic.APIStatusError as error:
                yield error.response
            except anthropic.APIConnectionError as error:
                cause = error.__cause__
                if isinstance(cause, RequestError):
                    raise cause from None
                raise RequestError(str(cause or error)) from None
            except anthropic.AnthropicError as error:  # A profile's token is fetched at the first call.
                raise self._cannot_sign_in(endpoint, error) from None

        return HttpClient(post, client.close)

    def _cannot_sign_in(self, endpoint: Endpoint, error: Exception) -> ModelError:
        return ModelError(f"{self.name} cannot sign in: {endpoint.quote(str(error))}")

    def _request(self, call: HostedCall) -> HostedRequest:
        system = [block for message in call.messages if message.role == "system" for block in _blocks(message)]
        turns = [(message.role, _blocks(message)) for message in call.messages if message.role != "system"]
        cap = call.max_output or self.max_output or self.thinking_budget + _DEFAULT_CAP
        body: dict[str, Json] = {**self._spec.settings.options, "model": self._spec.model, "max_tokens": cap}
        if system:
            _mark_for_caching(system)  # Runs share their system prompt.
            body["system"] = list(system)
        # Each call of a run begins with all of the call before.
        # A first question gets no mark: writing costs extra, and most are never sent again.
        if len(turns) > 1:
            _, last_blocks = turns[-1]
            _mark_for_caching(last_blocks)
        body["messages"] = [{"role": role, "content": list(blocks)} for role, blocks in turns]
        body["stream"] = True  # Asked for or not: a long reply outlasts a connection that carries nothing.
        return HostedRequest("/v1/messages", body, MessagesReader, cap)


def _mark_for_caching(blocks: list[dict[str, Json]]) -> None:
    """Asks Anthropic to cache the prompt up to the end of these blocks."""
    blocks[-1]["cache_control"] = {"type": "ephemeral"}


def _blocks(message: Message) -> list[dict[str, Json]]:
    text = message.text
    if not text.strip():
        text = "(empty)"  # The API refuses a blank block, and a reply that was cut off while reasoning is one.
    return [*map(_attachment_block, message.attachments), {"type": "text", "text": text}]


def _attachment_block(attachment: Attachment) -> dict[str, Json]:
    source: Json = {"type": "base64", "media_type": attachment.media_type, "data": b64encode(attachment.data).decode()}
    if attachment.media_type == PDF:
        return {"type": "document", "source": source}
    return {"type": "image", "source": source}
