import sys

from lsprotocol import types as lsp

from tests.lsp.test_server import Editor

BANK = 'import os\nprint("noise")\nos.write(1, b"more noise\\r\\n")\ndef charge(cents: int) -> str: return "paid"\n'


async def test_the_command_checks_a_file_against_the_projects_tools_and_other_files(tmp_path):
    tools = tmp_path / "src/tools"
    tools.mkdir(parents=True)
    (tools / "bank.py").write_text(BANK)
    (tools / "notes.ts").write_text("export function read(): string { return '' }")
    (tmp_path / "shared.axon").write_text("shield Guard { scan: [bias] }")
    editor, agent = Editor(tmp_path), "agent A {{ tools: [notes.read, bank.{}] shield: Guard }}".format
    await editor.client.start_io(sys.executable, "-m", "axon", "lsp", "--stdio")
    try:
        await editor.client.initialize_async(lsp.InitializeParams(lsp.ClientCapabilities(), root_uri=tmp_path.as_uri()))
        editor.client.initialized(lsp.InitializedParams())
        [fault] = await editor.write(agent("chrage"))
        assert "did you mean `bank.charge`?" in fault.message
        assert await editor.write(agent("charge")) == []

        (tools / "bank.py").write_text(f'{BANK}def refund(cents: int) -> str: return "refunded"\n')
        assert await editor.complete(agent("|")) == ["charge", "refund"]

        (tmp_path / "shared.axon").write_text('shield Guard { scan: [bias] }\nagent B { return: "Dat" shield: Guard }')
        assert await editor.write(agent("refund")) == []
        [fault] = await editor.diagnostics((tmp_path / "shared.axon").as_uri())
        assert (fault.range.start.line, "Cannot find name 'Dat'" in fault.message) == (1, True)
        assert editor.shown == []

        (tools / "bank.py").write_text("def charge(:")
        await editor.write(agent("charge"))
        assert ["bank.py" in message for message in editor.shown] == [True]
    finally:
        await editor.client.shutdown_async(None)
        editor.client.exit(None)
        await editor.client.stop()
