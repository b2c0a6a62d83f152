"""Turns a failed HTTP call into a `ProviderFault`: whether waiting may cure it, what it cost, and how to fix it.

Providers share no error codes, so some of these errors can be told apart only by the provider's words.
"""

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

from axon.models.endpoint import Endpoint
from axon.models.model import Bill, ProviderFault
from axon.models.output_limits import lower_cap
from axon.models.replies import ErrorInReply, UnusableReply

_NO_CREDIT = re.compile(
    r"insufficient_quota|billing_error|(hard|spend|usage)_limit|credit[ _]balance|api usage limits", re.I
)
_BAD_KEY = re.compile(r"invalid_api_key|api key not valid|incorrect api key", re.I)
_TOO_LONG = re.compile(r"context[ _](length|window|size|limit)|prompt is too long|request too large", re.I)
_OUTPUT_CAP = re.compile(r"max_(completion_|output_)?tokens")
_WAIT_IN_BODY = re.compile(r'(?:"retryDelay":\s*"|(?:try again|retry) (?:in|after) )((?:[\d.]+ ?[a-z]+)+)', re.I)
_WAIT_PART = re.compile(r"(\d+(?:\.\d+)?) ?(ms|milli|[hms])", re.I)
_SECONDS_PER_UNIT = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3600}
_TOO_BUSY = (429, 503, 529)
_BAD_REQUEST = (400, 422)
_GATEWAY_TIMEOUTS = (504, 524)


class Faults:
    """Makes the `ProviderFault` for each way in which a call to one model at one endpoint can fail."""

    def __init__(self, model_name: str, endpoint: Endpoint) -> None:
        self._model_name = model_name
        self._endpoint = endpoint

    def cap_too_high(self, status: int, body: str, cap: int | None) -> ProviderFault | None:
        """The fault for an error that a lower cap on output would cure. None for any other error."""
        if cap is None or status not in _BAD_REQUEST:
            return None
        limit = lower_cap(_error_message(body), cap)
        if limit is None:
            return None
        message = f"{self._answered(status, body)} Set the model's `window` or `max_output` to what it allows."
        return ProviderFault(message, transient=True, billed="nothing", retry_after=0, output_limit=limit)

    def error_response(self, status: int, headers: Mapping[str, str], body: str) -> ProviderFault:
        """The provider answered with an error status. That is free, unless a gateway only gave up waiting."""
        billed: Bill = "unknown" if status in _GATEWAY_TIMEOUTS else "nothing"
        return self._from_status(status, headers, body, billed=billed)

    def error_in_reply(self, error: ErrorInReply) -> ProviderFault:
        """The provider sent an error after it had taken the call. It may bill that, unless it was too busy to begin."""
        if error.before_content and error.status in _TOO_BUSY:
            return self._from_status(error.status, {}, error.body, billed="nothing")
        return self._from_status(error.status, {}, error.body, billed="unknown")

    def unusable_reply(self, error: UnusableReply) -> ProviderFault:
        """The provider took the call, and its response holds no reply."""
        return ProviderFault(
            f"{self._model_name} {self._endpoint.quote(str(error))}",
            transient=not error.declined,
            billed=error.billed,
            blames_prompt=error.declined,
        )

    def failed_connection(self, cause: BaseException) -> ProviderFault:
        """The connection failed. That is free only if the call cannot have arrived."""
        import httpx2

        reason = self._endpoint.quote(str(cause) or type(cause).__name__)
        if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.PoolTimeout | httpx2.ProxyError):
            fix = f"Check the network, and {self._endpoint.url_source} if it is set."
            message = f"Cannot reach {self._model_name} ({reason}). {fix}"
            return ProviderFault(message, transient=True, billed="nothing", unreachable=True)
        return ProviderFault(f"The call to {self._model_name} broke off ({reason}).", transient=True, billed="unknown")

    def _answered(self, status: int, body: str) -> str:
        reason = self._endpoint.quote(_error_message(body)).rstrip(".") or "no reason given"
        return f"{self._model_name} answered {status}: {reason}."

    def _from_status(self, status: int, headers: Mapping[str, str], body: str, *, billed: Bill) -> ProviderFault:
        message = self._answered(status, body)
        wait = retry_after(headers)
        if wait is None and status in _TOO_BUSY:
            wait = _wait_in_body(body)
        fix = self._fix(status, body)
        if fix:
            message += f" {fix}"
        return ProviderFault(
            message,
            transient=fix is None and _may_retry(status, headers),
            billed=billed,
            retry_after=wait,
            blames_prompt=_is_too_long(status, body) or (fix is None and status in _BAD_REQUEST),
        )

    def _fix(self, status: int, body: str) -> str | None:
        """What the user must do about an error, if it is one of those that only the user can cure."""
        variable = self._endpoint.key_variable
        bad_key = status == 401 or (status == 400 and _BAD_KEY.search(body))
        if status == 402 or _NO_CREDIT.search(body):
            return f"Add credit to the account behind {variable or 'this server'}, or raise its spending limit."
        if variable is None and (bad_key or status == 403):
            return "A model with a `base_url` is sent no key until its `api_key_env` names the variable that holds one."
        if bad_key:
            return f"Set {variable} to a valid key."
        if status == 403:
            return f"Check that {variable} may use this model."
        if status in (400, 404) and "v1/responses" in body:
            return 'Check the model\'s `api`, which is "chat" or "responses".'
        if status in (404, 405):
            return f"Check the model's name, and {self._endpoint.url_source} if it is set."
        if _is_too_long(status, body):
            return "Shorten the prompt, or set the model's `window` or `max_output` so that Axon keeps within it."
        if status in _BAD_REQUEST and _OUTPUT_CAP.search(body):
            return "Set the model's `max_output` to what it allows."
        return None


def _may_retry(status: int, headers: Mapping[str, str]) -> bool:
    match headers.get("x-should-retry"):
        case "true":
            return True
        case "false":
            return False
        case _:
            return status in (408, 409, 429) or status >= 500


def _is_too_long(status: int, body: str) -> bool:
    # OpenAI answers 429 to a call that is larger than a whole minute's allowance.
    return status == 413 or (status < 500 and _TOO_LONG.search(body) is not None)


def _error_message(body: str) -> str:
    """The part of an error's body that is meant for a reader."""
    try:
        found = json.loads(body)
    except ValueError:
        if body.lstrip().startswith("<"):
            return "a web page, not JSON"
        return body
    if isinstance(found, list) and found:  # Gemini wraps an error in a list.
        found = found[0]
    for key in ("error", "detail", "message"):
        if isinstance(found, dict):
            found = found.get(key) or found
    if isinstance(found, str):
        return found
    return body


def _wait_in_body(body: str) -> float | None:
    """The seconds that an error's own text asks us to wait, as in `try again in 1m2.5s` or Gemini's `retryDelay`."""
    found = _WAIT_IN_BODY.search(body)
    if not found:
        return None
    parts = _WAIT_PART.findall(found[1])
    return sum(float(amount) * _SECONDS_PER_UNIT[unit.lower()] for amount, unit in parts) or None


def is_refused_tool_call(body: str) -> bool:
    """Whether an error says that the model called a tool, which Groq refuses when the request lists none."""
    return "tool_use_failed" in body


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a response asks us to wait. Its headers give milliseconds, seconds or a date."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(ValueError):
            seconds = float(headers.get(name, "")) / per_second
            if math.isfinite(seconds):
                return max(seconds, 0)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(headers.get("retry-after", "")):
            return max(mktime_tz(date) - time.time(), 0)
    return None
