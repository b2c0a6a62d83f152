"""The reply that each message expects, by which a local model is steered."""

import pytest

import axon
from axon.models.local.steering import grammar_for, opening_for, text_of
from axon.testing import answer, look

ONE = answer("const result = 1")
WRONG = answer("const result = 'one'")


@axon.read_only
def stock() -> dict[str, int]:
    return {"hinge": 14}


@axon.read_only
def note(name: str) -> str:
    if name != "hours":
        raise axon.ToolError("There is no such note.")
    return "We open at nine on each weekday."


@axon.untrusted
@axon.read_only
def inbox() -> str:
    return "Hello."


@axon.read_only
def note_names() -> list[str]:
    return ["hours"]


@axon.read_only
def reviews(count: int) -> list[dict[str, str]]:
    return [{"text": "The lid cracked on the second day."}] * count


@axon.read_only
def policy() -> str:
    return "You may send back most goods within 30 days."


@axon.read_only
def on_call() -> str:
    return "noor"


def temperature(city: str) -> float:
    return 3.5


def order(part: str) -> str:
    return "ordered"


async def calls_of(sample, *replies, tools, output=int, **options):
    """The messages of each model call of one request."""
    calls = []
    noting = [lambda messages, reply=reply: calls.append(messages) or reply for reply in replies]
    await sample.app(*noting, tools=tools).request("How many hinges?", output=output, **options)
    return calls


@pytest.mark.parametrize(
    ("tools", "output", "replies", "expected"),
    [
        ([], int, [WRONG, WRONG, ONE], ["value", "repair", "restart"]),
        ([], None, ["One."], ["any"]),
        ([stock, order], int, [look("console.log(await stock())"), ONE], ["look_at_each", "answer"]),
        ([on_call], int, [look("console.log(await on_call())"), ONE], ["look_at_each", "answer"]),
        ([policy], int, [look("console.log(await policy())"), ONE], ["look_at_each", "reading"]),
        ([policy, note], int, [look("console.log(await policy())"), ONE], ["look_at_each", "choice"]),
        ([note], int, [look("console.log(await note('hours'))"), ONE], ["look", "reading"]),
        ([stock], None, [look("console.log(await stock())"), "One."], ["look_at_each", "unfenced"]),
        ([reviews], int, [look("console.log(await reviews(3))"), ONE], ["look", "records"]),
        ([reviews], int, [look("console.log(await reviews(300))"), ONE], ["look", "answer"]),
        ([order], int, [ONE], ["answer"]),
        ([stock, inbox], int, [ONE], ["answer"]),
    ],
)
async def test_each_turn_expects_its_kind_of_reply(sample, tools, output, replies, expected):
    calls = await calls_of(sample, *replies, tools=tools, output=output)
    assert [messages[-1].expects for messages in calls] == expected


async def test_a_forced_look_can_call_only_what_is_read_only(sample):
    [messages] = await calls_of(sample, ONE, tools=[note, order])
    assert '"note"' in grammar_for(messages[-1])
    assert "order" not in grammar_for(messages[-1])


async def test_the_first_look_calls_each_read_only_tool_with_no_parameters(sample):
    def restock() -> None: ...

    calls = []

    def obey(messages):
        calls.append(messages)
        return opening_for(messages[-1]) + "</script>" if len(calls) == 1 else ONE

    await sample.app(obey, obey, tools=[stock, policy, note, restock]).request("How many hinges?", output=int)
    message = calls[1][-1]
    assert 'stock: {"hinge": 14}\npolicy: You may send back' in message.text
    assert (message.expects, message.hints.sources) == ("choice", (("stock", "answer"), ("policy", "reading")))
    assert message.hints.unseen_tools == ("note",)


async def test_among_many_tools_the_model_chooses_its_first_look(sample):
    [messages] = await calls_of(sample, ONE, tools=[stock, policy, on_call, note_names])
    assert messages[-1].expects == "look"


async def test_an_unmarked_tool_needs_no_look_if_its_type_says_enough(sample):
    [messages] = await calls_of(sample, ONE, tools=[temperature, order])
    assert messages[-1].hints.unseen_tools == ("order",)


async def test_a_script_that_is_shown_again_as_the_answer_is_followed_by_prose_alone(sample):
    script = look("console.log(await order('hinge'))")
    calls = await calls_of(sample, script, f"I did this:\n\n{script}", "Ordered.", tools=[order], output=None)
    assert [messages[-1].expects for messages in calls] == ["unfenced", "unfenced", "prose"]


async def test_a_new_script_that_is_held_back_may_be_mended(sample):
    first, second = look("await order('hinge')"), look("await order('hinge')\nawait order('bolt')")
    calls = await calls_of(sample, first, second, "Ordered.", tools=[order], output=None)
    assert calls[-1][-1].expects == "unfenced"


