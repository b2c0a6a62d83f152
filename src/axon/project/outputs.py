"""An output type as a caller gives it: TypeScript, a Python type, or none."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from axon.values import Json


@dataclass(frozen=True)
class Output:
    text: str | None
    build: Callable[[Json], Any] = lambda value: value
    """Gives the caller's form of a checked value."""

    @staticmethod
    def of(given: object) -> "Output":
        if given is None or isinstance(given, str):
            return Output(given)
        # `int | str == str | int`, and the like, so the key holds the spelling too.
        return _from_python(given, repr(given)) if _is_hashable(given) else _from_python.__wrapped__(given, "")

    @staticmethod
    def of_input(given: object) -> "Output":
        """For a saved script's input, which has the keys that a tool's result would have."""
        if given is None or isinstance(given, str):
            return Output(given)
        from axon.tools.python.types import PythonType

        return Output(PythonType(given, is_input=True).typescript)

    def complaints(self, value: Json) -> Sequence[str]:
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
def _from_python(annotation: Hashable, spelling: str) -> Output:
    from axon.tools.python.types import PythonType

    type = PythonType(annotation)
    return Output(type.typescript, type.build)
