"""A model that gives the replies that a test wrote for it."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import Self

from axon.errors import ModelError
from axon.models.model import Completion, Message, StandInModel
from axon.models.prices import Tokens

Reply = str | Callable[[Sequence[Message]], str]
"""One reply of a `ScriptedModel`: a text, or a function that makes the text from the messages of the call."""

BYTES_PER_TOKEN = 4


def answer(script: str) -> str:
    """Returns a reply that runs `script` and gives its variable `result` as the final answer.

    `script` is TypeScript that defines `result`, such as `const result = 3;`.
    """
    return f'{look(script)}\n<template lang="json">{{{{ result }}}}</template>\n<done/>'


def look(script: str) -> str:
    """Returns a reply that runs `script` and gives no answer, so the model is called again with what the script logged.

    `script` is TypeScript, such as `console.log(await search("invoices"));`.
    """
    return f'<script lang="ts">\n{script}\n</script>'


class ScriptedModel(StandInModel):
    """A model for tests, which gives `replies` in order, one for each call.

    Each reply is a text, or a function that makes the text from the messages of the call. `answer` and `look` build
    such texts. A call past the last reply raises `ModelError`.

    As a context manager, it raises `AssertionError` if the `with` block ends normally while replies are left.

    It counts one token for every four bytes, and cuts a reply off at the call's output cap, so budgets work as they
    do with a real model.
    """

    name = "scripted"
    """The name under which its calls are recorded and priced."""
    window: int | None = None
    """The context window in tokens. None means no limit."""
    max_output: int | None = None
    """The most tokens that one reply may have. None means no limit of its own."""

    def __init__(self, *replies: Reply) -> None:
        for reply in replies:
            if not isinstance(reply, str) and not callable(reply):
                raise TypeError(
                    f"A reply is text or a function, not {type(reply).__name__}. Write ScriptedModel(first, second)."
                )
        self._replies = deque(replies)
        self.prompts: list[str] = []
        """What the model was told, as one text for each call so far: the call's messages, joined by newlines."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error is None and (left := self._replies_left()):
            raise AssertionError(f"The scripted model has {len(left)} left over, from: {left[0]!r}")

    def _replies_left(self) -> Sequence[object]:
        return self._replies

    def input_bound(self, messages: Sequence[Message]) -> int:
        """Returns the number of input tokens that these messages count as."""
        return sum(_count_tokens(message.text) for message in messages)

    async def complete(
        self,
        messages: Sequence[Message],
        *,
        max_output: int | None,
        repair: bool,
        on_text: Callable[[str], None] | None,
    ) -> Completion:
        """Adds the messages to `prompts`, and returns the next reply, cut off at `max_output` tokens."""
        self.prompts.append("\n".join(message.text for message in messages))
        completion = self._next_completion(messages, max_output)
        if on_text:
            on_text(completion.text)
        return completion

    def _next_completion(self, messages: Sequence[Message], max_output: int | None) -> Completion:
        if not self._replies:
            raise ModelError(
                f"The scripted model has no reply left for call {len(self.prompts)}. "
                f"Add one to ScriptedModel(…). It was last told:\n{messages[-1].text[-2000:]}"
            )
        reply = self._replies.popleft()
        whole = reply if isinstance(reply, str) else reply(messages)
        return self._completion(whole, messages, max_output)

    def _completion(self, whole: str, messages: Sequence[Message], max_output: int | None) -> Completion:
        text = whole
        if max_output is not None and _count_tokens(whole) > max_output:
            text = whole.encode(errors="replace")[: max_output * BYTES_PER_TOKEN].decode(errors="ignore")
        return Completion(text, cut_off=text != whole, tokens=Tokens(self.input_bound(messages), _count_tokens(text)))


def _count_tokens(text: str) -> int:
    return math.ceil(len(text.encode(errors="replace")) / BYTES_PER_TOKEN)
