"""Tells a model where in a run it is being called. A test's replay chooses its reply by that."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from axon.engine.context import RunContext
from axon.position import Position


@dataclass(frozen=True)
class CallSite:
    """The lane and the position of a model call."""

    ctx: RunContext
    at: Position


current_call_site: ContextVar[CallSite] = ContextVar("axon_call_site")


@contextmanager
def calling_model(ctx: RunContext, at: Position) -> Iterator[None]:
    """Surrounds one call of a model with its `CallSite` and its span."""
    token = current_call_site.set(CallSite(ctx, at))
    try:
        with ctx.enter_span(at):
            yield
    finally:
        current_call_site.reset(token)