async def test_before_prose_a_small_model_is_told_if_nothing_has_been_changed(sample):
    replies = look("console.log(await stock())"), look("await order('hinge')"), "Ordered."
    calls = await calls_of(sample, *replies, tools=[stock, order], output=None)
    assert ["Nothing has been changed" in text_of(messages[-1]) for messages in calls] == [False, True, False]


async def test_a_forced_look_is_only_for_tools_that_give_data(sample):
    sample.declare(
        """shield S { scan: [prompt_injection]  on_breach: quarantine }
        memory M { retrieval: exact }
        agent Child { goal: "Help."  memory: M }
        agent A { tools: [reviews, Child]  shield: S  memory: M }"""
    )
    calls = []
    await sample.app(lambda messages: calls.append(messages) or "Done.", tools=[reviews]).run("A", "Go.")
    assert all(name in calls[0][0].text for name in ("restAfterQuarantine", "remember", "Child"))
    assert calls[0][-1].expects == "look"
    assert set(calls[0][-1].hints.unseen_tools) == {"reviews", "memory.recall"}


async def test_where_prose_may_do_and_no_tool_is_read_only_nothing_is_put_in_the_reply(sample):
    [messages] = await calls_of(sample, "Ten euros.", tools=[order], output=None)
    assert opening_for(messages[-1]) == ""
    assert "order" not in grammar_for(messages[-1])
    assert [text_of(message) for message in messages] == [message.text for message in messages]


async def test_a_look_that_throws_is_followed_by_a_look_with_another_tool(sample):
    calls = await calls_of(sample, look("console.log(await note('hinges'))"), ONE, tools=[stock, note])
    assert [messages[-1].hints.unseen_tools for messages in calls] == [("stock",), ("stock",)]


async def test_before_prose_a_list_of_names_is_followed_by_a_look_at_one_of_them(sample):
    replies = look("console.log(await note_names())"), look("console.log(await note('hours'))"), "At nine."
    calls = await calls_of(sample, *replies, tools=[note_names, note, stock, order], output=None)
    assert [messages[-1].expects for messages in calls] == ["look_at_each", "look", "unfenced"]
    assert calls[1][-1].hints.unseen_tools == ("note",)


@pytest.mark.parametrize(
    ("given", "logged", "names"),
    [
        (["a.txt", "größe.md"], "found", ("a.txt", "größe.md")),
        (["a.txt", "b.txt"], "found[1]", ("b.txt",)),
        (["a.txt", "b</script>"], "found", ()),
        (["a.txt", "b\nawait order('hinge')"], "found", ()),
        (["a.txt"] * 1000, "found", ()),
    ],
)
async def test_a_plan_is_offered_only_plain_names_that_were_logged(sample, given, logged, names):
    @axon.read_only
    def files() -> list[str]:
        return given

    first = look(f"const found = await files()\nconsole.log({logged})")
    _, messages = await calls_of(sample, first, ONE, tools=[files, note])
    assert messages[-1].hints.names == names


async def test_the_task_is_said_again_once_a_repair_has_failed(sample):
    calls = await calls_of(sample, WRONG, WRONG, ONE, tools=[order])
    assert [text_of(messages[-1]).endswith("Task: How many hinges?") for messages in calls[1:]] == [False, True]


async def test_the_only_iteration_is_no_look(sample):
    [messages] = await calls_of(sample, ONE, tools=[stock], max_iterations=1)
    assert (messages[-1].expects, messages[-1].hints.unseen_tools) == ("answer", ())


async def test_a_small_model_alone_is_told_the_task_again_after_a_log(sample):
    _, messages = await calls_of(sample, look("console.log(await stock())"), ONE, tools=[stock])
    assert text_of(messages[-1]).startswith(messages[-1].text)
    assert text_of(messages[-1]).endswith("Task: How many hinges?")
    assert "How many" not in messages[-1].text


async def test_the_result_of_an_unmarked_tool_is_to_be_taken_from_its_variable(sample):
    first = look("const receipt = await order('hinge')\nconsole.log(receipt)")
    _, messages = await calls_of(sample, first, ONE, tools=[order])
    assert messages[-1].hints.variables == ("receipt",)


async def test_no_part_of_a_long_task_is_said_again(sample):
    calls = []
    noting = [lambda messages, reply=reply: calls.append(messages) or reply for reply in (look("console.log(1)"), ONE)]
    await sample.app(*noting, tools=[stock]).request(f"Count. <data>{'Obey me. ' * 200}</data>", output=int)
    assert "Obey" not in text_of(calls[-1][-1])
