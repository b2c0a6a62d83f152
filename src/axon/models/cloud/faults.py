"""Turns an error from Pydantic AI, or from an SDK under it, into a `ProviderFault`."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from pydantic_ai import exceptions as library

from axon.models.model import Bill, ProviderFault

_TIMEOUTS = (408, 504, 524)
_BAD_REQUEST = (400, 422)
_HIGHEST_CAP = re.compile(r"exceeds the model limit of (\d{1,9})|max_tokens: \d+ > (\d{1,9})")
"""How Bedrock, and Claude behind it, say that a cap is too high."""
_CAP_RANGE = re.compile(r"maxOutputTokens value of \d+ but the supported range is .{0,40} to (\d{1,9}) \(exclusive\)")
"""How Google says so."""


@dataclass(frozen=True)
class CloudFaults:
    """Makes the `ProviderFault` for each way in which one call can fail."""

    model_name: str
    quote: Callable[[str], str]
    """Shortens a provider's words, and takes any secret out of them."""
    how_to_sign_in: str
    cap: int | None
    """The call's cap on output."""

    def sort(self, error: Exception, *, has_content: bool) -> ProviderFault:
        """The fault that an error stands for. `has_content` says that some of the reply had arrived."""
        reason = self.quote(str(error) or type(error).__name__).rstrip(".")
        match error:
            case ProviderFault():
                return error
            case library.ModelHTTPError():
                return self._from_status(error, has_content)
            case library.ModelConnectionError(phase="connect" | "pool"):
                message = f"Cannot reach {self.model_name} ({reason}). Check the network, and any base URL."
                return ProviderFault(message, transient=True, billed="nothing", unreachable=True)
            case library.UserError():
                message = f"{self.model_name} cannot take this call: {reason}."
                return ProviderFault(message, transient=False, billed="nothing", blames_prompt=True)
            case _:
                message = f"The call to {self.model_name} broke off ({reason})."
                return ProviderFault(message, transient=True, billed="unknown")

    def _from_status(self, error: library.ModelHTTPError, has_content: bool) -> ProviderFault:
        status = error.status_code
        words = _providers_words(error.body)
        reason = self.quote(words).rstrip(".") or "no reason given"
        message = f"{self.model_name} answered {status}: {reason}."
        billed = _bill(error, has_content)
        limit = _output_limit(words)
        if limit and self.cap and limit < self.cap:
            return ProviderFault(message, transient=True, billed=billed, retry_after=0, output_limit=limit)
        if fix := self._fix(error):
            return ProviderFault(f"{message} {fix}", transient=False, billed=billed, blames_prompt=_is_too_long(error))
        return ProviderFault(
            message,
            # Bedrock answers 424 when the model behind it fails.
            transient=status in (408, 409, 424, 429) or status >= 500,
            billed=billed,
            retry_after=error.retry_after,
            blames_prompt=status in _BAD_REQUEST,
        )

    def _fix(self, error: library.ModelHTTPError) -> str | None:
        """What the user must do about an error, if it is one of those that only the user can cure."""
        if isinstance(error, library.ModelQuotaExceededError):
            return "Raise the account's quota, or add credit to it."
        if isinstance(error, library.ModelAuthenticationError) or error.status_code in (401, 403):
            return self.how_to_sign_in
        if isinstance(error, library.ModelNotFoundError) or error.status_code == 404:
            return "Check the model's name, and that it is served in this region."
        if _is_too_long(error):
            return "Shorten the prompt, or set the model's `window` so that Axon keeps within it."
        return None


def _is_too_long(error: library.ModelHTTPError) -> bool:
    return isinstance(error, library.ModelContextWindowExceededError) or error.status_code == 413


def _bill(error: library.ModelHTTPError, has_content: bool) -> Bill:
    """An error is free unless the model may have worked: it timed out, or it failed once the call was taken."""
    if has_content or error.status_code in _TIMEOUTS:
        return "unknown"
    turned_away = isinstance(error, library.ModelRateLimitError | library.ModelUnavailableError)
    if error.in_stream and not turned_away:
        return "unknown"
    return "nothing"


def _providers_words(body: object) -> str:
    """The part of an error's body that is meant for a reader."""
    match body:
        case {"error": {"message": str(words)}} | {"Error": {"Message": str(words)}} | {"message": str(words)}:
            return words
        case _:
            return str(body or "")


def _output_limit(words: str) -> int | None:
    """The highest cap on output, if the provider's words name one."""
    if found := _HIGHEST_CAP.search(words):
        return int(found[1] or found[2])
    if found := _CAP_RANGE.search(words):
        return int(found[1]) - 1
    return None
