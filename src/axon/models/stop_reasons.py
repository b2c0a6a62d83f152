"""What a provider's stop reason says about a reply.

The reasons of all APIs are listed together, since a gateway passes on those of the provider behind it.
"""

from typing import Literal, TypeAlias

Ending: TypeAlias = Literal["whole", "cut_off", "tool_call", "declined", "failed"]
"""How a reply ended. Another attempt may cure `failed`, and will not cure `declined`."""

_REASONS: dict[Ending, str] = {
    "whole": "stop end_turn stop_sequence eos eos_token end complete completed finished normal",
    "cut_off": (
        "length model_length max_tokens max_output_tokens token_limit model_context_window_exceeded pause_turn"
    ),
    "tool_call": (
        "tool_calls tool_call tool_use function_call function_call_filter malformed_function_call "
        "malformed_tool_use unexpected_tool_call too_many_tool_calls"
    ),
    "declined": (
        "content_filter content_filtered refusal sensitive safety recitation language blocklist prohibited_content "
        "spii image_safety image_prohibited_content model_armor guardrail_intervened error_toxic "
        "data_inspection_failed"
    ),
}


def ending_of(stop_reason: str) -> Ending:
    """How a reply with this stop reason ended. No reason at all is a whole reply, and an unknown one never is."""
    # Gemini's compatible API adds a detail after a colon, as in `content_filter: RECITATION`.
    reason = stop_reason.partition(":")[0].strip().lower()
    if not stop_reason:
        return "whole"
    for ending, reasons in _REASONS.items():
        if reason in reasons.split():
            return ending
    return "failed"
