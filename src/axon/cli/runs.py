"""The commands that start, continue and stop runs."""

import getpass
import json
from collections.abc import Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, get_args

import typer

from axon.cli import options
from axon.cli.invocation import open_axon, open_store, print_warnings, run_async
from axon.cli.progress import format_cost, format_question_call, format_status, format_value, progress_watch
from axon.cli.terminal import ExitStatus, format_time, print_json, print_note
from axon.errors import Conflict, InvalidInput
from axon.journal.runs import PARKED, WITH_OUTPUT, Run
from axon.usage import BudgetName

if TYPE_CHECKING:
    from axon.app import Axon

app = typer.Typer()

Reviewer = Annotated[str | None, typer.Option(metavar="NAME", help="Who decides. By default, your login.")]

_SUMMARY_COLOURS = {ExitStatus.OK: "green", ExitStatus.PARKED: "yellow", ExitStatus.FAILED: "red"}


@app.command()
def run(
    name: Annotated[str, typer.Argument(metavar="NAME", help="An agent, flow, ensemble or saved script.")],
    input: Annotated[str | None, typer.Argument(help="Text, or JSON for a non-text type. `-` reads stdin.")] = None,
    output: options.OutputType = None,
    tenant: Annotated[str, typer.Option(help="Whose run it is. Tenants share no memories.")] = "default",
    session: Annotated[str | None, typer.Option(help="Runs of one session share `store: session` memories.")] = None,
    after: Annotated[str | None, typer.Option(metavar="RUN", help="Continue this run's conversation.")] = None,
    context: options.CallerContext = None,
    attach: options.Attachments = None,
    model: options.ModelName = None,
    max_iterations: options.MaxIterations = None,
    max_tokens: options.MaxTokens = None,
    max_time: options.MaxTime = None,
    max_cost: options.MaxCost = None,
    as_json: options.AsJson = False,
    quiet: options.Quiet = False,
) -> None:
    """Run an agent, flow, ensemble or saved script, and print its output as JSON."""
    axon = open_axon(model)

    async def start() -> Run:
        axon.project.warm()
        print_warnings(await axon.project.declarations())
        return await axon.run(
            name,
            input and options.text_or_stdin(input),
            output=output,
            tenant=tenant,
            session=session,
            after=after,
            context=options.read_context(context),
            attachments=attach or (),
            watch=progress_watch(axon, quiet=quiet),
            **options.budgets(max_iterations, max_tokens, max_time, max_cost),
        )

    _report_and_exit(axon, start(), as_json)


@app.command()
def resume(
    id: options.RunId,
    by: Reviewer = None,
    model: options.ModelName = None,
    max_iterations: options.MaxIterations = None,
    max_tokens: options.MaxTokens = None,
    max_time: options.MaxTime = None,
    max_cost: options.MaxCost = None,
    as_json: options.AsJson = False,
    quiet: options.Quiet = False,
) -> None:
    """Continue a parked or interrupted run. A budget given here is its new total."""
    axon = open_axon(model)
    budgets = options.budgets(max_iterations, max_tokens, max_time, max_cost)
    work = axon.resume(id, by=_reviewer(by), watch=progress_watch(axon, quiet=quiet), **budgets)
    _report_and_exit(axon, work, as_json)


@app.command()
def review(
    id: options.RunId,
    answer: Annotated[str | None, typer.Option(metavar="JSON", help="Give the answer yourself.")] = None,
    approve: Annotated[bool, typer.Option("--approve", help="Allow the call, or let the agent go on.")] = False,
    deny: Annotated[bool, typer.Option("--deny", help="Refuse it.")] = False,
    guide: Annotated[str | None, typer.Option(metavar="TEXT", help="Tell the agent what to do instead.")] = None,
    arguments: Annotated[
        str | None, typer.Option(metavar="JSON", help="With --approve: the arguments to change, by name.")
    ] = None,
    question: Annotated[str | None, typer.Option(help="Which question to decide. By default, the first.")] = None,
    by: Reviewer = None,
    model: options.ModelName = None,
    max_iterations: options.MaxIterations = None,
    max_tokens: options.MaxTokens = None,
    max_time: options.MaxTime = None,
    max_cost: options.MaxCost = None,
    as_json: options.AsJson = False,
    quiet: options.Quiet = False,
) -> None:
    """Show what an escalated run asks, or decide it and continue the run."""
    axon = open_axon(model)
    if answer is None and guide is None and arguments is None and not (approve or deny):
        work = _show_held_content(axon, id)
    else:
        work = axon.review(
            id,
            answer=_read_answer(answer),
            approve=approve,
            deny=deny,
            guide=guide,
            arguments=_read_arguments(arguments),
            question=question,
            by=_reviewer(by),
            watch=progress_watch(axon, quiet=quiet),
            **options.budgets(max_iterations, max_tokens, max_time, max_cost),
        )
    _report_and_exit(axon, work, as_json)


