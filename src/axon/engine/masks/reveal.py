"""Which tools get the real values in place of masks, and which masks no tool may be given."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Self, TypeVar, cast

from axon.engine.catalogue import Action
from axon.engine.context import RunContext
from axon.engine.masks.table import MaskTable, ReadHeld
from axon.lang.program import ShieldBlock, covers
from axon.shields.findings import REDACTABLE
from axon.shields.masks import RealValues, bare_masks_in, is_changed, kind_of, masks_for_values_in, masks_in
from axon.tools.tool import LoadedTool
from axon.values import Json

T = TypeVar("T")


@dataclass(frozen=True)
class ToolMasks:
    """What becomes of the masks in the arguments of one action, under some shields."""

    action: Action
    shields: Sequence[ShieldBlock]
    table: MaskTable
    read: ReadHeld

    @classmethod
    def under(cls, ctx: RunContext, action: Action) -> Self:
        """Those of an action under the shields that are in force."""
        return cls(action, [shield.declaration for shield in ctx.shields], ctx.masks, ctx.log.held)

    @property
    def _is_tool(self) -> bool:
        """A child, `ask` and the other built-ins stay under the shields, so they work with masks."""
        return bool(self.action.names) and not self.action.starts_child

    @property
    def _redacted_kinds(self) -> set[str]:
        return {kind for shield in self.shields for kind in shield.redact}

    @property
    def _revealed_kinds(self) -> set[str]:
        """The kinds that every shield which redacts them reveals to this tool."""
        if not self._is_tool:
            return set()
        names = self.action.names
        hidden = {kind for shield in self.shields if not covers(shield.reveal, names) for kind in shield.redact}
        return self._redacted_kinds - hidden

    async def revealed_in(self, arguments: Sequence[Json]) -> RealValues:
        """The real values that the tool gets for these arguments."""
        if kinds := self._revealed_kinds:
            return await self.table.values_in(list(arguments), kinds, self.read)
        return RealValues()

    async def refusal(self, arguments: Sequence[Json]) -> str | None:
        """Why the tool must not be called with the masks in these arguments, or None if it may be."""
        if not self._is_tool:
            return None
        revealed = self._revealed_kinds
        to_reveal = [mask for mask in masks_for_values_in(list(arguments)) if kind_of(mask) in revealed]
        hidden = [mask for mask in bare_masks_in(list(arguments)) if kind_of(mask) not in revealed]
        known = (await self.table.values_in([*to_reveal, *hidden], REDACTABLE, self.read)).by_mask
        not_called = f"{self.action.tool.name} was not called"
        for mask in to_reveal:
            if is_changed(mask):
                return (
                    f"{not_called}: {mask} is a mask that has been changed, so it has no real value. "
                    "Pass a mask on exactly as it is."
                )
            if mask not in known:
                return (
                    f"{not_called}: this run has no real value to reveal for {mask}. "
                    "A mask from an earlier run or a memory has lost its value. Read the value from its source again."
                )
        for mask in hidden:
            if kind_of(mask) in self._redacted_kinds or mask in known:
                return (
                    f"{not_called}: {mask} is a mask, and not the real value. "
                    "A tool gets the real value only if each shield that redacts it lists the tool under `reveal`."
                )
            if any(shield.on_breach == "sanitize_and_retry" for shield in self.shields):
                return (
                    f"{not_called}: {mask} is a mask, and `sanitize_and_retry` keeps no real value. "
                    "A tool gets the real value only if the shield has its kind under `redact`, "
                    "and the tool under `reveal`."
                )
        return None

    def as_written_by_name(self, arguments: list[Json]) -> dict[str, Json]:
        """By parameter, the arguments that hold a mask to reveal. A validator may give their values any other form."""
        revealed = self._revealed_kinds
        if not revealed:
            return {}
        tool = self.action.tool
        written = {name: _argument_for(tool, name, arguments) for name in tool.parameters}
        return {name: value for name, value in written.items() if revealed & set(map(kind_of, masks_in(value)))}

    def revealing_action(self) -> Action:
        """The action with a tool that puts in the real values whenever it parses arguments or runs.

        So validation, approval rules and the comparison of calls work on real values, while the gate keeps the masks.
        """
        if not self._revealed_kinds:
            return self.action
        return replace(self.action, tool=self._revealing_tool(self.action.tool))

    def _revealing_tool(self, tool: LoadedTool) -> LoadedTool:
        async def real(arguments: list[Json]) -> list[Json]:
            return cast(list[Json], (await self.revealed_in(arguments)).reveal(arguments))

        def revealing(method: Callable[[list[Json]], Awaitable[T]]) -> Callable[[list[Json]], Awaitable[T]]:
            async def with_real_values(arguments: list[Json]) -> T:
                return await method(await real(arguments))

            return with_real_values

        async def evaluate(function: Callable[..., object], arguments: list[Json]) -> object:
            assert tool.evaluate
            return await tool.evaluate(function, await real(arguments))

        return replace(
            tool,
            call=revealing(tool.call),
            by_name=revealing(tool.by_name),
            with_decimals=revealing(tool.validated),
            evaluate=evaluate if tool.evaluate else None,
        )


def _argument_for(tool: LoadedTool, name: str, arguments: list[Json]) -> Json:
    """What a call would lack without a parameter. That is a list, if the parameter gathers several arguments."""
    lacking: list[Json] = []
    for given, left in zip_longest(arguments, tool.with_changes(arguments, {name: None})):
        if isinstance(given, dict) and isinstance(left, dict) and given != left:  # It holds parameters by name.
            rest = {key: value for key, value in given.items() if left.get(key) != value}
            lacking.append(rest.get(name, rest))
        elif given != left and given is not None:
            lacking.append(given)
    if len(lacking) == 1:
        return lacking[0]
    return lacking
