"""From a name such as `openai:gpt-5` to a model."""

from pathlib import Path

from axon.errors import ProjectError
from axon.models.model import Model
from axon.models.settings import ModelSettings

_HOW = """Set AXON_MODEL, or `model` in axon.toml, to one of:
  openai:MODEL      with OPENAI_API_KEY, or OPENAI_BASE_URL for a compatible server
  anthropic:MODEL   with ANTHROPIC_API_KEY
  local:            SmolLM3-3B on this machine, with no key"""


def open_model(spec: str | None, settings: ModelSettings, folder: Path = Path()) -> Model:
    """Checks the name and nothing more: the slow work waits for `prepare()`. A file's path starts at `folder`."""
    if not (name := (spec or "").strip()):
        raise ProjectError(f"No model is set. {_HOW}")
    provider, colon, model = (part.strip() for part in name.partition(":"))
    if provider == "local" and colon:
        from axon.models.local import LocalModel

        return LocalModel(name, model, settings, folder)
    if provider == "openai" and model:
        from axon.models.openai import OpenAIModel

        return OpenAIModel(name, model, settings)
    if provider == "anthropic" and model:
        from axon.models.anthropic import AnthropicModel

        return AnthropicModel(name, model, settings)
    raise ProjectError(f"{name!r} does not name a provider and a model. {_HOW}")
