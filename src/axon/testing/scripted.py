"""A model that says what it was told to."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Self

from axon.errors import ModelError
from axon.models.model import Completion, Message, Tokens

Reply = str | Callable[[Sequence[Message]], str]

BYTES_PER_TOKEN = 4


def answer(script: str) -> str:
    """A reply whose script defines `result`."""
    return f'{look(script)}\n<template lang="json">{{{{ result }}}}</template>\n<done/>'


def look(script: str) -> str:
    """A reply whose script logs something for the model to read."""
    return f'<script lang="ts">\n{script}\n</script>'


class ScriptedModel:
    """Gives `replies` in order. Each is text, or a function from the messages to text.

    A call past the last reply fails, and so does leaving a `with` block while replies are left.
    """

    name = "scripted"
    window: int | None = None
    max_output: int | None = None

    def __init__(self, *replies: Reply) -> None:
        for reply in replies:
            if not isinstance(reply, str) and not callable(reply):
                raise TypeError(
                    f"A reply is text or a function, not {type(reply).__name__}. Write ScriptedModel(first, second)."
                )
        self._replies = deque(replies)
        self.prompts: list[str] = []
        """The text of each call's messages, joined by newlines."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error is None and self._replies:
            raise AssertionError(f"The scripted model has {len(self._replies)} left over, from: {self._replies[0]!r}")

    async def prepare(self) -> None:
        """There is nothing to load."""

    def input_bound(self, messages: Sequence[Message]) -> int:
        return sum(_count(message.text) for message in messages)

    async def complete(
        self,
        messages: Sequence[Message],
        *,
        max_output: int | None,
        repair: bool,
        on_text: Callable[[str], None] | None,
    ) -> Completion:
        self.prompts.append("\n".join(message.text for message in messages))
        if not self._replies:
            raise ModelError(
                f"The scripted model has no reply left for call {len(self.prompts)}. "
                f"Add one to ScriptedModel(…). It was last told:\n{messages[-1].text[-2000:]}"
            )
        reply = self._replies.popleft()
        whole = reply if isinstance(reply, str) else reply(messages)
        text = whole
        if max_output is not None and _count(whole) > max_output:
            text = whole.encode(errors="replace")[: max_output * BYTES_PER_TOKEN].decode(errors="ignore")
        if on_text:
            on_text(text)
        return Completion(text, cut_off=text != whole, tokens=Tokens(self.input_bound(messages), _count(text)))


def _count(text: str) -> int:
    return -(-len(text.encode(errors="replace")) // BYTES_PER_TOKEN)
