"""Reads, from the words of an error, that a call's cap on output was too high, and what cap the server allows."""

import re

_LIMIT_OF_MODEL = (
    r"max_tokens: \d+ > (\d+)",  # Anthropic
    r"supports at most (\d+) completion tokens",  # OpenAI
    r"max_\w*tokens\W* must be (?:less than or equal to|<=|at most) \W?(\d+)(?!\d|\. Given)",  # Groq
    r"range of max_\w*tokens (?:is|should be) \[\d+, ?(\d+)\]",  # DeepSeek, DashScope
)
_WINDOW_AND_PROMPT = (
    r"context length is (?P<window>\d+) tokens.*?(?P<prompt>\d+) in (?:the|your) (?:messages|prompt)",  # OpenAI, vLLM
    r"context length is (?P<window>\d+) tokens.*?request has (?P<prompt>\d+) input tokens",  # vLLM
    r"context length is (?P<window>\d+) tokens.*?prompt contains (?P<prompt>\d+) input tokens",  # vLLM
    r"exceed context limit: (?P<prompt>\d+) \+ \d+ > (?P<window>\d+)",  # Anthropic
    r"must be <= (?P<window>\d+)\. Given: (?P<prompt>\d+) ",  # TGI, Together
)
_WINDOW_AND_TOTAL = re.compile(r"context length is (\d+) tokens.*?requested about (\d+) tokens")  # OpenRouter
_WINDOW_AND_LEAST_PROMPT = re.compile(r"context length is (\d+) tokens.*?contains at least (\d+) input tokens")  # vLLM
_CAP_IS_TOO_HIGH = re.compile(
    r"max_\w*tokens\b[^.]{0,60}?(too (large|high|big)|exceed|cannot be greater)"
    r"|output tokens and your prompt contains \d+ characters",  # vLLM, before it has counted tokens
    re.I,
)
_BLIND_DIVISOR = 4
_LONGEST_MESSAGE = 2_000


def lower_cap(message: str, cap: int) -> int | None:
    """The cap for the next attempt. None if the error is not about the cap, or if the prompt alone is too long."""
    allowed = _allowed(message[:_LONGEST_MESSAGE], cap)
    if allowed is not None and 0 < allowed < cap:
        return allowed
    return None


def _allowed(message: str, cap: int) -> int | None:
    for pattern in _WINDOW_AND_PROMPT:
        if found := re.search(pattern, message, re.I):
            return int(found["window"]) - int(found["prompt"])
    if found := _WINDOW_AND_TOTAL.search(message):
        prompt = int(found[2]) - cap
        return int(found[1]) - prompt
    if found := _WINDOW_AND_LEAST_PROMPT.search(message):
        # The server stopped counting when the call no longer fitted, so the room may be far less than it seems.
        return min(int(found[1]) - int(found[2]), cap // _BLIND_DIVISOR)
    for pattern in _LIMIT_OF_MODEL:
        if found := re.search(pattern, message, re.I):
            return int(found[1])
    if _CAP_IS_TOO_HIGH.search(message):
        return cap // _BLIND_DIVISOR
    return None
