"""The commands that work on a project's files: `init`, `check`, `fmt` and `lsp`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from axon.cli.invocation import open_project, run_async
from axon.cli.terminal import ExitStatus, counted, print_note
from axon.errors import ProjectError

if TYPE_CHECKING:
    from axon.agents.registry import Registry
    from axon.project.declarations import Declarations
    from axon.project.project import Project

app = typer.Typer()

_STARTER = Path(__file__).parent / "starter"


@app.command()
def init(folder: Annotated[Path, typer.Argument(help="Where. It is made if need be.")] = Path()) -> None:
    """Write a small working project."""
    templates = [file for file in sorted(_STARTER.rglob("*.*")) if file.is_file()]
    copies = {folder / template.relative_to(_STARTER): template for template in templates}
    if taken := [str(path) for path in copies if path.exists()]:
        raise ProjectError(f"Nothing was written, since that would replace {', '.join(taken)}. Try `axon init NAME`.")
    try:
        for path, template in copies.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(template.read_bytes())
            print_note(f"wrote {path}")
    except OSError as error:
        raise ProjectError(f"Cannot write in {folder}: {error.strerror}.") from None
    print_note("\nChoose a model in axon.toml, and try these in that folder:", "green")
    print_note('  axon request "How many notes are there?" --output number')
    print_note('  axon run Librarian "Who mends the roof?"')


@app.command()
def check() -> None:
    """Check the project's models, declarations, tools and saved scripts."""
    from axon.agents.saved import SUFFIX
    from axon.project.sources import declaration_files

    has_scripts = any(path.name.endswith(SUFFIX) for path in declaration_files(Path.cwd()))
    run_async(_check(open_project(servers=has_scripts), has_servers=has_scripts))


async def _check(project: "Project", *, has_servers: bool) -> None:
    declarations = await _check_declarations(project, has_servers=has_servers)
    checked = declarations.checked
    script_faults = []
    if not checked.errors:
        script_faults = await _check_saved_scripts(declarations.registry)
    if reports := [report for report in (declarations.report(), *script_faults) if report]:
        print_note("\n\n".join(reports) + "\n")

    errors = len(checked.errors) + len(script_faults)
    counts = [
        counted(len(declarations.sources), "file"),
        counted(len(declarations.registry.resources.toolbox.tools), "tool"),
        counted(errors, "error"),
        counted(len(checked.diagnostics) - len(checked.errors), "warning"),
    ]
    if errors:
        print_note(", ".join(counts), "red")
        raise typer.Exit(ExitStatus.USAGE)
    print_note(", ".join(counts), "green")


async def _check_declarations(project: "Project", *, has_servers: bool) -> "Declarations":
    """Checks the declarations. It starts the project's MCP servers only if the check needs their tools."""
    from axon.project.kinds import needs_servers
    from axon.project.project import Project

    project.models.check_settings()
    project.notices.check()
    declarations = await project.check()
    if not has_servers and project.config.mcp and needs_servers(declarations.registry):
        declarations = await Project(project.root, project.python).check()
    return declarations


async def _check_saved_scripts(registry: "Registry") -> list[str]:
    """Returns a message for each saved script that no longer compiles."""
    from axon.agents import scripts

    faults = []
    for saved in registry.scripts.values():
        try:
            await scripts.check(registry, saved)
        except ProjectError as error:
            faults.append(f"error: {error}")
    return faults


@app.command()
def fmt(
    paths: Annotated[list[Path] | None, typer.Argument(help="Files or folders. By default, the project.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Change nothing, and exit with 1 if a file would.")] = False,
) -> None:
    """Lay out .axon files in the standard way."""
    from axon.lang import format_source
    from axon.project.files import read_text

    # Every file is parsed before any is written, so that a syntax error changes nothing.
    texts = {file: read_text(file) for file in _files_to_format(paths or [Path()])}
    formatted = {file: format_source(text, str(file)) for file, text in texts.items()}
    changed = [file for file in texts if formatted[file] != texts[file]]
    for file in changed:
        if check:
            print_note(f"would format {file}")
        else:
            _replace_text(file.resolve(), formatted[file])
            print_note(f"formatted {file}")
    if check and changed:
        raise typer.Exit(ExitStatus.FAILED)


def _files_to_format(paths: list[Path]) -> list[Path]:
    from axon.project.sources import declaration_files

    files: list[Path] = []
    for path in paths:
        if path.is_dir():
            files.extend(declaration_files(path))
        else:
            files.append(path)
    return [file for file in files if file.suffix != ".ts"]


def _replace_text(file: Path, text: str) -> None:
    """Replaces a file's text by way of a copy, so that a full disk loses nothing."""
    draft = file.with_name(f".{file.name}.new")
    try:
        draft.write_text(text, encoding="utf-8")
        draft.chmod(file.stat().st_mode)
        draft.replace(file)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise ProjectError(f"Cannot write {file}: {error.strerror}.") from None


@app.command()
def lsp(stdio: Annotated[bool, typer.Option("--stdio", hidden=True)] = True) -> None:
    """Serve .axon files to an editor, over standard input and output."""
    from axon.lsp import serve
    from axon.project.edited import EditedProjects

    serve(EditedProjects().check)
