"""Finds prompts that a server would cut short, or has cut short, with no error.

Ollama drops the oldest messages of a prompt that is over its context, then cuts what remains, and answers as usual.
The only sign is the count of input tokens in its reply.
"""

import re
from collections.abc import Sequence

from axon.models.endpoint import Endpoint
from axon.models.model import Message, PromptRefused, ProviderFault
from axon.models.prices import Tokens
from axon.models.replies import as_count, as_objects, as_text
from axon.models.server_api import ServerDown, ask_server

OLLAMA_FINGERPRINT = "fp_ollama"
"""The `system_fingerprint` of Ollama's replies in Chat Completions."""

_WORD_START = re.compile(r"(?<![^\s!-&(-/:-@\[-`{-~])[^\W_]|[\u4e00-\u9fff]{8}")
"""A letter or digit after a space or an ASCII mark other than the apostrophe, or eight Chinese characters."""
_CHARACTERS_PER_ESTIMATED_TOKEN = 4
"""What a server that has no tokenizer takes a token to be."""
_TOKENS_PER_WORD = 0.75
"""Most tokenizers never put two words in one token. This leaves room for the few that join common ones."""
_SMALLEST_CONTEXT = 2048
"""No server's default context is smaller, so a low count for a shorter prompt is only a wrong count."""


def fewest_tokens(messages: Sequence[Message]) -> int:
    """A lower bound on the input tokens of the messages.

    It counts words, since one token can hold a long run of spaces, dashes or letters.
    It leaves out the model's own replies, from which a chat template may remove the reasoning.
    """
    texts = [message.text for message in messages if message.role != "assistant"]
    words = sum(len(_WORD_START.findall(text)) for text in texts)
    estimate = sum(map(len, texts)) // _CHARACTERS_PER_ESTIMATED_TOKEN
    return int(min(words, estimate) * _TOKENS_PER_WORD)


def check_prompt_fits(model_name: str, messages: Sequence[Message], window: int | None) -> None:
    """Raises `PromptRefused` if the messages are sure to be over the window."""
    if window is not None and _surely_over(messages, window):
        raise PromptRefused(
            f"The prompt has at least {fewest_tokens(messages):,} tokens, and {model_name} has a window of {window:,}. "
            "Shorten the prompt, or raise both the server's context and the model's `window`."
        )


def check_prompt_was_read(
    model_name: str, messages: Sequence[Message], tokens: Tokens, *, ollama_context: int | None
) -> None:
    """Raises a `ProviderFault` if the server's count shows that it read only part of the messages.

    `ollama_context` is the context with which Ollama runs the model, or None for any other server.
    """
    if ollama_context is None:
        # Some servers leave the cached tokens out of their count.
        uses_cache = tokens.cache_read or tokens.cache_write
        was_cut = not uses_cache and _surely_over(messages, max(tokens.input, _SMALLEST_CONTEXT))
        cause = "The server's context seems too small"
    else:
        was_cut = tokens.input >= ollama_context or _surely_over(messages, tokens.input)
        cause = f"The server's context is {ollama_context:,} tokens"
    if was_cut:
        raise ProviderFault(
            f"{model_name} read only {tokens.input:,} tokens of a longer prompt, so its reply is not used. {cause}. "
            "Shorten the prompt, or raise the context (in Ollama, OLLAMA_CONTEXT_LENGTH or the model's num_ctx) "
            "and set the model's `window` to the same number.",
            transient=False,
            billed=tokens,
            blames_prompt=True,
        )


async def ask_ollama_context(endpoint: Endpoint, model: str) -> int | None:
    """The context with which Ollama has loaded a model, or None if it does not say."""
    try:
        loaded = as_objects((await ask_server(endpoint, "/api/ps")).get("models"))
    except ServerDown:
        return None
    for entry in loaded:
        if as_text(entry.get("name")).lower() in (model.lower(), f"{model.lower()}:latest"):
            return as_count(entry.get("context_length")) or None
    return None


def _surely_over(messages: Sequence[Message], tokens: int) -> bool:
    # The length alone clears most prompts, and takes no search of the text.
    estimate = sum(len(message.text) for message in messages) // _CHARACTERS_PER_ESTIMATED_TOKEN
    return estimate * _TOKENS_PER_WORD > tokens and fewest_tokens(messages) > tokens
