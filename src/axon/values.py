"""The values that cross between Python, scripts, tools and the journal."""

from typing import TypeAlias

Json: TypeAlias = "bool | int | float | str | list[Json] | dict[str, Json] | None"

MAX_VALUE_BYTES = 64 * 2**20
"""The most that one tool result, one call's arguments or one answer may take, as JSON."""

MAX_VALUE_DEPTH = 200

MAX_SAFE_INTEGER = 2**53
"""Past this, a script's numbers no longer hold every integer."""
