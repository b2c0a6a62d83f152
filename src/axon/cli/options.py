"""The arguments and options that several commands share, and how their values are read."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from axon.errors import InvalidInput
from axon.usage import BudgetKeywords

RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, from `axon runs`.")]
OutputType = Annotated[str | None, typer.Option("--output", metavar="TYPE", help="A TypeScript type for the answer.")]
ModelName = Annotated[str | None, typer.Option("--model", metavar="MODEL", help="Overrides AXON_MODEL and axon.toml.")]
Retries = Annotated[int, typer.Option(metavar="N", help="How many rejected replies the model may rewrite.")]
Attachments = Annotated[list[Path] | None, typer.Option("--attach", help="An image or a PDF. It may be repeated.")]
CallerContext = Annotated[str | None, typer.Option(metavar="JSON", help="Tells the tools who asks. `-` reads stdin.")]
Tenant = Annotated[str | None, typer.Option(help="Only this tenant's.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress.")]
MaxIterations = Annotated[int | None, typer.Option(metavar="N", help="The most replies of the model.")]
MaxTokens = Annotated[int | None, typer.Option(metavar="N", help="The most tokens, in all.")]
MaxTime = Annotated[str | None, typer.Option(metavar="TIME", help="The longest it may work, such as 30s or 5m.")]
MaxCost = Annotated[str | None, typer.Option(metavar="AMOUNT", help="The most money, such as 1.50.")]


def budgets(iterations: int | None, tokens: int | None, time: str | None, cost: str | None) -> BudgetKeywords:
    """Returns the four `--max-*` options as the keywords that the Python API takes."""
    return {"max_iterations": iterations, "max_tokens": tokens, "max_time": time, "max_cost": cost}


def read_context(argument: str | None) -> object:
    """Returns the value of `--context`."""
    if argument is None:
        return None
    try:
        return json.loads(text_or_stdin(argument))
    except (ValueError, RecursionError):
        raise InvalidInput('--context takes JSON, as in --context \'{"id": "u1"}\'.') from None


def text_or_stdin(argument: str) -> str:
    """Returns the argument itself or, for `-`, all of standard input."""
    if argument != "-":
        return argument
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidInput("Standard input is not UTF-8 text.") from None
