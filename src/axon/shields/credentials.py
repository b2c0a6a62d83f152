"""Locates API keys, tokens and private keys: by their issuer's prefix, or by the name that they are given."""

import re
from collections.abc import Iterator
from itertools import chain

from axon.shields.text import Location

# Each starts with a literal, which `re` finds far faster than it tries one long alternation.
_ISSUED = tuple(
    re.compile(pattern, re.ASCII)
    for pattern in (
        r"sk-(?<!\wsk-)[\w-]{20,}+",  # OpenAI, Anthropic and those who follow them.
        r"sk_(?:live|test)_\w{16,}+",  # Stripe.
        r"rk_(?:live|test)_\w{16,}+",
        r"whsec_\w{24,}+",
        r"A(?:KIA|SIA)[A-Z0-9]{16}\b",  # AWS.
        r"AIza[\w-]{35}",  # Google.
        r"ya29\.[\w-]{30,}+",
        r"GOCSPX-[\w-]{24,}+",
        r"g(?:h[pousr]_|ithub_pat_|lpat-|sk_)[\w-]{20,}+",  # GitHub, GitLab, Groq.
        r"x(?:ox[abeprs]|app|ai)-[\w-]{20,}+",  # Slack, xAI.
        r"hooks\.slack\.com/services/[\w/]{30,}+",
        r"hf_[A-Za-z0-9]{30,}+",
        r"npm_[A-Za-z0-9]{36}",
        r"pypi-Ag[\w-]{40,}+",
        r"dop_v1_[a-f0-9]{64}",
        r"shp(?:at|ss|ca)_[a-f0-9]{32}",
        r"SG\.[\w-]{20,24}\.[\w-]{39,}+",
        r"eyJ(?<![\w-]eyJ)[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{16,}+",  # A signed JSON Web Token.
    )
)
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----(?:[\w\s+/=:,\\]|-(?!-)){32,}+(?:-----END [A-Z ]{1,40}-----)?"
)
_NAMED = tuple(
    re.compile(name + r"([\w+/.~-]{16,}+=*+)(?![(\[])", re.ASCII)
    for name in (
        *(rf"{word}[\"']?(?: {{0,8}}[:=] {{0,8}}| is )[\"'`]?" for word in ("key", "token", "secret", "passw(?:or)?d")),
        "bearer ",
        "authorization: basic ",
    )
)
_PASSWORD = re.compile(
    r"passw(?:or)?d[\"']?(?: {0,8}[:=] {0,8}| is )[\"'`]?([^\s\"'`,;<>(){}\[\]\\]{8,64}+)(?![(\[{<])"
)
_NOT_A_SECRET = re.compile(
    r"(?:page|next|continuation|sync|cursor|csrf|public|cache|idempotency|primary|sort|partition|object|row)[ _-]?$"
)
_KIND_OF_KEY = re.compile(r"(?:api|secret|access|private|auth|account|license|signing|encryption|master)[ _-]?$")
_IN_A_URL = re.compile(r"://[^\s:/@]{1,64}:([^\s/@${}<>\[\]*]{6,128})@\w")
_PLACEHOLDER = re.compile(r"x{6}|\.\.\.|your|placeholder|changeme|redacted", re.I)


def locate_credentials(text: str) -> Iterator[Location]:
    """Where the credentials in a text are. They all have the kind `api_key`."""
    lowered = text.encode("ascii", "replace").lower().decode()  # `str.lower` lengthens some letters, and shifts spans.
    spans = chain(_keys_by_shape(text), _keys_by_name(text, lowered), _passwords(text, lowered))
    return (Location(start, end, "api_key") for start, end in spans)


def _keys_by_shape(text: str) -> Iterator[tuple[int, int]]:
    for pattern in _ISSUED:
        for key in pattern.finditer(text):
            if _is_generated(key[0]):
                yield key.span()
    for key in _PRIVATE_KEY.finditer(text):
        yield key.span()


def _keys_by_name(text: str, lowered: str) -> Iterator[tuple[int, int]]:
    for pattern in _NAMED:
        for named in pattern.finditer(lowered):
            before = lowered[max(0, named.start() - 16) : named.start()]
            is_ordinary_key = named[0].startswith("key") and not _KIND_OF_KEY.search(before)
            if is_ordinary_key or _NOT_A_SECRET.search(before):
                continue
            start, end = named.span(1)
            secret = text[start:end].rstrip(".")
            if _is_generated(secret) and len(re.findall(r"\d+", secret)) >= 2:
                yield start, start + len(secret)


def _passwords(text: str, lowered: str) -> Iterator[tuple[int, int]]:
    for named in _PASSWORD.finditer(lowered):
        start, end = named.span(1)
        password = text[start:end].rstrip(".")
        if _is_real_password(password):
            yield start, start + len(password)
    for url in _IN_A_URL.finditer(text):
        if re.search(r"\d", url[1]) and not _PLACEHOLDER.search(url[1]):
            yield url.span(1)


def _is_real_password(password: str) -> bool:
    """Whether it looks like a real password: letters and digits that make no variable, path, link or placeholder."""
    mixed = re.search(r"\d", password) and re.search(r"[A-Za-z]", password)
    named = re.fullmatch(r"[$%/~].*|\w+(?:\.\w+)+|[a-z]+\d?(?:_[a-z]+\d?)+|[A-Z\d_]+_[A-Z\d]+|\d+-[a-z]+", password)
    is_link = password.startswith(("http://", "https://"))
    return bool(mixed and not named and not is_link and not _PLACEHOLDER.search(password))


def _is_generated(key: str) -> bool:
    """Whether it looks random, unlike the placeholders that documentation shows and names made of words."""
    if len(key) < 80 and _PLACEHOLDER.search(key):
        return False
    return bool(re.search(r"\d|[A-Z]{2}|[A-Za-z]{20}", key))
