"""Earlier scripts, nested around a new one so that their variables keep their types."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache


@dataclass(frozen=True)
class KeptScript:
    """What later checks need to know of a script that has passed."""

    code: str
    """The script as it was checked. A `summary` of earlier variables may stand in front of it."""
    output: str
    """The declarations of the output type that it was written for."""
    declares: Sequence[str]
    """The top-level variables of `code`. Types are apart, as a type and a variable may share a name."""
    types: Sequence[str]
    mutable: Sequence[str]
    """The names that a later script may assign, or whose types it may settle."""
    mentions: Sequence[str]
    """Every name that occurs in it or in its output type."""
    hidden_tools: Sequence[str]
    """The tools whose names its variables took. Later scripts see the tools again."""

    def dump(self) -> str:
        """Returns the JSON that `load` reads."""
        return json.dumps(vars(self), separators=(",", ":"))


@lru_cache(maxsize=2048)
def load(text: str) -> KeptScript:
    """Reads what `KeptScript.dump` wrote."""
    return KeptScript(**json.loads(text))


def needed(earlier: Sequence[KeptScript], mentions: frozenset[str]) -> tuple[list[KeptScript], set[str]]:
    """Returns the scripts that bear on the types of `mentions`, and every name that they mention in turn.

    Leaving out the others keeps the 200th look as quick as the first.
    """
    mutable = {name for script in earlier for name in script.mutable}
    values = set(mentions)
    types = set(mentions)
    everything = set(mentions)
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


def nest(earlier: Sequence[KeptScript], output: str) -> tuple[str, str]:
    """Returns the text before and after a script that is to see `earlier` and the declarations in `output`."""
    blocks = []
    output_in_force = ""
    for script in earlier:
        if script.output != output_in_force:
            output_in_force = script.output
            blocks.append(script.output)
        blocks.append(script.code)
        if script.hidden_tools:
            blocks.append(f"const {{ {', '.join(script.hidden_tools)} }} = __axonScope")
    if output != output_in_force:
        blocks.append(output)
    before = "".join(f"{{{block}\n;" for block in blocks) + "{"
    after = "\n" + "}" * (len(blocks) + 1)
    return before, after
