"""The commands that work on a project's files: `init`, `check`, `fmt` and `lsp`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from axon.cli import options
from axon.cli.terminal import say
from axon.errors import ProjectError

if TYPE_CHECKING:
    from axon.lang import CheckedProgram

app = typer.Typer()

_STARTER = Path(__file__).parent / "starter"


@app.command()
def init(folder: Annotated[Path, typer.Argument(help="Where. It is made if need be.")] = Path()) -> None:
    """Write a small working project."""
    files = {folder / file.relative_to(_STARTER): file for file in sorted(_STARTER.rglob("*.*")) if file.is_file()}
    if taken := [str(path) for path in files if path.exists()]:
        raise ProjectError(f"Nothing was written, since that would replace {', '.join(taken)}. Try `axon init NAME`.")
    try:
        for path, file in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(file.read_bytes())
            say(f"wrote {path}")
    except OSError as error:
        raise ProjectError(f"Cannot write in {folder}: {error.strerror}.") from None
    say("\nChoose a model in axon.toml, and try these in that folder:", "green")
    say('  axon request "How many notes are there?" --output number\n  axon run Librarian "Who mends the roof?"')


@app.command()
def check() -> None:
    """Check the project's declarations, tools and saved scripts."""
    options.complete(_check())


async def _check() -> None:
    from axon.agents import scripts
    from axon.agents.saved import SUFFIX
    from axon.project.config import read_config
    from axon.project.kinds import needs_servers
    from axon.project.project import Project
    from axon.project.sources import declaration_files

    root = Path.cwd()
    has_scripts = any(path.name.endswith(SUFFIX) for path in declaration_files(root))
    declarations = await Project(root, servers=has_scripts).check()
    if not has_scripts and read_config(root).mcp and needs_servers(declarations.registry):
        declarations = await Project(root).check()
    faults = []
    for saved in declarations.registry.scripts.values() if not declarations.checked.errors else ():
        try:
            await scripts.check(declarations.registry, saved)
        except ProjectError as error:
            faults.append(f"error: {error}")
    if report := "\n\n".join(filter(None, [declarations.report(), *faults])):
        say(f"{report}\n")
    errors = len(declarations.checked.errors)
    counts = {
        "file": len(declarations.sources),
        "tool": len(declarations.registry.resources.toolbox.tools),
        "error": errors + len(faults),
        "warning": len(declarations.checked.diagnostics) - errors,
    }
    say(", ".join(f"{n} {noun}{'s' * (n != 1)}" for noun, n in counts.items()), "red" if counts["error"] else "green")
    raise typer.Exit(2 if counts["error"] else 0)


@app.command()
def fmt(
    paths: Annotated[list[Path] | None, typer.Argument(help="Files or folders. By default, the project.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Change nothing, and exit with 1 if a file would.")] = False,
) -> None:
    """Lay out .axon files in the standard way."""
    from axon.lang import format_source
    from axon.project.files import read_text
    from axon.project.sources import declaration_files

    files = [file for path in paths or [Path()] for file in (declaration_files(path) if path.is_dir() else [path])]
    texts = {file: read_text(file) for file in files if file.suffix != ".ts"}
    laid_out = {file: format_source(text, str(file)) for file, text in texts.items()}
    changed = [file for file in texts if laid_out[file] != texts[file]]
    for file in changed:
        if not check:
            _rewrite(file.resolve(), laid_out[file])
        say(f"{'would format' if check else 'formatted'} {file}")
    raise typer.Exit(1 if check and changed else 0)


def _rewrite(file: Path, text: str) -> None:
    """By way of a copy, so that a full disk loses nothing."""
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
    from axon.project.files import settings_and_tools_stamp
    from axon.project.project import Project

    projects: dict[Path, tuple[object, Project]] = {}

    async def check_project(root: Path, edited: Mapping[str, str]) -> "CheckedProgram":
        if root not in projects or projects[root][0] != settings_and_tools_stamp(root):
            projects[root] = settings_and_tools_stamp(root), Project(root, servers=False)
        return (await projects[root][1].check(edited)).checked

    serve(check_project)
