"""A request for a new run, and the checks that it passes before the run is stored."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from axon.agents.inputs import checked_input
from axon.agents.registry import kind_of
from axon.errors import InvalidInput
from axon.events import Accepted, Attached, Kind
from axon.journal.journal import Journal
from axon.journal.runs import MAX_LABEL, is_label
from axon.position import ROOT
from axon.runs import validation
from axon.runs.interfaces import ProgramVersion
from axon.runs.reading import read_conversation
from axon.usage import Budgets
from axon.values import Json

DEFAULT_TENANT = "default"


@dataclass(frozen=True)
class RunRequest:
    """What a caller asks for when it starts a run of the agent, flow, ensemble, saved script or daemon `name`."""

    name: str
    input: Json = None
    output: str | None = None
    """A TypeScript type for the answer, in place of the declared one."""
    tenant: str = DEFAULT_TENANT
    session: str | None = None
    budgets: Budgets = field(default_factory=Budgets)
    after: str | None = None
    """The id of the run whose conversation this one continues."""
    attached: Sequence[Attached] = ()
    listener: int | None = None
    """For a daemon, the index of the listener that runs."""


async def check_request(
    journal: Journal, declarations: ProgramVersion, request: RunRequest, *, needs_model: bool
) -> tuple[Accepted, Json]:
    """Checks all that can be checked at no cost. Returns the run's first event, and its input as it is stored."""
    registry = declarations.registry
    name = request.name
    runnable = registry.runnable(name)
    kind = kind_of(runnable)
    _check_fields(request, kind)
    if request.attached and registry.shielded(name):
        raise InvalidInput(f"A shield cannot scan an attachment, so {name} takes none. Let a tool read the file.")
    if request.after:
        await _check_continuation(journal, request, request.after)
    await registry.output_spec(request.output)
    input = await checked_input(registry, runnable, request.input)
    await validation.make_ready(registry, name, request.budgets, needs_model=needs_model)
    accepted = Accepted(
        at=ROOT,
        name=name,
        declared=kind,
        program=declarations.digest,
        output=request.output,
        tenant=request.tenant,
        session=request.session,
        budgets=request.budgets,
        after=request.after,
        listener=request.listener or 0,
    )
    return accepted, input


def _check_fields(request: RunRequest, kind: Kind) -> None:
    if kind == "daemon" and request.listener is None:
        raise InvalidInput(f"{request.name} is a daemon. `axon serve` runs it, and `axon emit` sends it events.")
    for label in (request.tenant, request.session):
        if label is not None and not is_label(label):
            raise InvalidInput(f"A tenant or a session is named by 1 to {MAX_LABEL} printable characters.")
    if (request.after or request.attached) and kind != "agent":
        raise InvalidInput(f"Only an agent takes attachments or continues a run, and {request.name} is not one.")


async def _check_continuation(journal: Journal, request: RunRequest, after: str) -> None:
    earlier = await journal.run(after)
    if earlier.name != request.name or earlier.tenant != request.tenant or earlier.resumable:
        raise InvalidInput(f"Run {after} is not a finished run of {request.name} for this tenant.")
    await read_conversation(journal, after)  # This raises if one of those runs is damaged.
