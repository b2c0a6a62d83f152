"""A reply as it arrives, whole or in pieces, in either provider's format."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING

from axon.models.faults import Reported, Unusable
from axon.models.model import Completion, Tokens
from axon.values import Json

if TYPE_CHECKING:
    from httpx2 import Response

_CUT_OFF = {"length", "model_length", "max_tokens", "model_context_window_exceeded", "pause_turn"}
_DECLINED = {"content_filter", "refusal"}
_FAILED = {"error", "abort", "insufficient_system_resource", "schema_enforcement_failed"}


class Draft(ABC):
    def __init__(self, on_text: Callable[[str], None] | None) -> None:
        self._on_text = on_text
        self._pieces: list[str] = []
        self._refusal = ""
        self._stop = ""
        self._ended = False
        self._usage: dict[str, Json] = {}

    @abstractmethod
    def _take(self, document: dict[str, Json]) -> None:
        """Reads a whole response, or one event of a stream."""

    @abstractmethod
    def _tokens(self) -> Tokens | None: ...

    async def read(self, response: "Response") -> Completion:
        """Goes by what came and not by what was asked for, since some servers cannot stream."""
        from httpx2 import EventSource

        if "text/event-stream" in response.headers.get("content-type", "").lower():
            async for event in EventSource(response):
                if event.data.strip() == "[DONE]":
                    self._ended = True
                elif event.data:
                    self._take(_parse(event.data))
        else:
            self._take(_parse((await response.aread()).decode("utf-8-sig", errors="replace")))
            self._ended = True
        return self._completion()

    def _completion(self) -> Completion:
        if not (self._stop or self._ended):
            raise Unusable("broke off before the end of its reply.")
        text, tokens = "".join(self._pieces), self._tokens()
        if self._refusal or self._stop in _DECLINED:
            reason = self._refusal or self._stop
            raise Unusable(f"declined to answer ({reason}). Reword the prompt.", transient=False, tokens=tokens)
        if self._stop in _FAILED:
            raise Unusable(f"gave up on its reply ({self._stop}).", tokens=tokens)
        # Reasoning can use up the cap before any text. The same call would only do so again.
        if not text.strip() and self._stop not in _CUT_OFF:
            raise Unusable("sent an empty reply.", tokens=tokens)
        return Completion(text, self._stop in _CUT_OFF, tokens)

    def _write(self, content: Json) -> None:
        """Takes text, or a list of blocks, among which reasoning is left out."""
        if isinstance(content, list):
            content = "".join(_text(b.get("text")) for b in map(_table, content) if b.get("type") == "text")
        if piece := _text(content):
            self._pieces.append(piece)
            if self._on_text:
                self._on_text(piece)


class ChatDraft(Draft):
    """OpenAI's Chat Completions, and the plain completions that llama.cpp gives for a list of tokens."""

    def _take(self, document: dict[str, Json]) -> None:
        self._usage = _table(document.get("usage")) or self._usage
        choices = document.get("choices")
        choice = _table(choices[0]) if isinstance(choices, list) and choices else {}
        message = _table(choice.get("delta") or choice.get("message"))
        self._write(message.get("content") or choice.get("text"))
        self._refusal += _text(message.get("refusal"))
        self._stop = _text(choice.get("finish_reason")) or self._stop

    def _tokens(self) -> Tokens | None:
        read, written = _count(self._usage, "prompt_tokens"), _count(self._usage, "completion_tokens")
        if not read or written is None:  # Servers that do not count send zeros.
            return None
        # Some servers bill reasoning and show it in the total alone.
        written = max(written, (_count(self._usage, "total_tokens") or 0) - read)
        details = _table(self._usage.get("prompt_tokens_details"))
        cached = min(_count(details, "cached_tokens") or 0, read)
        return Tokens(read, written, cached, min(_count(details, "cache_write_tokens") or 0, read - cached))


class MessagesDraft(Draft):
    """Anthropic's Messages."""

    def _take(self, document: dict[str, Json]) -> None:
        match document.get("type"):
            case "message_start":
                # The output is counted at the end; what stands here is not the bill.
                self._usage = {**_table(_table(document.get("message")).get("usage")), "output_tokens": None}
            case "content_block_start":
                self._write([document.get("content_block")])
            case "content_block_delta":
                self._write(_table(document.get("delta")).get("text"))
            case "message_delta":
                self._close(_table(document.get("delta")), document.get("usage"))
            case "message" | None:
                self._write(document.get("content"))
                self._close(document, document.get("usage"))

    def _close(self, ending: dict[str, Json], usage: Json) -> None:
        self._stop = _text(ending.get("stop_reason")) or self._stop
        self._usage |= {name: count for name, count in _table(usage).items() if count is not None}

    def _tokens(self) -> Tokens | None:
        cached = _count(self._usage, "cache_read_input_tokens") or 0
        stored = _count(self._usage, "cache_creation_input_tokens") or 0
        read = (_count(self._usage, "input_tokens") or 0) + cached + stored
        written = _count(self._usage, "output_tokens")
        return Tokens(read, written, cached, stored) if read and written is not None else None


def _parse(data: str) -> dict[str, Json]:
    try:
        document = json.loads(data)
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict):
        what = "a web page" if data.lstrip().startswith("<") else "something other than a JSON object"
        raise Unusable(f"sent {what}. If this lasts, check the base URL and any proxy.")
    if error := document.get("error"):
        raise Reported(error)
    return document


def _table(value: Json) -> dict[str, Json]:
    return value if isinstance(value, dict) else {}


def _text(value: Json) -> str:
    # JSON can spell half of a surrogate pair, which nothing further on could encode.
    return value.encode(errors="replace").decode() if isinstance(value, str) else ""


def _count(table: dict[str, Json], name: str) -> int | None:
    value = table.get(name)
    return value if type(value) is int and value >= 0 else None
