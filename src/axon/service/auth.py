"""The checks that every request passes before a route sees it: its token, its size and its JSON."""

import hmac
import logging
import os
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from axon.errors import AxonError, InvalidInput, StorageError
from axon.service.callers import OPERATOR, Caller
from axon.service.documents import MAX_BYTES, read_json
from axon.service.schemas import RETRY_SOON, refusal
from axon.service.tokens import TokenStore

_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_SECURITY_HEADERS = {
    "Content-Security-Policy": _CONTENT_SECURITY_POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}

_log = logging.getLogger(__name__)


class TokenRefused(AxonError):
    """A request's token is missing, wrong or revoked."""


class Authenticator:
    """What tells a request's caller from its bearer token: the service's own token, or one in the store."""

    def __init__(self, own_token: str, store: TokenStore) -> None:
        self._own_token = os.fsencode(own_token)
        self._store = store

    async def caller(self, request: Request) -> Caller:
        """Returns the holder of the request's token, or raises `TokenRefused`."""
        scheme, _, text = request.headers.get("authorization", "").partition(" ")
        token = text.encode("latin-1").strip()
        if scheme.lower() != "bearer" or not token:
            raise TokenRefused("Send a token in the header `Authorization: Bearer TOKEN`.")
        if hmac.compare_digest(token, self._own_token):
            return OPERATOR
        record = await self._store.find(token)
        if record is None:
            raise TokenRefused("This service knows no such token. Use its AXON_TOKEN, or one from `axon token add`.")
        if record.revoked:
            raise TokenRefused("This token was revoked. `axon token add` makes a new one.")
        return record.caller()

    async def while_accepted(self, request: Request, chunks: AsyncGenerator[str]) -> AsyncIterator[str]:
        """Yields the chunks of a long response, and ends it once the request's token has been revoked."""
        with suppress(TokenRefused, StorageError):
            async with aclosing(chunks):
                async for chunk in chunks:
                    await self.caller(request)
                    yield chunk


class AuthMiddleware:
    """The ASGI middleware that refuses a request with no valid bearer token, or with a body that is not usable JSON.

    It leaves the `Caller` in `request.state.caller`, and the parsed body in `request.state.document`.
    It adds the security headers to every response.
    """

    def __init__(self, app: ASGIApp, authenticator: Authenticator) -> None:
        self._app = app
        self._authenticator = authenticator

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_security_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        try:
            handler = await self._handler_for(Request(scope, receive))
        except ClientDisconnect:
            return
        await handler(scope, receive, send_with_security_headers)

    async def _handler_for(self, request: Request) -> ASGIApp:
        """Returns the application if the request passes the checks, and otherwise the response that refuses it."""
        if _is_public(request):
            return self._app
        try:
            request.state.caller = await self._authenticator.caller(request)
        except TokenRefused as error:
            return refusal(401, str(error), {"WWW-Authenticate": "Bearer"})
        except StorageError as error:  # Its message is not for a caller who may have no valid token.
            _log.error("%s", error)
            return refusal(503, "The token cannot be checked, since the database has a fault.", RETRY_SOON)
        if request.method != "POST":
            return self._app

        body = await _read_body(request)
        if body is None:
            return refusal(413, f"The body is over {MAX_BYTES >> 20} MiB. Send less, and let a tool read the rest.")
        try:
            request.state.document = read_json(body, "The body") if body else None
        except InvalidInput as error:
            return refusal(422, str(error))
        return _with_body(self._app, body)


def _is_public(request: Request) -> bool:
    """Whether the request needs no token: it is for the health check, or for one of the console's static files."""
    if request.method not in ("GET", "HEAD"):
        return False
    path: str = request.scope["path"]
    return path in ("/", "/healthz") or path.startswith("/console/")


async def _read_body(request: Request) -> bytes | None:
    """Returns the whole body, or None as soon as it is known to be over `MAX_BYTES`."""
    if int(request.headers.get("content-length", 0)) > MAX_BYTES:
        return None
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BYTES:
            return None
    return bytes(body)


def _with_body(app: ASGIApp, body: bytes) -> ASGIApp:
    """Wraps `app` so that it receives a body that was already read."""
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        async def receive_body_first() -> Message:
            if unread:
                return unread.pop()
            return await receive()

        # The body is JSON, whatever `curl -d` calls it.
        MutableHeaders(scope=scope)["content-type"] = "application/json"
        await app(scope, receive_body_first, send)

    return wrapped
