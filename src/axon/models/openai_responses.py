"""The format of OpenAI's Responses API."""

from collections.abc import Mapping

from axon.models.attachments import PDF, data_url
from axon.models.model import Attachment, Message
from axon.models.openai_usage import billed_tokens
from axon.models.prices import Tokens
from axon.models.replies import ErrorInReply, ReplyReader, as_object, as_objects, as_text
from axon.values import Json

_MOVED_OPTIONS = {"reasoning_effort": ("reasoning", "effort"), "verbosity": ("text", "verbosity")}
"""Options of Chat Completions, each with the object and the field that hold it in this API."""


class ResponsesReader(ReplyReader):
    """Reads a reply in the format of the Responses API."""

    def _read_document(self, document: dict[str, Json]) -> None:
        match as_text(document.get("type")):
            case "response.output_text.delta":
                self._add_text(document.get("delta"))
            case "response.output_item.added":
                self._began = True
            case "response.completed" | "response.incomplete" | "response.failed" as event:
                self._read_response({"status": event.removeprefix("response."), **as_object(document.get("response"))})
            case "error":
                raise ErrorInReply(document)
            case "":
                self._read_response(document)

    def _read_response(self, response: dict[str, Json]) -> None:
        self._usage = as_object(response.get("usage"))
        self._tier = as_text(response.get("service_tier"))
        if error := response.get("error"):
            raise ErrorInReply(error)
        streamed = bool(self._pieces)
        for item in as_objects(response.get("output")):
            self._called_tool |= as_text(item.get("type")).endswith("_call")
            if item.get("type") != "message":
                continue
            for part in as_objects(item.get("content")):
                self._refusal += as_text(part.get("refusal"))
                if part.get("type") == "output_text" and not streamed:
                    self._add_text(part.get("text"))
        self._stop_reason = self._reason(response)

    def _reason(self, response: dict[str, Json]) -> str:
        status = as_text(response.get("status"))
        if status == "incomplete":
            return as_text(as_object(response.get("incomplete_details")).get("reason")) or status
        tokens = self._tokens()
        if status == "completed" and tokens and self._cap is not None and tokens.output >= self._cap:
            return "max_output_tokens"  # Some compatible servers call every reply completed.
        return status

    def _stream_is_whole(self, *, saw_done: bool) -> bool:
        return bool(self._stop_reason)  # Only the last event says how the reply ended.

    def _tokens(self) -> Tokens | None:
        return billed_tokens(self._usage)


def responses_options(options: Mapping[str, Json]) -> dict[str, Json]:
    """A project's options, with those that are written for Chat Completions moved to their place in this API."""
    moved = dict(options)
    for name, (parent, field) in _MOVED_OPTIONS.items():
        if name in moved:
            moved[parent] = {field: moved.pop(name), **as_object(moved.get(parent))}
    return moved


def input_item(message: Message) -> Json:
    """A message as an entry of a request's `input`."""
    content: Json = message.text
    if message.attachments:
        content = [*map(_attachment_part, message.attachments), {"type": "input_text", "text": message.text}]
    return {"type": "message", "role": message.role, "content": content}


def _attachment_part(attachment: Attachment) -> Json:
    if attachment.media_type == PDF:
        return {"type": "input_file", "filename": attachment.name, "file_data": data_url(attachment)}
    # Left to itself, a recent model may read an image at its full size, and then no bound holds.
    return {"type": "input_image", "image_url": data_url(attachment), "detail": "high"}
