"""Requests that follow on from each other."""

import json
from collections.abc import Sequence
from typing import Self

from axon.errors import ProjectError
from axon.events import Event, decode, encode

_FORMAT = 2


class Conversation:
    """Give one to several requests in turn, and each sees the earlier ones and their scripts' variables."""

    def __init__(self) -> None:
        self.requests: list[Sequence[Event]] = []

    def dumps(self) -> str:
        """JSON text. It holds every prompt, script and tool result."""
        requests = ",".join(f"[{','.join(map(encode, events))}]" for events in self.requests)
        return f'{{"format":{_FORMAT},"requests":[{requests}]}}\n'

    @classmethod
    def loads(cls, text: str) -> Self:
        conversation = cls()
        try:
            saved = json.loads(text)
            if saved["format"] > _FORMAT:
                raise ProjectError("A newer Axon saved this conversation. Upgrade Axon to read it.")
            conversation.requests = [[decode(event) for event in events] for events in saved["requests"] if events]
        except (ValueError, LookupError, TypeError, RecursionError):
            raise ProjectError("This is not a conversation that Axon saved.") from None
        return conversation
