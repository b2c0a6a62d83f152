"""The address and the key of a hosted model, and the environment variables that give them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import urlsplit

from axon.errors import ConfigError
from axon.models.settings import ModelSpec

KEYS_ARE_READ_ONCE = "Axon reads keys once, so set it before the `Axon` is made or the command starts."

_MAX_QUOTE = 400
_LONGEST_PLACEHOLDER_KEY = 5
"""A key that is no longer than this is a placeholder, and may be part of an ordinary word."""
_HEADER = re.compile(r"(?P<name>[\w.-]+)\s*:(?P<value>[\t -~]*)", re.ASCII)
_HEADER_VARIABLES = {
    "openai": {
        "OPENAI_ORG_ID": "OpenAI-Organization:",
        "OPENAI_PROJECT_ID": "OpenAI-Project:",
        "OPENAI_CUSTOM_HEADERS": "",
    },
    "anthropic": {"ANTHROPIC_CUSTOM_HEADERS": ""},
}
"""For each variable that a provider's SDK makes headers of, what goes before each of its lines."""
_TOKEN_VARIABLES = {"anthropic": "ANTHROPIC_AUTH_TOKEN"}
"""The variable that stands in for a provider's key."""


@dataclass(frozen=True)
class Endpoint:
    """Where a hosted model's calls go, and the key and the headers that they carry."""

    provider: str
    base_url: str | None
    """None for the provider's own server."""
    key: str = field(repr=False)
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    key_variable: str | None = None
    """The variable that the key is read from. None if the model's settings allow it no key."""
    url_source: str = "the model's `base_url`"
    """The setting or the variable that gives the address, for messages."""
    profile: str | None = None
    """The provider's saved sign-in to use when there is no key, if a variable names one."""

    @classmethod
    def of(cls, spec: ModelSpec) -> Self:
        """The endpoint that a model's settings and variables give. Raises `ConfigError` if one is mistyped."""
        variable = _key_variable(spec)
        key = _read_key(spec, variable)
        if spec.settings.base_url:
            # The provider's variables are meant for another server, which this one must learn nothing of.
            endpoint = cls(spec.provider, spec.settings.base_url, key, key_variable=variable)
        else:
            url_variable = f"{spec.provider.upper()}_BASE_URL"
            endpoint = cls(
                provider=spec.provider,
                base_url=spec.environment.get(url_variable, "").strip() or None,
                key=key,
                headers=_read_headers(spec.provider, spec.environment),
                key_variable=variable,
                url_source=url_variable,
                profile=spec.environment.get(f"{spec.provider.upper()}_PROFILE") or None,
            )
        if endpoint.base_url and not _is_web_address(endpoint.base_url):
            raise ConfigError(f"{spec.name}: {endpoint.url_source} is not an address. Write http://host:port/path.")
        return endpoint

    def request_headers(self) -> dict[str, str]:
        """The headers that the provider's SDK would send. They decide who is billed and what a gateway lets in."""
        if self.key:
            return {"authorization": f"Bearer {self.key}", **dict(self.headers)}
        return dict(self.headers)

    def quote(self, text: str) -> str:
        """A provider's words on one short line, without the key, which some providers echo."""
        if len(self.key) > _LONGEST_PLACEHOLDER_KEY:
            text = text.replace(self.key, "[key]")
        text = re.sub(r"\bsk-[\w*.-]+", "[key]", text[: 10 * _MAX_QUOTE])
        line = " ".join(text.split())
        return "".join(filter(str.isprintable, line))[:_MAX_QUOTE]


def _key_variable(spec: ModelSpec) -> str | None:
    if spec.settings.api_key_env or spec.settings.base_url:
        return spec.settings.api_key_env
    usual = f"{spec.provider.upper()}_API_KEY"
    for variable in (usual, _TOKEN_VARIABLES.get(spec.provider, usual)):
        if spec.environment.get(variable, "").strip():
            return variable
    return usual


def _read_key(spec: ModelSpec, variable: str | None) -> str:
    if variable is None:
        return ""
    key = spec.environment.get(variable, "").strip()
    if spec.settings.api_key_env and not key:
        raise ConfigError(f"The `api_key_env` of {spec.name} names {variable}, which is not set. {KEYS_ARE_READ_ONCE}")
    if not (key.isascii() and key.isprintable()):
        raise ConfigError(f"{variable} holds a character that no key has. Copy it again.")
    return key


def _read_headers(provider: str, environment: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    headers = []
    for variable, opening in _HEADER_VARIABLES.get(provider, {}).items():
        for line in filter(str.strip, environment.get(variable, "").splitlines()):
            header = _HEADER.fullmatch(opening + line.strip())
            if not header:
                raise ConfigError(f"{variable} does not make an HTTP header, which is `Name: value` in ASCII.")
            headers.append((header["name"].lower(), header["value"].strip()))
    return tuple(headers)


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return url.isprintable() and parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
