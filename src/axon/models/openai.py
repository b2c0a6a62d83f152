"""The provider `openai:`, which speaks Chat Completions to OpenAI or to any compatible server.

A call is one POST, sent with the HTTP library of OpenAI's SDK. Importing the SDK itself would be most of a cold start.
"""

import os
import re
from base64 import b64encode
from typing import TYPE_CHECKING

from axon.errors import ConfigError
from axon.models.attachments import PDF
from axon.models.clients import HttpClient, certificates, connection_limits
from axon.models.endpoint import Endpoint
from axon.models.hosted import HostedCall, HostedModel
from axon.models.model import Attachment, Message, ProviderFault
from axon.models.prices import Tokens
from axon.models.replies import ReplyReader, as_count, as_object, as_text
from axon.models.settings import ModelSpec
from axon.values import Json

if TYPE_CHECKING:
    from httpx2 import Response

_DEFAULT_BASE_URL = "https://api.openai.com/v1"
_OFFICIAL_HOST = re.compile(r"https://([\w-]+\.)*(api\.openai\.com|openai\.azure\.com)(/|$)")
_HEADER = re.compile(r"(?P<name>[\w.-]+)\s*:(?P<value>[\t -~]*)", re.ASCII)
_HEADER_VARIABLES = {
    "OPENAI_ORG_ID": "OpenAI-Organization:",
    "OPENAI_PROJECT_ID": "OpenAI-Project:",
    "OPENAI_CUSTOM_HEADERS": "",
}
"""For each variable, what goes before each of its lines to make a header."""
_REASONING_MODEL = re.compile(r"o\d|gpt-[5-9]")
_OUTPUT_LIMITS = {
    r"gpt-4\.1": 32_768,
    r"gpt-4o-2024-05-13|gpt-4(-|$)|gpt-3\.5": 4_096,
    r"(chat)?gpt-4o": 16_384,
}
_IMAGE_TOKENS = {
    r"(openai/|ft:)?gpt-4o-mini": 48_169,  # 2,833 and eight tiles of 5,667.
    r"gpt-|o\d": 8_000,
}
_DEFAULT_IMAGE_TOKENS = 16_500
"""The largest that we know of among open models: Qwen's 16,384 patches."""


class ChatCompletionsReader(ReplyReader):
    """Reads a reply in the format of Chat Completions, or the plain completion that llama.cpp gives for tokens."""

    def _read_document(self, document: dict[str, Json]) -> None:
        self._usage = as_object(document.get("usage")) or self._usage
        choices = document.get("choices")
        if not (isinstance(choices, list) and choices):
            return
        choice = as_object(choices[0])
        message = as_object(choice.get("delta") or choice.get("message"))
        self._add_text(message.get("content") or choice.get("text"))
        self._refusal += as_text(message.get("refusal"))
        self._stop_reason = as_text(choice.get("finish_reason")) or self._stop_reason

    def _tokens(self) -> Tokens | None:
        input_tokens = as_count(self._usage.get("prompt_tokens"))
        output_tokens = as_count(self._usage.get("completion_tokens"))
        if not input_tokens or output_tokens is None:  # Servers that do not count send zeros.
            return None
        total = as_count(self._usage.get("total_tokens")) or 0
        # Some servers bill reasoning and show it in the total alone.
        output_tokens = max(output_tokens, total - input_tokens)
        details = as_object(self._usage.get("prompt_tokens_details"))
        cache_read = min(as_count(details.get("cached_tokens")) or 0, input_tokens)
        cache_write = min(as_count(details.get("cache_write_tokens")) or 0, input_tokens - cache_read)
        return Tokens(input_tokens, output_tokens, cache_read, cache_write)


class OpenAIModel(HostedModel):
    """A model at OpenAI, or at any server that speaks Chat Completions."""

    reader = ChatCompletionsReader

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self._server_refused_max_tokens = False

    def _output_limit(self) -> int | None:
        for pattern, limit in _OUTPUT_LIMITS.items():
            if re.match(pattern, self._spec.model):
                return limit
        return None

    def _image_tokens(self) -> int:
        for pattern, tokens in _IMAGE_TOKENS.items():
            if re.match(pattern, self._spec.model):
                return tokens
        return _DEFAULT_IMAGE_TOKENS

    def _new_client(self, endpoint: Endpoint) -> HttpClient:
        if not endpoint.key and _is_official(endpoint):
            raise self._missing_key()
        import httpx2

        base = httpx2.URL(endpoint.base_url or _DEFAULT_BASE_URL)
        url = base.copy_with(path=f"{base.path.rstrip('/')}/chat/completions")
        http = httpx2.AsyncClient(
            headers=_headers(endpoint.key),
            verify=certificates(),
            timeout=httpx2.Timeout(600, connect=5),
            limits=connection_limits(),
            follow_redirects=True,
        )
        return HttpClient(post=lambda body: http.stream("POST", url, content=body), close=http.aclose)

    def _request_body(self, call: HostedCall) -> dict[str, Json]:
        body: dict[str, Json] = {
            "model": self._spec.model,
            "messages": [_message(message) for message in call.messages],
        }
        if call.max_output is not None:
            body[self._cap_parameter(call.endpoint)] = call.max_output
        if call.stream:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        return body

    def _cap_parameter(self, endpoint: Endpoint) -> str:
        """The name under which this server takes the cap on output tokens."""
        if self._server_refused_max_tokens or _is_official(endpoint) or _REASONING_MODEL.match(self._spec.model):
            return "max_completion_tokens"
        # Ollama, DeepSeek and others ignore the new name in silence, which would pass a budget. A server that
        # wants the new name refuses the old one with an error, at no charge. So the old one is the safe guess.
        return "max_tokens"

    def _adapt_to_error(self, request_body: dict[str, Json], response: "Response") -> ProviderFault | None:
        if response.status_code == 400 and "max_tokens" in request_body and "max_completion_tokens" in response.text:
            self._server_refused_max_tokens = True
            message = f"{self.name} calls its output cap max_completion_tokens."
            return ProviderFault(message, transient=True, billed="nothing", retry_after=0)
        return None


def _is_official(endpoint: Endpoint) -> bool:
    return _OFFICIAL_HOST.match(endpoint.base_url or _DEFAULT_BASE_URL) is not None


def _headers(key: str) -> dict[str, str]:
    """The headers that OpenAI's SDK would send. Its variables decide who is billed and what a gateway lets in."""
    headers = {"content-type": "application/json", "accept": "application/json"}
    if key:
        headers["authorization"] = f"Bearer {key}"
    for variable, opening in _HEADER_VARIABLES.items():
        for line in filter(str.strip, os.environ.get(variable, "").splitlines()):
            header = _HEADER.fullmatch(opening + line.strip())
            if not header:
                raise ConfigError(f"{variable} does not make an HTTP header, which is `Name: value` in ASCII.")
            headers[header["name"].lower()] = header["value"].strip()
    return headers


def _message(message: Message) -> Json:
    if not message.attachments:
        return {"role": message.role, "content": message.text}
    parts = [_attachment_part(attachment) for attachment in message.attachments]
    return {"role": message.role, "content": [*parts, {"type": "text", "text": message.text}]}


def _attachment_part(attachment: Attachment) -> Json:
    url = f"data:{attachment.media_type};base64,{b64encode(attachment.data).decode()}"
    if attachment.media_type == PDF:
        return {"type": "file", "file": {"filename": attachment.name, "file_data": url}}
    # Left to itself, a recent model may read an image at its full size, and then no bound holds.
    return {"type": "image_url", "image_url": {"url": url, "detail": "high"}}
