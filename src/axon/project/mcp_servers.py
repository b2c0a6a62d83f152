"""Turns a table `[mcp.NAME]` into the settings of a server, with the values that it takes from the environment."""

import os
from pathlib import Path

from axon.errors import ConfigError
from axon.project.config import FILE, McpSettings, OAuthSettings, expand_variables
from axon.tools.mcp.server import McpServer, OAuthClient


def resolve_server(root: Path, name: str, settings: McpSettings) -> McpServer:
    """Returns the server that a table describes. Raises `ConfigError` if a variable that it names is not set."""
    return McpServer(
        name,
        command=tuple(expand_variables(word) for word in settings.command),
        url=_expand_optional(settings.url),
        env={key: expand_variables(text) for key, text in settings.env.items()},
        headers={key: expand_variables(text) for key, text in settings.headers.items()},
        cwd=root / settings.cwd,
        oauth=_oauth_client(name, settings.oauth),
        untrusted=settings.untrusted,
    )


def _oauth_client(name: str, settings: OAuthSettings | None) -> OAuthClient | None:
    if settings is None:
        return None
    secret = None
    if variable := settings.client_secret_env:
        secret = os.environ.get(variable, "").strip()
        if not secret:
            raise ConfigError(f"{FILE}: `mcp.{name}.oauth.client_secret_env` names {variable}, which is not set.")
    return OAuthClient(
        client_id=_expand_optional(settings.client_id),
        issuer=_expand_optional(settings.issuer),
        secret=secret,
        scopes=settings.scopes,
        redirect_uri=settings.redirect_uri,
    )


def _expand_optional(text: str | None) -> str | None:
    if text is None:
        return None
    return expand_variables(text)
