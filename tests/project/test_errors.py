"""Each fault that a caller may want to catch has a class of its own, which is still a `ProjectError`."""

import pytest

import axon
from axon.testing import answer


@pytest.fixture(autouse=True)
def declared(sample):
    sample.declare('tool Pay { source: "charge" risk: destructive }\nagent A { tools: [Pay] }\nflow F(n: Int) { }')


async def class_of_fault(work):
    with pytest.raises(axon.ProjectError) as raised:
        await work
    return type(raised.value)


@pytest.mark.parametrize("method", ["resume", "cancel", "audit", "verify"])
async def test_an_id_that_no_run_has_is_an_unknown_run(sample, method):
    with pytest.raises(axon.UnknownRun) as raised:
        await getattr(sample.app(), method)("r1")
    assert raised.value.id == "r1"


async def test_a_name_that_the_project_lacks_is_an_unknown_name(sample):
    assert await class_of_fault(sample.app().run("B", "go")) is axon.UnknownName
    assert await class_of_fault(sample.app().script("b")) is axon.UnknownName


async def test_the_second_of_two_reviewers_meets_a_conflict(sample):
    run = await sample.app(answer("await Pay(5)\nconst result = 'paid'")).run("A", "go")
    await sample.app().review(run.id, approve=True)
    assert await class_of_fault(sample.app().review(run.id, deny=True)) is axon.Conflict
    assert await class_of_fault(sample.app().resume(run.id)) is axon.Conflict


async def test_what_the_caller_gave_is_invalid_input(sample):
    app = sample.app()
    assert await class_of_fault(app.request(" ")) is axon.InvalidInput
    assert issubclass(await class_of_fault(app.request("Hello", max_tokens=-1)), axon.InvalidInput)
    assert await class_of_fault(app.run("F", "seven")) is axon.InvalidInput
    assert await class_of_fault(app.review("r1", approve=True, deny=True)) is axon.InvalidInput
    assert await class_of_fault(app.prune()) is axon.InvalidInput


async def test_a_fault_in_a_declaration_is_a_declaration_error(sample):
    sample.declare("agent A { tools: [missing] }")
    assert issubclass(await class_of_fault(sample.app().run("A", "go")), axon.DeclarationError)


async def test_a_tool_that_cannot_be_loaded_is_a_tool_definition_error(sample):
    sample.write("src/tools/broken.py", "def pay(:\n")
    assert await class_of_fault(sample.app().request("Hello")) is axon.ToolDefinitionError


def test_a_fault_in_the_settings_is_a_config_error(sample):
    sample.write("axon.toml", "modle = 3")
    with pytest.raises(axon.ConfigError):
        sample.app()
