"""`openai:`: Chat Completions, at OpenAI or at any compatible server.

It is one POST, sent with the HTTP library of OpenAI's SDK. Importing the SDK itself would be most of a cold start.
"""

import os
import re
from base64 import b64encode
from collections.abc import Sequence
from typing import TYPE_CHECKING

from axon.errors import ProjectError
from axon.models.attachments import PDF
from axon.models.clients import Client, certificates, limits
from axon.models.draft import ChatDraft
from axon.models.faults import Endpoint
from axon.models.hosted import HostedModel
from axon.models.model import Attachment, Message, ProviderFault
from axon.values import Json

if TYPE_CHECKING:
    from httpx2 import Response

_OPENAI = "https://api.openai.com/v1"
_OWN_HOST = re.compile(r"https://([\w-]+\.)*(api\.openai\.com|openai\.azure\.com)(/|$)")
_HEADER = re.compile(r"([\w.-]+)\s*:([\t -~]*)", re.ASCII)
_HEADER_VARIABLES = {
    "OPENAI_ORG_ID": "OpenAI-Organization:",
    "OPENAI_PROJECT_ID": "OpenAI-Project:",
    "OPENAI_CUSTOM_HEADERS": "",
}
_REASONING_MODEL = re.compile(r"o\d|gpt-[5-9]")
_OUTPUT_LIMITS = {r"gpt-4\.1": 32_768, r"gpt-4o-2024-05-13|gpt-4(-|$)|gpt-3\.5": 4_096, r"(chat)?gpt-4o": 16_384}
_IMAGE_TOKENS = {
    r"(openai/|ft:)?gpt-4o-mini": 48_169,  # 2,833 and eight tiles of 5,667.
    r"gpt-|o\d": 8_000,
    r"": 16_500,  # The largest that we know of among open models: Qwen's 16,384 patches.
}


class OpenAIModel(HostedModel):
    prefix = "OPENAI"
    draft = ChatDraft
    _wants_new_cap = False

    @staticmethod
    def _output_limit(model: str) -> int | None:
        return next((limit for pattern, limit in _OUTPUT_LIMITS.items() if re.match(pattern, model)), None)

    def _image_tokens(self) -> int:
        return next(tokens for pattern, tokens in _IMAGE_TOKENS.items() if re.match(pattern, self._model))

    def _connect(self, endpoint: Endpoint) -> Client:
        if not endpoint.key and _OWN_HOST.match(endpoint.base_url or _OPENAI):
            raise self._no_key()
        import httpx2

        base = httpx2.URL(endpoint.base_url or _OPENAI)
        url = base.copy_with(path=f"{base.path.rstrip('/')}/chat/completions")
        http = httpx2.AsyncClient(
            headers=_headers(endpoint.key),
            verify=certificates(),
            timeout=httpx2.Timeout(600, connect=5),
            limits=limits(),
            follow_redirects=True,
        )
        return Client(lambda body: http.stream("POST", url, content=body), http.aclose)

    def _body(self, messages: Sequence[Message], max_output: int | None, stream: bool) -> dict[str, Json]:
        body: dict[str, Json] = {"model": self._model, "messages": [_message(message) for message in messages]}
        if max_output is not None:
            body[self._cap_name()] = max_output
        if stream:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        return body

    def _cap_name(self) -> str:
        # Ollama, DeepSeek and others ignore the new name in silence, which would pass a budget. A server that
        # wants the new name refuses the old one aloud, at no charge. So the old one is the safe guess.
        base_url = self._prepared and self._prepared.base_url
        new = self._wants_new_cap or _OWN_HOST.match(base_url or _OPENAI) or _REASONING_MODEL.match(self._model)
        return "max_completion_tokens" if new else "max_tokens"

    def _refusal(self, endpoint: Endpoint, body: dict[str, Json], response: "Response") -> ProviderFault:
        if response.status_code == 400 and "max_tokens" in body and "max_completion_tokens" in response.text:
            self._wants_new_cap = True
            message = f"{self.name} calls its output cap max_completion_tokens."
            return ProviderFault(message, transient=True, billed="nothing", retry_after=0)
        return super()._refusal(endpoint, body, response)


def _headers(key: str) -> dict[str, str]:
    """Follows the variables that OpenAI's SDK does, since they decide who is billed and what a gateway lets in."""
    headers = {"content-type": "application/json", "accept": "application/json"}
    if key:
        headers["authorization"] = f"Bearer {key}"
    for variable, opening in _HEADER_VARIABLES.items():
        for line in filter(str.strip, os.environ.get(variable, "").splitlines()):
            if not (header := _HEADER.fullmatch(opening + line.strip())):
                raise ProjectError(f"{variable} does not make an HTTP header, which is `Name: value` in ASCII.")
            headers[header[1].lower()] = header[2].strip()
    return headers


def _message(message: Message) -> Json:
    if not message.attachments:
        return {"role": message.role, "content": message.text}
    parts = [_part(attachment) for attachment in message.attachments]
    return {"role": message.role, "content": [*parts, {"type": "text", "text": message.text}]}


def _part(attachment: Attachment) -> Json:
    url = f"data:{attachment.media_type};base64,{b64encode(attachment.data).decode()}"
    if attachment.media_type == PDF:
        return {"type": "file", "file": {"filename": attachment.name, "file_data": url}}
    # Left to itself, a recent model may read an image at its full size, and then no bound holds.
    return {"type": "image_url", "image_url": {"url": url, "detail": "high"}}
