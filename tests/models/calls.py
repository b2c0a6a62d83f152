"""Shorthand for calling a model."""

import json

import pytest

from axon.models import ModelSettings, open_model
from axon.models.model import Message, ProviderFault

CHAT = (Message("system", "Be brief."), Message("user", "Say hello to everyone."))


def stream(*events):
    """A raw reply that is a stream of these events."""
    body = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    return {"body": body, "headers": {"Content-Type": "text/event-stream; charset=utf-8"}}


async def call(model, messages=CHAT, *, max_output=None, repair=False, on_text=None, **settings):
    """The reply of a model, which is given as itself or by its name."""
    if isinstance(model, str):
        model = open_model(model, ModelSettings(**settings))
    return await model.complete(messages, max_output=max_output, repair=repair, on_text=on_text)


async def fault_of(model, **arguments):
    """The fault that a call must raise."""
    with pytest.raises(ProviderFault) as caught:
        await call(model, **arguments)
    return caught.value
