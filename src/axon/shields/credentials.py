"""Locates API keys, tokens and private keys: by their issuer's prefix, or by the name that they are given."""

import re
from collections.abc import Iterator

from axon.shields.text import Span

# Each starts with a literal, which `re` finds far faster than it tries one long alternation.
_ISSUED = tuple(
    re.compile(pattern, re.ASCII)
    for pattern in (
        r"sk-(?<!\wsk-)[\w-]{20,}+",  # OpenAI, Anthropic and those who follow them.
        r"[sr]k_(?:live|test)_\w{16,}+",  # Stripe.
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
_NAMED = re.compile(
    r"(?:(?:key|token|secret|password|passwd)[\"']?(?: ?[:=] ?| is |: +)[\"'`]?|bearer |authorization: basic )"
    r"([\w+/.~-]{16,}+=*+)(?![(\[])",
    re.ASCII,
)
_NOT_A_SECRET = re.compile(
    r"(?:page|next|continuation|sync|cursor|csrf|public|cache|idempotency|primary|sort|partition|object|row)[ _-]?$"
)
_KIND_OF_KEY = re.compile(r"(?:api|secret|access|private|auth|account|license|signing|encryption|master)[ _-]?$")
_IN_A_URL = re.compile(r"://[^\s:/@]{1,64}:([^\s/@${}<>\[\]*]{6,128})@\w")
_PLACEHOLDER = re.compile(r"x{6}|\.\.\.|your|placeholder|changeme|redacted", re.I)
_ASCII_LOWER = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}


def credentials(text: str) -> Iterator[Span]:
    for pattern in _ISSUED:
        for key in pattern.finditer(text):
            if _is_generated(key[0]):
                yield *key.span(), "api_key"
    for key in _PRIVATE_KEY.finditer(text):
        yield *key.span(), "api_key"
    lowered = text.lower()
    if len(lowered) != len(text):  # A few letters grow when lowered, which would shift every span.
        lowered = text.translate(_ASCII_LOWER)
    for named in _NAMED.finditer(lowered):
        before, secret = lowered[max(0, named.start() - 16) : named.start()], text[slice(*named.span(1))].rstrip(".")
        if _NOT_A_SECRET.search(before) or (named[0].startswith("key") and not _KIND_OF_KEY.search(before)):
            continue
        if _is_generated(secret) and len(re.findall(r"\d+", secret)) >= 2:
            yield named.start(1), named.start(1) + len(secret), "api_key"
    for url in _IN_A_URL.finditer(text):
        if re.search(r"\d", url[1]) and not _PLACEHOLDER.search(url[1]):
            yield *url.span(1), "api_key"


def _is_generated(key: str) -> bool:
    """False of the stand-ins that documentation shows, and of names made of words."""
    if len(key) < 80 and _PLACEHOLDER.search(key):
        return False
    return bool(re.search(r"\d|[A-Z]{2}|[A-Za-z]{20}", key))
