"""The names under which a TypeScript tool's arguments are compared, and which a key may use."""

from collections.abc import Mapping
from dataclasses import dataclass

from axon.tools.names import identifier
from axon.typescript.exports import Function, Parameter
from axon.typescript.shape import Object, Shape
from axon.values import Json


@dataclass(frozen=True)
class Source:
    """Where a name's value is found: in the argument at a position, or in one property of that argument."""

    position: int
    property: str | None = None


def sources_of(function: Function, shape: Shape) -> dict[str, Source]:
    """Each parameter's name, and those of the properties of a destructured or only parameter.

    Together they cover all that a call passes, so two different calls never have the same values.
    """
    sources: dict[str, Source] = {}
    is_only = len(function.parameters) == 1
    of_others = {one.name for one in function.parameters if not one.is_destructured and not is_only}
    for position, parameter in enumerate(function.parameters):
        taken = {*sources, *of_others}
        part = shape[parameter.type]
        if isinstance(part, Object) and (is_only or parameter.is_destructured):
            free = [one.name for one in part.properties if one.name not in taken]
            sources |= {name: Source(position, name) for name in free}
            if len(free) == len(part.properties) and not part.indexes and _is_only_its_properties(parameter):
                continue
        if is_only or parameter.is_destructured:
            sources[identifier(parameter.name, {*sources, *of_others})] = Source(position)
        else:
            sources[parameter.name] = Source(position)
    return sources


def named(sources: Mapping[str, Source], values: Mapping[str, Json]) -> dict[str, Json]:
    """The arguments by name. `values` has them by position, without those that are left out."""
    found: dict[str, Json] = {}
    for name, source in sources.items():
        if str(source.position) not in values:
            continue
        value = values[str(source.position)]
        if source.property is None:
            found[name] = value
        elif isinstance(value, dict) and source.property in value:
            found[name] = value[source.property]
    return found


def _is_only_its_properties(parameter: Parameter) -> bool:
    """A computed default makes leaving the object out differ from passing `{}`, which no property would show."""
    is_computed = parameter.may_be_undefined and parameter.defaults.literal is None
    return parameter.is_destructured and not is_computed
