"""Earlier scripts, nested around a new one so that their variables keep their types."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache


@dataclass(frozen=True)
class Kept:
    code: str
    output: str
    """The declarations of the output type that it was written for."""
    declares: Sequence[str]
    """Its top-level variables. Types are apart, as a type and a variable may share a name."""
    types: Sequence[str]
    mutable: Sequence[str]
    mentions: Sequence[str]
    hidden_tools: Sequence[str]

    def dump(self) -> str:
        return json.dumps(vars(self), separators=(",", ":"))


@lru_cache(maxsize=2048)
def load(text: str) -> Kept:
    return Kept(**json.loads(text))


def needed(earlier: Sequence[Kept], mentions: frozenset[str]) -> tuple[list[Kept], set[str]]:
    """The scripts that bear on the types of `mentions`, and every name that they mention in turn.

    Leaving out the others keeps the 200th look as quick as the first.
    """
    mutable = {name for script in earlier for name in script.mutable}
    values, types, everything = set(mentions), set(mentions), set(mentions)
    chosen = []
    for script in reversed(earlier):
        may_assign = any(
            name in values and name not in script.declares for name in mutable.intersection(script.mentions)
        )
        if may_assign or not values.isdisjoint(script.declares) or not types.isdisjoint(script.types):
            chosen.append(script)
            everything.update(script.mentions)
            values = values.union(script.mentions).difference(script.declares)
            types = types.union(script.mentions).difference(script.types)
    return chosen[::-1], everything


def nest(earlier: Sequence[Kept], output: str) -> tuple[str, str]:
    """The text before and after a script that is to see `earlier` and the declarations in `output`."""
    blocks, in_force = [], ""
    for script in earlier:
        if script.output != in_force:
            blocks.append(in_force := script.output)
        blocks.append(script.code)
        if script.hidden_tools:
            blocks.append(f"const {{ {', '.join(script.hidden_tools)} }} = __axonScope")
    if output != in_force:
        blocks.append(output)
    return "".join(f"{{{block}\n;" for block in blocks) + "{", "\n" + "}" * (len(blocks) + 1)
