"""One call through Pydantic AI: messages in the library's types, and its response as a `Completion`."""

from collections.abc import Callable, Sequence
from typing import Any, cast

from pydantic_ai import messages as library
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import Model as LibraryModel
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.settings import ModelSettings as LibrarySettings

from axon.models.model import Bill, Completion, Message, ProviderFault
from axon.models.prices import Tokens
from axon.values import encodable

# Finish reasons as the providers write them: Google in capitals, and Bedrock in small letters.
_WHOLE = {"STOP", "end_turn"}
_CUT_OFF = {"MAX_TOKENS", "CONTINUATION", "max_tokens", "model_context_window_exceeded"}
_CALLED_TOOL = {
    "MALFORMED_FUNCTION_CALL",
    "UNEXPECTED_TOOL_CALL",
    "TOO_MANY_TOOL_CALLS",
    "tool_use",
    "malformed_tool_use",
}


class Exchange:
    """One request and its response. Each piece of the reply's text goes to `on_text` as it arrives."""

    def __init__(self, model_name: str, on_text: Callable[[str], None] | None) -> None:
        self._model_name = model_name
        self._on_text = on_text
        self.has_content = False
        """Whether any text, reasoning or call has arrived."""
        self.listener_error: Exception | None = None
        """What `on_text` raised, which is no fault of the provider."""

    async def send(
        self, model: LibraryModel[Any], messages: Sequence[Message], settings: dict[str, Any]
    ) -> library.ModelResponse:
        """Makes the call. It always streams, since a long reply outlasts a connection that carries nothing."""
        async with model_request_stream(
            model, _library_messages(messages), model_settings=cast(LibrarySettings, settings), instrument=False
        ) as stream:
            async for event in stream:
                self.has_content = True
                self._pass_on(_text_of(event))
        return stream.get()

    def completion(self, response: library.ModelResponse) -> Completion:
        """The reply in a response. Raises `ProviderFault` unless it ended for a reason that is known to be good."""
        details = response.provider_details or {}
        reason = details.get("finish_reason") or details.get("block_reason")
        if reason is None:
            message = f"{self._model_name} broke off before the end of its reply."
            raise ProviderFault(message, transient=True, billed="unknown")
        tokens = _tokens(response)
        billed: Bill = tokens or "unknown"
        if response.finish_reason == "content_filter":
            message = f"{self._model_name} declined to answer ({reason}). Reword the prompt."
            raise ProviderFault(message, transient=False, billed=billed, blames_prompt=True)

        text = encodable("".join(part.content for part in response.parts if isinstance(part, library.TextPart)))
        if reason in _CUT_OFF:
            return Completion(text, cut_off=True, tokens=tokens)
        if reason in _CALLED_TOOL or any(isinstance(part, library.BaseToolCallPart) for part in response.parts):
            return Completion(text, cut_off=False, tokens=tokens, called_tool=True)
        if reason not in _WHOLE:
            raise ProviderFault(f"{self._model_name} gave up on its reply ({reason}).", transient=True, billed=billed)
        if not text.strip():
            raise ProviderFault(f"{self._model_name} sent an empty reply.", transient=True, billed=billed)
        return Completion(text, cut_off=False, tokens=tokens)

    def _pass_on(self, text: str) -> None:
        if not (text and self._on_text):
            return
        try:
            self._on_text(encodable(text))
        except Exception as error:
            self.listener_error = error
            raise


async def count(model: LibraryModel[Any], messages: Sequence[Message], settings: dict[str, Any]) -> int:
    """The provider's count of the input tokens of these messages."""
    usage = await model.count_tokens(
        _library_messages(messages), cast(LibrarySettings, settings), ModelRequestParameters()
    )
    return usage.input_tokens


def _library_messages(messages: Sequence[Message]) -> list[library.ModelMessage]:
    converted: list[library.ModelMessage] = []
    for message in messages:
        text = encodable(message.text)
        if not text.strip():
            text = "(empty)"  # The APIs refuse a blank part, and a reply that was cut off while reasoning is one.
        match message.role:
            case "system":
                converted.append(library.ModelRequest([library.SystemPromptPart(text)]))
            case "user":
                files = [library.BinaryContent(file.data, media_type=file.media_type) for file in message.attachments]
                converted.append(library.ModelRequest([library.UserPromptPart([*files, text])]))
            case "assistant":
                converted.append(library.ModelResponse([library.TextPart(text)]))
    return converted


def _text_of(event: library.ModelResponseStreamEvent) -> str:
    """The piece of the reply that an event holds. Reasoning is left out."""
    match event:
        case library.PartStartEvent(part=library.TextPart(content=text)):
            return text
        case library.PartDeltaEvent(delta=library.TextPartDelta(content_delta=text)):
            return text
        case _:
            return ""


def _tokens(response: library.ModelResponse) -> Tokens | None:
    """What a response was billed. As in `Tokens`, the library counts the cache as input and reasoning as output."""
    usage = response.usage
    if not usage.input_tokens or (response.parts and not usage.output_tokens):
        return None
    return Tokens(
        input=usage.input_tokens,
        output=usage.output_tokens,
        cache_read=usage.cache_read_tokens,
        cache_write=usage.cache_write_tokens,
    )
