"""Names the arguments of a TypeScript tool. Calls are compared by these names, and a key may use them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from axon.tools.names import identifier
from axon.tools.parameters import MAX_TYPE_DEPTH, ParameterType, common_type, padded
from axon.tools.tool import ToolDeclined
from axon.typescript.exports import Defaults, Function, Parameter
from axon.typescript.shape import Array, LiteralType, Object, Plain, Shape, Template, Union
from axon.values import Json


@dataclass(frozen=True)
class ArgumentLocation:
    """Where a named value is found in a call: in the argument at an index, or in one property of that argument."""

    index: int
    property: str | None = None
    is_rest: bool = False
    """It is the list of all the arguments from the index on."""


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
            locations[parameter.name] = ArgumentLocation(index, is_rest=parameter.is_rest)
            continue
        part = shape[parameter.type]
        if isinstance(part, Object):
            taken = {*locations, *plain_names}
            free = [field.name for field in part.properties if field.name not in taken]
            locations |= {name: ArgumentLocation(index, name) for name in free}
            if len(free) == len(part.properties) and not part.indexes and _is_only_its_properties(parameter):
                continue
        name = identifier(parameter.name, taken={*locations, *plain_names})
        locations[name] = ArgumentLocation(index, is_rest=parameter.is_rest)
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


def computed_arguments(
    function: Function, locations: Mapping[str, ArgumentLocation], known: Collection[str]
) -> set[str]:
    """Returns the names that get a computed default in a call. `known` are those of its `arguments_by_name`."""
    given = {locations[name].index for name in known}
    computed = set()
    for name in locations.keys() - known:
        location = locations[name]
        defaults = function.parameters[location.index].defaults
        if location.property and defaults.properties.get(location.property, Defaults()).is_computed:
            computed.add(name)
        if defaults.is_computed and location.index not in given:
            computed.add(name)
    return computed


def with_changes(
    locations: Mapping[str, ArgumentLocation], arguments: list[Json], changes: Mapping[str, Json]
) -> list[Json]:
    """Returns a call's arguments with the named values replaced. A property is set after its whole argument."""
    for name in sorted(changes, key=lambda name: locations[name].property is not None):
        location, value = locations[name], changes[name]
        arguments = padded(arguments, location.index + 1)
        if location.is_rest:
            if not isinstance(value, list | None):
                raise ToolDeclined(f"The arguments were refused: `{name}` must be a list")
            arguments[location.index :] = value or []
        elif location.property is None:
            arguments[location.index] = value
        else:
            whole = arguments[location.index]
            properties = whole if isinstance(whole, dict) else {}
            arguments[location.index] = properties | {location.property: value}
    return arguments


def parameter_types(
    function: Function, shape: Shape, locations: Mapping[str, ArgumentLocation]
) -> dict[str, ParameterType]:
    """Returns the type of each named value."""
    types: dict[str, ParameterType] = {}
    for name, location in locations.items():
        whole = _type_in_rules(shape, function.parameters[location.index].type, depth=0)
        if location.is_rest:
            types[name] = "list"
        elif location.property is None:
            types[name] = whole
        elif isinstance(whole, Mapping):
            types[name] = whole[location.property]
    return types


def _type_in_rules(shape: Shape, index: int, depth: int) -> ParameterType:
    match shape[index]:
        case _ if depth > MAX_TYPE_DEPTH:
            return "unknown"
        case Plain(kind="boolean") | LiteralType(value=bool()):
            return "boolean"
        case Plain(kind="string") | LiteralType(value=str()) | Template():
            return "string"
        case Plain(kind="number") | LiteralType():
            return "number"
        case Array():
            return "list"
        case Union(members):
            present = [member for member in members if shape[member] != Plain("null")]
            return common_type([_type_in_rules(shape, member, depth + 1) for member in present])
        case Object(properties, indexes=[]):
            return {field.name: _type_in_rules(shape, field.type, depth + 1) for field in properties}
        case _:
            return "unknown"


def _is_only_its_properties(parameter: Parameter) -> bool:
    """Whether the properties of a parameter tell all that there is to know about its argument.

    A computed default makes leaving the object out differ from passing `{}`, which no property would show.
    """
    is_computed = parameter.may_be_undefined and parameter.defaults.literal is None
    return parameter.is_destructured and not is_computed
