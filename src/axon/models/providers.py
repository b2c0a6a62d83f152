"""The table of providers, which leads from a name such as `openai:gpt-6.2-sol` to a model."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from axon.errors import ConfigError
from axon.models.model import Model
from axon.models.settings import ModelSettings, ModelSpec


@dataclass(frozen=True)
class Provider:
    """A source of models: what the part of a model's name before the colon stands for."""

    open: Callable[[ModelSpec], Model]
    """Makes the model. It imports the provider's module, so that a project loads only the providers that it uses."""
    help: str
    """What a user needs in order to use it, for the message about a missing or wrong name."""
    has_default_model: bool = False
    """Whether the part after the colon may be left out."""


def _open_openai(spec: ModelSpec) -> Model:
    from axon.models.openai import OpenAIModel

    return OpenAIModel(spec)


def _open_anthropic(spec: ModelSpec) -> Model:
    from axon.models.anthropic import AnthropicModel

    return AnthropicModel(spec)


def _open_gemini(spec: ModelSpec) -> Model:
    from axon.models.cloud.google import GeminiModel

    return GeminiModel(spec)


def _open_vertex(spec: ModelSpec) -> Model:
    from axon.models.cloud.google import VertexModel

    return VertexModel(spec)


def _open_bedrock(spec: ModelSpec) -> Model:
    from axon.models.cloud.bedrock import BedrockModel

    return BedrockModel(spec)


def _open_local(spec: ModelSpec) -> Model:
    from axon.models.local import LocalModel

    return LocalModel(spec)


PROVIDERS: Mapping[str, Provider] = {
    "openai": Provider(
        open=_open_openai,
        help="with OPENAI_API_KEY, or OPENAI_BASE_URL for a compatible server",
    ),
    "anthropic": Provider(
        open=_open_anthropic,
        help="with ANTHROPIC_API_KEY",
    ),
    "gemini": Provider(
        open=_open_gemini,
        help="with GEMINI_API_KEY",
    ),
    "vertex": Provider(
        open=_open_vertex,
        help="with GOOGLE_CLOUD_PROJECT and Google Cloud's credentials",
    ),
    "bedrock": Provider(
        open=_open_bedrock,
        help="with AWS_REGION and AWS's credentials",
    ),
    "local": Provider(
        open=_open_local,
        help="SmolLM3-3B on this machine, with no key",
        has_default_model=True,
    ),
}


def open_model(
    name: str | None, settings: ModelSettings, folder: Path = Path(), environment: Mapping[str, str] | None = None
) -> Model:
    """The model that `PROVIDER:MODEL` names. A path in the name is relative to `folder`.

    Its address and its key come from `environment`, which is a copy of the process's unless it is given.
    Only the name and the settings are checked. The slow work waits for the model's `prepare()`.
    """
    name = (name or "").strip()
    if not name:
        raise ConfigError(f"No model is set. {_how_to_name_a_model()}")
    provider_name, colon, model = (part.strip() for part in name.partition(":"))
    provider = PROVIDERS.get(provider_name)
    if provider is None or not colon or not (model or provider.has_default_model):
        raise ConfigError(f"{name!r} does not name a provider and a model. {_how_to_name_a_model()}")
    if environment is None:
        environment = dict(os.environ)
    spec = ModelSpec(
        name=name, provider=provider_name, model=model, settings=settings, folder=folder, environment=environment
    )
    return provider.open(spec)


def _how_to_name_a_model() -> str:
    lines = ["Set AXON_MODEL, or `model` in axon.toml, to one of:"]
    for name, provider in PROVIDERS.items():
        form = f"{name}:" if provider.has_default_model else f"{name}:MODEL"
        lines.append(f"  {form:<17} {provider.help}")
    return "\n".join(lines)
