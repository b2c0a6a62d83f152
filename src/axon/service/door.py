"""What every request passes before a route sees it: the token, the limit on its size, and the check of its JSON."""

import hmac
import json
import os
from collections.abc import Mapping

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from axon.errors import ProjectError
from axon.service.documents import MAX_BYTES, read_json

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


class Reply(JSONResponse):
    def render(self, content: object) -> bytes:
        # In ASCII, since UTF-8 cannot carry the lone surrogate that a model or a tool may write.
        return json.dumps(content, separators=(",", ":")).encode()


def refusal(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Reply:
    return Reply({"detail": detail}, status, headers)


class Door:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, os.fsencode(token)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        try:
            answer = await self._admit(Request(scope, receive))
        except ClientDisconnect:
            return
        await answer(scope, receive, send_marked)

    async def _admit(self, request: Request) -> ASGIApp:
        path = request.scope["path"]
        if request.method in ("GET", "HEAD") and (path in ("/", "/healthz") or path.startswith("/console/")):
            return self._app
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(token.strip().encode("latin-1"), self._token):
            advice = "Send the service's token in the header `Authorization: Bearer TOKEN`."
            return refusal(401, advice, {"WWW-Authenticate": "Bearer"})
        if request.method != "POST":
            return self._app
        if (body := await _body(request)) is None:
            return refusal(413, f"The body is over {MAX_BYTES >> 20} MiB. Send less, and let a tool read the rest.")
        try:
            request.state.document = read_json(body, "The body") if body else None
        except ProjectError as error:
            return refusal(422, str(error))
        return self._given(body)

    def _given(self, body: bytes) -> ASGIApp:
        """The app, with a body that was already read. It is JSON, whatever `curl -d` calls it."""
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def app(scope: Scope, receive: Receive, send: Send) -> None:
            async def receive_again() -> Message:
                return unread.pop() if unread else await receive()

            MutableHeaders(scope=scope)["content-type"] = "application/json"
            await self._app(scope, receive_again, send)

        return app


async def _body(request: Request) -> bytes | None:
    if int(request.headers.get("content-length", 0)) > MAX_BYTES:
        return None
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BYTES:
            return None
    return bytes(body)
