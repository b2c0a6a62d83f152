"""The provider `bedrock:`, which speaks the Converse API of Amazon Bedrock."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from axon.errors import ConfigError
from axon.models import claude
from axon.models.cloud.model import CONNECT_SECONDS, READ_SECONDS, CloudModel
from axon.models.model import Message, ProviderFault
from axon.models.price_list import listed_price
from axon.models.prices import Price, Rates
from axon.models.settings import ModelSpec

if TYPE_CHECKING:
    from pydantic_ai.models import Model as LibraryModel

_MODEL_FIELDS = "bedrock_additional_model_requests_fields"
"""The option whose fields Bedrock passes on to the model as they are."""
_REASONING_FIELDS = ("thinking", "reasoning", "reasoning_effort", "reasoning_config", "reasoningConfig")
_LISTED_REGIONS = ("us-east-1", "us-east-2", "us-west-2")
"""Where the listed prices hold for every model. Elsewhere, only Claude's are known to."""
_IMAGE_TOKENS = 16_500
"""Qwen's models take the most, up to 16,384."""
_MAX_CONNECTIONS = 256


class BedrockModel(CloudModel):
    """A model on Amazon Bedrock, which takes a Bedrock key or the credentials of an AWS account."""

    _seller = "aws"
    _library_module = "pydantic_ai.models.bedrock"
    _allowed_options = ("temperature", "top_p", "top_k", "thinking", "bedrock_request_metadata", _MODEL_FIELDS)
    _sdk_key_variable = "AWS_BEARER_TOKEN_BEDROCK"
    _how_to_sign_in = (
        "Set AWS_BEARER_TOKEN_BEDROCK, AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
        "for an account that may use this model."
    )
    _library_model: "LibraryModel[Any]"

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self._region = self._variable("AWS_REGION") or self._variable("AWS_DEFAULT_REGION")
        self._credentials: Any = None
        self._is_claude = "anthropic.claude" in spec.model
        self.cap_covers_reasoning = "xai.grok" not in spec.model  # At xAI it does not, and Bedrock promises no more.
        fields = spec.settings.options.get(_MODEL_FIELDS, {})
        if not isinstance(fields, dict):
            raise ConfigError(f"Correct the option `{_MODEL_FIELDS}` of {self.name}: it must be a table.")
        self._refuse_other_options(fields, (*_REASONING_FIELDS, "top_k"))
        self.reasons = bool(spec.settings.options.get("thinking")) or any(name in fields for name in _REASONING_FIELDS)
        match fields:
            case {"thinking": {"budget_tokens": int(tokens)}}:
                self.thinking_budget = tokens

    def price(self, own: Rates | None) -> Price | None:
        """The project's own rates, or else the listed price where that holds. The model's prefix decides which."""
        if self._is_claude:
            own = claude.with_cache_writes(own)
        if own:
            return Price(own)
        in_govcloud = "us-gov" in f"{self._region} {self._spec.model}"
        if self._region in _LISTED_REGIONS or (self._is_claude and not in_govcloud):
            return listed_price(self._seller, self._spec.model, None)
        return None

    def _image_tokens(self) -> int:
        if self._is_claude:
            return claude.IMAGE_TOKENS
        return _IMAGE_TOKENS

    def _library_settings(self, messages: Sequence[Message]) -> dict[str, Any]:
        settings = super()._library_settings(messages)
        if self._endpoint.key:
            settings["extra_headers"] = {"Authorization": f"Bearer {self._endpoint.key}"}
        if self._is_claude:
            settings["bedrock_cache_instructions"] = True
            # Writing to the cache costs extra, and most first questions are never sent again.
            settings["bedrock_cache_messages"] = any(message.role == "assistant" for message in messages)
        return settings

    def _check_options(self) -> None:
        for name, value in self._spec.settings.options.items():
            if name in ("temperature", "top_p", "top_k") and type(value) not in (int, float):
                raise ConfigError(f"Correct the option `{name}` of {self.name}: it must be a number.")

    def _sign_in(self) -> None:
        from botocore.exceptions import BotoCoreError, NoRegionError  # type: ignore[import-untyped]
        from pydantic_ai.exceptions import UserError
        from pydantic_ai.models.bedrock import BedrockConverseModel
        from pydantic_ai.providers.bedrock import BedrockProvider

        try:
            provider = BedrockProvider(bedrock_client=self._new_client())
            self._library_model = BedrockConverseModel(self._spec.model, provider=provider)
        except NoRegionError:
            raise ConfigError(f"{self.name} needs a region. Set AWS_REGION, such as us-east-1.") from None
        except BotoCoreError as error:
            raise self._cannot_sign_in(str(error)) from None
        except UserError:
            raise ConfigError(f"Bedrock's Converse API does not serve {self._spec.model}.") from None
        self._learn_how_it_reasons()

    def _new_client(self) -> Any:
        from botocore import UNSIGNED  # type: ignore[import-untyped]
        from botocore.config import Config  # type: ignore[import-untyped]
        from botocore.session import Session  # type: ignore[import-untyped]

        session = Session(profile=self._variable("AWS_PROFILE"))
        signature = UNSIGNED  # The SDK then looks for no credentials. A key goes in a header.
        if self._may_use_ambient_credentials and not self._endpoint.key:
            signature = "v4"
            self._find_credentials(session)
        config = Config(
            signature_version=signature,
            retries={"mode": "standard", "total_max_attempts": 1},
            connect_timeout=CONNECT_SECONDS,
            read_timeout=READ_SECONDS,
            max_pool_connections=_MAX_CONNECTIONS,
        )
        return session.create_client(
            "bedrock-runtime", region_name=self._region, endpoint_url=self._endpoint.base_url, config=config
        )

    def _find_credentials(self, session: Any) -> None:
        """Gives the session the keys in the variables, or else lets it search profiles and the machine's role."""
        key_id = self._variable("AWS_ACCESS_KEY_ID")
        secret = self._variable("AWS_SECRET_ACCESS_KEY")
        if key_id and secret:
            session.set_credentials(key_id, secret, self._variable("AWS_SESSION_TOKEN"))
        self._credentials = session.get_credentials()
        if self._credentials is None:
            raise self._cannot_sign_in("it has no credentials")

    def _learn_how_it_reasons(self) -> None:
        from pydantic_ai.profiles.anthropic import ANTHROPIC_THINKING_BUDGET_MAP

        profile = self._library_model.profile
        if profile.get("thinking_always_enabled") or profile.get("thinking_enabled_by_default"):
            self.reasons = True
        # For a Claude that cannot choose how long to think, the library turns a level into a number of tokens.
        level: Any = self._spec.settings.options.get("thinking")
        if level and self._is_claude and not profile.get("bedrock_supports_adaptive_thinking"):
            self.thinking_budget = self.thinking_budget or ANTHROPIC_THINKING_BUDGET_MAP[level]

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator["LibraryModel[Any]"]:
        from botocore.exceptions import ParamValidationError

        if self._credentials:
            await asyncio.to_thread(self._renew_credentials)
        try:
            yield self._library_model
        except ParamValidationError as error:
            message = f"Correct the options of {self.name}: {self._quote(str(error))}"
            raise ProviderFault(message, transient=False, billed="nothing") from None

    def _renew_credentials(self) -> None:
        """Renews credentials that are about to expire. Inside the call, a failure would look like a billed one."""
        from botocore import exceptions

        try:
            self._credentials.get_frozen_credentials()
        except (exceptions.BotoCoreError, exceptions.ClientError) as error:
            may_pass = (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.CredentialRetrievalError)
            message = str(self._cannot_sign_in(str(error)))
            raise ProviderFault(message, transient=isinstance(error, may_pass), billed="nothing") from None

    def _quote(self, text: str) -> str:
        # An error about a signature repeats the signed headers, and so the session's token.
        return super()._quote(text.partition("The Canonical String")[0])
