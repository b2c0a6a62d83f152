"""Forms that real models give a reply. Seeded ones are in tests/properties."""

import pytest

from axon.engine.replies import Malformed, Prose, ScriptReply, read_reply
from axon.testing import answer

DRAFT = "<script>await charge(1)</script>"
REASONING = [
    "<thinking>{}</thinking>",
    "<thought>{}</thought>",
    "<seed:think>{}</seed:think>",
    "[THINK]{}[/THINK]",
    "◁think▷{}◁/think▷",
    "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>",
]


@pytest.mark.parametrize("form", REASONING)
def test_reasoning_is_neither_run_nor_returned(form):
    reasoning = form.format(f"Perhaps:\n{DRAFT}\nNo.")
    assert read_reply(f"{reasoning}\nFour.", typed=False) == Prose("Four.")
    assert read_reply(reasoning + answer("const result = 4"), typed=True).source.strip() == "const result = 4"
    assert isinstance(read_reply(form.partition("{}")[0] + DRAFT, typed=True), Malformed)


@pytest.mark.parametrize(
    "reply",
    [
        f"The page held {DRAFT}, which I left alone.",
        f"{DRAFT} is what the page held.",
        f"It says:\n> {DRAFT}\nThat is all.",
        f"Write:\n~~~html\n{DRAFT}\n~~~",
        f'Write:\n```html title="a.html"\n{DRAFT}\n```',
        f"Write:\n````markdown\n```html\n{DRAFT}\n```\n````",
        f"<!DOCTYPE html>\n<body>\n{DRAFT}\n</body>",
        f"<reasoning>Perhaps\n{DRAFT}\n</reasoning>\n<answer>Four.</answer>",
        "Qwen writes:\n```xml\n<tool_call>{}</tool_call>\n```",
    ],
)
def test_what_prose_quotes_stays_prose(reply):
    assert read_reply(reply, typed=False) == Prose(reply)


@pytest.mark.parametrize("reply", [f"Let me look. {DRAFT} One moment.", f"```text\nplan\n```\n{DRAFT}\nlooking"])
def test_a_script_between_sentences_is_meant(reply):
    assert read_reply(reply, typed=False) == ScriptReply("await charge(1)", None, False)


@pytest.mark.parametrize(
    "reply",
    [
        '<tool_call>\n{"name": "read", "arguments": {"page": "a"}}\n</tool_call>',
        'I will read it.\n<function_calls>\n<invoke name="read"></invoke>\n</function_calls>',
        '[TOOL_CALLS]read{"page": "a"}',
        '<|python_tag|>{"name": "read"}',
        "<\uff5ctool▁calls▁begin\uff5c>read",
    ],
)
def test_a_call_in_the_models_own_format_is_no_answer(reply):
    assert "<script>" in read_reply(reply, typed=False).reason