@app.command()
def cancel(id: options.RunId, as_json: options.AsJson = False) -> None:
    """Stop a run for good, wherever it is running."""
    cancelled = run_async(open_store().cancel(id))
    print_note(f"Run {id} is cancelled.")
    if cancelled.error:
        print_note(cancelled.error)
    if as_json:
        print_json(cancelled.as_json())


def _read_answer(argument: str | None) -> object:
    """Returns the value of `--answer`. Without one it returns `...`, since None stands for the answer `null`."""
    if argument is None:
        return ...
    try:
        return json.loads(options.text_or_stdin(argument))
    except (ValueError, RecursionError):
        raise InvalidInput("--answer takes JSON. Text needs its own quotes, as in --answer '\"yes\"'.") from None


def _read_arguments(argument: str | None) -> dict[str, object] | None:
    if argument is None:
        return None
    with suppress(ValueError, RecursionError):
        if isinstance(changes := json.loads(options.text_or_stdin(argument)), dict):
            return changes
    raise InvalidInput("--arguments takes a JSON object, as in --arguments '{\"amount\": 50}'.")


def _reviewer(by: str | None) -> str | None:
    """Returns the value of `--by`, or else the user's login. A container's user may have none."""
    if by is not None:
        return by
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return None


async def _show_held_content(axon: "Axon", id: str) -> Run:
    """Prints what shields hold for the reviewer of an escalated run, and returns that run."""
    journal = axon.project.journal
    run = await journal.run(id)
    if run.status != "escalated":
        raise Conflict(f"Run {id} is {run.status}, and waits for no review.")
    for question in run.questions:
        if question.reason == "breach":
            content = await journal.held(id, question.at)
            print_note(f"Held at {question.at}: {format_value(content, limit=None)}")
    return run


def _report_and_exit(axon: "Axon", work: Coroutine[Any, Any, Run], as_json: bool) -> NoReturn:
    """Waits for the run that `work` gives, prints how it stands, and exits with the status for that."""
    try:
        run = run_async(work)
    except KeyboardInterrupt:
        print_note("\nInterrupted. `axon runs` lists the run, and `axon resume RUN` continues it.", "yellow")
        raise

    status = _exit_status(run)
    print_note(_summary(run, axon.project.config.currency), _SUMMARY_COLOURS[status])
    for line in next_steps(run):
        print_note(line)
    if as_json:
        print_json(run.as_json())
    elif status is ExitStatus.OK:
        print_json(run.output)
    raise typer.Exit(status)


def _exit_status(run: Run) -> ExitStatus:
    if run.status in WITH_OUTPUT:
        return ExitStatus.OK
    if run.status in PARKED:
        return ExitStatus.PARKED
    return ExitStatus.FAILED


def _summary(run: Run, currency: str) -> str:
    used = [f"{run.usage.tokens:,} tokens"]
    if run.usage.estimated:
        used = [f"an estimated {run.usage.tokens:,} tokens"]
    if cost := format_cost(run.usage.cost, currency, known=run.usage.cost_known):
        used.append(cost)
    used.append(f"{run.usage.seconds:.1f} s")
    return f"Run {run.id}: {format_status(run.status, run.stuck_on)} ({', '.join(used)})"


def next_steps(run: Run) -> list[str]:
    """Returns lines that say why a run has no output, and which command takes it further."""
    lines = []
    if run.error:
        lines.append(run.error)
    for question in run.questions:
        lines.append(f"[{question.at}] {question.message}")
        if call := format_question_call(question, limit=None):
            lines.append(f"  {call}")
        if question.expires:
            lines.append(f"  It counts as denied at {format_time(question.expires).replace('T', ' ')} UTC.")

    if run.questions:
        # With its question named, a copy of the command cannot decide one that is asked later.
        command = f"axon review {run.id} --question {run.questions[0].at}"
        lines.append(f"Decide: {command} --approve | --deny | --guide TEXT | --answer JSON")
    if run.resumable and run.stuck_on and run.stuck_on in get_args(BudgetName):
        option = run.stuck_on.replace("_", "-")
        lines.append(f"Give it more: axon resume {run.id} --{option} NEW_TOTAL")
    elif run.resumable and not run.questions:
        lines.append(f"Continue: axon resume {run.id}")
    return lines
