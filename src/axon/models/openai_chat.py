"""The format of OpenAI's Chat Completions API."""

from axon.models.attachments import PDF, data_url
from axon.models.model import Attachment, Message
from axon.models.openai_usage import billed_tokens
from axon.models.prices import Tokens
from axon.models.replies import ErrorInReply, ReplyReader, as_object, as_text
from axon.models.stop_reasons import ending_of
from axon.values import Json


class ChatCompletionsReader(ReplyReader):
    """Reads a reply in the format of Chat Completions, or the plain completion that llama.cpp gives for tokens."""

    def _read_document(self, document: dict[str, Json]) -> None:
        self._usage = as_object(document.get("usage") or as_object(document.get("x_groq")).get("usage")) or self._usage
        self._tier = as_text(document.get("service_tier")) or self._tier
        self.fingerprint = as_text(document.get("system_fingerprint")) or self.fingerprint
        choices = document.get("choices")
        if not (isinstance(choices, list) and choices):
            return
        choice = as_object(choices[0])
        if error := choice.get("error"):
            raise ErrorInReply(error)
        self._usage = self._usage or as_object(choice.get("usage"))  # Moonshot's place for it in a stream.
        message = as_object(choice.get("delta") or choice.get("message"))
        self._began |= any(value for name, value in message.items() if name != "role")
        self._called_tool |= bool(message.get("tool_calls") or message.get("function_call"))
        self._add_text(message.get("content") or choice.get("text"))
        self._refusal += as_text(message.get("refusal"))
        self._stop_reason = as_text(choice.get("finish_reason")) or self._stop_reason
        # OpenRouter also gives the reason of the provider behind it, and may have taken that for a plain stop.
        if ending_of(native_reason := as_text(choice.get("native_finish_reason"))) in ("declined", "cut_off"):
            self._stop_reason = native_reason

    def _tokens(self) -> Tokens | None:
        return billed_tokens(self._usage)


def chat_message(message: Message) -> Json:
    """A message as an entry of a request's `messages`."""
    if not message.attachments:
        return {"role": message.role, "content": message.text}
    parts = [_attachment_part(attachment) for attachment in message.attachments]
    return {"role": message.role, "content": [*parts, {"type": "text", "text": message.text}]}


def _attachment_part(attachment: Attachment) -> Json:
    url = data_url(attachment)
    if attachment.media_type == PDF:
        return {"type": "file", "file": {"filename": attachment.name, "file_data": url}}
    # Left to itself, a recent model may read an image at its full size, and then no bound holds.
    return {"type": "image_url", "image_url": {"url": url, "detail": "high"}}
