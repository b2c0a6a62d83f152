"""The receiver of a project's notices, and one attempt to post to it as the Standard Webhooks specification says.

The URL may hold a secret in any of its parts, so no message quotes it.
"""

import asyncio
import base64
import logging
import socket
import ssl
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Self

import httpx2
from standardwebhooks import Webhook

from axon.errors import ConfigError
from axon.journal.outbox import Notice
from axon.models.clients import certificates
from axon.notices.loop import THREAD_NAME

TIMEOUT_SECONDS = 15.0
"""How long the receiver has to answer."""

_SECRET_PREFIX = "whsec_"
_SECRET_BYTES = range(24, 65)
_PORTS = range(1, 2**16)
_MAKE_A_SECRET = 'Make one with: echo "whsec_$(openssl rand -base64 32)"'

# The client logs the URL of each request, and an application may keep that log.
logging.getLogger("httpx2").addFilter(lambda record: record.threadName != THREAD_NAME)


@dataclass(frozen=True)
class Undelivered:
    """An attempt that the receiver did not answer with a status of 2xx."""

    reason: str
    """What the receiver did, as the end of a sentence: "answered 500"."""
    retry_after: float = 0
    """The seconds for which the receiver has asked to be left alone."""


@dataclass(frozen=True)
class Receiver:
    """The address that notices are posted to, and the key that signs them."""

    url: str = field(repr=False)
    key: bytes = field(repr=False)

    @classmethod
    def checked(cls, url: str, secret: str, variable: str) -> Self:
        """The receiver at `url`, whose `secret` came from `variable`. Raises `ConfigError` if either is malformed."""
        if not _is_web_address(url):
            raise ConfigError("axon.toml: `notify.url` is not an address. Write https://host/path.")
        if not secret:
            raise ConfigError(f"axon.toml: `notify.secret_env` names {variable}, which is not set. {_MAKE_A_SECRET}")
        key = _decode_secret(secret)
        if len(key) not in _SECRET_BYTES:
            raise ConfigError(
                f"{variable} holds no signing secret, which is `whsec_` and then 24 to 64 bytes in base64. "
                f"{_MAKE_A_SECRET}"
            )
        return cls(url, key)

    async def post(self, client: httpx2.AsyncClient, notice: Notice) -> Undelivered | None:
        """Signs a notice with the time of this attempt, and posts it. Returns None if the receiver took it."""
        now = datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "webhook-id": notice.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": Webhook(self.key).sign(notice.id, now, notice.body),
        }
        try:
            # The answer's body is never read, since it may be of any size.
            request = client.stream("POST", self.url, content=notice.body, headers=headers)
            async with asyncio.timeout(TIMEOUT_SECONDS), request as response:
                return _read_answer(response)
        except TimeoutError:
            return Undelivered(f"did not answer within {TIMEOUT_SECONDS:g} s")
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
            return Undelivered(_describe_fault(error))


def open_client() -> httpx2.AsyncClient:
    """A client for `Receiver.post`. It follows no redirect."""
    return httpx2.AsyncClient(verify=certificates(), timeout=None, follow_redirects=False)


def _is_web_address(text: str) -> bool:
    try:
        url = httpx2.URL(text)
        has_host = bool(url.host)
    except (httpx2.InvalidURL, ValueError):
        return False
    has_valid_port = url.port is None or url.port in _PORTS
    return url.scheme in ("http", "https") and has_host and has_valid_port and " " not in text


def _decode_secret(secret: str) -> bytes:
    """The key in a secret, or no bytes if it is malformed. The library would skip each character that is not base64."""
    if secret.startswith(_SECRET_PREFIX):
        encoded = secret.removeprefix(_SECRET_PREFIX)
        with suppress(ValueError):
            return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    return b""


def _read_answer(response: httpx2.Response) -> Undelivered | None:
    if response.is_success:
        return None
    reason = f"answered {response.status_code}"
    if response.is_redirect:
        reason += ", a redirect, which Axon does not follow"
    retry_after = response.headers.get("retry-after", "")
    if retry_after.isdecimal():
        return Undelivered(reason, float(retry_after))
    return Undelivered(reason)


def _describe_fault(error: Exception) -> str:
    """Says why a post got no answer. It leaves out the error's own text, which may quote the URL."""
    cause: BaseException | None = error
    while cause:
        match cause:
            case ssl.SSLCertVerificationError():
                return "has a certificate that this machine does not trust"
            case socket.gaierror():
                return "has a host name that was not found"
        cause = cause.__cause__ or cause.__context__
    if isinstance(error, httpx2.ConnectError):
        return "is unreachable"
    return f"gave no valid answer ({type(error).__name__})"
