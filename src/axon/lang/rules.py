"""Decides which tools a shield lets through. The checker and the gate share it, so that they cannot disagree."""

from collections.abc import Collection

from axon.lang.program import Shield


def permits(shield: Shield, names: Collection[str]) -> bool:
    """Returns whether the shield lets one function be called, which is known by all of `names`.

    An entry for a namespace covers its members, and `deny_tools` wins over `allow_tools`.
    """

    def covers(entries: tuple[str, ...]) -> bool:
        return any(name == entry or name.startswith(f"{entry}.") for entry in entries for name in names)

    if covers(shield.deny_tools):
        return False
    return shield.allow_tools is None or covers(shield.allow_tools)
