"""The settings of an MCP server, and the masking of the secrets among them."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from axon.errors import ConfigError

_SHORTEST_SECRET = 6
_URL_SECRETS = re.compile(r"://[^/@:\s]*:([^/\s]+)@ | [?&][^=&\s]*=([^&#\s]+)", re.VERBOSE)
_URL_USER = re.compile(r"\w+://[^/?#]*@")
_FLAG_SECRETS = re.compile(r"(?:key|token|secret|password|bearer)[=\s]+(\S+)", re.IGNORECASE)


@dataclass(frozen=True)
class OAuthClient:
    """How Axon presents itself to a server's authorization server. With no `client_id`, it registers itself there."""

    client_id: str | None = None
    issuer: str | None = None
    """The authorization server that `client_id` is registered with. No other gets the secret."""
    secret: str | None = field(default=None, repr=False)
    scopes: tuple[str, ...] | None = None
    """The scopes to ask for, in place of those that the server suggests."""
    redirect_uri: str | None = None


@dataclass(frozen=True)
class McpServer:
    """The settings for reaching one MCP server: a `command` to start, or a `url`.

    Raises `ConfigError` if the settings do not fit together.
    """

    name: str
    """The namespace of its tools."""
    command: tuple[str, ...] = field(default=(), repr=False)
    url: str | None = field(default=None, repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: Path | None = None
    oauth: OAuthClient | None = None
    untrusted: bool = False
    """A stranger may have written what any of its tools returns."""

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ConfigError(f"{self.title} needs either a `command` or a `url`. Give it one of the two.")
        if self.url and not self.url.lower().startswith(("http://", "https://")):
            raise ConfigError(f"{self.title} has a `url` that does not start with http:// or https://.")
        if self.url and self.env:
            raise ConfigError(f"{self.title} has a `url`, which `env` cannot reach. Use `headers`.")
        if self.command and self.headers:
            raise ConfigError(f"{self.title} has a `command`, which `headers` cannot reach. Use `env`.")
        if self.oauth and self.has_own_credentials:
            raise ConfigError(
                f"{self.title} has `oauth` settings, and also an Authorization header or a user in its `url`. Keep one."
            )
        if self.oauth and "" in (self.oauth.client_id, self.oauth.issuer):
            raise ConfigError(f"{self.title} has an empty `client_id` or `issuer`.")

    @property
    def has_own_credentials(self) -> bool:
        """Whether the settings fill the Authorization header, so that a login's token has no place."""
        has_header = any(name.lower() == "authorization" for name in self.headers)
        return has_header or bool(_URL_USER.match(self.url or ""))

    @property
    def title(self) -> str:
        """The words that name the server at the start of a message."""
        return f"The MCP server `{self.name}`"

    def masked(self, text: str, tokens: Iterable[str] = ()) -> str:
        """Returns `text` without `tokens` and the values that the server was given, any of which may be a key."""
        for secret in sorted({*self._secrets(), *tokens}, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "[hidden]")
        return text

    def _secrets(self) -> Iterator[str]:
        given = [*self.env.values(), *self.headers.values()]
        for value in given:
            yield from (line.strip() for line in value.splitlines())
        for value in self.headers.values():
            yield value.partition(" ")[2]  # What follows `Bearer`.
        if self.oauth and self.oauth.secret:
            yield self.oauth.secret
        yield from _FLAG_SECRETS.findall(" ".join(self.command))
        for address in (self.url or "", *self.command, *given):
            for password, parameter in _URL_SECRETS.findall(address):
                secret = password or parameter
                yield secret
                yield unquote(secret)
