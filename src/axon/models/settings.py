"""What a project may say about a model: its name, its limits and its options."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from axon.errors import ConfigError
from axon.values import Json

_REFUSED_OPTIONS = {
    "Axon sets it": ("model messages prompt system stream stream_options cache_control input instructions prefill"),
    "Axon sends the whole conversation, and waits for the reply": (
        "previous_response_id conversation thread background background_options context_management compaction "
        "truncation truncate_prompt_tokens transforms"
    ),
    "another model would answer, at another price; use `fallback` instead": "models fallbacks route preset",
    "budgets set the output cap; use max_output for a cap of your own": (
        "max_tokens max_completion_tokens max_output_tokens max_new_tokens n_predict"
    ),
    "it changes the bill in a way that budgets cannot follow": (
        "n n_cmpl best_of prediction audio modalities web_search_options speed inference_geo "
        "plugins search_parameters enable_search search_options prompt_cache_options.prewarm"
    ),
    "the model acts through scripts; give Axon the tool instead": (
        "tools tool_choice parallel_tool_calls functions function_call mcp_servers container"
    ),
    "it would break the format of a reply; use an output type instead": (
        "response_format output_format json_schema grammar stop stop_sequences text.format output_config.format"
    ),
}
"""For each reason, the options that it rules out. A dot leads to a field of an option."""
_STANDARD_TIERS = ("default", "flex", "standard_only")
_VARIABLE_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_RANDOM_TEXT = re.compile(r"[A-Za-z0-9]{20}")
"""A key has a longer run of letters and digits than any word in the name of a variable."""
_REFUSED_SUFFIXES = {":online": "it adds a fee for web search, which budgets cannot follow"}


@dataclass(frozen=True)
class ModelSettings:
    """A project's settings for a model. One that would break a budget or a reply raises `ConfigError`."""

    window: int | None = None
    """The context window in tokens."""
    max_output: int | None = None
    """The most tokens that one reply may have."""
    options: Mapping[str, Json] = field(default_factory=dict)
    """Parameters for the provider, such as `temperature`, sent as they are."""
    base_url: str | None = None
    """The server to call, in place of the one that the provider's variables name."""
    api_key_env: str | None = None
    """The variable that holds the key. With a `base_url` and none of this, no key is sent."""
    api: Literal["chat", "responses"] | None = None
    """Which of OpenAI's two APIs to call. None leaves the choice to the provider."""
    images: bool = True
    """False for a model that reads only text, so that it is not sent the images of tools."""

    def __post_init__(self) -> None:
        for name, count in (("window", self.window), ("max_output", self.max_output)):
            if count is not None and (type(count) is not int or count < 1):
                raise ConfigError(f"The model's {name} is {count!r}. Give a whole number of tokens, 1 or more.")
        if self.api not in (None, "chat", "responses"):
            raise ConfigError(f'The model\'s api is {self.api!r}. Give "chat" or "responses".')
        if self.api_key_env is not None and not _is_variable_name(self.api_key_env):
            raise ConfigError(
                "The model's `api_key_env` is not the name of a variable, and may be a key. "
                "Put the key in an environment variable, and give that variable's name."
            )
        for name, value in self.options.items():
            if reason := _reason_to_refuse(name, value):
                raise ConfigError(f"Remove the model option `{name}`: {reason}.")


@dataclass(frozen=True)
class ModelSpec:
    """All that a provider is given in order to open one model."""

    name: str
    """The whole name as the user wrote it, such as `openai:gpt-6.2-sol`."""
    provider: str
    """The part before the colon."""
    model: str
    """The part after the colon. It is empty for a provider's default model."""
    settings: ModelSettings
    folder: Path
    """Where a relative path in the name starts."""
    environment: Mapping[str, str] = field(repr=False)
    """The environment variables as they were when the project was opened. A model reads no others."""

    def __post_init__(self) -> None:
        if self.settings.api and self.provider != "openai":
            raise ConfigError(f"Remove `api` from {self.name}: only `openai:` models have a choice of API.")
        for suffix, reason in _REFUSED_SUFFIXES.items():
            if f"{suffix}:" in f"{self.model}:":
                raise ConfigError(f"Remove `{suffix}` from {self.name}: {reason}.")


def _is_variable_name(text: str) -> bool:
    return _VARIABLE_NAME.fullmatch(text) is not None and not _RANDOM_TEXT.search(text)


def _reason_to_refuse(name: str, value: Json) -> str | None:
    """Why an option cannot be allowed, or None if it can."""
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        return f"JSON cannot carry {value!r}"
    if name == "service_tier" and value not in _STANDARD_TIERS:
        return f"budgets count standard prices, so it can only be {', '.join(_STANDARD_TIERS)}"
    fields = value if isinstance(value, dict) else {}
    if name == "prompt_cache_options" and fields.get("ttl", "30m") != "30m":
        return "a longer `ttl` costs more than budgets reserve"
    given = {name, *(f"{name}.{field}" for field in fields)}
    for reason, names in _REFUSED_OPTIONS.items():
        if given.intersection(names.split()):
            return reason
    return None
