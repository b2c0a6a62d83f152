"""A type as a caller of the Python API gives it: TypeScript, a Python type, or none."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from axon.engine.output import Validator
from axon.values import Json


def _unchanged(value: Json) -> Json:
    return value


@dataclass(frozen=True)
class CallerType:
    """The caller's side of a type. The engine gets only its `text`, which it compiles into an `OutputSpec`."""

    text: str | None
    """The type in TypeScript. None stands for prose."""
    build: Callable[[Json], Any] = _unchanged
    """Turns an accepted value into the caller's own form, such as an instance of a dataclass."""

    @staticmethod
    def of_output(given: object) -> "CallerType":
        """The type that a caller gave as `output`."""
        if given is None or isinstance(given, str):
            return CallerType(given)
        if _is_hashable(given):
            return _cached_python_type(given, repr(given))
        return _python_type(given)

    @staticmethod
    def of_input(given: object) -> "CallerType":
        """The type of a saved script's input, which has the keys that a tool's result would have."""
        if given is None or isinstance(given, str):
            return CallerType(given)
        from axon.tools.python.types import PythonType

        return CallerType(PythonType(given, is_input=True).typescript)

    @property
    def validator(self) -> Validator | None:
        """What the caller adds to the compiler's checks. With no type, that is nothing."""
        if self.text is None:
            return None
        return self.faults_of

    def faults_of(self, value: Json) -> Sequence[str]:
        """What a Python type's own validators say against a value."""
        try:
            self.build(value)
        except ValueError as error:
            return [str(error)]
        return ()


def _is_hashable(given: object) -> bool:
    try:
        hash(given)
    except TypeError:
        return False
    return True


@lru_cache(maxsize=256)
def _cached_python_type(annotation: Hashable, spelling: str) -> CallerType:
    """The key holds the spelling too, since `int | str == str | int`, and the like."""
    return _python_type(annotation)


def _python_type(annotation: object) -> CallerType:
    from axon.tools.python.types import PythonType

    type = PythonType(annotation)
    return CallerType(type.typescript, type.build)
