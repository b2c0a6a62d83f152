"""The base class `Model`, and the messages, replies and faults that pass between a model and the gate."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from axon.errors import ModelError
from axon.models.hints import NO_HINTS, ExpectedReply, Hints
from axon.models.prices import Price, Rates, Tokens

MESSAGE_OVERHEAD = 32
"""Tokens for the marks around one message and the opening of the reply. OpenAI uses about 7."""


@dataclass(frozen=True)
class Attachment:
    """An image or a PDF that goes with a prompt."""

    name: str
    media_type: str
    data: bytes


@dataclass(frozen=True)
class Message:
    """One turn of a conversation with a model."""

    role: Literal["system", "user", "assistant"]
    text: str
    attachments: tuple[Attachment, ...] = ()
    expects: ExpectedReply = "any"
    hints: Hints = NO_HINTS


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
    called_tool: bool = False
    """The model called a tool in its provider's own format. Nothing is called, and it is told to write a script."""


class PromptRefused(ModelError):
    """The provider will not answer this prompt, say for its length or its content. It may well answer others."""


class ProviderFault(ModelError):
    """One failed call, with what the gate needs in order to bill it and to decide on another attempt.

    `transient` says that the same call may work later, and `retry_after` how many seconds later, if the provider said.
    `blames_prompt` says that this prompt is the cause, so that other prompts may still be answered.
    `unreachable` says that no connection could be made, so that a fallback is tried at once.
    `output_limit` says that the call's cap on output was too high, and gives the cap for the next attempt.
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
        unreachable: bool = False,
        output_limit: int | None = None,
    ) -> None:
        super().__init__(message)
        self.transient = transient
        self.billed = billed
        self.retry_after = retry_after
        self.blames_prompt = blames_prompt
        self.unreachable = unreachable
        self.output_limit = output_limit


class Model(ABC):
    """A language model. To bring your own, subclass this, set `name` and write `complete`.

    A model never retries, since Axon must reserve and bill each attempt.
    """

    name: str
    """The name under which its calls are recorded and priced, such as `anthropic:claude-sonnet-5-5`."""
    window: int | None = None
    """The most tokens of input and output together, if that is known."""
    max_input: int | None = None
    """The most tokens of input, if that is less than the window."""
    max_output: int | None = None
    """The most tokens that one reply may have, if that is known."""
    reasons: bool = False
    """Whether it is known to reason before it replies. Its calls then start with a higher cap on output."""
    thinking_budget: int = 0
    """The tokens that its settings set aside for reasoning. The provider refuses a cap that is not above these."""
    cap_covers_reasoning: bool = True
    """Whether the cap on output bounds reasoning too. If not, it cannot run under a budget of tokens or money."""
    takes_images: bool = False
    """Whether it is shown the images that tools return, as attachments."""
    loads_weights: bool = False
    """Whether `prepare` loads the model itself. As a fallback, such a model is prepared only when it is needed."""

    async def prepare(self) -> None:  # noqa: B027  Most models have nothing to prepare.
        """Does the slow one-time work, such as imports and downloads. It is awaited before every call."""

    def price(self, own: Rates | None) -> Price | None:
        """What its calls cost, or None if that is not known. `own` are the rates that `axon.toml` gives it, if any."""
        if own is None:
            return None
        return Price(own)

    def input_bound(self, messages: Sequence[Message]) -> int:
        """An upper bound on the input tokens that these messages add to a call. A token is never less than a byte.

        For an image, or a page of a PDF, this default counts 16,500. Override it if your model can bill more.
        """
        from axon.models.attachments import attachments_bound  # That module imports this one.

        text = sum(len(message.text.encode(errors="replace")) + MESSAGE_OVERHEAD for message in messages)
        return text + attachments_bound(messages, self._image_tokens())

    def _image_tokens(self) -> int:
        """The most input tokens that one image, or one page of a PDF, can take."""
        return 16_500

    async def count_input(self, messages: Sequence[Message]) -> int | None:
        """The input tokens of a call with these messages, or None if they cannot be counted free of charge.

        Axon asks only when `input_bound` is too coarse to tell whether a call fits. The count must not be too low.
        """
        return None

    @abstractmethod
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


class StandInModel(Model):
    """A model for tests. Given as a project's model, it also answers for every model that is chosen by name."""

    takes_images = True


def lowest_cap(*caps: int | None) -> int | None:
    """The lowest of several caps on a reply's tokens, where None is no cap."""
    return min((cap for cap in caps if cap is not None), default=None)
