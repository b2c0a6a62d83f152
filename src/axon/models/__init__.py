"""Models: OpenAI, Anthropic and llama.cpp behind one protocol.
Each makes exactly one call when asked, and says what was billed; retries and budgets are the gate's."""

from axon.models.attachments import attach
from axon.models.settings import ModelSettings
from axon.models.specs import open_model

__all__ = ["ModelSettings", "attach", "open_model"]
