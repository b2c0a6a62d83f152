"""What is known about a model behind OpenAI's APIs, from its name."""

import re
from collections.abc import Mapping

_OPENAIS_OWN = re.compile(r"(ft:)?(o\d|(chat)?gpt-(?!oss))")
_NEEDS_RESPONSES = re.compile(
    r"\b(pro|codex|deep-research|computer-use|cyber|daybreak|rosalind|law|healthcare)\b",
)
_NEEDS_NEW_CAP_NAME = re.compile(r"o\d|gpt-[5-9]")
_REASONS = re.compile(
    r"(^|/)(o\d|gpt-[5-9](?!.*-chat)|gpt-oss|codex|gemini-(2\.5|[3-9]))"
    r"|deepseek-(r1|reasoner)|qwq|qvq|magistral|thinking",
    re.I,
)
_REASONING_GROK = re.compile(r"(^|/)grok-(3-mini|[4-9]|code|build)(?!.*non-reasoning)", re.I)
_BEFORE_REGIONAL_RATES = re.compile(r"(ft:)?(o[134]|(chat)?gpt-([34]|5(\.[123])?(-|$)))")
_INPUT_LIMITS = {
    r"gpt-5.*-chat": None,
    r"gpt-5(\.[12])?(-|$)|gpt-5\.3-codex|gpt-5\.4-(mini|nano)|gpt-5\.6-cyber": 272_000,
    r"gpt-5\.6|gpt-6": 922_000,
}
_OUTPUT_LIMITS = {
    r"gpt-4\.1": 32_768,
    r"gpt-4o-2024-05-13|gpt-4(-|$)|gpt-3\.5": 4_096,
    r"(chat)?gpt-4o|gpt-5.*-chat": 16_384,
    r"gpt-[56]": 128_000,
    r"o1-preview": 32_768,
    r"o1-mini": 65_536,
    r"o[134](-|$)": 100_000,
}
_IMAGE_TOKENS = {
    r"(openai/|ft:)?gpt-4o-mini": 48_169,  # 2,833 and eight tiles of 5,667.
    r"gpt-|o\d": 8_000,
}
_DEFAULT_IMAGE_TOKENS = 16_500
"""The largest that we know of among open models: Qwen's 16,384 patches."""


def is_served_only_by_openai(model: str) -> bool:
    """Whether the name is that of a closed model of OpenAI's, so that any other host passes the call on."""
    return _OPENAIS_OWN.match(model) is not None


def needs_responses_api(model: str) -> bool:
    """Whether OpenAI serves the model through the Responses API alone."""
    return not model.startswith("ft:") and _NEEDS_RESPONSES.search(model) is not None


def refuses_max_tokens(model: str) -> bool:
    """Whether the model takes its cap only as `max_completion_tokens`."""
    return _NEEDS_NEW_CAP_NAME.match(model) is not None


def reasons_by_default(model: str) -> bool:
    """Whether the model reasons when no option asks it to."""
    return _REASONS.search(model) is not None or is_reasoning_grok(model)


def is_reasoning_grok(model: str) -> bool:
    """Whether the model is one of xAI's that reason."""
    return _REASONING_GROK.search(model) is not None


def has_regional_rates(model: str) -> bool:
    """Whether the model costs more at OpenAI's regional hosts, as those from GPT-5.4 on do."""
    return _BEFORE_REGIONAL_RATES.match(model) is None


def input_limit(model: str) -> int | None:
    """The most tokens of input, where that is less than the window."""
    return _look_up(_INPUT_LIMITS, model)


def output_limit(model: str) -> int | None:
    """The most tokens of one reply, where that is known."""
    return _look_up(_OUTPUT_LIMITS, model)


def image_tokens(model: str) -> int:
    """The most input tokens that one image can take."""
    return _look_up(_IMAGE_TOKENS, model) or _DEFAULT_IMAGE_TOKENS


def _look_up(table: Mapping[str, int | None], model: str) -> int | None:
    for pattern, tokens in table.items():
        if re.match(pattern, model):
            return tokens
    return None
