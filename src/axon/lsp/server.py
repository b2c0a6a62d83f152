"""Keeps each project checked as its files change, and answers the editor from the newest check."""

import asyncio
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from axon.errors import AxonError, DeclarationError
from axon.lang import CheckedProgram, Diagnostic, DiagnosticCode, Span, World, check, format_source
from axon.lang.diagnostics import normalise
from axon.lsp import CheckProject
from axon.lsp.cursor import Cursor
from axon.lsp.lookup import complete, describe, find_reference

_CHANGE_NOTIFICATIONS = (
    lsp.TEXT_DOCUMENT_DID_OPEN,
    lsp.TEXT_DOCUMENT_DID_CHANGE,
    lsp.TEXT_DOCUMENT_DID_SAVE,
    lsp.TEXT_DOCUMENT_DID_CLOSE,
)
_SYNTAX_CODES = (
    DiagnosticCode.CHARACTER,
    DiagnosticCode.SYNTAX,
    DiagnosticCode.UNCLOSED,
    DiagnosticCode.NESTED,
    DiagnosticCode.LIMIT,
    DiagnosticCode.UNKNOWN_DECLARATION,
)


class _ProjectFile(NamedTuple):
    """An `.axon` file: the root of its project, and its path from there."""

    root: Path
    path: str


class _Editor:
    """The editor at the other end: the files that it has open, and how it counts columns."""

    def __init__(self, server: LanguageServer) -> None:
        self._server = server

    def locate(self, uri: str) -> _ProjectFile | None:
        """Returns which project the file belongs to, or None if it is no `.axon` file on the disk."""
        file = _path(uri)
        if file is None or file.suffix != ".axon":
            return None
        workspace = self._server.workspace
        folders = {_path(folder) for folder in (workspace.root_uri or "", *workspace.folders)}
        for folder in file.parents:
            if folder in folders or (folder / "axon.toml").is_file() or (folder / "src" / "tools").is_dir():
                return _ProjectFile(folder, file.relative_to(folder).as_posix())
        return _ProjectFile(file.parent, file.name)

    def open_texts(self, root: Path) -> dict[str, str]:
        """Returns the text of each open file of a project, by its path from the root."""
        texts = {}
        for document in self._server.workspace.text_documents.values():
            file = self.locate(document.uri)
            if file and file.root == root:
                texts[file.path] = document.source
        return texts

    def read(self, file: Path) -> tuple[str, list[str]]:
        """Returns the file's address as the editor spells it, and its lines. A file that is not open is read."""
        for document in self._server.workspace.text_documents.values():
            if _path(document.uri) == file:
                return document.uri, normalise(document.source).split("\n")
        text = ""
        if file.is_file():
            text = file.read_text("utf-8", errors="replace")
        return file.as_uri(), normalise(text).split("\n")

    def cursor(self, file: _ProjectFile, position: lsp.Position) -> Cursor:
        _, lines = self.read(file.root / file.path)
        line = min(position.line, len(lines) - 1)
        codec = self._server.workspace.position_codec
        character = min(position.character, codec.client_num_units(lines[line]))
        column = codec.position_from_client_units([lines[line]], lsp.Position(0, character)).character
        return Cursor.at(file.path, lines, line + 1, column + 1)

    def range(self, span: Span, lines: list[str]) -> lsp.Range:
        start = self._position(span.line, span.column, lines)
        end = self._position(span.end_line, span.end_column, lines)
        return lsp.Range(start, end)

    def show_error(self, message: str) -> None:
        self._server.window_show_message(lsp.ShowMessageParams(lsp.MessageType.Error, message))

    def publish(self, file: Path, diagnostics: list[Diagnostic]) -> None:
        """Replaces the diagnostics that the editor shows for the file."""
        uri, lines = self.read(file)
        converted = [self._diagnostic(diagnostic, lines) for diagnostic in diagnostics]
        self._server.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, converted))

    def _diagnostic(self, diagnostic: Diagnostic, lines: list[str]) -> lsp.Diagnostic:
        return lsp.Diagnostic(
            range=self.range(diagnostic.span, lines),
            message=f"{diagnostic.message}\n{diagnostic.hint}".strip(),
            severity=lsp.DiagnosticSeverity[diagnostic.severity.title()],
            code=str(diagnostic.code),
            source="axon",
        )

    def _position(self, line: int, column: int, lines: list[str]) -> lsp.Position:
        if line > len(lines):
            return lsp.Position(line - 1, 0)
        before = lines[line - 1][: column - 1]
        return lsp.Position(line - 1, self._server.workspace.position_codec.client_num_units(before))


