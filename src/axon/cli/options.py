"""Arguments that several commands share."""

import sys
from collections.abc import Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from axon.cli.signals import run_until_terminated
from axon.cli.terminal import reserve_output
from axon.errors import ProjectError
from axon.usage import BudgetKeywords

if TYPE_CHECKING:
    from axon.app import Axon

T = TypeVar("T")

RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, from `axon runs`.")]
OutputType = Annotated[str | None, typer.Option("--output", metavar="TYPE", help="A TypeScript type for the answer.")]
ModelName = Annotated[str | None, typer.Option("--model", metavar="MODEL", help="Overrides AXON_MODEL and axon.toml.")]
Retries = Annotated[int, typer.Option(metavar="N", help="How many rejected replies the model may rewrite.")]
Attachments = Annotated[list[Path] | None, typer.Option("--attach", help="An image or a PDF. It may be repeated.")]
Tenant = Annotated[str | None, typer.Option(help="Only this tenant's.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress.")]
MaxIterations = Annotated[int | None, typer.Option(metavar="N", help="The most replies of the model.")]
MaxTokens = Annotated[int | None, typer.Option(metavar="N", help="The most tokens, in all.")]
MaxTime = Annotated[str | None, typer.Option(metavar="TIME", help="The longest it may work, such as 30s or 5m.")]
MaxCost = Annotated[str | None, typer.Option(metavar="AMOUNT", help="The most money, such as 1.50.")]


def budgets(iterations: int | None, tokens: int | None, time: str | None, cost: str | None) -> BudgetKeywords:
    return {"max_iterations": iterations, "max_tokens": tokens, "max_time": time, "max_cost": cost}


def project(model: str | None = None) -> "Axon":
    from axon.app import Axon

    return Axon(model=model)


def text_of(argument: str) -> str:
    """`-` stands for standard input."""
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig") if argument == "-" else argument
    except UnicodeDecodeError:
        raise ProjectError("Standard input is not UTF-8 text.") from None


def complete(work: Coroutine[Any, Any, T]) -> T:
    """Runs a command's work. SIGTERM interrupts it as cleanly as Ctrl-C does."""
    reserve_output()
    return run_until_terminated(work)
