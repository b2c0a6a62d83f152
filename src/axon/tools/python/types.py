"""Python types and values outside of tools: an output type, and the input that a caller gives a script."""

from axon.errors import InvalidInput, OutputTypeError
from axon.tools.checks import flaw
from axon.tools.constraints import describe_schema
from axon.tools.declarations import documented
from axon.tools.names import rename_types
from axon.tools.python.codec import Codec, Undeclarable, dump_untyped
from axon.tools.python.images import holds_image
from axon.tools.python.json_schemas import InputSchemaGenerator, converter_for, json_schemas
from axon.values import Json


class PythonType:
    """An output type given as a Python type. With `is_input`, it is the type of a saved script's input.

    `typescript` declares it under the name `Output`. Raises `OutputTypeError` if JSON cannot carry the type.
    """

    def __init__(self, annotation: object, *, is_input: bool = False) -> None:
        try:
            self._codec = Codec(annotation)
            if holds_image(self._codec.schema):
                raise Undeclarable("only a tool can take or return an image")
            if is_input:
                (schema,), document = json_schemas([(self._codec, "serialization")], InputSchemaGenerator)
            else:
                (schema,), document = json_schemas([(self._codec, "validation")])
        except Undeclarable as error:
            raise OutputTypeError(f"The output type cannot be used: {error}.") from None
        converter = converter_for(document)
        root = converter.convert(schema)
        declarations = [text for _, text in sorted(converter.declarations.items())]
        if root == "Output_":  # The user's own class is named Output.
            self.typescript = rename_types("\n".join(declarations), {root: "Output"})
        else:
            output = documented(describe_schema(schema), f"type Output = {root};")
            self.typescript = "\n".join([*declarations, output])

    def build(self, value: Json) -> object:
        """Returns the Python value. Raises a `ValueError` that lists the validators' complaints for the model."""
        return self._codec.load(value, "result")

    def with_computed_fields(self, value: Json) -> Json:
        """Returns a value as a tool would give it, with all its fields. Raises `ValueError` as `build` does."""
        built = self.build(value)
        try:
            return self._codec.as_json(built)
        except Exception as error:  # A computed field is the user's code, and the value is the model's.
            raise ValueError(f"A field cannot be computed from this result: {error}") from None


def to_json(value: object) -> Json:
    """Returns a caller's value in the form that a tool's result would take. Raises `InvalidInput` if it has none."""
    try:
        plain = dump_untyped(value, by_alias=True)
    except (ValueError, Undeclarable) as error:
        raise InvalidInput(f"The value cannot be given to a script: {error}.") from None
    if problem := flaw(plain, "value"):
        raise InvalidInput(f"The value cannot be given to a script: {problem}.")
    return plain
