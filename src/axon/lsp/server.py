"""Keeps each project checked as its files change, and answers the editor from the newest check."""

import asyncio
import sys
from collections import defaultdict
from contextlib import redirect_stdout
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from axon.errors import AxonError, ProjectError
from axon.lang import CheckedProgram, Diagnostic, DiagnosticCode, Span, World, check, format_source
from axon.lang.diagnostics import normalise
from axon.lsp import CheckProject
from axon.lsp.cursor import Cursor
from axon.lsp.lookup import complete, describe, find_reference

_SYNTAX = (
    DiagnosticCode.CHARACTER,
    DiagnosticCode.SYNTAX,
    DiagnosticCode.UNCLOSED,
    DiagnosticCode.NESTED,
    DiagnosticCode.LIMIT,
    DiagnosticCode.UNKNOWN_DECLARATION,
)


class _Project:
    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.checked: CheckedProgram | None = None
        self.is_stale = True
        self.flagged: set[str] = set()
        """The files that the editor shows diagnostics for."""
        self.failure = ""


class Server:
    def __init__(self, check_project: CheckProject) -> None:
        self.check_project = check_project
        self.projects: defaultdict[Path, _Project] = defaultdict(_Project)
        # pygls applies partial edits by `str.splitlines`, which also breaks at U+2028, where editors do not.
        self.editor = editor = LanguageServer("axon", version("axon-runtime"), lsp.TextDocumentSyncKind.Full)

        @editor.feature(lsp.TEXT_DOCUMENT_DID_OPEN)
        @editor.feature(lsp.TEXT_DOCUMENT_DID_CHANGE)
        @editor.feature(lsp.TEXT_DOCUMENT_DID_SAVE)
        @editor.feature(lsp.TEXT_DOCUMENT_DID_CLOSE)
        async def changed(params: lsp.DidSaveTextDocumentParams) -> None:
            if place := self._locate(params.text_document.uri):
                self.projects[place[0]].is_stale = True
                await self._checked(place[0])

        @editor.feature(lsp.TEXT_DOCUMENT_COMPLETION, lsp.CompletionOptions(trigger_characters=[".", "[", "<"]))
        async def completion(params: lsp.CompletionParams) -> list[lsp.CompletionItem]:
            found = await self._cursor(params.text_document.uri, params.position)
            return complete(*found[1:]) if found else []

        @editor.feature(lsp.TEXT_DOCUMENT_HOVER)
        async def hover(params: lsp.HoverParams) -> lsp.Hover | None:
            found = await self._cursor(params.text_document.uri, params.position)
            text = describe(*found[1:]) if found else None
            return lsp.Hover(lsp.MarkupContent(lsp.MarkupKind.Markdown, text)) if text else None

        @editor.feature(lsp.TEXT_DOCUMENT_DEFINITION)
        async def definition(params: lsp.DefinitionParams) -> lsp.Location | None:
            found = await self._cursor(params.text_document.uri, params.position)
            if not found or not (reference := find_reference(*found[1:])):
                return None
            uri, lines = self._open(found[0] / reference.definition.path)
            return lsp.Location(uri, self._range(reference.definition, lines))

        @editor.feature(lsp.TEXT_DOCUMENT_FORMATTING)
        def formatting(params: lsp.DocumentFormattingParams) -> list[lsp.TextEdit] | None:
            text = editor.workspace.get_text_document(params.text_document.uri).source
            try:
                formatted = format_source(text)
            except ProjectError:
                return None  # The syntax errors are on show already.
            lines = normalise(text).split("\n")
            whole = self._range(Span("", 1, 1, len(lines), len(lines[-1]) + 1), lines)
            return [] if formatted == normalise(text) else [lsp.TextEdit(whole, formatted)]

    def run(self) -> None:
        wire = sys.stdout.buffer
        # Checking imports the project's tools, and what they print would corrupt the protocol.
        with redirect_stdout(sys.stderr):
            self.editor.start_io(stdout=wire)

    def _locate(self, uri: str) -> tuple[Path, str] | None:
        """The root of the file's project, and its path from there."""
        if not (file := _path(uri)) or file.suffix != ".axon":
            return None
        workspace = self.editor.workspace
        folders = {_path(folder) for folder in (workspace.root_uri or "", *workspace.folders)}
        for folder in file.parents:
            if folder in folders or (folder / "axon.toml").is_file() or (folder / "src" / "tools").is_dir():
                return folder, file.relative_to(folder).as_posix()
        return file.parent, file.name

    async def _checked(self, root: Path) -> CheckedProgram:
        project = self.projects[root]
        async with project.lock:  # The edits that arrive during one check share the next.
            if project.is_stale or project.checked is None:
                project.is_stale = False
                project.checked = await self._check(root, project)
                self._publish(root, project, project.checked.diagnostics)
            return project.checked

    async def _check(self, root: Path, project: _Project) -> CheckedProgram:
        documents = self.editor.workspace.text_documents.values()
        texts = {
            at[1]: document.source for document in documents if (at := self._locate(document.uri)) and at[0] == root
        }
        try:
            checked, project.failure = await self.check_project(root, texts), ""
        except AxonError as error:
            if str(error) != project.failure:
                self.editor.window_show_message(lsp.ShowMessageParams(lsp.MessageType.Error, str(error)))
            # Without the project's tools and other files, only syntax can be judged.
            checked, project.failure = check(texts, World()), str(error)
            return replace(checked, diagnostics=tuple(d for d in checked.diagnostics if d.code in _SYNTAX))
        return checked

    def _publish(self, root: Path, project: _Project, diagnostics: tuple[Diagnostic, ...]) -> None:
        places = (self._locate(document.uri) for document in self.editor.workspace.text_documents.values())
        flagged = {diagnostic.span.path for diagnostic in diagnostics}
        for path in sorted(flagged | project.flagged | {at[1] for at in places if at and at[0] == root}):
            uri, lines = self._open(root / path)
            found = [self._diagnostic(diagnostic, lines) for diagnostic in diagnostics if diagnostic.span.path == path]
            self.editor.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, found))
        project.flagged = flagged

    def _diagnostic(self, diagnostic: Diagnostic, lines: list[str]) -> lsp.Diagnostic:
        return lsp.Diagnostic(
            range=self._range(diagnostic.span, lines),
            message=f"{diagnostic.message}\n{diagnostic.hint}".strip(),
            severity=lsp.DiagnosticSeverity[diagnostic.severity.title()],
            code=str(diagnostic.code),
            source="axon",
        )

    async def _cursor(self, uri: str, position: lsp.Position) -> tuple[Path, Cursor, CheckedProgram] | None:
        if not (place := self._locate(uri)):
            return None
        root, path = place
        checked, lines = await self._checked(root), self._open(root / path)[1]
        line = min(position.line, len(lines) - 1)
        codec = self.editor.workspace.position_codec
        character = min(position.character, codec.client_num_units(lines[line]))
        column = codec.position_from_client_units([lines[line]], lsp.Position(0, character)).character
        return root, Cursor.at(path, lines, line + 1, column + 1), checked

    def _open(self, file: Path) -> tuple[str, list[str]]:
        """The file's address as the editor spells it, and its lines."""
        for document in self.editor.workspace.text_documents.values():
            if _path(document.uri) == file:
                return document.uri, normalise(document.source).split("\n")
        text = file.read_text("utf-8", errors="replace") if file.is_file() else ""
        return file.as_uri(), normalise(text).split("\n")

    def _range(self, span: Span, lines: list[str]) -> lsp.Range:
        def position(line: int, column: int) -> lsp.Position:
            before = lines[line - 1][: column - 1] if line <= len(lines) else ""
            return lsp.Position(line - 1, self.editor.workspace.position_codec.client_num_units(before))

        return lsp.Range(position(span.line, span.column), position(span.end_line, span.end_column))


def _path(uri: str) -> Path | None:
    path = to_fs_path(uri) if uri.startswith("file:") else None
    return Path(path) if path else None
