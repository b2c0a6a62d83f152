"""The base of every model that is reached through Pydantic AI."""

import asyncio
import threading
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar

from axon.errors import ConfigError
from axon.models.endpoint import Endpoint
from axon.models.model import MESSAGE_OVERHEAD, Completion, Message, Model, lowest_cap
from axon.models.price_list import listing
from axon.models.settings import ModelSpec

if TYPE_CHECKING:
    from pydantic_ai.models import Model as LibraryModel

CONNECT_SECONDS = 10
READ_SECONDS = 1_200
"""How long a stream may be silent. A model sends nothing while it reasons."""
_THINKING_LEVELS = ("minimal", "low", "medium", "high", "xhigh", "max")

_import_lock = threading.Lock()


class CloudModel(Model):
    """A `Model` whose calls Pydantic AI writes and reads. A subclass signs in, and knows its options and prices."""

    _seller: ClassVar[str]
    """The provider's name in genai-prices."""
    _library_module: ClassVar[str]
    _allowed_options: ClassVar[Collection[str]]
    """The library's settings that add no fee, tool or cap. It ignores a mistyped name, so others are refused."""
    _sdk_key_variable: ClassVar[str | None] = None
    """Where the provider's own SDK looks for a key."""
    _how_to_sign_in: ClassVar[str]

    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec
        self.name = spec.name
        self.window = spec.settings.window
        self.takes_images = spec.settings.images
        self.max_output = spec.settings.max_output
        self._is_set_up = False
        self._set_up_lock = threading.Lock()
        self._refuse_other_options(spec.settings.options, self._allowed_options)
        if spec.settings.options.get("thinking", True) not in (True, False, *_THINKING_LEVELS):
            levels = ", ".join(_THINKING_LEVELS)
            raise ConfigError(f"Correct the option `thinking` of {self.name}: give true, false, or one of {levels}.")

    @abstractmethod
    def _check_options(self) -> None:
        """Raises `ConfigError` for an option whose value the SDK would refuse."""

    @abstractmethod
    def _sign_in(self) -> None:
        """Finds the credentials, or raises `ConfigError`. It runs once, on a thread, with the library imported."""

    @abstractmethod
    def _connect(self) -> AbstractAsyncContextManager["LibraryModel[Any]"]:
        """The library's model for one call, on a client that never sends a second request."""

    @abstractmethod
    def _image_tokens(self) -> int:
        """The most input tokens that one image, or one page of a PDF, can take."""

    def _library_settings(self, messages: Sequence[Message]) -> dict[str, Any]:
        """The library's settings for a call with these messages, without the cap."""
        return dict(self._spec.settings.options)

    async def prepare(self) -> None:
        """Imports the library, finds the credentials, and looks up the window."""
        if not self._is_set_up:
            await asyncio.to_thread(self._set_up)

    async def count_input(self, messages: Sequence[Message]) -> int | None:
        """The provider's free count, with room for the marks around each message. None if it gives none."""
        await self.prepare()
        from axon.models.cloud import exchange

        try:
            async with self._connect() as model:
                count = await exchange.count(model, messages, self._library_settings(messages))
        except Exception:  # Not every model, account or gateway can count. The call itself reports any real fault.
            return None
        if not count:
            return None
        return count + MESSAGE_OVERHEAD * len(messages)

    async def complete(
        self,
        messages: Sequence[Message],
        *,
        max_output: int | None,
        repair: bool,
        on_text: Callable[[str], None] | None,
    ) -> Completion:
        """Makes exactly one call, and gives its reply or raises a `ProviderFault`."""
        await self.prepare()
        from axon.models.cloud.exchange import Exchange
        from axon.models.cloud.faults import CloudFaults

        settings = self._library_settings(messages)
        cap = lowest_cap(max_output, self.max_output)
        if cap is not None:
            settings["max_tokens"] = cap
        exchange = Exchange(self.name, on_text)
        try:
            async with self._connect() as model:
                response = await exchange.send(model, messages, settings)
        except Exception as error:  # On a malformed response, the SDKs raise built-in errors as well as their own.
            if error is exchange.listener_error:
                raise
            faults = CloudFaults(self.name, quote=self._quote, how_to_sign_in=self._sign_in_advice(), cap=cap)
            raise faults.sort(error, has_content=exchange.has_content) from None
        return exchange.completion(response)

    def _set_up(self) -> None:
        with self._set_up_lock:
            if self._is_set_up:
                return
            self._import_library()
            self._check_options()
            if self._spec.settings.api_key_env and not self._endpoint.key:
                raise self._cannot_sign_in("it has no key")
            self._sign_in()
            if self.window is None and (entry := listing(self._seller, self._spec.model, None)):
                self.window = entry.context_window
            self._is_set_up = True

    def _import_library(self) -> None:
        try:
            with _import_lock:
                for module in (self._library_module, "axon.models.cloud.exchange", "axon.models.cloud.faults"):
                    import_module(module)
        except ImportError as error:
            raise ConfigError(f"{self.name} needs the `cloud` extra: pip install 'axon-runtime[cloud]'") from error

    @cached_property
    def _endpoint(self) -> Endpoint:
        spec = self._spec
        endpoint = Endpoint.of(spec)
        if endpoint.key or not self._may_use_ambient_credentials:
            return endpoint
        if self._sdk_key_variable and self._variable(self._sdk_key_variable):
            return Endpoint.of(replace(spec, settings=replace(spec.settings, api_key_env=self._sdk_key_variable)))
        return endpoint

    @property
    def _may_use_ambient_credentials(self) -> bool:
        """Whether the account of the machine may be used. A model with an address or a key of its own never does."""
        settings = self._spec.settings
        return not (settings.base_url or settings.api_key_env)

    def _variable(self, name: str) -> str | None:
        return self._spec.environment.get(name, "").strip() or None

    def _quote(self, text: str) -> str:
        """A provider's words on one short line, without any secret."""
        return self._endpoint.quote(text)

    def _sign_in_advice(self) -> str:
        settings = self._spec.settings
        if settings.api_key_env:
            return f"Set {settings.api_key_env} to a key that may use this model."
        if settings.base_url:
            return "A model with a `base_url` sends only the key that its `api_key_env` names."
        return self._how_to_sign_in

    def _cannot_sign_in(self, reason: str) -> ConfigError:
        return ConfigError(f"{self.name} cannot sign in: {self._quote(reason).rstrip('.')}. {self._sign_in_advice()}")

    def _refuse_other_options(self, names: Iterable[str], allowed: Collection[str]) -> None:
        for name in names:
            if name not in allowed:
                raise ConfigError(
                    f"Remove the model option `{name}`: {self.name} takes only options that are known to add "
                    f"no fee, tool or cap. In this place, those are {', '.join(sorted(allowed))}."
                )
