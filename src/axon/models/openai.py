"""`openai:`: Chat Completions, at OpenAI or at any compatible server."""

import re
from base64 import b64encode
from collections.abc import Sequence
from typing import TYPE_CHECKING

from axon.models.attachments import PDF
from axon.models.clients import Client, certificates
from axon.models.draft import ChatDraft
from axon.models.faults import Endpoint
from axon.models.hosted import HostedModel
from axon.models.model import Attachment, Message, ProviderFault
from axon.values import Json

if TYPE_CHECKING:
    from httpx2 import Response

_OPENAI = "https://api.openai.com/v1"
_OWN_HOST = re.compile(r"https://([\w-]+\.)*(api\.openai\.com|openai\.azure\.com)(/|$)")
_REASONING_MODEL = re.compile(r"o\d|gpt-[5-9]")
_OUTPUT_LIMITS = {r"gpt-4\.1": 32_768, r"gpt-4o-2024-05-13|gpt-4(-|$)|gpt-3\.5": 4_096, r"(chat)?gpt-4o": 16_384}
_IMAGE_TOKENS = {
    r"(openai/|ft:)?gpt-4o-mini": 48_169,  # 2,833 and eight tiles of 5,667.
    r"gpt-|o\d": 8_000,
    r"": 16_500,  # The largest that we know of among open models: Qwen's 16,384 patches.
}


class OpenAIModel(HostedModel):
    prefix = "OPENAI"
    path = "/chat/completions"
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
        import openai

        return openai.AsyncOpenAI(
            api_key=endpoint.key or "none",  # The SDK insists on one, though a local server does not.
            base_url=endpoint.base_url or _OPENAI,
            max_retries=0,
            http_client=openai.DefaultAsyncHttpxClient(verify=certificates()),
        )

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

    def _refusal(self, endpoint: Endpoint, response: "Response") -> ProviderFault:
        sent_old_cap = b'"max_tokens": ' in response.request.content
        if response.status_code == 400 and sent_old_cap and "max_completion_tokens" in response.text:
            self._wants_new_cap = True
            message = f"{self.name} calls its output cap max_completion_tokens."
            return ProviderFault(message, transient=True, billed="nothing", retry_after=0)
        return super()._refusal(endpoint, response)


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