class _OpenProject:
    """A project with a file in the editor. It keeps the newest check, and shows its diagnostics."""

    def __init__(self, root: Path, editor: _Editor, check_project: CheckProject) -> None:
        self._root = root
        self._editor = editor
        self._check_project = check_project
        self._lock = asyncio.Lock()
        self._checked: CheckedProgram | None = None
        self._is_stale = True
        self._paths_with_diagnostics: set[str] = set()
        self._shown_failure = ""
        """Why the project did not load last time. The user is told each reason only once."""

    async def recheck(self) -> None:
        self._is_stale = True
        await self.checked()

    async def checked(self) -> CheckedProgram:
        """Returns a check that has seen every edit so far."""
        async with self._lock:  # The edits that arrive during one check share the next.
            if self._is_stale or self._checked is None:
                self._is_stale = False
                self._checked = await self._check()
                self._publish(self._checked.diagnostics)
            return self._checked

    async def _check(self) -> CheckedProgram:
        texts = self._editor.open_texts(self._root)
        try:
            checked = await self._check_project(self._root, texts)
        except AxonError as error:
            if str(error) != self._shown_failure:
                self._editor.show_error(str(error))
            self._shown_failure = str(error)
            # Without the project's tools and other files, only syntax can be judged.
            checked = check(texts, World())
            syntax_errors = tuple(found for found in checked.diagnostics if found.code in _SYNTAX_CODES)
            return replace(checked, diagnostics=syntax_errors)
        self._shown_failure = ""
        return checked

    def _publish(self, diagnostics: tuple[Diagnostic, ...]) -> None:
        paths = {diagnostic.span.path for diagnostic in diagnostics}
        for path in sorted(paths.union(self._paths_with_diagnostics, self._editor.open_texts(self._root))):
            own = [diagnostic for diagnostic in diagnostics if diagnostic.span.path == path]
            self._editor.publish(self._root / path, own)
        self._paths_with_diagnostics = paths


class AxonLanguageServer:
    """Handles the editor's notifications and requests: diagnostics, completion, hover, definition and formatting."""

    def __init__(self, check_project: CheckProject) -> None:
        self._check_project = check_project
        self._projects: dict[Path, _OpenProject] = {}
        # pygls applies partial edits by `str.splitlines`, which also breaks at U+2028, where editors do not.
        self._server = LanguageServer("axon", version("axon-runtime"), lsp.TextDocumentSyncKind.Full)
        self._editor = _Editor(self._server)

        # pygls sets attributes on a handler, which a bound method does not allow.
        feature = self._server.feature
        for notification in _CHANGE_NOTIFICATIONS:
            feature(notification)(partial(self._changed))
        completion_options = lsp.CompletionOptions(trigger_characters=[".", "[", "<"])
        feature(lsp.TEXT_DOCUMENT_COMPLETION, completion_options)(partial(self._completion))
        feature(lsp.TEXT_DOCUMENT_HOVER)(partial(self._hover))
        feature(lsp.TEXT_DOCUMENT_DEFINITION)(partial(self._definition))
        feature(lsp.TEXT_DOCUMENT_FORMATTING)(partial(self._formatting))

    def run(self) -> None:
        """Serves on standard input and output until the editor leaves."""
        protocol_output = sys.stdout.buffer
        # Checking imports the project's tools, and what they print would corrupt the protocol.
        with redirect_stdout(sys.stderr):
            self._server.start_io(stdout=protocol_output)

    def _project(self, root: Path) -> _OpenProject:
        if root not in self._projects:
            self._projects[root] = _OpenProject(root, self._editor, self._check_project)
        return self._projects[root]

    async def _changed(self, params: lsp.DidSaveTextDocumentParams) -> None:
        if file := self._editor.locate(params.text_document.uri):
            await self._project(file.root).recheck()

    async def _completion(self, params: lsp.CompletionParams) -> list[lsp.CompletionItem]:
        file = self._editor.locate(params.text_document.uri)
        if file is None:
            return []
        checked = await self._project(file.root).checked()
        return complete(self._editor.cursor(file, params.position), checked)

    async def _hover(self, params: lsp.HoverParams) -> lsp.Hover | None:
        file = self._editor.locate(params.text_document.uri)
        if file is None:
            return None
        checked = await self._project(file.root).checked()
        if text := describe(self._editor.cursor(file, params.position), checked):
            return lsp.Hover(lsp.MarkupContent(lsp.MarkupKind.Markdown, text))
        return None

    async def _definition(self, params: lsp.DefinitionParams) -> lsp.Location | None:
        file = self._editor.locate(params.text_document.uri)
        if file is None:
            return None
        checked = await self._project(file.root).checked()
        reference = find_reference(self._editor.cursor(file, params.position), checked)
        if reference is None:
            return None
        uri, lines = self._editor.read(file.root / reference.definition.path)
        return lsp.Location(uri, self._editor.range(reference.definition, lines))

    def _formatting(self, params: lsp.DocumentFormattingParams) -> list[lsp.TextEdit] | None:
        text = self._server.workspace.get_text_document(params.text_document.uri).source
        try:
            formatted = format_source(text)
        except DeclarationError:
            return None  # The syntax errors are on show already.
        if formatted == normalise(text):
            return []
        lines = normalise(text).split("\n")
        whole = Span.between("", (1, 1), (len(lines), len(lines[-1]) + 1))
        return [lsp.TextEdit(self._editor.range(whole, lines), formatted)]


def _path(uri: str) -> Path | None:
    if uri.startswith("file:") and (path := to_fs_path(uri)):
        return Path(path)
    return None
