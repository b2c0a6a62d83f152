"""What untrusted content may have had to do with one call: the facts for its decision, and its result's labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from axon.engine.admission import TrustFacts
from axon.engine.catalogue import Action
from axon.engine.context import RunContext
from axon.engine.trust.known_values import Atom, atoms_of
from axon.position import Position
from axon.tools.names import without_comments_or_layout
from axon.tools.tool import LoadedTool
from axon.values import Json


@dataclass(frozen=True)
class CallTrust:
    """The findings on one call. The default is that of a run which no untrusted content has entered."""

    facts: TrustFacts = field(default_factory=TrustFacts)
    doubtful: Sequence[Atom] = ()
    """The values with no trusted origin, outside its `free` arguments."""
    steered_by: str | None = None
    """The source of what the author of its script had been shown."""
    derived_from: str | None = None
    """The source of what any of its arguments may derive from, the `free` ones too."""

    @property
    def source(self) -> str | None:
        """The source of the untrusted content that may have shaped the call."""
        return self.steered_by or self.derived_from


async def examine_trust(ctx: RunContext, at: Position, action: Action, arguments: list[Json]) -> CallTrust:
    """The findings on the call at `at`. Raises `ToolDeclined` if its `free` arguments cannot be told from the rest."""
    labels = ctx.log.labels
    if not labels.has_any:
        return CallTrust()
    tool = action.tool
    anywhere = await doubtful_atoms(ctx, arguments)
    if any(atom.is_key for atom in anywhere):
        declared = _declared_names(tool)
        anywhere = [atom for atom in anywhere if not (atom.is_key and atom.value in declared)]
    doubtful = anywhere
    if anywhere and action.free:
        not_free = set(atoms_of(tool.with_changes(arguments, dict.fromkeys(action.free))))
        doubtful = [atom for atom in anywhere if atom in not_free]
    steered_by = labels.source_that_steered(at.parent)
    facts = TrustFacts(
        content_has_entered=True,
        tool_is_untrusted=tool.untrusted,
        script_is_clean=steered_by is None,
        values_are_trusted=not doubtful,
    )
    derived_from = None
    if anywhere:
        derived_from = labels.source_in_lane(ctx.lane)
    return CallTrust(facts, doubtful, steered_by=steered_by, derived_from=derived_from)


async def doubtful_atoms(ctx: RunContext, value: Json) -> list[Atom]:
    """The strings, numbers and keys in a value that have no trusted origin, each once."""
    return await ctx.origins.doubtful(dict.fromkeys(atoms_of(value)), ctx.log, ctx.caller.data, ctx.masks)


def label_call(ctx: RunContext, at: Position, action: Action, trust: CallTrust) -> None:
    """Records the labels of a call's result. For a child, they are also those of what it starts from."""
    if action.tool.untrusted and not action.starts_child:
        ctx.label_untrusted(at, action.tool.name, "tool")
    ctx.label_untrusted(at, trust.derived_from, "derived")
    # A tool's result depends on its arguments alone. A child's effects depend on its being started at all.
    if action.starts_child or action.stores_arguments:
        ctx.label_untrusted(at, trust.steered_by, "steered")


def _declared_names(tool: LoadedTool) -> set[str]:
    """The names in a tool's declaration. The project chose those, so they are trusted as keys."""
    declaration = without_comments_or_layout(" ".join([tool.signature, *tool.types.values()]))
    return {*re.findall(r"[\w$-]+", declaration), *tool.parameters}
