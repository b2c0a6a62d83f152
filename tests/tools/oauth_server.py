"""The SDK's own MCP server and authorization server, on loopback."""

import asyncio
import secrets
import socket
import threading
import time

import uvicorn
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizeError,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.shared.auth import OAuthToken

SCOPES = ["read", "write"]
AN_HOUR = 3600


class Accounts:
    """What an authorization server stores. Its user approves at once, and each refresh token works only once."""

    def __init__(self):
        self.clients = {}
        self.codes = {}
        self.access_tokens = {}
        self.refresh_tokens = {}
        self.issued = []  # Every token, also those that no longer work.
        self.refreshes = 0  # Attempts, also those with a spent token.
        self.may_refresh = threading.Event()  # While it is clear, a refresh waits.
        self.may_refresh.set()
        self.approves = True
        self.lifetime = AN_HOUR

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        if not self.approves:
            raise AuthorizeError("access_denied", "<script>alert(1)</script>")
        code = secrets.token_hex(16)
        self.codes[code] = AuthorizationCode(
            code=code,
            client_id=client.client_id,
            scopes=params.scopes or [],
            expires_at=time.time() + AN_HOUR,
            **params.model_dump(exclude={"state", "scopes"}),
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        return self._issue(client, authorization_code.scopes, authorization_code.resource)

    async def load_refresh_token(self, client, refresh_token):
        self.refreshes += 1
        await asyncio.to_thread(self.may_refresh.wait)
        return self.refresh_tokens.pop(refresh_token, None)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        return self._issue(client, scopes, refresh_token.resource)

    async def load_access_token(self, token):
        return self.access_tokens.get(token)

    async def revoke_token(self, token):
        self.revoke_all()

    def revoke_all(self):
        self.access_tokens.clear()
        self.refresh_tokens.clear()

    def _issue(self, client, scopes, resource):
        access, refresh = secrets.token_hex(16), secrets.token_hex(16)
        grant = {"client_id": client.client_id, "scopes": scopes, "resource": resource}
        self.access_tokens[access] = AccessToken(token=access, **grant)
        self.refresh_tokens[refresh] = RefreshToken(token=refresh, **grant)
        self.issued += [access, refresh]
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=self.lifetime, scope=" ".join(scopes))


class OAuthServer:
    """An MCP server that needs the scope `read`, at `url`. Its authorization server is `issuer`."""

    def __init__(self, *, registers_clients=True):
        self.accounts = Accounts()
        self.payments = []
        self.tokens_seen = []  # The bearer token, or "", of each request to the MCP server.
        self.statuses = []  # The status of each answer to a POST to the MCP server.
        self.faults = {}  # By path, the response that the next POST gets.
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.issuer = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.url = f"{self.issuer}/mcp"
        self._app = self._mcp_server(registers_clients).streamable_http_app()

    def _mcp_server(self, registers_clients):
        auth = AuthSettings(
            issuer_url=self.issuer,
            resource_server_url=self.url,
            validate_token_resource=True,
            required_scopes=["read"],
            client_registration_options=ClientRegistrationOptions(enabled=registers_clients, valid_scopes=SCOPES),
            revocation_options=RevocationOptions(enabled=True),
        )
        server = MCPServer("bank", log_level="CRITICAL", auth=auth, auth_server_provider=self.accounts)

        @server.tool()
        def pay(amount: int) -> int:
            self.payments.append(amount)
            return amount

        @server.tool()
        def scopes() -> list[str]:
            return sorted(get_access_token().scopes)

        @server.tool()
        def quote_token() -> None:
            raise ToolError(f"{get_access_token().token} may not do that.")

        return server

    async def _gateway(self, scope, receive, send):
        async def send_and_record(message):
            if message["type"] == "http.response.start":
                self.statuses.append(message["status"])
            await send(message)

        path = scope.get("path", "")
        is_post = scope.get("method") == "POST"
        if path.startswith("/mcp"):
            self.tokens_seen.append(dict(scope["headers"]).get(b"authorization", b"").decode().removeprefix("Bearer "))
        if is_post and path in self.faults:
            await self.faults.pop(path)(scope, receive, send)
        elif is_post and path == "/mcp":
            await self._app(scope, receive, send_and_record)
        else:
            await self._app(scope, receive, send)

    def __enter__(self):
        config = uvicorn.Config(self._gateway, interface="asgi3", log_config=None, timeout_graceful_shutdown=0)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([self._listener],), daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.accounts.may_refresh.set()
        self._server.should_exit = True
        self._thread.join()
