"""`local:`: a GGUF model on llama.cpp.
It runs in a child process, which keeps llama.cpp's signal handlers, logs and crashes away from the caller."""

from axon.models.local.model import LocalModel

__all__ = ["LocalModel"]
