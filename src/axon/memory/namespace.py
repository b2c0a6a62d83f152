"""A memory, and the namespace that it belongs to."""

import hashlib
import json
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Namespace:
    """One tenant's part of a declared memory. Remembering and recalling happen within one namespace.

    `name`, `tenant` and `scope` identify it. The other fields say how it is used.
    """

    name: str
    """The name in the `memory` declaration."""
    tenant: str
    scope: str
    """The session or the run that the memories are limited to. It is empty for a persistent memory."""
    retrieval: Literal["exact", "semantic", "hybrid"] = "exact"
    """Whether a recall goes by words, by meaning, or by both."""
    decay: float | None = None
    """The seconds for which a memory lasts, or None for no limit."""

    @property
    def id(self) -> str:
        """The key under which its memories are stored."""
        return digest(self.name, self.tenant, self.scope)


@dataclass(frozen=True)
class Memory:
    """One remembered text. `name`, `tenant` and `scope` are those of its `Namespace`."""

    id: str
    """A digest of the namespace and the text, so that equal texts are one memory."""
    name: str
    tenant: str
    scope: str
    text: str
    time: float
    """When it was last remembered, in seconds since the epoch."""


def digest(*parts: str) -> str:
    """A short hash of several texts. It is stored, so it never changes."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]
