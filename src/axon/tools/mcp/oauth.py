"""The user's login at an MCP server: where its tokens are kept, how a request gets one, and why that can fail.

The SDK stores each token with its expiry and its token endpoint, and locks it in the store while it refreshes it. So a
login outlasts a process, and processes can share one whose refresh tokens work only once.
"""

import os
import shlex
from pathlib import Path

import platformdirs
from mcp.client.oauth import (
    AuthorizationRequiredError,
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    OAuthSteps,
    OAuthUnavailableError,
    RegisteredClient,
    ServerSettings,
    StoreKey,
    UserAuth,
)

from axon.tools.mcp.server import McpServer, OAuthClient

DEFAULT_REDIRECT_URI = "http://127.0.0.1:8421/callback"
"""The redirect URI of a client that was registered by hand, which has to be known before the login."""

_EXPLANATIONS = {
    "insecure_server_url": "OAuth needs https:// in its `url` and its `issuer`, except on this machine.",
    "invalid_url": "Its `url`, or an address in its OAuth settings or metadata, is not a valid URL.",
    "pkce_not_advertised": "Its authorization server does not offer PKCE with S256, which MCP requires.",
    "resource_mismatch": "Its OAuth metadata is for another address. Check its `url`.",
    "port_unavailable": "The port of its `redirect_uri` is in use. End the other login, or what else listens there.",
}
"""Axon's words for the SDK's reasons, where the SDK's own would name a setting of its Python API."""


def token_folder() -> Path:
    """Returns the folder of the user's tokens. Raises `RuntimeError` if the user has no home folder."""
    return platformdirs.user_config_path("axon") / "oauth"


class _UserStore:
    """The SDK's file store, in the user's configuration folder. Reading creates nothing.

    A server that needs no login thus works for a user whose home folder is read-only or missing, as in a container.
    """

    async def get(self, key: StoreKey, /) -> str | None:
        try:
            folder = token_folder()
        except RuntimeError:
            return None
        if not os.access(folder, os.F_OK):
            return None
        return await FileOAuthStore(folder, encryption_key=None).get(key)

    async def compare_and_set(self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /) -> bool:
        return await FileOAuthStore(token_folder(), encryption_key=None).compare_and_set(key, expected, value, ttl)


def user_auth(server: McpServer, steps: OAuthSteps | None = None) -> UserAuth:
    """Returns what adds the user's access token to a request to the server, and refreshes it. It never asks the user.

    The tokens belong to the server's URL and the client's id, and not to the name that a project gives the server.
    """
    url = str(server.url)
    client = server.oauth or OAuthClient()
    app = OAuthApp("Axon", store=_UserStore(), server_settings={url: _sdk_settings(client)}, steps=steps)
    return app.auth(url, user_id="user", account=client.client_id)


def _sdk_settings(client: OAuthClient) -> ServerSettings:
    registered = None
    redirect_uri = client.redirect_uri
    if client.client_id and client.issuer:
        registered = RegisteredClient(issuer=client.issuer, client_id=client.client_id, client_secret=client.secret)
        redirect_uri = redirect_uri or DEFAULT_REDIRECT_URI
    return ServerSettings(
        client=registered,
        scopes=client.scopes,
        redirect_uri=redirect_uri,
        allow_fixed_redirect_uri=redirect_uri is not None,
    )


def explain_refusal(server: McpServer, error: OAuthError) -> str:
    """Returns why a request had no token that the server takes, and what the user can do about it."""
    login = ["axon", "login", server.name]
    if isinstance(error, OAuthUnavailableError):
        return f"Its login cannot be used now. {describe(error)} The login is kept, so try again later."
    if not isinstance(error, AuthorizationRequiredError):
        return f"Its login cannot be used. {describe(error)} Once that is fixed, run `{shlex.join(login)}`."
    if error.challenge and error.challenge.insufficient_scope:
        for scope in error.challenge.scopes:
            login += ["--scope", scope]
        return f"Its login lacks a scope. Run `{shlex.join(login)}`."
    if error.reason == "no_tokens":
        return f"It needs a login. Run `{shlex.join(login)}`, or put a key in its `headers` if it takes one."
    return f"Its login has expired or was revoked. Run `{shlex.join(login)}`."


def describe(error: OAuthError) -> str:
    """Returns a sentence on what went wrong. It leaves out the server's own description, which may quote a secret."""
    if error.reason == "store_failed":
        return _describe_store_failure(error.__cause__)
    if error.reason == "client_rejected":
        return "Its authorization server refused the client. Check any `client_id` and `client_secret_env`."
    return _EXPLANATIONS.get(error.reason, f"{error}.")


def _describe_store_failure(cause: BaseException | None) -> str:
    try:
        folder = token_folder()
    except RuntimeError:
        return "There is no home folder to keep the tokens in. Set XDG_CONFIG_HOME."
    return f"The tokens in {folder} cannot be read or written ({str(cause) or 'timed out'})."
