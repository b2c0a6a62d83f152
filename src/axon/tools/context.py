"""`Context`, through which a tool learns whom it works for."""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Generic, TypeVar

from axon.values import Json

T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True)
class Context(Generic[T_co]):
    """Whom a tool works for. A Python tool gets it in a parameter that is annotated `axon.Context[User]`.

    The model neither sees that parameter nor can set it. To test the tool alone, pass `axon.Context(User(id="u1"))`.
    """

    data: T_co
    """What the caller gave as `context=`, as an instance of the type in the brackets."""
    tenant: str = "default"
    """The tenant of the run."""
    session: str | None = None
    """The session of the run, if it was given one."""
    run: str | None = None
    """The id of the run. A request has none."""


current_context: ContextVar[Context[Json]] = ContextVar("axon_context")
"""The context of the call in progress, with its data as JSON. The gate sets it."""
