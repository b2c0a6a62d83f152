"""Each subclass of `ProjectError` is raised where the manual says that a caller can catch it."""

import inspect
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import axon

REQUESTS_PAGE = Path(__file__).parent.parent / "docs" / "requests.md"


@pytest.fixture
def app(sample):
    sample.declare("agent Clerk { return: Int }")
    return sample.app()


def test_the_manual_names_every_error():
    errors = [name for name, cls in inspect.getmembers(axon, inspect.isclass) if issubclass(cls, axon.AxonError)]
    page = REQUESTS_PAGE.read_text()
    assert [name for name in errors if f"{name}`" not in page] == []


async def test_an_unknown_setting_is_a_config_error(sample):
    sample.write("axon.toml", "colour = 1")
    with pytest.raises(axon.ConfigError):
        await sample.app().request("Count.")


@pytest.mark.parametrize("text", ["agent Clerk { colour: 1 }", b"\xff"], ids=["fails the check", "is not UTF-8"])
async def test_a_bad_file_is_a_declaration_error(sample, text):
    sample.declare(text)
    with pytest.raises(axon.DeclarationError):
        await sample.app().request("Count.")


async def test_a_tool_that_does_not_load_is_a_tool_definition_error(sample):
    sample.write("src/tools/bank.py", "def pay(:")
    with pytest.raises(axon.ToolDefinitionError):
        await sample.app().request("Count.")


async def test_an_empty_prompt_is_invalid_input(app):
    with pytest.raises(axon.InvalidInput):
        await app.request("")


async def test_a_negative_budget_is_invalid_input(app):
    with pytest.raises(axon.InvalidInput):
        await app.run("Clerk", "Count.", max_tokens=-1)


async def test_a_missing_attachment_is_invalid_input(app, tmp_path):
    with pytest.raises(axon.InvalidInput):
        await app.request("Count.", attachments=[tmp_path / "missing.png"])


async def test_a_reviewers_answer_of_the_wrong_type_is_invalid_input(app):
    run = await app.run("Clerk", "Count.", max_iterations=0)
    with pytest.raises(axon.InvalidInput):
        await app.review(run.id, answer="three")


async def test_an_agent_that_is_not_declared_is_an_unknown_name(app):
    with pytest.raises(axon.UnknownName):
        await app.run("Nobody", "Count.")


async def test_a_script_that_was_not_saved_is_an_unknown_name(app):
    with pytest.raises(axon.UnknownName):
        await app.script("nothing")


async def test_an_unknown_run_has_the_id_that_was_asked_for(app):
    with pytest.raises(axon.UnknownRun) as raised:
        await app.resume("0123456789abcdef")
    assert raised.value.id == "0123456789abcdef"


async def test_to_resume_a_finished_run_is_a_conflict(app):
    run = await app.run("Clerk", "Count.", max_iterations=0)
    await app.cancel(run.id)
    with pytest.raises(axon.Conflict):
        await app.resume(run.id)


async def test_a_run_with_a_changed_row_is_damaged(sample, app):
    run = await app.run("Clerk", "Count.", max_iterations=0)
    with closing(sqlite3.connect(sample.root / ".axon" / "axon.db")) as database, database:
        database.execute("UPDATE chain SET tag = 'changed' WHERE seq = 2")
    with pytest.raises(axon.DamagedRun):
        await app.resume(run.id, max_iterations=8)
