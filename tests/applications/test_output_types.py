"""A Python output type validates wherever its run goes on, or the run does not go on there."""

from typing import Annotated, Literal, Optional

import pytest
from pydantic import BaseModel, Field, create_model, field_validator

import axon
from axon.project.type_names import find_type, recorded_name
from axon.testing import answer
from tests.applications.desk import Reply, open_app

TOO_MUCH = answer("await pay()\nconst result = { refunded: 999 }")
ENOUGH = answer("const result = { refunded: 500 }")


def pay() -> None: ...


def agent(output=None):
    return axon.Agent("A", tools=[axon.Tool(pay, risk="destructive")], output=output)


def local_type():
    class Reply(BaseModel):
        refunded: int = Field(le=500)

    return Reply


@pytest.mark.parametrize("make_type", [lambda: Reply, local_type])
async def test_an_agents_type_validates_after_a_restart(sample, make_type):
    run = await open_app(sample, TOO_MUCH, agents=[agent(make_type())]).run("A")
    today = make_type()
    assert (await open_app(sample, ENOUGH, agents=[agent(today)]).review(run.id, approve=True)).output == today(
        refunded=500
    )


async def test_a_type_that_was_given_to_the_run_is_found_by_its_name(sample):
    run = await open_app(sample, TOO_MUCH, agents=[agent()]).run("A", output=Reply)
    assert (await open_app(sample, ENOUGH, agents=[agent()]).review(run.id, approve=True)).output == {"refunded": 500}


async def test_the_axon_that_started_a_run_keeps_its_type(sample):
    app = open_app(sample, TOO_MUCH, ENOUGH, agents=[agent()])
    run = await app.run("A", output=local_type())
    assert (await app.review(run.id, approve=True)).output == {"refunded": 500}


@pytest.mark.parametrize("declared", [True, False])
async def test_a_process_that_lacks_the_type_refuses_and_loses_nothing(sample, declared):
    kind = local_type()
    first = open_app(sample, TOO_MUCH, agents=[agent(kind if declared else None)])
    run = await first.run("A", output=None if declared else kind)
    lacking = open_app(sample, agents=[agent()])
    for go_on in (lacking.review(run.id, approve=True), lacking.resume(run.id)):
        with pytest.raises(axon.ConfigError, match=r"needs the Python type \S*Reply"):
            await go_on
    assert await lacking.runs() == [run]

    having = open_app(sample, ENOUGH, agents=[agent(kind if declared else None)])
    assert (await having.review(run.id, approve=True, output=None if declared else kind)).output == kind(refunded=500)


@pytest.mark.parametrize("declared", [True, False])
async def test_a_reviewers_answer_must_pass_the_validators(sample, declared):
    agents = [agent(Reply if declared else None)]
    run = await open_app(sample, TOO_MUCH, agents=agents).run("A", output=None if declared else Reply)
    with pytest.raises(axon.InvalidInput, match="less than or equal to 500"):
        await open_app(sample, agents=agents).review(run.id, answer={"refunded": 999})


@pytest.mark.parametrize(
    "annotation",
    [int, Reply, list[Reply], dict[str, tuple[int, ...]], Reply | None, Optional[int], Literal["a", -1]],  # noqa: UP045
)
def test_a_name_leads_back_to_its_type(annotation):
    assert find_type(recorded_name(annotation)) == annotation


@pytest.mark.parametrize(
    "annotation", [local_type(), list[local_type()], Annotated[int, Field(le=5)], create_model("Reply", a=int)]
)
def test_a_name_never_leads_to_another_type(annotation):
    assert find_type(recorded_name(annotation)) is None


async def test_another_agents_type_of_the_same_name_does_not_stand_in(sample):
    run = await open_app(sample, TOO_MUCH, agents=[agent(Reply)]).run("A")
    other = axon.Agent("B", tools=[pay], output=create_model("Reply", refunded=int))
    with pytest.raises(axon.ConfigError, match="Reply of the agent A"):
        await open_app(sample, agents=[other]).review(run.id, approve=True)
    later = open_app(sample, ENOUGH, agents=[other, agent(Reply)])
    assert (await later.review(run.id, approve=True)).output == Reply(refunded=500)


async def test_an_ensemble_has_the_one_python_type_of_its_members(sample):
    sample.declare("ensemble E { agents: [A, B] }")
    too_much = answer("const result = { refunded: 999 }")
    members = [axon.Agent("A", output=Reply), axon.Agent("B", output=Reply)]
    run = await open_app(sample, too_much, too_much, ENOUGH, ENOUGH, agents=members).run("E", "Go.")
    assert run.output == Reply(refunded=500)
    with pytest.raises(axon.DeclarationError, match="different types"):
        await open_app(sample, agents=[members[0], axon.Agent("B", output=local_type())]).run("E", "Go.")


class Tariff(BaseModel):
    refunded: int

    @field_validator("refunded")
    @classmethod
    def look_up(cls, amount):
        if amount != 500:
            raise LookupError("postgres://ines:hunter2@db")
        return amount


@pytest.mark.parametrize("declared", [True, False])
async def test_a_validator_that_fails_refuses_the_answer_and_the_run_goes_on(sample, declared):
    app = open_app(
        sample, answer("const result = { refunded: 1 }"), ENOUGH, agents=[agent(Tariff if declared else None)]
    )
    assert (await app.run("A", output=None if declared else Tariff)).output == Tariff(refunded=500)
    assert ("LookupError" in sample.told, "hunter2" in sample.told) == (True, False)
