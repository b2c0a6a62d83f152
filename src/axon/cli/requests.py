"""`axon request` and `axon compile`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from axon.cli import options
from axon.cli.progress import ProgressPrinter
from axon.cli.terminal import say, show, show_json
from axon.errors import ProjectError

if TYPE_CHECKING:
    from axon.engine.conversation import Conversation

app = typer.Typer()

Prompt = Annotated[str, typer.Argument(metavar="PROMPT", help="What to do. `-` reads it from standard input.")]


@app.command()
def request(
    prompt: Prompt,
    output: options.OutputType = None,
    retries: options.Retries = 2,
    attach: options.Attachments = None,
    conversation: Annotated[Path | None, typer.Option(help="A file to continue from, and to save this in.")] = None,
    model: options.ModelName = None,
    max_iterations: options.MaxIterations = None,
    max_tokens: options.MaxTokens = None,
    max_time: options.MaxTime = None,
    max_cost: options.MaxCost = None,
    quiet: options.Quiet = False,
) -> None:
    """Make one request, and print its value as JSON."""
    axon, earlier = options.project(model), _load(conversation) if conversation else None
    work = axon.request(
        options.text_of(prompt),
        output=output,
        retries=retries,
        attachments=attach or (),
        conversation=earlier,
        watch=None if quiet else ProgressPrinter(axon.project.config.currency),
        **options.budgets(max_iterations, max_tokens, max_time, max_cost),
    )
    try:
        show_json(options.complete(work))
    finally:
        if conversation and earlier and earlier.requests:
            _save(conversation, earlier)


def _load(path: Path) -> "Conversation":
    from axon.engine.conversation import Conversation

    if not os.access(path.parent, os.W_OK):
        raise ProjectError(f"Cannot save the conversation in {path.parent}. Choose a folder that you may write to.")
    try:
        return Conversation.loads(path.read_text(encoding="utf-8-sig")) if path.exists() else Conversation()
    except (OSError, UnicodeDecodeError, ProjectError) as error:
        raise ProjectError(f"{path}: {error}") from None


def _save(path: Path, conversation: "Conversation") -> None:
    from tempfile import NamedTemporaryFile

    try:
        with NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, delete=False) as draft:
            draft.write(conversation.dumps())
        Path(draft.name).replace(path)
    except OSError as error:
        raise ProjectError(f"Cannot save the conversation in {path}: {error.strerror}.") from None


@app.command()
def compile(
    prompt: Prompt,
    name: Annotated[str | None, typer.Option(help="The script's name. By default, the prompt's first words.")] = None,
    input: Annotated[str | None, typer.Option(metavar="TYPE", help="A TypeScript type for its input.")] = None,
    output: options.OutputType = None,
    retries: options.Retries = 2,
    model: options.ModelName = None,
    max_iterations: options.MaxIterations = None,
    max_tokens: options.MaxTokens = None,
    max_time: options.MaxTime = None,
    max_cost: options.MaxCost = None,
    quiet: options.Quiet = False,
) -> None:
    """Have the model write a script once, to review and then run with no model."""
    axon = options.project(model)
    work = axon.compile(
        options.text_of(prompt),
        input=input,
        output=output,
        name=name,
        retries=retries,
        watch=None if quiet else ProgressPrinter(axon.project.config.currency),
        **options.budgets(max_iterations, max_tokens, max_time, max_cost),
    )
    script = options.complete(work)
    show(str(script.path.relative_to(axon.project.root)))
    say(f"Review it. Then `axon run {script.name}{' INPUT' if input else ''}` runs it.", "green")
