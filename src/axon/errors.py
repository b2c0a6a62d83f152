"""The errors that Axon raises, sorted by whose fault they are."""

from collections.abc import Sequence


class AxonError(Exception):
    """The base class of Axon's errors. The message says what went wrong and how to fix it."""


# The caller's faults


class OutputTypeError(AxonError):
    """An output type does not compile, or JSON cannot carry it."""


class ProjectError(AxonError):
    """Something is wrong with the project or with what the caller gave. Its subclasses say what."""


class ConfigError(ProjectError):
    """A setting is wrong or missing: in `axon.toml`, in the environment, or an extra that is not installed."""


class DeclarationError(ProjectError):
    """A `.axon` file, a saved script or a psyche cannot be used. The message names the file and the line."""


class CheckFailed(DeclarationError):
    """The `.axon` files have errors. The message is the checker's whole report, as `axon check` prints it."""


class ToolDefinitionError(ProjectError):
    """A tool cannot be loaded, or cannot be declared to the model."""


class InvalidInput(ProjectError):
    """A prompt, an input, an attachment, a budget or a reviewer's answer is refused. Nothing was stored."""


class UnknownName(ProjectError):
    """The project has no agent, flow, ensemble, saved script or topic of that name."""


class UnknownRun(ProjectError):
    """The journal has no run with this `id`."""

    def __init__(self, id: str) -> None:
        super().__init__(id)
        self.id = id

    def __str__(self) -> str:
        return f"There is no run {self.id!r}. `axon runs` lists them."


class Conflict(ProjectError):
    """The run is not in a state that allows this. Someone else may have just acted on it."""


class DamagedRun(ProjectError):
    """What the journal holds of a run was changed, so the run cannot go on."""


# The model's and the provider's faults


class OutputError(AxonError):
    """None of the model's replies passed the checks. `diagnostics` has the reasons."""

    def __init__(self, diagnostics: Sequence[str]) -> None:
        super().__init__(tuple(diagnostics))
        self.diagnostics = tuple(diagnostics)

    def __str__(self) -> str:
        return "\n".join(["The model gave no answer that passed the checks:", *self.diagnostics])


class ModelError(AxonError):
    """The model's provider is unreachable, or refused the call."""


# What a policy stopped


class BudgetExhausted(AxonError):
    """A budget ran out before there was an answer. `budget` names it, or is `no_progress` or `spending`.

    `detail` is the message, where more is known: the room that a call needed, or a bill above its reservation.
    """

    def __init__(self, budget: str, detail: str | None = None) -> None:
        super().__init__(budget, detail)
        self.budget = budget
        self.detail = detail

    def __str__(self) -> str:
        if self.detail:
            return self.detail
        if self.budget == "no_progress":
            return "The agent made no progress: it was rejected or held back again and again, or it repeated itself."
        return f"The budget {self.budget} ran out before there was an answer. Raise it, or narrow the job."


class ShieldBreach(AxonError):
    """A shield stopped some content. The message never holds that content."""


# The faults of tools and of the machine


class ToolError(AxonError):
    """What a tool raises to say that it did nothing, so that an equal call may simply run again."""


class StorageError(AxonError):
    """The journal or the memory store could not be read or written."""
