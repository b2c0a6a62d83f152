"""`anthropic:`: the Messages API."""

import os
import re
from base64 import b64encode
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager

from axon.errors import ModelError
from axon.models.attachments import PDF
from axon.models.clients import Client, certificates, limits
from axon.models.draft import MessagesDraft
from axon.models.faults import Endpoint
from axon.models.hosted import HostedModel
from axon.models.model import Attachment, Message
from axon.values import Json

_ANTHROPIC = "https://api.anthropic.com"
_OUTPUT_LIMITS = {
    r"claude-3-(haiku|sonnet|opus)": 4_096,
    r"claude-3-5": 8_192,
    r"claude-(4-opus|opus-4-([01]\b|20))": 32_000,
    r"claude-": 64_000,  # Every later model allows at least this.
    r"": 8_192,
}
_IMAGE_TOKENS = 5_000
"""Anthropic scales an image down until it takes at most 4,784."""


class AnthropicModel(HostedModel):
    prefix = "ANTHROPIC"
    draft = MessagesDraft

    @staticmethod
    def _output_limit(model: str) -> int:
        return next(limit for pattern, limit in _OUTPUT_LIMITS.items() if re.search(pattern, model))

    def _image_tokens(self) -> int:
        return _IMAGE_TOKENS

    def _connect(self, endpoint: Endpoint) -> Client:
        import anthropic
        from httpx2 import RequestError, Response

        http = anthropic.DefaultAsyncHttpxClient(verify=certificates(), limits=limits())
        # The SDK would take a variable that is set and empty for an address.
        base_url = endpoint.base_url or (_ANTHROPIC if "ANTHROPIC_BASE_URL" in os.environ else None)
        try:
            # With no key of ours, the SDK looks for a token or a profile.
            client = anthropic.AsyncAnthropic(
                api_key=endpoint.key or None, base_url=base_url, max_retries=0, http_client=http
            )
        except anthropic.AnthropicError as error:
            raise ModelError(f"{self.name} cannot sign in: {endpoint.quote(str(error))}") from None
        if not (client.api_key or client.auth_token or client.credentials):
            raise self._no_key()

        @asynccontextmanager
        async def post(body: bytes) -> AsyncIterator[Response]:
            try:
                # Plain JSON skips the import of the SDK's resources and the building of its types.
                response = await client.post("/v1/messages", cast_to=Response, content=body, stream=True)
                async with aclosing(response):
                    yield response
            except anthropic.APIStatusError as error:
                yield error.response
            except anthropic.APIConnectionError as error:
                cause = error.__cause__
                raise cause if isinstance(cause, RequestError) else RequestError(str(cause or error)) from None
            except anthropic.AnthropicError as error:  # A profile's token is fetched at the first call.
                raise ModelError(f"{self.name} cannot sign in: {endpoint.quote(str(error))}") from None

        return Client(post, client.close)

    def _body(self, messages: Sequence[Message], max_output: int | None, stream: bool) -> dict[str, Json]:
        system = [block for message in messages if message.role == "system" for block in _blocks(message)]
        turns = [(message.role, _blocks(message)) for message in messages if message.role != "system"]
        # The system prompt is shared between runs, and each call of a run begins with all of the call before.
        # A first question gets no mark: writing costs extra, and most are never sent again.
        for blocks in (system, turns[-1][1] if len(turns) > 1 else []):
            if blocks:
                blocks[-1]["cache_control"] = {"type": "ephemeral"}
        return {
            "model": self._model,
            "max_tokens": self.max_output if max_output is None else max_output,
            **({"system": list(system)} if system else {}),
            "messages": [{"role": role, "content": list(blocks)} for role, blocks in turns],
            "stream": True,  # Asked for or not: a long reply outlasts a connection that carries nothing.
        }


def _blocks(message: Message) -> list[dict[str, Json]]:
    # The API refuses a blank block, and a reply that was cut off while reasoning is one.
    text = message.text if message.text.strip() else "(empty)"
    return [*map(_block, message.attachments), {"type": "text", "text": text}]


def _block(attachment: Attachment) -> dict[str, Json]:
    source: Json = {"type": "base64", "media_type": attachment.media_type, "data": b64encode(attachment.data).decode()}
    return {"type": "document" if attachment.media_type == PDF else "image", "source": source}
