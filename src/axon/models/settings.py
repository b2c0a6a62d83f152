"""What a project may say about its model."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from axon.errors import ProjectError
from axon.values import Json

_REFUSED = {
    "Axon sets it": "model messages prompt system stream stream_options cache_control",
    "budgets set the output cap; use max_output for a cap of your own": (
        "max_tokens max_completion_tokens max_output_tokens max_new_tokens n_predict"
    ),
    "it changes the bill in a way that budgets cannot follow": (
        "n n_cmpl best_of prediction audio modalities web_search_options speed inference_geo"
    ),
    "the model acts through scripts; give Axon the tool instead": (
        "tools tool_choice parallel_tool_calls functions function_call mcp_servers container"
    ),
    "it would break the format of a reply; use an output type instead": (
        "response_format output_format json_schema grammar stop stop_sequences"
    ),
}
_STANDARD_TIERS = ("default", "flex", "standard_only")


@dataclass(frozen=True)
class ModelSettings:
    window: int | None = None
    max_output: int | None = None
    options: Mapping[str, Json] = field(default_factory=dict)
    """Parameters for the provider, such as `temperature`, sent as they are."""

    def __post_init__(self) -> None:
        for name, count in (("window", self.window), ("max_output", self.max_output)):
            if count is not None and (type(count) is not int or count < 1):
                raise ProjectError(f"The model's {name} is {count!r}. Give a whole number of tokens, 1 or more.")
        for name, value in self.options.items():
            if reason := _objection(name, value):
                raise ProjectError(f"Remove the model option `{name}`: {reason}.")


def _objection(name: str, value: Json) -> str | None:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        return f"JSON cannot carry {value!r}"
    if name == "service_tier" and value not in _STANDARD_TIERS:
        return f"budgets count standard prices, so it can only be {', '.join(_STANDARD_TIERS)}"
    if name == "output_config" and isinstance(value, dict) and "format" in value:
        name = "output_format"
    return next((reason for reason, names in _REFUSED.items() if name in names.split()), None)
