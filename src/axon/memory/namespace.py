"""A memory, and the shelf that it lies on."""

import hashlib
import json
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Namespace:
    """One tenant's part of a declared memory."""

    name: str
    tenant: str
    scope: str
    """Empty for a persistent memory; otherwise it names the session or the run."""
    retrieval: Literal["exact", "semantic", "hybrid"] = "exact"
    decay: float | None = None
    """The seconds for which a memory lasts."""

    @property
    def id(self) -> str:
        return digest(self.name, self.tenant, self.scope)


@dataclass(frozen=True)
class Memory:
    id: str
    name: str
    tenant: str
    scope: str
    text: str
    time: float
    """When it was last remembered, in seconds since the epoch."""


def digest(*parts: str) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]
