"""`restAfterQuarantine`, by which a script goes on with the items of a list that a shield did not set aside."""

import json
from collections.abc import Sequence
from functools import partial

from axon.engine import prompts
from axon.engine.catalogue import Action, Catalogue
from axon.engine.context import RunContext
from axon.engine.set_aside import REST, has_separable_items, rest_held_at
from axon.engine.tool_call import current_call
from axon.events import Called
from axon.tools.kinds import ReadOnly
from axon.tools.tool import LoadedTool, ToolDeclined
from axon.values import Json, canonical


def quarantine_notice(ctx: RunContext, catalogue: Catalogue) -> str:
    """What the model is told beforehand, if a shield may set aside what its calls give."""
    if _quarantines(ctx) and catalogue.actions:
        return prompts.fill("quarantine")
    return ""


def with_rest(ctx: RunContext, catalogue: Catalogue) -> Catalogue:
    """The catalogue with `restAfterQuarantine`, if a shield may set aside an item that one of its tools gives."""
    if not _quarantines(ctx):
        return catalogue
    names = [name for name, action in catalogue.actions.items() if has_separable_items(action)]
    if not names:
        return catalogue
    rest = LoadedTool(
        name=REST,
        signature=_signature(names),
        doc=prompts.fill("quarantine_rest"),
        call=partial(_rest, ctx),
        kind=ReadOnly(),
    )
    return Catalogue([*catalogue.actions.values(), Action(rest)], catalogue.types)


def _quarantines(ctx: RunContext) -> bool:
    return any(shield.declaration.on_breach == "quarantine" and shield.declaration.scan for shield in ctx.shields)


def _signature(names: Sequence[str]) -> str:
    """The name of a tool chooses the type of `value`."""
    choices = " | ".join(map(json.dumps, names))
    tools = "; ".join(f"{json.dumps(name)}: typeof {name}" for name in names)
    value = f"Awaited<ReturnType<{{ {tools} }}[T]>>"
    return f"<T extends {choices}>(tool: T, ...args: unknown[]): Promise<{{ value: {value}; setAside: string[] }}>"


async def _rest(ctx: RunContext, arguments: list[Json]) -> Json:
    """What is held of the agent's latest call with this tool and these arguments."""
    wanted = canonical(arguments)
    for event in reversed(ctx.log.within(ctx.lane)):
        if not isinstance(event, Called) or event.lane != ctx.lane:
            continue
        if canonical([event.tool, *event.as_written]) == wanted:
            if rest := await ctx.log.held(rest_held_at(event.at)):
                ctx.label_untrusted(current_call.get(), ctx.log.labels.source_within(event.at), "derived")
                return rest
            break
    raise ToolDeclined("No item was set aside from the latest call of that tool with those arguments.")
