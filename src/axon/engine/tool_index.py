"""The index and the search that the model gets when a catalogue has too many tools to declare them all."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

from axon.engine import prompts
from axon.tools.declarations import declare
from axon.tools.kinds import ReadOnly
from axon.tools.tool import LoadedTool
from axon.values import Json

_OVERVIEW_BYTES = 4_000
_FOUND_BYTES = 3_500
_MAX_FOUND = 8
_SCORE_OF_EXACT_NAME = 1000


class ToolIndex:
    """A word index over the names, documentation and signatures of some tools."""

    def __init__(self, tools: Sequence[LoadedTool]) -> None:
        self._tools = tools
        self.search_tool = LoadedTool(
            name="searchTools",
            signature="(query: string): Promise<string>",
            doc="Gives the declarations of the tools that best match some words or a name.",
            call=self._call_search,
            kind=ReadOnly(),
        )

    def overview(self) -> str:
        """The tools' names by namespace, and how to search for their declarations."""
        namespaces = defaultdict(list)
        for name in sorted(tool.name for tool in self._tools):
            namespace, _, member = name.rpartition(".")
            namespaces[namespace].append(member)
        share = _OVERVIEW_BYTES // len(namespaces)
        lines = []
        for namespace, members in namespaces.items():
            listed = ", ".join(members)
            if len(listed) > share:
                listed = listed[:share].rpartition(", ")[0] + " …"
            lines.append(f"// {namespace or 'functions'} ({len(members)}): {listed}")
        names = prompts.cut("\n".join(lines), _OVERVIEW_BYTES * 5 // 4)
        return prompts.fill("index", count=len(self._tools), search=declare([self.search_tool]), index=names)

    def search(self, query: str) -> str:
        """The declarations of the tools that best match a query. They are empty if none does."""
        found: list[LoadedTool] = []
        for number, _ in self._scores(query).most_common(_MAX_FOUND):
            tool = self._tools[number]
            if found and len(declare([*found, tool])) > _FOUND_BYTES:
                break
            found.append(tool)
        return prompts.cut(declare(found), 2 * _FOUND_BYTES)

    async def _call_search(self, arguments: list[Json]) -> Json:
        query = " ".join(map(prompts.text, arguments))
        return self.search(query) or "No tool matches. Try other words."

    def _scores(self, query: str) -> Counter[int]:
        """How well each tool matches, by its number. A word counts for more when few tools have it."""
        named = query.split()
        scores = Counter(
            {number: _SCORE_OF_EXACT_NAME for number, tool in enumerate(self._tools) if tool.name in named}
        )
        for word in sorted(_words(query) & self._weights.keys()):
            rarity = math.log(1 + len(self._tools) / len(self._weights[word]))
            for number, weight in self._weights[word].items():
                scores[number] += round(weight * rarity)
        return scores

    @cached_property
    def _weights(self) -> Mapping[str, Mapping[int, int]]:
        """For each word: its weight in each tool that has it."""
        weights: dict[str, dict[int, int]] = defaultdict(dict)
        for number, tool in enumerate(self._tools):
            for text, weight in ((tool.signature, 1), (tool.doc, 2), (tool.name, 4)):
                for word in _words(text):
                    weights[word][number] = weight
        return weights


def _words(text: str) -> set[str]:
    """The words of a text, with camel case split, in lower case and with no plural s."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    return {word.removesuffix("s") for word in re.findall(r"[^\W_]+", spaced.casefold())}
