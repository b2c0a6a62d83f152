"""Turns texts into vectors with a sentence model. Every call here blocks."""

import hashlib
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from axon import hub
from axon.errors import ConfigError
from axon.values import encodable

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"

# Sentence models read about 256 tokens well, so a longer text gets a vector for each piece.
_PIECE_CHARACTERS = 800
_QUERY_CHARACTERS = 500
_MAX_TOKENS = 512

Vector = Sequence[float]


@dataclass(frozen=True)
class Embedder:
    """A loaded sentence model, which turns memories and queries into vectors."""

    identity: str
    """The name's last part and a digest of the files, since a folder may be moved, or its model swapped."""
    model: hub.OnnxModel

    def of_memory(self, text: str) -> list[Vector]:
        """The vectors of a memory: one for each piece of its text."""
        return [self._embed(piece) for piece in textwrap.wrap(text, _PIECE_CHARACTERS)]

    def of_query(self, query: str) -> Vector:
        """The vector of a query."""
        return self._embed(cut_middle(query, _QUERY_CHARACTERS))

    def _embed(self, text: str) -> Vector:
        output, _ = self.model.run([encodable(text)], _MAX_TOKENS)
        if output.ndim != 3:
            raise ConfigError(f"{self.identity} is not a sentence embedding model. Name one like {DEFAULT_MODEL}.")
        vector: Vector = output[0].mean(axis=0).tolist()
        return vector


@cache
def load_embedder(name: str) -> Embedder:
    """Loads the model in a folder or on the Hugging Face hub, once in a process."""
    model = hub.load_onnx(name)
    vocabulary = hashlib.sha256(hub.fetch(name, "tokenizer.json").read_bytes())
    with hub.onnx_file(name).open("rb") as weights:
        digest = hashlib.file_digest(weights, lambda: vocabulary).hexdigest()
    return Embedder(f"{Path(name).name}@{digest[:12]}", model)


def cut_middle(text: str, size: int) -> str:
    """Shortens a text to its two ends, since a question stands before or after what was pasted with it."""
    if len(text) <= size:
        return text
    return f"{text[: size // 2]} {text[-size // 2 :]}"
