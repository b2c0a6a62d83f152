"""The commands that make a request, which no journal records: `request` and `compile`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from axon.cli import options
from axon.cli.invocation import open_axon, run_async
from axon.cli.progress import progress_watch
from axon.cli.terminal import print_json, print_note, print_result
from axon.errors import InvalidInput, ProjectError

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
    context: options.CallerContext = None,
    instructions: Annotated[str | None, typer.Option(metavar="TEXT", help="What the system message adds.")] = None,
    conversation: Annotated[Path | None, typer.Option(help="A file to continue from, and to save this in.")] = None,
    model: options.ModelName = None,
    max_iterations: options.MaxIterations = None,
    max_tokens: options.MaxTokens = None,
    max_time: options.MaxTime = None,
    max_cost: options.MaxCost = None,
    quiet: options.Quiet = False,
) -> None:
    """Make one request, and print its value as JSON."""
    axon = open_axon(model)
    earlier = _load_conversation(conversation) if conversation else None
    work = axon.request(
        options.text_or_stdin(prompt),
        output=output,
        retries=retries,
        attachments=attach or (),
        context=options.read_context(context),
        instructions=instructions,
        conversation=earlier,
        watch=progress_watch(axon, quiet=quiet),
        **options.budgets(max_iterations, max_tokens, max_time, max_cost),
    )
    try:
        print_json(run_async(work))
    finally:
        if conversation and earlier and earlier.requests:
            _save_conversation(conversation, earlier)


def _load_conversation(path: Path) -> "Conversation":
    """Returns the conversation in a file, or a new one. It fails now, before any model call, if saving would."""
    from axon.engine.conversation import Conversation

    if not os.access(path.parent, os.W_OK):
        raise ProjectError(f"Cannot save the conversation in {path.parent}. Choose a folder that you may write to.")
    try:
        if not path.exists():
            return Conversation()
        return Conversation.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeDecodeError, ProjectError) as error:
        raise InvalidInput(f"{path}: {error}") from None


def _save_conversation(path: Path, conversation: "Conversation") -> None:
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
    axon = open_axon(model)
    work = axon.compile(
        options.text_or_stdin(prompt),
        input=input,
        output=output,
        name=name,
        retries=retries,
        watch=progress_watch(axon, quiet=quiet),
        **options.budgets(max_iterations, max_tokens, max_time, max_cost),
    )
    script = run_async(work)
    print_result(str(script.path.relative_to(axon.project.root)))
    command = f"axon run {script.name}"
    if input:
        command += " INPUT"
    print_note(f"Review it. Then `{command}` runs it.", "green")
