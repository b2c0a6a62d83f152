"""What `axon mcp` tells its host while a run goes on, and when it parks."""

import sys
import threading

import pytest
from mcp import Client, StdioServerParameters

from axon.testing import answer
from tests.provider import Provider
from tests.service.serving import write
from tests.service.test_mcp import runs

FILES = {
    "shop.axon": """
        tool Refund { source: "shop.refund"  risk: destructive }
        agent Clerk { tools: [shop.wait, Refund] }
        """,
    "src/tools/shop.py": """
import pathlib, time
def refund(order: int) -> None: ...
def wait(note: str) -> str:
    pathlib.Path("waiting").touch()
    while not pathlib.Path("released").exists():
        time.sleep(0.05)
    return note
""",
}


def server(root, provider):
    write(root, FILES)
    return StdioServerParameters(command=sys.executable, args=["-m", "axon", "mcp", str(root)], env=provider.env)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_progress_goes_on_during_one_model_call_and_one_tool_call(tmp_path, mode):
    """Each call returns only after the host has had two notifications while it was under way."""
    asked, may_reply = threading.Event(), threading.Event()
    reports, during_model_call, during_tool_call = [], [], []

    def reply(_prompt):
        asked.set()
        may_reply.wait(100)
        return answer('const result = await shop.wait("private")')

    async def on_progress(progress, _total, message):
        reports.append(progress)
        if (tmp_path / "waiting").exists():
            during_tool_call.append(message)
        elif asked.is_set():
            during_model_call.append(message)
        if len(during_model_call) >= 2:
            may_reply.set()
        if len(during_tool_call) >= 2:
            (tmp_path / "released").touch()

    with Provider([reply]) as provider:
        async with Client(server(tmp_path, provider), mode=mode) as client:
            result = await client.call_tool("Clerk", {"input": "private"}, progress_callback=on_progress)
    assert result.structured_content == {"result": "private"}
    assert sorted(reports) == list(range(1, len(reports) + 1))
    assert set(during_tool_call) == {f"Run {result.meta['axon/run']} is running."}
    assert "private" not in "".join(during_model_call)


async def test_the_result_of_a_parked_run_names_its_question(tmp_path):
    with Provider([answer('await Refund(7)\nconst result = "Done."')]) as provider:
        async with Client(server(tmp_path, provider)) as client:
            result = await client.call_tool("Clerk", {"input": "Refund 7."})
    [run] = await runs(tmp_path)
    [question] = run.questions
    assert f"[{question.at}] {question.message}\n  Refund(order: 7)" in result.content[0].text
    assert f"axon review {run.id} --question {question.at} " in result.content[0].text
