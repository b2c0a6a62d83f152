"""`CommandAxon`, the Python API as the commands use it."""

from typing import Any

from axon.app import Axon
from axon.journal.runs import Run
from axon.project.outputs import CallerType
from axon.project.project import Project
from axon.values import Json


class CommandAxon(Axon):
    """An `Axon` on a project that a command has opened. It leaves each output as JSON."""

    def __init__(self, project: Project) -> None:
        self._project = project

    async def _for_caller(self, project: Project, run: Run[Json], given: CallerType) -> Run[Any]:
        return run
