"""What the gate needs from a model, whoever serves it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, TypeAlias

from axon.errors import ModelError


@dataclass(frozen=True)
class Attachment:
    """An image or a PDF that goes with a prompt."""

    name: str
    media_type: str
    data: bytes


ExpectedReply: TypeAlias = Literal["any", "answer", "look", "repair"]
"""The kind of script that a message asks for. A model may use this to steer its reply, or ignore it."""


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant"]
    text: str
    attachments: tuple[Attachment, ...] = ()
    expects: ExpectedReply = "any"


@dataclass(frozen=True)
class Tokens:
    """What one call was billed. `input` includes both cache counts, and `output` includes reasoning."""

    input: int
    output: int
    cache_read: int = 0
    cache_write: int = 0


@dataclass(frozen=True)
class Completion:
    text: str
    cut_off: bool
    tokens: Tokens | None
    """None when the provider reported no usage."""


class PromptRefused(ModelError):
    """The provider will not answer this prompt, say for its length or its content. It may well answer others."""


class ProviderFault(ModelError):
    """One failed call. Any other `ModelError` is free of charge, and waiting cannot cure it."""

    def __init__(
        self,
        message: str,
        *,
        transient: bool,
        billed: Tokens | Literal["nothing", "unknown"],
        retry_after: float | None = None,
        blames_prompt: bool = False,
    ) -> None:
        super().__init__(message)
        self.transient, self.billed, self.retry_after = transient, billed, retry_after
        self.blames_prompt = blames_prompt


class Model(Protocol):
    @property
    def name(self) -> str:
        """As the user wrote it, such as `openai:gpt-5`."""

    @property
    def window(self) -> int | None:
        """The context window in tokens, where it is known without a call."""

    @property
    def max_output(self) -> int | None:
        """The most tokens that one reply may have, where it is known."""

    async def prepare(self) -> None:
        """Does the slow one-time work (imports, downloads) off the event loop, and checks for a key."""

    def input_bound(self, messages: Sequence[Message]) -> int:
        """An upper bound on the input tokens that these messages add to a call."""

    async def complete(
        self,
        messages: Sequence[Message],
        *,
        max_output: int | None,
        repair: bool,
        on_text: Callable[[str], None] | None,
    ) -> Completion:
        """Makes exactly one call. `repair` says that the last reply was rejected; `on_text` asks for a stream."""
