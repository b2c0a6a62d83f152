"""The `Model` protocol, and the messages, replies and faults that pass between a model and the gate."""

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
    """One turn of a conversation with a model."""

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


Bill: TypeAlias = Tokens | Literal["nothing", "unknown"]
"""What a failed call cost."""


@dataclass(frozen=True)
class Completion:
    """A model's reply to one call."""

    text: str
    cut_off: bool
    """Whether the reply stopped at a limit on its length, and not at its end."""
    tokens: Tokens | None
    """None when the provider reported no usage."""


class PromptRefused(ModelError):
    """The provider will not answer this prompt, say for its length or its content. It may well answer others."""


class ProviderFault(ModelError):
    """One failed call, with what the gate needs in order to bill it and to decide on another attempt.

    `transient` says that the same call may work later, and `retry_after` how many seconds later, if the provider said.
    `blames_prompt` says that this prompt is the cause, so that other prompts may still be answered.
    Any other `ModelError` is free of charge, and waiting cannot cure it.
    """

    def __init__(
        self,
        message: str,
        *,
        transient: bool,
        billed: Bill,
        retry_after: float | None = None,
        blames_prompt: bool = False,
    ) -> None:
        super().__init__(message)
        self.transient = transient
        self.billed = billed
        self.retry_after = retry_after
        self.blames_prompt = blames_prompt


class Model(Protocol):
    """A language model, as the gate uses it. It never retries, since the gate must reserve and bill each attempt."""

    @property
    def name(self) -> str:
        """The name as the user wrote it, such as `openai:gpt-5`."""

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
        """Makes exactly one call, and gives its reply or raises a `ProviderFault`.

        `max_output` caps the tokens of the reply, reasoning included. `repair` says that the last reply was rejected.
        `on_text` asks for a stream, and is given each piece of the text as it arrives.
        """


def lowest_cap(*caps: int | None) -> int | None:
    """The lowest of several caps on a reply's tokens, where None is no cap."""
    return min((cap for cap in caps if cap is not None), default=None)
