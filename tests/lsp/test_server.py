import asyncio
import sys
from collections import defaultdict
from pathlib import Path

import pytest
from lsprotocol import types as lsp
from pygls.lsp.client import LanguageClient

SHARED = """persona Clerk { description: "😀😀" } shield Guard { scan: [bias] }
type Finding { claim: String  parts: List<Int> }
"""


class Editor:
    def __init__(self, root):
        self.root, self.version = root, 0
        self.client = LanguageClient("test", "1")
        self.published, self.shown = defaultdict(asyncio.Queue), []
        self.client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda p: self.published[p.uri].put_nowait(p))
        self.client.feature(lsp.WINDOW_SHOW_MESSAGE)(lambda p: self.shown.append(p.message))
        self.document = lsp.TextDocumentIdentifier((root / "a.axon").as_uri())

    async def write(self, text):
        """Sets the unsaved text, and gives its diagnostics. A `|` marks the cursor."""
        *above, line = text.partition("|")[0].split("\n")
        self.cursor = lsp.Position(len(above), len(line.encode("utf-16-le")) // 2)
        text, uri, self.version = text.replace("|", ""), self.document.uri, self.version + 1
        if self.version == 1:
            self.client.text_document_did_open(
                lsp.DidOpenTextDocumentParams(lsp.TextDocumentItem(uri, "axon", 1, text))
            )
        else:
            document = lsp.VersionedTextDocumentIdentifier(version=self.version, uri=uri)
            changes = [lsp.TextDocumentContentChangeWholeDocument(text)]
            self.client.text_document_did_change(lsp.DidChangeTextDocumentParams(document, changes))
        return await self.diagnostics(uri)

    async def diagnostics(self, uri):
        return list((await asyncio.wait_for(self.published[uri].get(), 30)).diagnostics)

    async def complete(self, text):
        await self.write(text)
        items = await self.client.text_document_completion_async(lsp.CompletionParams(self.document, self.cursor))
        return [item.label for item in items]

    async def hover(self, text):
        await self.write(text)
        hover = await self.client.text_document_hover_async(lsp.HoverParams(self.document, self.cursor))
        return hover and hover.contents.value

    async def definition(self, text):
        await self.write(text)
        return await self.client.text_document_definition_async(lsp.DefinitionParams(self.document, self.cursor))

    async def format(self, text):
        await self.write(text)
        params = lsp.DocumentFormattingParams(self.document, lsp.FormattingOptions(4, True))
        return await self.client.text_document_formatting_async(params)


@pytest.fixture
async def editor(tmp_path):
    editor = Editor(tmp_path / "my prøject")
    editor.root.mkdir()
    (editor.root / "shared.axon").write_text(SHARED, "utf-8")
    await editor.client.start_io(sys.executable, str(Path(__file__).with_name("host.py")))
    await editor.client.initialize_async(lsp.InitializeParams(lsp.ClientCapabilities(), root_uri=editor.root.as_uri()))
    editor.client.initialized(lsp.InitializedParams())
    yield editor
    await editor.client.shutdown_async(None)
    editor.client.exit(None)
    await editor.client.stop()


def at(line, start, end):
    return lsp.Range(lsp.Position(line, start), lsp.Position(line, end))


async def test_diagnostics_follow_unsaved_text_in_utf16_units(editor):
    [fault] = await editor.write('# \u2028\r\nagent A { goal: "😀" strategy: reflection shield: Guard }')
    assert (fault.range, fault.code, fault.severity) == (at(1, 31, 41), "axon-E012", lsp.DiagnosticSeverity.Error)
    assert "did you mean `reflexion`?" in fault.message
    assert await editor.write("agent A { shield: Guard }") == []


async def test_a_fault_in_another_file_comes_and_goes(editor):
    other = (editor.root / "shared.axon").as_uri()
    await editor.write("memory Guard {}")
    assert [(fault.code, fault.range) for fault in await editor.diagnostics(other)] == [("axon-E007", at(0, 45, 50))]
    await editor.write("")
    assert await editor.diagnostics(other) == []


async def test_a_project_that_does_not_load_is_said_once_and_syntax_is_still_checked(editor):
    (editor.root / "broken").touch()
    assert await editor.write("agent A { tools: [bank] }") == []
    assert [fault.code for fault in await editor.write("agent A {")] == ["axon-E003"]
    assert editor.shown == ["src/tools/bank.py does not load"]


async def test_completion_fits_the_place(editor):
    step = 'flow F(text: String) {\n  step Read { ask: "x" output: Finding }\n'
    expected = {
        "agent A { on_stuck: | }": ["escalate", "forge", "hibernate", "retry"],
        'agent A { goal: "😀" shield: Gu|': ["Guard"],
        "agent A { tools: [bank.charge, bank.|] }": ["charge", "refund"],
        'tool T { source: "bank.re|" }': ["charge", "refund"],
        "memory M {\n  store: none\n  |\n}": ["retrieval", "decay"],
        "shield S { scan: [bias] redact: [email, |": ["email", "phone", "card", "iban", "national_id", "api_key"],
        'agent A { goal: "on_stuck: |" }': [],
        "# agent |": [],
        "flow F() { shield: | }": ["Guard"],
        "flow F() { | }": ["shield", "step", "let", "if", "else", "for", "return"],
        "daemon D { | }": ["listen"],
        step + "  step S use | {} }": ["Clerk"],
        step + "  return Read.|\n}": ["output"],
        step + "  return Read.output.|\n}": ["claim", "parts"],
        step + "  return Read.output.parts.|\n}": ["length"],
        step + '  step S { ask: "${te|}" } }': ["text", "Read", "S"],
    }
    assert {text: await editor.complete(text) for text in expected} == expected
    assert {"agent", "flow"} < set(await editor.complete("agent A {}\n|"))
    assert {"Finding", "List"} < set(await editor.complete("flow F(a: List<|"))
    assert {"ask", "bank.charge", "F"} < set(await editor.complete(step + "  step S { | } }"))


async def test_hover_shows_declarations_types_and_fields(editor):
    shield = await editor.hover('agent A { goal: "😀😀😀😀😀😀😀😀" shield: G|uard }')
    assert shield.startswith("```axon\nshield Guard {\n    scan: [bias]\n    on_breach: halt\n")
    assert "parts: List<Int>" in await editor.hover('flow F(f: Finding) { step S { ask: "${f.par|ts}" } }')
    assert "never passed" in await editor.hover("agent A { max_co|st: 1 }")
    assert await editor.hover('agent A { goal: "max_co|st" }') is None


async def test_definition_crosses_files_and_finds_variables(editor):
    shield = await editor.definition("agent A { shield: Gua|rd }")
    assert shield == lsp.Location((editor.root / "shared.axon").as_uri(), at(0, 45, 50))
    variable = await editor.definition('flow F(text: String) {\n  step S { ask: "😀\n ${te|xt}" } }')
    assert variable == lsp.Location(editor.document.uri, at(0, 7, 11))
    assert await editor.definition("agent A { shield: Mis|sing }") is None


async def test_formatting_replaces_the_whole_text_unless_it_is_broken(editor):
    [edit] = await editor.format('agent A{goal:"😀"}')
    assert (edit.range, edit.new_text) == (at(0, 0, 18), 'agent A { goal: "😀" }\n')
    assert not await editor.format("agent A{")
