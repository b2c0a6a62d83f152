"""The providers `gemini:` and `vertex:`, which are Google's two ways to the Gemini models."""

import asyncio
import re
import threading
from abc import abstractmethod
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from axon.errors import ConfigError
from axon.models.clients import certificates
from axon.models.cloud.model import CONNECT_SECONDS, READ_SECONDS, CloudModel
from axon.models.model import Message, ProviderFault
from axon.models.price_list import listed_price
from axon.models.prices import Price, Rates
from axon.models.settings import ModelSpec

if TYPE_CHECKING:
    from google.auth.credentials import Credentials
    from google.genai import Client
    from google.genai.types import HttpOptions
    from pydantic_ai.models import Model as LibraryModel
    from pydantic_ai.providers import Provider as LibraryProvider

_SDK_FIELDS = {
    "temperature": "temperature",
    "top_p": "top_p",
    "top_k": "top_k",
    "seed": "seed",
    "presence_penalty": "presence_penalty",
    "frequency_penalty": "frequency_penalty",
    "google_thinking_config": "thinking_config",
    "google_safety_settings": "safety_settings",
    "google_labels": "labels",
}
"""For each option, the field of the SDK's configuration that it fills."""
_NO_KEY = "none"
"""Stands in for a key. Given none, the SDK would send the machine's own credentials to the model's `base_url`."""
_IMAGE_TOKENS = 5_000
"""Gemini 2 takes 258 for each of up to 16 tiles, and later models take at most 2,240."""
_MAKES_MEDIA = re.compile(r"-(image|tts|banana)\b")
_CANNOT_REASON = re.compile(r"gemini-(1\.|2\.0)|gemma-[1-3]")
_HAS_ONE_PRICE_EVERYWHERE = re.compile(r"gemini-[12]\.")
_REGIONAL_FACTOR = Decimal("1.1")
_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


class GoogleModel(CloudModel):
    """A Gemini model, called through Google's SDK. Its cap on output covers its reasoning."""

    _seller = "google"
    _library_module = "pydantic_ai.models.google"
    _allowed_options = (*_SDK_FIELDS, "thinking")

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        if _MAKES_MEDIA.search(spec.model):
            raise ConfigError(f"{self.name} makes images or speech, which budgets cannot price. Choose a text model.")
        self.reasons = not _CANNOT_REASON.search(spec.model)
        match spec.settings.options:
            case {"google_thinking_config": {"thinking_budget": int(tokens)}}:
                self.thinking_budget = max(tokens, 0)  # -1 leaves the amount to the model.

    @abstractmethod
    def _provider(self, http_options: "HttpOptions") -> "LibraryProvider[Client]":
        """The library's provider, on a client that is signed in."""

    def price(self, own: Rates | None) -> Price | None:
        """The project's own rates, or else the listed price."""
        if own:
            return Price(own)
        return listed_price(self._seller, self._spec.model, None)

    async def count_input(self, messages: Sequence[Message]) -> int | None:
        """Google's free count of the text. Its count of an attachment is only an estimate, so that gives None."""
        if any(message.attachments for message in messages):
            return None
        # The library leaves a system prompt out of what the Gemini API is asked to count.
        return await super().count_input([replace(message, role="user") for message in messages])

    def _image_tokens(self) -> int:
        return _IMAGE_TOKENS

    def _check_options(self) -> None:
        from google.genai.types import GenerateContentConfig
        from pydantic import ValidationError

        for name, value in self._spec.settings.options.items():
            try:
                if name in _SDK_FIELDS:
                    GenerateContentConfig.model_validate({_SDK_FIELDS[name]: value})
            except ValidationError as error:
                raise ConfigError(f"Correct the option `{name}` of {self.name}: {error.errors()[0]['msg']}.") from None

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator["LibraryModel[Any]"]:
        import httpx2
        from google.genai.types import HttpOptions, HttpRetryOptions
        from pydantic_ai.models import google

        trusted = certificates()
        timeout = httpx2.Timeout(READ_SECONDS, connect=CONNECT_SECONDS)
        async with httpx2.AsyncClient(verify=trusted, timeout=timeout) as http:
            # The SDK would read the certificates again for a blocking client and for websockets, and use neither.
            with httpx2.Client(verify=trusted) as unused:
                http_options = HttpOptions(
                    base_url=self._endpoint.base_url,
                    retry_options=HttpRetryOptions(attempts=1),
                    httpx_async_client=http,
                    httpx_client=unused,
                    async_client_args={"ssl": trusted},
                )
                provider = self._provider(http_options)
                _turn_off_continuation(provider.client)
                yield google.GoogleModel(self._spec.model, provider=provider)


