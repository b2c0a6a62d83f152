"""Sorts a provider's errors into those that waiting may cure and those that need the user, with the fix."""

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from typing import Literal

from axon.models.model import ProviderFault, Tokens
from axon.values import Json

MAX_QUOTE = 400

_NO_CREDIT = re.compile(
    r"insufficient_quota|billing_error|(hard|spend|usage)_limit|credit[ _]balance|api usage limits", re.I
)
_BAD_KEY = re.compile(r"invalid_api_key|api key not valid|incorrect api key", re.I)
_TOO_LONG = re.compile(r"context[ _](length|window|size|limit)|prompt is too long|request too large", re.I)
_CAP = re.compile(r"max_(completion_)?tokens")
_GATEWAY_TIMEOUTS = (504, 524)
_STATUS_OF_KIND = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
}


@dataclass(frozen=True)
class Endpoint:
    """Where calls go, as the environment says."""

    prefix: Literal["OPENAI", "ANTHROPIC"]
    base_url: str | None
    key: str = field(repr=False)

    def quote(self, said: str) -> str:
        """A provider's words on one short line, without the key, which some of them echo."""
        if len(self.key) > 5:  # Anything shorter is a placeholder, and may be part of an ordinary word.
            said = said.replace(self.key, "[key]")
        said = re.sub(r"\bsk-[\w*.-]+", "[key]", said[: 10 * MAX_QUOTE])
        return "".join(filter(str.isprintable, " ".join(said.split())))[:MAX_QUOTE]


class Unusable(Exception):
    """A response that began well and holds no reply."""

    def __init__(self, what: str, *, transient: bool = True, tokens: Tokens | None = None) -> None:
        super().__init__(what)
        self.transient, self.tokens = transient, tokens


class Reported(Exception):
    """An error that came inside a response with a good status."""

    def __init__(self, error: Json) -> None:
        super().__init__(json.dumps({"error": error}))
        details = error if isinstance(error, dict) else {}
        code = details.get("code")
        known = _STATUS_OF_KIND.get(str(details.get("type")), 500)
        self.status = code if isinstance(code, int) and 400 <= code < 600 else known


def refusal(
    model: str, endpoint: Endpoint, status: int, headers: Mapping[str, str], body: str, *, began: bool = False
) -> ProviderFault:
    """The fault for an error response. `began` says that the provider had already taken the call."""
    fix = _fix(endpoint.prefix, status, body)
    said = f"{model} answered {status}: {endpoint.quote(_message(body)).rstrip('.') or 'no reason given'}."
    curable = {"true": True, "false": False}.get(
        headers.get("x-should-retry", ""), status in (408, 409, 429) or status >= 500
    )
    return ProviderFault(
        f"{said} {fix}" if fix else said,
        transient=fix is None and curable,
        billed="unknown" if began or status in _GATEWAY_TIMEOUTS else "nothing",
        retry_after=retry_after(headers),
        blames_prompt=_is_too_long(status, body) or (fix is None and status in (400, 422)),
    )


def lost(model: str, endpoint: Endpoint, cause: BaseException) -> ProviderFault:
    """The fault for a connection that failed. It is free only if the call cannot have arrived."""
    import httpx2

    reason = endpoint.quote(str(cause) or type(cause).__name__)
    if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.PoolTimeout | httpx2.ProxyError):
        message = f"Cannot reach {model} ({reason}). Check the network, and {endpoint.prefix}_BASE_URL if it is set."
        return ProviderFault(message, transient=True, billed="nothing")
    return ProviderFault(f"The call to {model} broke off ({reason}).", transient=True, billed="unknown")


def _fix(prefix: str, status: int, body: str) -> str | None:
    if status == 402 or _NO_CREDIT.search(body):
        return f"Add credit to the account behind {prefix}_API_KEY, or raise its spending limit."
    if status == 401 or (status == 400 and _BAD_KEY.search(body)):
        return f"Set {prefix}_API_KEY to a valid key."
    if status == 403:
        return f"Check that {prefix}_API_KEY may use this model."
    if status in (404, 405):
        return f"Check the model's name, and {prefix}_BASE_URL if it is set."
    if _is_too_long(status, body):
        return "Shorten the prompt, or set the model's `window` or `max_output` so that Axon keeps within it."
    if status in (400, 422) and _CAP.search(body):
        return "Set the model's `max_output` to what it allows."
    return None


def _is_too_long(status: int, body: str) -> bool:
    # OpenAI answers 429 to a call that is larger than a whole minute's allowance.
    return status == 413 or (status < 500 and _TOO_LONG.search(body) is not None)


def _message(body: str) -> str:
    try:
        found = json.loads(body)
    except ValueError:
        return "a web page, not JSON" if body.lstrip().startswith("<") else body
    for key in ("error", "detail", "message"):
        if isinstance(found, dict):
            found = found.get(key) or found
    return found if isinstance(found, str) else body


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds to wait, from milliseconds, seconds or a date."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(ValueError):
            if math.isfinite(seconds := float(headers.get(name, "")) / per_second):
                return max(seconds, 0)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(headers.get("retry-after", "")):
            return max(mktime_tz(date) - time.time(), 0)
    return None
