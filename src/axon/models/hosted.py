"""The base of every model behind an HTTP API."""

import asyncio
import json
import threading
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from axon.cache import LruCache
from axon.errors import ModelError
from axon.models.attachments import attachment_bound
from axon.models.clients import HttpClient, borrow_client, preload_certificates
from axon.models.endpoint import Endpoint, key_variable
from axon.models.faults import Faults
from axon.models.model import Completion, Message, Model, ProviderFault, lowest_cap
from axon.models.price_list import listed_price, listing
from axon.models.prices import Price, Rates
from axon.models.replies import ErrorInReply, ReplyReader, UnusableReply
from axon.models.settings import ModelSpec
from axon.values import Json

if TYPE_CHECKING:
    from httpx2 import Response

_warmed_up: LruCache[Endpoint, bool] = LruCache(256)
_warm_up_lock = threading.Lock()


@dataclass(frozen=True)
class HostedCall:
    """One call, before it is written in the format of an API."""

    endpoint: Endpoint
    messages: Sequence[Message]
    max_output: int | None
    """The lower of the budget's cap and the project's. None if neither sets one."""
    stream: bool


class HostedModel(Model):
    """A `Model` behind an HTTP API. A subclass sets `reader` and writes the abstract methods."""

    reader: ClassVar[type[ReplyReader]]

    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec
        self.name = spec.name
        self.window = spec.settings.window
        self.max_output = spec.settings.max_output or self._output_limit()
        self._prepared_for: Endpoint | None = None

    @abstractmethod
    def _output_limit(self) -> int | None:
        """The most tokens that the provider allows in one reply of this model, where that is known."""

    @abstractmethod
    def _image_tokens(self) -> int:
        """The most input tokens that one image can take."""

    @abstractmethod
    def _new_client(self, endpoint: Endpoint) -> HttpClient:
        """A client that never retries and has no connection yet. Raises `_missing_key()` if it lacks a key."""

    @abstractmethod
    def _request_body(self, call: HostedCall) -> dict[str, Json]:
        """The JSON to send. The project's options are added to it."""

    async def prepare(self) -> None:
        """Imports the client's libraries, checks for a key, and looks up the window."""
        await self._prepared_endpoint()

    def price(self, own: Rates | None) -> Price | None:
        """The project's own rates, or else the listed price at this model's endpoint."""
        if own:
            return Price(own)
        return listed_price(self._spec.provider, self._spec.model, Endpoint.of(self._spec).base_url)

    def input_bound(self, messages: Sequence[Message]) -> int:
        """An upper bound on the input tokens of the messages, from their bytes: a token is never less than a byte."""
        bound = super().input_bound(messages)
        for message in messages:
            bound += sum(attachment_bound(attachment, self._image_tokens()) for attachment in message.attachments)
        return bound

    async def complete(
        self,
        messages: Sequence[Message],
        *,
        max_output: int | None,
        repair: bool,
        on_text: Callable[[str], None] | None,
    ) -> Completion:
        """Makes exactly one HTTP call, and gives its reply or raises a `ProviderFault`."""
        endpoint = await self._prepared_endpoint()
        import httpx2

        settings = self._spec.settings
        cap = lowest_cap(max_output, settings.max_output)
        call = HostedCall(endpoint, messages, max_output=cap, stream=on_text is not None)
        body = {**settings.options, **self._request_body(call)}
        content = json.dumps(body, ensure_ascii=False).encode(errors="replace")
        faults = Faults(self.name, endpoint)
        try:
            async with borrow_client(endpoint, self._new_client) as client, client.post(content) as response:
                if response.is_success:
                    return await self.reader(on_text).read(response)
                await response.aread()
        except httpx2.RequestError as error:
            raise faults.failed_connection(error) from None
        except ErrorInReply as error:
            raise faults.error_in_reply(error) from None
        except UnusableReply as error:
            raise faults.unusable_reply(error) from None
        if fault := self._adapt_to_error(body, response):
            raise fault
        raise faults.error_response(response.status_code, response.headers, response.text)

    def _adapt_to_error(self, request_body: dict[str, Json], response: "Response") -> ProviderFault | None:
        """Lets a subclass learn from an error how to write its next request. If it does, it gives a transient fault."""
        return None

    def _missing_key(self) -> ModelError:
        variable = key_variable(self._spec.provider)
        return ModelError(f"{self.name} needs a key. Set {variable}, or use `local:`, which needs none.")

    async def _prepared_endpoint(self) -> Endpoint:
        endpoint = Endpoint.of(self._spec)
        if endpoint == self._prepared_for:
            return endpoint
        if not _warmed_up.get(endpoint):
            await asyncio.to_thread(self._warm_up, endpoint)
        # On another server, a model's name says nothing about the window that it was started with.
        if self.window is None and endpoint.base_url is None:
            entry = await asyncio.to_thread(listing, self._spec.provider, self._spec.model, None)
            if entry:
                self.window = entry.context_window
        self._prepared_for = endpoint
        return endpoint

    def _warm_up(self, endpoint: Endpoint) -> None:
        """Makes a client and drops it. That opens no connection, and leaves its libraries imported."""
        with _warm_up_lock:
            if not _warmed_up.get(endpoint):
                preload_certificates()
                self._new_client(endpoint)
                _warmed_up.put(endpoint, True)
