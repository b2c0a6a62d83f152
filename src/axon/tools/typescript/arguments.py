"""Names the arguments of a TypeScript tool. Calls are compared by these names, and a key may use them."""

from collections.abc import Mapping
from dataclasses import dataclass

from axon.tools.names import identifier
from axon.typescript.exports import Function, Parameter
from axon.typescript.shape import Object, Shape
from axon.values import Json


@dataclass(frozen=True)
class ArgumentLocation:
    """Where a named value is found in a call: in the argument at an index, or in one property of that argument."""

    index: int
    property: str | None = None


def argument_locations(function: Function, shape: Shape) -> dict[str, ArgumentLocation]:
    """Returns the location of each parameter, and of each property of a destructured or only parameter, by name.

    Together they cover all that a call passes, so two different calls never have the same values.
    """
    is_only = len(function.parameters) == 1
    plain_names: set[str] = set()
    if not is_only:
        plain_names = {parameter.name for parameter in function.parameters if not parameter.is_destructured}

    locations: dict[str, ArgumentLocation] = {}
    for index, parameter in enumerate(function.parameters):
        if not is_only and not parameter.is_destructured:
            locations[parameter.name] = ArgumentLocation(index)
            continue
        part = shape[parameter.type]
        if isinstance(part, Object):
            taken = {*locations, *plain_names}
            free = [field.name for field in part.properties if field.name not in taken]
            locations |= {name: ArgumentLocation(index, name) for name in free}
            if len(free) == len(part.properties) and not part.indexes and _is_only_its_properties(parameter):
                continue
        name = identifier(parameter.name, taken={*locations, *plain_names})
        locations[name] = ArgumentLocation(index)
    return locations


def arguments_by_name(locations: Mapping[str, ArgumentLocation], values: Mapping[str, Json]) -> dict[str, Json]:
    """Returns a call's arguments by name. `values` has them by index, without those that are left out."""
    found: dict[str, Json] = {}
    for name, location in locations.items():
        if str(location.index) not in values:
            continue
        value = values[str(location.index)]
        if location.property is None:
            found[name] = value
        elif isinstance(value, dict) and location.property in value:
            found[name] = value[location.property]
    return found


def _is_only_its_properties(parameter: Parameter) -> bool:
    """Whether the properties of a parameter tell all that there is to know about its argument.

    A computed default makes leaving the object out differ from passing `{}`, which no property would show.
    """
    is_computed = parameter.may_be_undefined and parameter.defaults.literal is None
    return parameter.is_destructured and not is_computed