def _turn_off_continuation(client: "Client") -> None:
    """Stops the SDK from resuming a reply with more requests, each of them billed. The library has no such setting."""
    models = client.aio.models
    generate = models.generate_content_stream

    def generate_once(*, config: Any, **arguments: Any) -> Any:
        config = {**config, "automatic_continuation": False}
        return generate(config=config, **arguments)

    models.generate_content_stream = generate_once  # type: ignore[method-assign, assignment]


class GeminiModel(GoogleModel):
    """A model of the Gemini API, which takes a key from Google AI Studio."""

    _sdk_key_variable = "GOOGLE_API_KEY"
    _how_to_sign_in = "Set GEMINI_API_KEY to a key that may use this model."

    def _sign_in(self) -> None:
        if not (self._endpoint.key or self._endpoint.base_url):
            raise self._cannot_sign_in("it has no key")

    def _provider(self, http_options: "HttpOptions") -> "LibraryProvider[Client]":
        from google.genai import Client
        from pydantic_ai.providers.google import GoogleProvider

        http_options.api_version = "v1beta"
        client = Client(vertexai=False, api_key=self._endpoint.key or _NO_KEY, http_options=http_options)
        return GoogleProvider(client=client)


class VertexModel(GoogleModel):
    """A Gemini model on Google Cloud's Vertex AI, which takes a key or the application's default credentials."""

    _how_to_sign_in = (
        "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS or VERTEX_API_KEY, "
        "for an account that may use this model."
    )

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        if "claude" in spec.model:
            raise ConfigError(f"`vertex:` reaches only Google's models. For {spec.model}, use anthropic: or bedrock:.")
        self._project = self._variable("GOOGLE_CLOUD_PROJECT")
        self._location = self._variable("GOOGLE_CLOUD_LOCATION") or "global"
        self._credentials: Credentials | None = None
        self._renewal_lock = threading.Lock()

    def price(self, own: Rates | None) -> Price | None:
        """The project's own rates, or else the listed price. From Gemini 3 on, a region costs a tenth more."""
        price = super().price(own)
        if own or price is None or self._location == "global" or _HAS_ONE_PRICE_EVERYWHERE.search(self._spec.model):
            return price
        tiers = tuple((threshold, _regional(rates)) for threshold, rates in price.tiers)
        return replace(price, rates=_regional(price.rates), tiers=tiers)

    def _sign_in(self) -> None:
        if self._may_use_ambient_credentials and not self._endpoint.key:
            self._credentials, their_project = self._find_credentials()
            self._project = self._project or their_project
        if not self._project and (self._credentials or self._location != "global"):
            raise ConfigError(f"{self.name} needs a project. Set GOOGLE_CLOUD_PROJECT.")

    def _find_credentials(self) -> tuple["Credentials", str | None]:
        import google.auth
        from google.auth.exceptions import GoogleAuthError

        found: tuple[Credentials, str | None]
        try:
            if file := self._variable("GOOGLE_APPLICATION_CREDENTIALS"):
                found = google.auth.load_credentials_from_file(file, scopes=_SCOPES)  # type: ignore[no-untyped-call]
            else:
                found = google.auth.default(scopes=_SCOPES)
        except (GoogleAuthError, OSError) as error:
            raise self._cannot_sign_in(str(error)) from None
        return found

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator["LibraryModel[Any]"]:
        if self._credentials and not self._credentials.valid:
            await asyncio.to_thread(self._renew, self._credentials)
        async with super()._connect() as model:
            yield model

    def _renew(self, credentials: "Credentials") -> None:
        """Fetches a new access token. Inside the call, a failure would look like a billed one."""
        from google.auth.exceptions import GoogleAuthError, TransportError
        from google.auth.transport.requests import Request

        try:
            with self._renewal_lock:
                if not credentials.valid:
                    credentials.refresh(Request())  # type: ignore[no-untyped-call]
        except GoogleAuthError as error:
            transient = error.retryable or isinstance(error, TransportError)
            message = str(self._cannot_sign_in(str(error)))
            raise ProviderFault(message, transient=transient, billed="nothing") from None

    def _provider(self, http_options: "HttpOptions") -> "LibraryProvider[Client]":
        from google.genai import Client
        from pydantic_ai.providers.google_cloud import GoogleCloudProvider

        account: dict[str, Any] = {"api_key": self._endpoint.key or _NO_KEY}
        if self._credentials:
            account = {"credentials": self._credentials}
        if self._project:
            account |= {"project": self._project, "location": self._location}
        return GoogleCloudProvider(client=Client(vertexai=True, http_options=http_options, **account))


def _regional(rates: Rates) -> Rates:
    return Rates(
        input=rates.input * _REGIONAL_FACTOR,
        output=rates.output * _REGIONAL_FACTOR,
        cache_read=rates.cache_read_rate * _REGIONAL_FACTOR,
        cache_write=rates.cache_write_rate * _REGIONAL_FACTOR,
    )
