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


def nonsense(rng, pieces=TAGS + THOUGHTS + MARKS + WORDS, most=12):
    return "".join(rng.choices(pieces, k=rng.randint(0, most)))


def escaped(text, *specials):
    for special in ("\\", *specials):
        text = text.replace(special, f"\\{special}")
    return text


def literal(rng, depth=0):
    text = nonsense(rng)
    line = json.dumps(text)[1:-1]
    inner = literal(rng, depth + 1) if depth < 2 else "1"
    return rng.choice(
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


def script(rng):
    lines = [f"const v{n} = {literal(rng)}" for n in range(rng.randint(0, 3))]
    return "\n".join([*lines, "const result = 1"])


def as_reply(rng, source):
    opening, closing = rng.choice(
        [
            ("<script>", "</script>"),
            ('<script lang="ts">\n', "\n</script>\n"),
            ("<SCRIPT setup lang='ts' >\r\n", "\r\n</SCRIPT >\r\n"),
            ("<script>\n```ts\n", "\n```\n</script>\n"),
            ("```typescript\n", "\n```\n"),
        ]
    )
    reply = f"{opening}{source}{closing}{TEMPLATE}{rng.choice(['', '<done/>'])}"
    fenced = f"```html\n{reply}\n```" if opening[0] == "<" else reply
    return rng.choice([reply, fenced, f"Here's the `result`:\n{reply}\nThat's all."])


def seeded(count):
    return (random.Random(seed) for seed in range(count))


def test_the_reader_never_raises():
    kinds = {type(read_reply(nonsense(rng, most=30), typed=rng.random() < 0.5)) for rng in seeded(10_000)}
    assert kinds == {ScriptReply, Prose, Malformed}


def test_a_script_comes_back_whole_whatever_its_strings_and_comments_hold():
    for rng in seeded(3000):
        reply = as_reply(rng, source := script(rng))
        read = read_reply(reply, typed=True)
        assert isinstance(read, ScriptReply), reply
        assert (read.source.strip(), read.expression) == (source, "result"), reply


def test_an_interpolation_comes_back_whole():
    for rng in seeded(2000):
        expression = f"{{ a: {{ b: {literal(rng)} }}}}"
        reply = f'<script>1</script><template lang="json">{{{{ {expression} }}}}</template>'
        assert read_reply(reply, typed=True) == ScriptReply("1", expression, False), reply


@pytest.mark.parametrize("opening", ["<think>", ""])
def test_a_draft_inside_reasoning_is_never_taken(opening):
    for rng in seeded(5000):
        draft = rng.choice([as_reply(rng, "await draft()"), "<script>await draft()</script>"])
        reasoning = [nonsense(rng, TAGS + MARKS + WORDS, 6) for _ in range(2)]
        final = rng.choice([as_reply(rng, "const result = `final`"), "It is `four`.", "It's four.", ""])
        reply = f"{opening}{reasoning[0]}\n{draft}{reasoning[1]}</think>{rng.choice(['', chr(10)])}{final}"
        read = read_reply(reply, typed=rng.random() < 0.5)
        # Where the end of the reasoning lies inside a literal of the script, it is text.
        taken = read.source if isinstance(read, ScriptReply) else ""
        assert "draft" not in taken or "</think>" in taken, reply


def test_code_that_prose_merely_shows_is_never_taken():
    for rng in seeded(3000):
        source = script(rng)
        shown = rng.choice(
            [
                f"```{rng.choice(['', 'ts', 'js'])}\n{source}\n```",
                f"```{rng.choice(['', 'html', 'vue'])}\n<script>\n{source}\n</script>\n```",
                "`<script>wipe()</script>`",
                "```vue\n<template><p>{{ name }}</p></template>\n<script>wipe()</script>\n```",
            ]
        )
        before, after = rng.choice([("Write this:\n", ""), ("", "\nThat's how."), ("It's so:\n\n", "\n\nSee?")])
        assert read_reply(reply := before + shown + after, typed=False) == Prose(reply), reply
