"""Memory: what agents keep from one run to the next, and find again by its words or by its meaning.

Each memory belongs to one `Namespace`, and no recall reaches into another. `Memories` is the store.
"""

from axon.memory.embedding import DEFAULT_MODEL
from axon.memory.memories import MAX_CHARACTERS, Memories, Memory, Namespace

__all__ = ["DEFAULT_MODEL", "MAX_CHARACTERS", "Memories", "Memory", "Namespace"]
