"""A type as a caller of the Python API gives it: TypeScript, a Python type, or none."""

import logging
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from axon.engine.output import Validator
from axon.errors import ConfigError
from axon.events import Accepted
from axon.project.type_names import find_type, recorded_name
from axon.values import Json

_log = logging.getLogger(__name__)


def _unchanged(value: Json) -> Json:
    return value


@dataclass(frozen=True)
class CallerType:
    """The caller's side of a type. The engine gets only its `text`, which it compiles into an `OutputSpec`."""

    text: str | None
    """The type in TypeScript. None stands for prose."""
    build: Callable[[Json], Any] = _unchanged
    """Turns an accepted value into the caller's own form, such as an instance of a dataclass."""
    name: str | None = None
    """For a Python type, the name by which another process may find it."""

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

    def faults_of(self, value: Json) -> Sequence[str]:
        """What a Python type's own validators say against a value."""
        try:
            self.build(value)
        except ValueError as error:
            return [str(error)]
        return ()

    def faults_in_run(self, value: Json) -> Sequence[str]:
        """As `faults_of`, but a validator that fails refuses the value. Its error would leave the run with no status.

        That error may tell of anything that the validator has read, so only the log has it.
        """
        try:
            return self.faults_of(value)
        except Exception as error:
            _log.warning("A validator of %s failed, so the answer is refused: %r", self.name, error)
            return [f"A validator of the type failed on this value, with {type(error).__name__}."]


class TypesOfRuns:
    """The Python types that callers have given as the `output` of runs which have not finished."""

    def __init__(self) -> None:
        self._by_run: dict[str, CallerType] = {}

    def keep(self, run: str, output: CallerType) -> None:
        """Keeps a run's type, since its name may not lead back to it."""
        if output.name:
            self._by_run[run] = output

    def forget(self, run: str) -> None:
        """Drops the type of a run that has finished."""
        self._by_run.pop(run, None)

    def validator_for(self, run: str, accepted: Accepted) -> Validator | None:
        """Returns the validator of a run's Python type, if it has one. Raises `ConfigError` if that is not here."""
        if run in self._by_run:
            return self._by_run[run].faults_in_run
        if accepted.python_type is None:
            return None
        if found := find_type(accepted.python_type):
            return CallerType.of_output(found).faults_in_run
        raise ConfigError(
            f"Run {run} needs the Python type {accepted.python_type}, which this process cannot import. "
            "Continue it in Python with that type as `output=`. For a command, a service or a worker, "
            "define the type in a module, and name your `Axon` as `app` in axon.toml."
        )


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
    return CallerType(type.typescript, type.build, recorded_name(annotation))
