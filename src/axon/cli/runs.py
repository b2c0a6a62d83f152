"""The commands that start, continue and stop runs."""

import json
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from axon.cli import options
from axon.cli.progress import ProgressPrinter, brief, call, money
from axon.cli.terminal import say, show_json
from axon.errors import ProjectError
from axon.journal.runs import PARKED, Run

if TYPE_CHECKING:
    from axon.app import Axon

app = typer.Typer()


@app.command()
def run(
    name: Annotated[str, typer.Argument(metavar="NAME", help="An agent, flow, ensemble or saved script.")],
    input: Annotated[str | None, typer.Argument(help="Text, or JSON for a non-text type. `-` reads stdin.")] = None,
    output: options.OutputType = None,
    tenant: Annotated[str, typer.Option(help="Whose run it is. Tenants share no memories.")] = "default",
    session: Annotated[str | None, typer.Option(help="Runs of one session share `store: session` memories.")] = None,
    after: Annotated[str | None, typer.Option(metavar="RUN", help="Continue this run's conversation.")] = None,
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
    axon = options.project(model)

    async def start() -> Run:
        axon.project.warm()
        if warnings := (await axon.project.check()).sound().report():
            say(f"{warnings}\n", "yellow")
        return await axon.run(
            name,
            input and options.text_of(input),
            output=output,
            tenant=tenant,
            session=session,
            after=after,
            attachments=attach or (),
            watch=_progress(axon, quiet),
            **options.budgets(max_iterations, max_tokens, max_time, max_cost),
        )

    _conclude(axon, start(), as_json)


@app.command()
def resume(
    id: options.RunId,
    model: options.ModelName = None,
    max_iterations: options.MaxIterations = None,
    max_tokens: options.MaxTokens = None,
    max_time: options.MaxTime = None,
    max_cost: options.MaxCost = None,
    as_json: options.AsJson = False,
    quiet: options.Quiet = False,
) -> None:
    """Continue a parked or interrupted run. A budget given here is its new total."""
    axon, budgets = options.project(model), options.budgets(max_iterations, max_tokens, max_time, max_cost)
    _conclude(axon, axon.resume(id, watch=_progress(axon, quiet), **budgets), as_json)


@app.command()
def review(
    id: options.RunId,
    answer: Annotated[str | None, typer.Option(metavar="JSON", help="Give the answer yourself.")] = None,
    approve: Annotated[bool, typer.Option("--approve", help="Allow the call, or let the agent go on.")] = False,
    deny: Annotated[bool, typer.Option("--deny", help="Refuse it.")] = False,
    guide: Annotated[str | None, typer.Option(metavar="TEXT", help="Tell the agent what to do instead.")] = None,
    question: Annotated[str | None, typer.Option(help="Which question to decide. By default, the first.")] = None,
    model: options.ModelName = None,
    max_iterations: options.MaxIterations = None,
    max_tokens: options.MaxTokens = None,
    max_time: options.MaxTime = None,
    max_cost: options.MaxCost = None,
    as_json: options.AsJson = False,
    quiet: options.Quiet = False,
) -> None:
    """Show what an escalated run asks, or decide it and continue the run."""
    axon = options.project(model)
    if answer is None and guide is None and not (approve or deny):
        _conclude(axon, _awaiting_review(axon, id), as_json)
    try:
        value = ... if answer is None else json.loads(options.text_of(answer))
    except (ValueError, RecursionError):
        raise ProjectError("--answer takes JSON. Text needs its own quotes, as in --answer '\"yes\"'.") from None
    budgets, watch = options.budgets(max_iterations, max_tokens, max_time, max_cost), _progress(axon, quiet)
    work = axon.review(
        id, answer=value, approve=approve, deny=deny, guide=guide, question=question, watch=watch, **budgets
    )
    _conclude(axon, work, as_json)


@app.command()
def cancel(id: options.RunId, as_json: options.AsJson = False) -> None:
    """Stop a run for good, wherever it is running."""
    cancelled = options.complete(options.project().cancel(id))
    say(f"Run {id} is cancelled.")
    if as_json:
        show_json(cancelled.as_json())


async def _awaiting_review(axon: "Axon", id: str) -> Run:
    if (run := await axon.project.journal.run(id)).status != "escalated":
        raise ProjectError(f"Run {id} is {run.status}, and waits for no review.")
    for question in run.questions:
        if question.reason == "breach":
            say(f"Held at {question.at}: {brief(await axon.project.journal.held(id, question.at), None)}")
    return run


def _progress(axon: "Axon", quiet: bool) -> ProgressPrinter | None:
    return None if quiet else ProgressPrinter(axon.project.config.currency)


def _conclude(axon: "Axon", work: Coroutine[Any, Any, Run], as_json: bool) -> NoReturn:
    try:
        run = options.complete(work)
    except KeyboardInterrupt:
        say("\nInterrupted. `axon runs` lists the run, and `axon resume RUN` continues it.", "yellow")
        raise
    answered, used = run.status in ("done", "forged"), run.usage
    cost = f", {money(used.cost, axon.project.config.currency)}" if used.cost else ""
    state = f"{run.status} on {run.stuck_on}" if run.stuck_on else run.status
    summary = f"Run {run.id}: {state} ({used.tokens:,} tokens{cost}, {used.seconds:.1f} s)"
    say(summary, "green" if answered else "yellow" if run.status in PARKED else "red")
    for line in next_steps(run):
        say(line)
    if as_json or answered:
        show_json(run.as_json() if as_json else run.output)
    raise typer.Exit(0 if answered else 3 if run.status in PARKED else 1)


def next_steps(run: Run) -> list[str]:
    lines = [run.error] if run.error else []
    for question in run.questions:
        lines.append(f"[{question.at}] {question.message}")
        lines += [f"  {call(question.tool, question.arguments, None)}"] if question.tool else []
    if run.questions:
        which = " [--question /…]" if len(run.questions) > 1 else ""
        lines.append(f"Decide: axon review {run.id}{which} --approve | --deny | --guide TEXT | --answer JSON")
    if run.resumable and (run.stuck_on or "").startswith("max_"):
        lines.append(f"Give it more: axon resume {run.id} --{str(run.stuck_on).replace('_', '-')} NEW_TOTAL")
    elif run.resumable and not run.questions:
        lines.append(f"Continue: axon resume {run.id}")
    return lines
