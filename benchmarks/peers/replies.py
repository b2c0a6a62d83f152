"""What the model says. Each contender gets the shortest replies that do the job in its own format."""

import itertools
import json
from dataclasses import dataclass
from typing import Literal

Format = Literal["answers", "calls", "code_mode", "smolagents", "axon"]
"""A model that can only answer, one that calls tools, and three that write scripts."""

_ids = itertools.count()


@dataclass(frozen=True)
class Calls:
    """Tool calls that go out in one reply, each a name and its arguments."""

    calls: list[tuple[str, dict]]


@dataclass(frozen=True)
class Answer:
    """A final answer, as JSON text."""

    json: str


@dataclass(frozen=True)
class Script:
    """The same script in both languages. In Python, `answer(…)` takes keywords, and tools are awaited."""

    typescript: str
    python: str
    answers: bool = True


def compact(value):
    """A value as JSON text with no spaces."""
    return json.dumps(value, separators=(",", ":"))


def message(step, format, output_tool):
    """One step, as a message of the model in a contender's format.

    `output_tool` is the tool through which the contender wants its answer, if it does not want plain JSON.
    """
    match step:
        case Calls(calls):
            return _tool_call_message(*((name, compact(arguments)) for name, arguments in calls))
        case Answer(text) if output_tool:
            return _tool_call_message((output_tool, text))
        case Answer(text):
            return _text_message(text)
        case Script(typescript, _, answers) if format == "axon":
            template = '\n<template lang="json">{{ result }}</template>' if answers else ""
            return _text_message(f"<script>\n{typescript}\n</script>{template}")
        case Script(_, python) if format == "code_mode":
            return _tool_call_message(("run_code", compact({"code": python.replace("answer(", "final_result(")})))
        case Script(_, python):
            lines = python.replace("await ", "").split("\n")
            lines = [f"final_answer(dict{line[6:]})" if line.startswith("answer(") else line for line in lines]
            return _text_message("\n".join(["<code>", *lines, "</code>"]))


def _text_message(text):
    return {"role": "assistant", "content": text}


def _tool_call_message(*calls):
    functions = [{"name": name, "arguments": arguments} for name, arguments in calls]
    tool_calls = [{"id": f"call_{next(_ids)}", "type": "function", "function": each} for each in functions]
    return {"role": "assistant", "content": None, "tool_calls": tool_calls}
