"""Which tools a shield lets through. The checker and the gate both ask here."""

from collections.abc import Collection

from axon.lang.program import Shield


def permits(shield: Shield, names: Collection[str]) -> bool:
    """Whether one function, known by all of `names`, may be called. A namespace covers its members; deny wins."""

    def covers(entries: tuple[str, ...]) -> bool:
        return any(name == entry or name.startswith(f"{entry}.") for entry in entries for name in names)

    return not covers(shield.deny_tools) and (shield.allow_tools is None or covers(shield.allow_tools))
