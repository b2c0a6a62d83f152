"""The checks that every request passes before a route sees it: its token, its size and its JSON."""

import hmac
import os

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from axon.errors import InvalidInput
from axon.service.documents import MAX_BYTES, read_json
from axon.service.schemas import refusal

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


class AuthMiddleware:
    """The ASGI middleware that refuses a request with no valid bearer token, or with a body that is not usable JSON.

    It leaves the parsed body in `request.state.document`, and adds the security headers to every response.
    """

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = os.fsencode(token)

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
        if not self._has_token(request):
            advice = "Send the service's token in the header `Authorization: Bearer TOKEN`."
            return refusal(401, advice, {"WWW-Authenticate": "Bearer"})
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

    def _has_token(self, request: Request) -> bool:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and hmac.compare_digest(token.strip().encode("latin-1"), self._token)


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
