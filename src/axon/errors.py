"""Every error that Axon raises, sorted by whose fault it is."""

from collections.abc import Sequence


class AxonError(Exception):
    """The root of Axon's errors. The message says what went wrong and how to fix it."""


class OutputTypeError(AxonError):
    """The caller's fault: the output type does not compile, or JSON cannot carry it."""


class ProjectError(AxonError):
    """The caller's fault: a broken tool, declaration, setting, argument or run id."""


class OutputError(AxonError):
    """The model's fault: none of its replies passed the checks."""

    def __init__(self, diagnostics: Sequence[str]) -> None:
        super().__init__(tuple(diagnostics))
        self.diagnostics = tuple(diagnostics)

    def __str__(self) -> str:
        return "\n".join(["The model gave no answer that passed the checks:", *self.diagnostics])


class ModelError(AxonError):
    """The provider's fault."""


class BudgetExhausted(AxonError):
    """The policy's doing: `budget` names the one that ran out, or is `no_progress`."""

    def __init__(self, budget: str) -> None:
        super().__init__(budget)
        self.budget = budget

    def __str__(self) -> str:
        if self.budget == "no_progress":
            return "The agent made no progress: it was rejected or held back again and again, or it repeated itself."
        return f"The budget {self.budget} ran out before there was an answer. Raise it, or narrow the job."


class ShieldBreach(AxonError):
    """The policy's doing: a shield stopped something. The message never holds that thing."""


class ToolError(AxonError):
    """A tool raises this to say that it did nothing, so that an equal call may simply run again."""


class StorageError(AxonError):
    """The machine's fault: the journal or the memory store could not be read or written."""
