"""A request for a new run, and the checks that it passes before the run is stored."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from axon.agents.inputs import checked_input
from axon.agents.registry import kind_of
from axon.errors import InvalidInput
from axon.events import Accepted, Attached, Ended, Kind
from axon.journal.journal import Journal
from axon.journal.runs import MAX_LABEL, is_label
from axon.position import ROOT
from axon.runs import validation
from axon.runs.conversations import read_earlier_runs
from axon.runs.interfaces import ProgramVersion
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
    context: Json = None
    """What the tools are told of the caller."""
    python_type: str | None = None
    """The name of the Python type that `output` was made from."""
    streams: bool = False


async def check_request(
    journal: Journal, declarations: ProgramVersion, request: RunRequest, *, needs_model: bool
) -> tuple[Accepted, Json]:
    """Checks all that can be checked at no cost. Returns the run's first event, and its input as it is stored."""
    registry = declarations.registry
    name = request.name
    runnable = registry.runnable(name)
    kind = kind_of(runnable)
    _check_fields(request, kind)
    after_rows = await _rows_to_continue(journal, request)
    await registry.output_spec(request.output)
    input = await checked_input(registry, runnable, request.input)
    await validation.make_ready(registry, name, request.budgets, needs_model=needs_model)
    validation.check_context(registry, name, request.context)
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
        after_rows=after_rows,
        python_type=request.python_type,
        streams=request.streams,
    )
    await read_earlier_runs(journal, accepted)  # This raises if one of those runs is damaged.
    return accepted, input


def _check_fields(request: RunRequest, kind: Kind) -> None:
    if kind == "daemon" and request.listener is None:
        raise InvalidInput(f"{request.name} is a daemon. `axon serve` runs it, and `axon emit` sends it events.")
    for label in (request.tenant, request.session):
        if label is not None and not is_label(label):
            raise InvalidInput(f"A tenant or a session is named by 1 to {MAX_LABEL} printable characters.")
    if (request.after or request.attached) and kind != "agent":
        raise InvalidInput(f"Only an agent takes attachments or continues a run, and {request.name} is not one.")


async def _rows_to_continue(journal: Journal, request: RunRequest) -> int | None:
    """Checks the run that a request continues. If that can still go on, returns how many rows it has now."""
    if not request.after:
        return None
    earlier = await journal.run(request.after)
    if earlier.name != request.name or earlier.tenant != request.tenant:
        raise InvalidInput(f"Run {earlier.id} is not a run of {request.name} for this tenant.")
    if not earlier.resumable:
        return None
    rows = await journal.rows(earlier.id)
    # A run that has parked once may be set going by a reviewer at any moment, which the caller cannot know.
    if not any(isinstance(row.event, Ended) for row in rows):
        raise InvalidInput(f"Run {earlier.id} is still running. Continue it once it has finished or parked.")
    return len(rows)
