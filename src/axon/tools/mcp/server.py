"""How to reach a server, and which parts of that must stay out of messages."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from axon.errors import ProjectError

_SHORTEST_SECRET = 6
_URL_SECRETS = re.compile(r"://[^/@:\s]*:([^/\s]+)@ | [?&][^=&\s]*=([^&#\s]+)", re.VERBOSE)
_FLAG_SECRETS = re.compile(r"(?:key|token|secret|password|bearer)[=\s]+(\S+)", re.IGNORECASE)


@dataclass(frozen=True)
class McpServer:
    name: str
    """The namespace of its tools."""
    command: tuple[str, ...] = field(default=(), repr=False)
    url: str | None = field(default=None, repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: Path | None = None

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ProjectError(f"{self.title} needs either a `command` or a `url`. Give it one of the two.")
        if self.url and not self.url.lower().startswith(("http://", "https://")):
            raise ProjectError(f"{self.title} has a `url` that does not start with http:// or https://.")
        if self.url and self.env:
            raise ProjectError(f"{self.title} has a `url`, which `env` cannot reach. Use `headers`.")
        if self.command and self.headers:
            raise ProjectError(f"{self.title} has a `command`, which `headers` cannot reach. Use `env`.")

    @property
    def title(self) -> str:
        return f"The MCP server `{self.name}`"

    def masked(self, text: str) -> str:
        """`text` without the values that the server was given, any of which may be a key."""
        for secret in sorted(set(self._secrets()), key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "[hidden]")
        return text

    def _secrets(self) -> Iterator[str]:
        given = [*self.env.values(), *self.headers.values()]
        yield from (line.strip() for value in given for line in value.splitlines())
        yield from (value.partition(" ")[2] for value in self.headers.values())  # What follows `Bearer`.
        yield from _FLAG_SECRETS.findall(" ".join(self.command))
        for address in (self.url or "", *self.command, *given):
            for password, parameter in _URL_SECRETS.findall(address):
                yield from (password or parameter, unquote(password or parameter))
