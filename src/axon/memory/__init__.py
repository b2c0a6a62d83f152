"""What agents keep from one run to the next, and find again by its words or by its meaning.
Each memory lies on one shelf, and no recall reaches past its shelf."""

from axon.memory.embedding import DEFAULT_MODEL
from axon.memory.memories import MAX_CHARACTERS, Memories
from axon.memory.namespace import Memory, Namespace

__all__ = ["DEFAULT_MODEL", "MAX_CHARACTERS", "Memories", "Memory", "Namespace"]
