"""The reply reader, on seeded nonsense, drafts, illustrations and hostile strings."""

import json
import random

import pytest

from axon.engine.replies import Malformed, Prose, ScriptReply, read_reply

TAGS = ["<script>", '<script lang="ts">', "</script>", '<template lang="json">', "<template>", "</template>", "<done/>"]
THOUGHTS = ["<think>", "</think>", "</THINKING>"]
MARKS = ["{{", "}}", "{", "}", "${", "```", "```ts\n", "\n```\n", "`", '"', "'", "\\", "/", "//", "/*", "*/", "[", "]"]
WORDS = ["\n", "\r\n", " ", "\t", "result", "const a = ", "it's", "<", ">", "(", "é", "\0", "\ud800", "\u2028", "😀"]
TEMPLATE = '<template lang="json">{{ result }}</template>'


def nonsense(chance, pieces=TAGS + THOUGHTS + MARKS + WORDS, most=12):
    return "".join(chance.choices(pieces, k=chance.randint(0, most)))


def escaped(text, *specials):
    for special in ("\\", *specials):
        text = text.replace(special, f"\\{special}")
    return text


def literal(chance, depth=0):
    text = nonsense(chance)
    line = json.dumps(text)[1:-1]
    inner = literal(chance, depth + 1) if depth < 2 else "1"
    return chance.choice(
        [
            json.dumps(text),
            "'" + escaped(line, "'") + "'",
            f"`{escaped(text, '`', '$')}`",
            f"`{escaped(text, '`', '$')}${{ {{ a: {inner} }}.a }}`",
            f"/a{escaped(line, '/', '[')}/g",
            f"/[{escaped(line, ']')}]/",
            f"/* {text.replace('*', '')} */ 6 / 2 / 3",
            f"// {line}\n1",
        ]
    )


def script(chance):
    lines = [f"const v{n} = {literal(chance)}" for n in range(chance.randint(0, 3))]
    return "\n".join([*lines, "const result = 1"])


def dressed(chance, source):
    opening, closing = chance.choice(
        [
            ("<script>", "</script>"),
            ('<script lang="ts">\n', "\n</script>\n"),
            ("<SCRIPT setup lang='ts' >\r\n", "\r\n</SCRIPT >\r\n"),
            ("<script>\n```ts\n", "\n```\n</script>\n"),
            ("```typescript\n", "\n```\n"),
        ]
    )
    reply = f"{opening}{source}{closing}{TEMPLATE}{chance.choice(['', '<done/>'])}"
    fenced = f"```html\n{reply}\n```" if opening[0] == "<" else reply
    return chance.choice([reply, fenced, f"Here's the `result`:\n{reply}\nThat's all."])


def seeded(count):
    return (random.Random(seed) for seed in range(count))


def test_the_reader_never_raises():
    kinds = {type(read_reply(nonsense(chance, most=30), typed=chance.random() < 0.5)) for chance in seeded(10_000)}
    assert kinds == {ScriptReply, Prose, Malformed}


def test_a_script_comes_back_whole_whatever_its_strings_and_comments_hold():
    for chance in seeded(3000):
        reply = dressed(chance, source := script(chance))
        read = read_reply(reply, typed=True)
        assert isinstance(read, ScriptReply), reply
        assert (read.source.strip(), read.expression) == (source, "result"), reply


def test_an_interpolation_comes_back_whole():
    for chance in seeded(2000):
        expression = f"{{ a: {{ b: {literal(chance)} }}}}"
        reply = f'<script>1</script><template lang="json">{{{{ {expression} }}}}</template>'
        assert read_reply(reply, typed=True) == ScriptReply("1", expression, False), reply


@pytest.mark.parametrize("opening", ["<think>", ""])
def test_a_draft_inside_reasoning_is_never_taken(opening):
    for chance in seeded(5000):
        draft = chance.choice([dressed(chance, "await draft()"), "<script>await draft()</script>"])
        musings = [nonsense(chance, TAGS + MARKS + WORDS, 6) for _ in range(2)]
        final = chance.choice([dressed(chance, "const result = `final`"), "It is `four`.", "It's four.", ""])
        reply = f"{opening}{musings[0]}\n{draft}{musings[1]}</think>{chance.choice(['', chr(10)])}{final}"
        read = read_reply(reply, typed=chance.random() < 0.5)
        # Where the end of the reasoning lies inside a literal of the script, it is text.
        taken = read.source if isinstance(read, ScriptReply) else ""
        assert "draft" not in taken or "</think>" in taken, reply


def test_code_that_prose_merely_shows_is_never_taken():
    for chance in seeded(3000):
        source = script(chance)
        shown = chance.choice(
            [
                f"```{chance.choice(['', 'ts', 'js'])}\n{source}\n```",
                f"```{chance.choice(['', 'html', 'vue'])}\n<script>\n{source}\n</script>\n```",
                "`<script>wipe()</script>`",
                "```vue\n<template><p>{{ name }}</p></template>\n<script>wipe()</script>\n```",
            ]
        )
        before, after = chance.choice([("Write this:\n", ""), ("", "\nThat's how."), ("It's so:\n\n", "\n\nSee?")])
        assert read_reply(reply := before + shown + after, typed=False) == Prose(reply), reply
