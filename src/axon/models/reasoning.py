"""What a model's options say about its reasoning, in the spellings of the providers that have such options."""

from collections.abc import Mapping

from axon.models.replies import as_count, as_object
from axon.values import Json


def thinking_budget(options: Mapping[str, Json]) -> int:
    """The tokens that the options set aside for reasoning, or 0."""
    return (
        as_count(as_object(options.get("thinking")).get("budget_tokens"))  # Anthropic
        or as_count(as_object(options.get("reasoning")).get("max_tokens"))  # OpenRouter
        or 0
    )


def asks_for_reasoning(options: Mapping[str, Json]) -> bool:
    """Whether the options turn reasoning on."""
    reasoning = as_object(options.get("reasoning"))
    return (
        thinking_budget(options) > 0
        or options.get("reasoning_effort", reasoning.get("effort")) not in (None, "none")
        or reasoning.get("enabled") is True
        or as_object(options.get("thinking")).get("type") in ("enabled", "adaptive")
        or options.get("enable_thinking") is True
        or as_object(options.get("chat_template_kwargs")).get("enable_thinking") is True
    )
