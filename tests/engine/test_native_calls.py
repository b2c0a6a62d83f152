"""A tool call that a model writes as text is sent back, and prose about such calls is not."""

import pytest

from axon.engine.replies import MAX_REPLY_CHARACTERS, Malformed, Prose, ScriptReply, read_reply

TOOLS = {"read", "shop.find"}
ANALYSIS = "<|channel|>analysis<|message|>I need the page.<|end|><|start|>assistant"
CHANNEL = '<|channel|>commentary to=functions.read <|constrain|>json<|message|>{"page": "a"}<|call|>'
FINAL = "<|start|>assistant<|channel|>final<|message|>"
CALL = '{"name": "read", "arguments": {"page": "a"}}'


def is_sent_back(reply, tools):
    read = read_reply(reply, typed=False, tools=tools)
    return isinstance(read, Malformed) and read.reason.startswith("Nothing was called.")


@pytest.mark.parametrize(
    "reply",
    [
        CHANNEL,
        f"<|start|>assistant{CHANNEL}",
        f"{ANALYSIS}{CHANNEL}",
        f"<|start|>assistant{ANALYSIS}{CHANNEL}",
        f"{ANALYSIS}{CHANNEL}{FINAL}The page is empty.",
        f"{ANALYSIS} to=functions.read<|channel|>commentary json<|message|>{{}}",
        " to=functions.read<|channel|>commentary json<|message|>{}",
        "<|channel|>analysis to=browser.search code<|message|>{}",
        f"<|channel|>commentary<|message|>One moment<|end|><|start|>assistant{CHANNEL}",
        f"I will read it.{CHANNEL}",
        'analysisI need the page.assistantcommentary to=functions.read json{"page": "a"}',
        '```tool_code\nprint(default_api.read(page="a"))\n```',
        'I will read it.\r\n```tool_code\r\nread(page="a")\r\n```\r\n',
        '```tool_code\nread(page="a")',
        '<tool_code>read(page="a")</tool_code>',
        'print(default_api.read(page="a"))',
        'tool_code\nprint(default_api.read(page="a"))',
        '```python\nprint(default_api.read(page="a"))\n```',
    ],
)
def test_a_models_own_markup_is_a_call_whatever_it_names(reply):
    assert is_sent_back(reply, tools=())


@pytest.mark.parametrize(
    "reply",
    [
        CALL,
        f"[{CALL}, {CALL}]",
        f"{CALL}; {CALL}",
        f"```json\n{CALL}\n```",
        f"```\n{CALL}\n```",
        '{"name": "shop.find", "parameters": {}}',
        '{"name": "functions.read", "arguments": "{}"}',
        '{"type": "function", "name": "read", "parameters": {}}',
        f'{{"type": "function", "function": {CALL}}}',
        f'{{"tool_calls": [{{"id": "1", "type": "function", "function": {CALL}}}]}}',
        'Reading.\n```tool_code\nprint(read(page="a"))\n```\nIt is empty.',
        'Reading.\n```python\nprint(default_api.read(page="a"))\n```',
    ],
)
def test_what_could_be_an_answer_is_a_call_only_if_it_names_a_tool_in_scope(reply):
    assert is_sent_back(reply, TOOLS)
    assert is_sent_back(f"<think>Hmm.</think>\n{reply}\n<done/>", TOOLS)
    assert read_reply(reply, typed=False, tools={"write"}) == Prose(reply)


@pytest.mark.parametrize(
    "reply",
    [
        f"gpt-oss writes `{CHANNEL}` to call a tool.",
        f"gpt-oss writes <|start|>assistant{CHANNEL} to call a tool.",
        f"gpt-oss writes:\n```\n{CHANNEL}\n```",
        f"gpt-oss writes:\n```text\n{ANALYSIS}{CHANNEL}\n```",
        f"gpt-oss writes:\n> {CHANNEL}",
        "<|channel|>commentary to=functions.read opens a call.",
        "Gemini writes `print(default_api.read())` in a `tool_code` fence.",
        "Gemini writes:\n````markdown\n```tool_code\nprint(default_api.read())\n```\n````",
        "```python\nprint(read())\n```",
        f"A call looks like this:\n```json\n{CALL}\n```",
        f"{CALL} is how a call looks.",
        '{"name": "read", "pages": 3}',
        '{"name": "read", "description": "Reads a page.", "parameters": {}}',
        '{"name": ["read"], "arguments": {}}',
    ],
)
def test_prose_about_a_call_stays_prose(reply):
    assert read_reply(reply, typed=False, tools=TOOLS) == Prose(reply)


def test_a_script_wins_over_a_call_beside_it():
    reply = f"{ANALYSIS}{CHANNEL}{FINAL}<script>await read()</script>"
    assert read_reply(reply, typed=False, tools=TOOLS) == ScriptReply("await read()", None, False)


@pytest.mark.parametrize(
    "piece", ["[", "{}", '{"function":', ".to=a", ".<|channel|>a to=", "analysis", "~~~a\n", "~~~\n", "\n ", "```a"]
)
def test_the_longest_reply_of_one_repeated_piece_is_read(piece):
    reply = (piece * (MAX_REPLY_CHARACTERS // len(piece) - 1) + "x").strip()
    assert read_reply(reply, typed=False, tools=TOOLS) == Prose(reply)


@pytest.mark.parametrize(
    "reply",
    [
        "```ts\nconsole.log(await read('a'))\n```",
        "```\r\nconst page = await shop.find({ id: 1 })\r\nconsole.log(page)\r\n```\r\n",
        "```js\nawait read('a')\n```\n\n```js\nawait read('b')\n```",
        "```typescript\nawait read('a')",
        "console.log(await read('a'));",
        "`await read('a')`",
    ],
)
def test_a_reply_that_is_only_code_with_a_call_is_sent_back(reply):
    assert is_sent_back(reply, TOOLS)


@pytest.mark.parametrize(
    "reply",
    [
        "You would write:\n```ts\nawait read('a')\n```",
        "```ts\nawait file.read('a')\n```",
        "```js\nfunction read(page) {}\nread('a')\n```",
        "```sql\nSELECT read(1)\n```",
        "read(page) gives the text of a page.",
        "read(page) gives its text (in English)",
    ],
)
def test_other_code_is_prose(reply):
    assert read_reply(reply, typed=False, tools=TOOLS) == Prose(reply)
