"""Logs the user in at an MCP server, and out again. Nothing else in Axon waits for a browser."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from typing import Protocol

import httpx2
from mcp.client.oauth import (
    AuthorizationFailedError,
    Discovery,
    OAuthError,
    OAuthSteps,
    PreRegistrationRequiredError,
    StepContext,
    authorize_in_browser,
)

from axon.errors import AxonError, ConfigError
from axon.tools.mcp.oauth import DEFAULT_REDIRECT_URI, describe, user_auth
from axon.tools.mcp.server import McpServer

LOGIN_SECONDS = 600
"""How long a login waits for the user."""


class LoginFailed(AxonError):
    """A login or a logout did not finish. The stored tokens are as they were."""


@dataclass(frozen=True)
class LoginPage:
    """The page at which the user approves a login."""

    url: str
    local_url: str
    """An address on this machine that redirects to `url`. Unlike `url`, it is fit for a browser's command line."""


class LoginDialog(Protocol):
    """The user's side of a login."""

    def show(self, page: LoginPage) -> None:
        """Sends the user to the page."""

    def pasted_addresses(self) -> AsyncIterator[str]:
        """Gives each address that the user copies from a browser that cannot reach this machine."""

    def reject_address(self) -> None:
        """Says that the last pasted address is not the one that ends this login."""


class LogoutOutcome(Enum):
    """What a logout did."""

    NOT_LOGGED_IN = auto()
    DELETED = auto()
    """The tokens are deleted here, but the authorization server did not revoke them."""
    REVOKED = auto()


class _ExtraScopes(OAuthSteps):
    """The SDK's steps of a login, which also ask for the given scopes."""

    def __init__(self, scopes: Sequence[str]) -> None:
        self._scopes = scopes

    async def select_scopes(self, ctx: StepContext, discovery: Discovery, /) -> list[str]:
        return await super().select_scopes(replace(ctx, additional_scopes=self._scopes), discovery)


async def log_in(server: McpServer, dialog: LoginDialog, extra_scopes: Sequence[str] = ()) -> None:
    """Has the user approve Axon at the server's authorization server, and stores the tokens.

    Raises `ConfigError` if the server's settings have to change, and otherwise `LoginFailed`.
    """
    if server.has_own_credentials:
        raise ConfigError(
            f"{server.title} has an Authorization header, or a user in its `url`, so it would not use a login. "
            "Remove that first."
        )
    try:
        auth = user_auth(server, _ExtraScopes(extra_scopes))
        await authorize_in_browser(auth, open_url=partial(_guide, dialog), timeout=LOGIN_SECONDS)
    except PreRegistrationRequiredError as error:
        raise ConfigError(_registration_advice(server, error.issuer)) from None
    except OAuthError as error:
        reason = await _explain_failure(server, error)
        raise LoginFailed(server.masked(f"{server.title} did not log you in. {reason}")) from None


async def log_out(server: McpServer) -> LogoutOutcome:
    """Deletes the server's tokens, and asks its authorization server to revoke them."""
    try:
        auth = user_auth(server)
        status = await auth.status()
        if status.state == "not_authorized" and status.failure is None:
            return LogoutOutcome.NOT_LOGGED_IN
        if await auth.delete_tokens():
            return LogoutOutcome.REVOKED
        return LogoutOutcome.DELETED
    except OAuthError as error:
        raise LoginFailed(server.masked(f"{server.title} did not log you out. {describe(error)}")) from None


async def _guide(dialog: LoginDialog, local_url: str) -> None:
    """Shows the login's page, and passes what the user pastes to the SDK's listener, which is at `local_url`."""
    # No proxy may see these requests, since they hold the authorization code.
    async with httpx2.AsyncClient(trust_env=False, timeout=None) as client:
        redirect = await client.get(local_url)
        dialog.show(LoginPage(url=redirect.headers["location"], local_url=local_url))
        async for address in dialog.pasted_addresses():
            if await _deliver(client, httpx2.URL(local_url), address):
                return
            dialog.reject_address()


async def _deliver(client: httpx2.AsyncClient, listener: httpx2.URL, address: str) -> bool:
    """Requests the address's path and query from the listener, and returns whether that ended the login."""
    try:
        callback = listener.copy_with(raw_path=httpx2.URL(address).raw_path)
        return (await client.get(callback)).is_success
    except (httpx2.InvalidURL, httpx2.TransportError):
        return False


async def _explain_failure(server: McpServer, error: OAuthError) -> str:
    if error.reason == "issuer_not_listed":
        return await _explain_wrong_issuer(server)
    if isinstance(error, AuthorizationFailedError) and error.reason == "access_denied":
        return "Access was denied."
    if error.error_code in ("invalid_scope", "invalid_client_metadata"):
        return f"{describe(error)} Check the scopes that you ask for."
    return describe(error)


async def _explain_wrong_issuer(server: McpServer) -> str:
    try:
        discovery = await user_auth(replace(server, oauth=None)).discover()
    except OAuthError as error:
        return describe(error)
    return (
        f"Its authorization server is {discovery.authorization_server.issuer}, which is not its `issuer`. "
        "If your client is registered there, correct the setting."
    )


def _registration_advice(server: McpServer, issuer: str) -> str:
    redirect_uri = DEFAULT_REDIRECT_URI
    if server.oauth and server.oauth.redirect_uri:
        redirect_uri = server.oauth.redirect_uri
    return (
        f"{server.title} needs a client that you register yourself. Register one at {issuer}, "
        f"with the redirect URI {redirect_uri}. Then set `issuer` to the first address and `client_id` to the "
        f"client's id, under [mcp.{server.name}.oauth] in axon.toml. If the client has a secret, set a variable to "
        "it, and name that in `client_secret_env`."
    )
