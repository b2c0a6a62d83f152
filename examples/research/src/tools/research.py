import math
import os
import re
from pathlib import Path

import httpx2

import axon

_MANUAL = Path(__file__).resolve().parents[4] / "docs"


@axon.read_only
def query_corpus(query: str) -> list[str]:
    """Gives the passages of the manual that best match some words."""
    passages = [passage for page in sorted(_MANUAL.glob("*.md")) for passage in _passages(page)]
    scores = dict.fromkeys(passages, 0.0)
    for word in _words(query):
        holders = [passage for passage in passages if word in _words(passage)]
        for passage in holders:
            scores[passage] += math.log(len(passages) / len(holders))
    return sorted(filter(scores.get, scores), key=lambda passage: (-scores[passage], len(passage)))[:3]


@axon.read_only
def search_web(query: str) -> list[str]:
    """Searches the web, for what the manual does not cover."""
    if not (server := os.environ.get("SEARXNG_URL")):
        raise RuntimeError("Web search is off, since SEARXNG_URL is not set. Use the corpus.")
    found = httpx2.get(f"{server}/search", params={"q": query, "format": "json"}).raise_for_status().json()
    return [f"{hit['url']}: {hit.get('content', '')}" for hit in found["results"][:3]]


def _passages(page: Path) -> list[str]:
    """Paragraphs, and each row of a table or item of a list."""
    parts = re.split(r"\n\n|\n(?=[|-] )", page.read_text(encoding="utf-8"))
    return [f"{page.name}: {' '.join(part.split())}" for part in parts]


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))
