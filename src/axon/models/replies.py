"""Reads a model's reply from an HTTP response, whether it comes whole or as a stream of events."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from typing import TYPE_CHECKING

from axon.models.model import Bill, Completion
from axon.models.prices import Tokens
from axon.models.stop_reasons import ending_of
from axon.values import Json, encodable

if TYPE_CHECKING:
    from httpx2 import Response

_STATUS_OF_ERROR_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "too_many_requests": 429,
    "server_is_overloaded": 503,
    "service_unavailable_error": 503,
    "slow_down": 503,
    "overloaded_error": 529,
}
"""The status for an error's `code` or, failing that, its `type`."""
_CODE_OF_BAD_PROMPT = re.compile(r"invalid_|image_|context_length|_policy")


class UnusableReply(Exception):
    """A response with a good status that holds no reply. The message is a sentence that lacks the model's name.

    `declined` says that the model would not answer this prompt, so that another attempt is of no use.
    """

    def __init__(self, message: str, *, declined: bool = False, tokens: Tokens | None = None) -> None:
        super().__init__(message)
        self.declined = declined
        self.billed: Bill = tokens or "unknown"


class ErrorInReply(Exception):
    """An error inside a response with a good status, with the `status` and `body` that it would have had alone."""

    def __init__(self, error: Json) -> None:
        self.body = json.dumps({"error": error})
        super().__init__(self.body)
        self.before_content = False
        """Whether it came in a stream before the model had written anything, reasoning included."""
        details = as_object(error)
        code = details.get("code")
        if isinstance(code, int) and 400 <= code < 600:
            self.status = code
        elif str(code) in _STATUS_OF_ERROR_TYPE:
            self.status = _STATUS_OF_ERROR_TYPE[str(code)]
        elif _CODE_OF_BAD_PROMPT.search(str(code)) or ending_of(str(code)) == "declined":
            self.status = 400
        else:
            self.status = _STATUS_OF_ERROR_TYPE.get(str(details.get("type")), 500)


class ReplyReader(ABC):
    """Collects the reply to one call, and gives each piece of its text to `on_text`.

    A subclass knows the format of one API. It must accept any JSON, since servers bend the formats that they copy.
    `cap` is the call's cap on output. `rate_factor` gives the `Tokens.rate_factor` of a service tier or a region.
    """

    def __init__(
        self,
        on_text: Callable[[str], None] | None,
        *,
        cap: int | None = None,
        rate_factor: Callable[[str], Decimal] = lambda _: Decimal(1),
    ) -> None:
        self._on_text = on_text
        self._cap = cap
        self._rate_factor = rate_factor
        self._began = False  # Whether the model has written anything, reasoning included.
        self._called_tool = False
        self._tier = ""  # The service tier or the region that the reply says it was billed for.
        self._pieces: list[str] = []
        self._refusal = ""
        self._stop_reason = ""
        self._usage: dict[str, Json] = {}
        self.fingerprint = ""
        """What the response says of the program that served it, if anything."""

    @abstractmethod
    def _read_document(self, document: dict[str, Json]) -> None:
        """Takes a whole response or one event: calls `_add_text`, and sets `_stop_reason`, `_usage` and the like."""

    @abstractmethod
    def _tokens(self) -> Tokens | None:
        """What `_usage` says was billed, or None if it does not say."""

    async def read(self, response: "Response") -> Completion:
        """The reply in a response with a good status. Raises `UnusableReply` or `ErrorInReply` if there is none."""
        # Some servers cannot stream, so what came decides, and not what was asked for.
        if "text/event-stream" in response.headers.get("content-type", "").lower():
            await self._read_stream(response)
        else:
            body = await response.aread()
            self._read_document(_parse(body.decode("utf-8-sig", errors="replace")))
        return self._completion()

    async def _read_stream(self, response: "Response") -> None:
        from httpx2 import EventSource

        saw_done = False
        try:
            async for event in EventSource(response):
                if event.data.strip() == "[DONE]":
                    saw_done = True
                elif event.data:
                    self._read_document(_parse(event.data))
        except ErrorInReply as error:
            error.before_content = not (self._began or self._pieces)
            raise
        if not self._stream_is_whole(saw_done=saw_done):
            raise UnusableReply("broke off before the end of its reply.")

    def _stream_is_whole(self, *, saw_done: bool) -> bool:
        # Some servers send `[DONE]` after a failure too. One that gives no stop reason still ends with the usage.
        return bool(self._stop_reason or (saw_done and self._usage))

    def _completion(self) -> Completion:
        text = "".join(self._pieces)
        tokens = self._tokens()
        if tokens:
            tokens = replace(tokens, rate_factor=self._rate_factor(self._tier))
        ending = ending_of(self._stop_reason)
        if self._refusal or ending == "declined":
            reason = self._refusal or self._stop_reason
            raise UnusableReply(f"declined to answer ({reason}). Reword the prompt.", declined=True, tokens=tokens)
        if ending == "failed":
            raise UnusableReply(f"gave up on its reply ({self._stop_reason}).", tokens=tokens)
        cut_off = ending == "cut_off"
        called_tool = self._called_tool or ending == "tool_call"
        # Reasoning can use up the cap before any text. The same call would only do so again.
        if not (text.strip() or cut_off or called_tool):
            raise UnusableReply("sent an empty reply.", tokens=tokens)
        return Completion(text, cut_off, tokens, called_tool)

    def _add_text(self, content: Json) -> None:
        """Adds to the reply a string, or the text blocks of a list. Blocks of reasoning are left out."""
        if isinstance(content, list):
            blocks = map(as_object, content)
            content = "".join(as_text(block.get("text")) for block in blocks if block.get("type") == "text")
        if piece := as_text(content):
            self._pieces.append(piece)
            if self._on_text:
                self._on_text(piece)


def _parse(data: str) -> dict[str, Json]:
    try:
        document = json.loads(data)
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict):
        what = "a web page" if data.lstrip().startswith("<") else "something other than a JSON object"
        raise UnusableReply(f"sent {what}. If this lasts, check the base URL and any proxy.")
    if error := document.get("error"):
        raise ErrorInReply(error)
    if document.get("object") == "error":  # vLLM's and Mistral's form.
        raise ErrorInReply(document)
    return document


def as_object(value: Json) -> dict[str, Json]:
    """The value if it is a JSON object, or else an empty one."""
    if isinstance(value, dict):
        return value
    return {}


def as_objects(value: Json) -> list[dict[str, Json]]:
    """The objects in the value if it is a list, or else none."""
    if isinstance(value, list):
        return [item for item in value if isinstance(item, dict)]
    return []


def as_text(value: Json) -> str:
    """The value if it is a string, or else an empty one."""
    if not isinstance(value, str):
        return ""
    return encodable(value)


def as_count(value: Json) -> int | None:
    """The value if it is a whole number that is not negative, or else None."""
    if type(value) is int and value >= 0:
        return value
    return None
