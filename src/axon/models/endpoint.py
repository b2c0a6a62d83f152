"""The address and the key of a hosted model, and the environment variables that give them."""

import re
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import urlsplit

from axon.errors import ConfigError
from axon.models.settings import ModelSpec

_MAX_QUOTE = 400
_LONGEST_PLACEHOLDER_KEY = 5
"""A key that is no longer than this is a placeholder, and may be part of an ordinary word."""


def key_variable(provider: str) -> str:
    """The name of the environment variable that holds a provider's key."""
    return f"{provider.upper()}_API_KEY"


def base_url_variable(provider: str) -> str:
    """The name of the environment variable that sends a provider's calls to another server."""
    return f"{provider.upper()}_BASE_URL"


@dataclass(frozen=True)
class Endpoint:
    """Where a hosted model's calls go, and the key that they carry."""

    provider: str
    base_url: str | None
    """None for the provider's own server."""
    key: str = field(repr=False)

    @classmethod
    def of(cls, spec: ModelSpec) -> Self:
        """The endpoint that a model's settings and variables give. Raises `ConfigError` if one is mistyped."""
        provider, settings = spec.provider, spec.settings
        base_url = settings.base_url or spec.environment.get(base_url_variable(provider), "").strip() or None
        key = ""
        if settings.api_key_env or not settings.base_url:
            key = spec.environment.get(settings.api_key_env or key_variable(provider), "").strip()
        if not (key.isascii() and key.isprintable()):
            raise ConfigError(f"{key_variable(provider)} holds a character that no key has. Copy it again.")
        if base_url and not _is_web_address(base_url):
            raise ConfigError(f"{base_url_variable(provider)} is not an address. Write it as http://host:port/path.")
        return cls(provider, base_url, key)

    def quote(self, text: str) -> str:
        """A provider's words on one short line, without the key, which some providers echo."""
        if len(self.key) > _LONGEST_PLACEHOLDER_KEY:
            text = text.replace(self.key, "[key]")
        text = re.sub(r"\bsk-[\w*.-]+", "[key]", text[: 10 * _MAX_QUOTE])
        line = " ".join(text.split())
        return "".join(filter(str.isprintable, line))[:_MAX_QUOTE]


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return url.isprintable() and parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
