"""`FailedReplies`, which notices when the model sends again what has already failed."""

import re

from axon.engine import prompts

_COMMENT_LINE_OR_LAYOUT = re.compile(r"^[ \t]*//.*|[\s;]", re.MULTILINE)


class FailedReplies:
    """The replies to one task that have failed. Two that differ only in comment lines and layout are the same."""

    def __init__(self) -> None:
        self._seen: set[int] = set()

    def add(self, reply: str) -> str:
        """Notes a failed reply. Returns what to tell the model if it has failed before, and otherwise nothing."""
        digest = hash(_COMMENT_LINE_OR_LAYOUT.sub("", reply))
        if digest in self._seen:
            return prompts.fill("same_reply")
        self._seen.add(digest)
        return ""
