"""The provider `openai:`, which speaks Chat Completions or Responses to OpenAI or to any compatible server.

A call is one POST, sent with the HTTP library of OpenAI's SDK. Importing the SDK itself would be most of a cold start.
"""

import re
from collections.abc import Sequence
from decimal import Decimal

from axon.models import openai_models
from axon.models.clients import HttpClient, plain_client
from axon.models.counting import count_at_server
from axon.models.endpoint import Endpoint
from axon.models.hosted import HostedCall, HostedModel, HostedRequest
from axon.models.model import MESSAGE_OVERHEAD, Message
from axon.models.openai_chat import ChatCompletionsReader, chat_message
from axon.models.openai_responses import ResponsesReader, input_item, responses_options
from axon.models.price_list import listed_tier_factor
from axon.models.settings import ModelSpec
from axon.values import Json

_DEFAULT_BASE_URL = "https://api.openai.com/v1"
_OWN_HOST = re.compile(r"([\w-]+\.)*api\.openai\.com")
_REGIONAL_HOST = re.compile(r"[a-z]{2}\.api\.openai\.com")
_AZURE_HOST = re.compile(r"([\w-]+\.)*openai\.azure\.com")
_DASHSCOPE_HOST = re.compile(r"dashscope[\w-]*\.aliyuncs\.com")
_THINKS_AT_DASHSCOPE = re.compile(r"qwen3\.[5-9]|qwen3-[\d.]+b(-a\d+b)?$")
"""The models that reason there unless `enable_thinking` is false."""
_REGIONAL_FACTOR = Decimal("1.1")
_ONLY_STREAMS = re.compile(
    r"only supports? stream|enable the stream param|non-streaming calls|stream\W* (must be|is required)"
    r"|must (have|set) \W?stream|streaming is required",
    re.I,
)


class OpenAIModel(HostedModel):
    """A model at OpenAI, or at any server that speaks one of its APIs."""

    default_base_url = _DEFAULT_BASE_URL

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.max_input = openai_models.input_limit(spec.model)
        self.reasons = self.reasons or openai_models.reasons_by_default(spec.model)
        self.cap_covers_reasoning = not self._reasons_outside_cap()
        self._api = spec.settings.api or "chat"
        if self._may_choose_api() and openai_models.needs_responses_api(spec.model):
            self._api = "responses"
        self._only_streams = False
        self._refused_parameters: set[str] = set()

    async def count_input(self, messages: Sequence[Message]) -> int | None:
        """The input tokens as OpenAI counts them, free of charge, or as a compatible server does."""
        if not self._is_at_own_host():
            return await count_at_server(self._endpoint, self._spec, messages)
        body: dict[str, Json] = {"model": self._spec.model, "input": [input_item(message) for message in messages]}
        count = await self._ask_for_count("/responses/input_tokens", body)
        if count is None:
            return None
        return count + MESSAGE_OVERHEAD * len(messages)  # Chat Completions may mark messages differently.

    def _is_at_own_host(self) -> bool:
        return _OWN_HOST.fullmatch(self._host) is not None

    def _is_official(self) -> bool:
        return self._is_at_own_host() or _AZURE_HOST.fullmatch(self._host) is not None

    def _may_choose_api(self) -> bool:
        return self._spec.settings.api is None and self._is_at_own_host()

    def _reasons_outside_cap(self) -> bool:
        """Whether the provider's cap counts only the visible reply, as those of xAI and DashScope do."""
        if _DASHSCOPE_HOST.fullmatch(self._host):
            by_default = _THINKS_AT_DASHSCOPE.match(self._spec.model) is not None
            return self.reasons or self._spec.settings.options.get("enable_thinking", by_default) is True
        return openai_models.is_reasoning_grok(self._spec.model)

    def _output_limit(self) -> int | None:
        return openai_models.output_limit(self._spec.model)

    def _image_tokens(self) -> int:
        return openai_models.image_tokens(self._spec.model)

    def _highest_factor(self) -> Decimal:
        """The region's factor. No tier adds to it, since a call under a budget names its tier."""
        if _REGIONAL_HOST.fullmatch(self._host) and openai_models.has_regional_rates(self._spec.model):
            return _REGIONAL_FACTOR
        return Decimal(1)

    def _rate_factor(self, tier: str) -> Decimal:
        region = self._highest_factor()
        if tier in ("", "default"):
            return region
        return region * listed_tier_factor(self._spec.provider, self._spec.model, self._endpoint.base_url, tier)

    def _new_client(self, endpoint: Endpoint) -> HttpClient:
        if not endpoint.key and self._is_official():
            raise self._missing_key()
        return plain_client(endpoint.base_url or _DEFAULT_BASE_URL, endpoint.request_headers())

    def _request(self, call: HostedCall) -> HostedRequest:
        body: dict[str, Json] = {"model": self._spec.model}
        if call.stream or self._only_streams:
            body["stream"] = True
        if call.max_output is not None:
            body[self._cap_parameter()] = call.max_output
            # A call that names no tier gets that of its project at OpenAI, which may cost twice as much.
            if openai_models.is_served_only_by_openai(self._spec.model) and self._accepts("service_tier"):
                body["service_tier"] = "default"
        options = self._spec.settings.options
        if self._api == "responses":
            body |= {"input": [input_item(message) for message in call.messages], "store": False}
            return HostedRequest("/responses", body | responses_options(options), ResponsesReader, call.max_output)
        body["messages"] = [chat_message(message) for message in call.messages]
        if "stream" in body and self._accepts("stream_options"):
            body["stream_options"] = {"include_usage": True}
        return HostedRequest("/chat/completions", {**body, **options}, ChatCompletionsReader, call.max_output)

    def _accepts(self, parameter: str) -> bool:
        return parameter not in self._refused_parameters

    def _cap_parameter(self) -> str:
        """The name under which this server takes the cap on output tokens."""
        if self._api == "responses":
            return "max_output_tokens"
        if not self._accepts("max_tokens") or self._is_official() or openai_models.refuses_max_tokens(self._spec.model):
            return "max_completion_tokens"
        # Ollama, DeepSeek and others ignore the new name in silence, which would pass a budget. A server that
        # wants the new name refuses the old one with an error, at no charge. So the old one is the safe guess.
        return "max_tokens"

    def _adapt_to_error(self, request: HostedRequest, status: int, error: str) -> None:
        if status in (400, 404) and "v1/responses" in error and self._may_choose_api():
            self._api = "responses"
        if status not in (400, 422):
            return
        if "max_tokens" in request.body and "max_completion_tokens" in error:
            self._refused_parameters.add("max_tokens")
        if "stream_options" in request.body and re.search(r"stream_options|include_usage", error):
            self._refused_parameters.add("stream_options")
        if "service_tier" in request.body and "service_tier" in error:
            self._refused_parameters.add("service_tier")
        if "stream" not in request.body and _ONLY_STREAMS.search(error):
            self._only_streams = True
