"""Tells which calls are equal: those of one function whose arguments are the same once its tool has parsed them."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from axon.engine.catalogue import Action
from axon.tools.tool import OutcomeUnknown, ToolRaised
from axon.values import Json, digest_of


class Signature(NamedTuple):
    """What a call is compared by. It is equal for equal calls."""

    identity: str
    arguments: str
    """A digest of the arguments."""


class Signatures:
    """The signatures of one lane's calls. Only the functions behind the `compared` actions have any."""

    def __init__(self, actions: Mapping[str, Action], compared: Iterable[Action]) -> None:
        self._actions = actions
        self._identities = {action.identity for action in compared}
        self._parsed: dict[Signature, Signature] = {}
        """By the arguments as they were written. So those are parsed once, and always equal themselves."""

    async def parse(self, tool: str, arguments: Sequence[Json]) -> None:
        """Has the tool parse a call's arguments. Those that it refuses are compared as they were written."""
        written = self._as_written(tool, arguments)
        if written is None or written in self._parsed:
            return
        parsed = written
        with suppress(ToolRaised, OutcomeUnknown):
            parsed = Signature(written.identity, digest_of(await self._actions[tool].tool.by_name(list(arguments))))
        self._parsed[written] = parsed

    def of(self, tool: str, arguments: Sequence[Json]) -> Signature | None:
        """The signature of a call. None if its tool's calls are not compared."""
        written = self._as_written(tool, arguments)
        if written is None:
            return None
        return self._parsed.get(written, written)

    def _as_written(self, tool: str, arguments: Sequence[Json]) -> Signature | None:
        action = self._actions.get(tool)
        if action is None or action.identity not in self._identities:
            return None
        return Signature(action.identity, digest_of(list(arguments)))
