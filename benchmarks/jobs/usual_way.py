"""Does a job as agent libraries usually do: native tool calls, and then JSON that is bound to a schema.

The model calls tools until it replies without a call. It is then asked for the answer under `response_format`,
which cannot be set earlier because its grammar would rule out a tool call. A job with no tools starts at that step.
Errors of tools and of validation go back to the model.
"""

import asyncio
import inspect
import json
import re
from collections.abc import Callable
from typing import Any

import httpx2
from pydantic import TypeAdapter, ValidationError, create_model, validate_call
from pydantic_core import to_json

import axon
from axon.models.local.model import DEFAULT_WINDOW
from axon.models.local.server import server_for
from benchmarks.jobs.grading import NoAnswer
from benchmarks.jobs.job import Domain, Job
from benchmarks.jobs.trial import MAX_OUTPUT_TOKENS, MAX_TURNS, Usage, show_message

Tools = dict[str, Callable[..., object]]

_INSTRUCTIONS = "You are a helpful assistant."
_TOOL_INSTRUCTIONS = (
    "You are a helpful assistant. Use the tools to look up what you need and to do what the user asks. "
    "Never guess what a tool can tell you. When you have finished, give the answer."
)
_TOOL_CALL = re.compile(r"<tool_call>(.*?)(?:</tool_call>|(?=<tool_call>)|\Z)", re.DOTALL)


class Chat:
    """A conversation with the chat endpoint of the llama.cpp server that Axon's local model uses too."""

    def __init__(self, http: httpx2.AsyncClient, tools: Tools, usage: Usage) -> None:
        self._http = http
        self._usage = usage
        self._tools = [_describe_tool(tool) for tool in tools.values()]
        self._messages: list[dict[str, str]] = []

    def has_turns(self, count: int) -> bool:
        """Whether the model may reply `count` more times."""
        return self._usage.calls + count <= MAX_TURNS

    def add(self, role: str, text: str) -> None:
        show_message(role, text)
        self._messages.append({"role": role, "content": text})

    async def reply(self, schema: dict[str, Any] | None = None) -> str:
        """The model's next reply, with any tool calls as `<tool_call>` text. `schema` binds it to JSON."""
        template_arguments: dict[str, Any] = {"enable_thinking": False}
        body = {
            "messages": self._messages,
            "temperature": 0,
            "max_tokens": MAX_OUTPUT_TOKENS,
            "chat_template_kwargs": template_arguments,
        }
        if schema:
            body["response_format"] = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
            template_arguments["xml_tools"] = self._tools  # The prompt's start stays the same, and so stays cached.
        elif self._tools:
            body["tools"] = self._tools
        response = await self._http.post("/v1/chat/completions", json=body)
        response.raise_for_status()
        completion = response.json()
        self._usage.add_call(completion["usage"]["prompt_tokens"], completion["usage"]["completion_tokens"])
        text = _as_text(completion["choices"][0]["message"])
        self.add("assistant", text)
        return text


async def do_job(domain: Domain, job: Job, usage: Usage) -> object:
    """Returns the usual way's answer to a job, or `NoAnswer`."""
    server = server_for("", DEFAULT_WINDOW)
    await asyncio.wrap_future(server.loaded)
    tools = {tool.__name__: tool for tool in domain.tools}
    transport = httpx2.AsyncHTTPTransport(uds=str(server.socket))
    async with httpx2.AsyncClient(base_url="http://llama", transport=transport, timeout=None) as http:
        try:
            return await _converse(Chat(http, tools, usage), job, tools)
        except httpx2.HTTPStatusError as error:
            return NoAnswer(error.response.text)


async def _converse(chat: Chat, job: Job, tools: Tools) -> object:
    if not tools:
        chat.add("system", _INSTRUCTIONS)
        return await _typed_answer(chat, job.output, opening=job.prompt)
    chat.add("system", _TOOL_INSTRUCTIONS)
    chat.add("user", job.prompt)
    if job.output is None:
        return await _use_tools(chat, tools, turns_kept=0)
    await _use_tools(chat, tools, turns_kept=1)
    return await _typed_answer(chat, job.output, opening=f"Now give the final answer to my request: {job.prompt}")


async def _use_tools(chat: Chat, tools: Tools, *, turns_kept: int) -> str | NoAnswer:
    """Runs the model's tool calls, and returns its first reply that has none."""
    while chat.has_turns(turns_kept + 1):
        reply = await chat.reply()
        calls = _find_calls(reply)
        if not calls:
            return reply
        for call in calls:
            chat.add("tool", f"<tool_response>\n{_run_call(call, tools)}\n</tool_response>")
    return NoAnswer("The model was still calling tools at its last turn.")


async def _typed_answer(chat: Chat, output: object, *, opening: str) -> object:
    """Asks for a value of the type `output`. As in pydantic-ai, a type that is no record is wrapped in one."""
    is_record = "properties" in TypeAdapter(output).json_schema()
    adapter = TypeAdapter(output if is_record else create_model("Answer", response=(output, ...)))
    schema = adapter.json_schema()
    # llama.cpp turns the schema into a grammar, but does not show it to the model.
    chat.add("user", f"{opening}\n\nReply with only JSON that fits this schema:\n{json.dumps(schema)}")
    while chat.has_turns(1):
        try:
            value = adapter.validate_json(await chat.reply(schema))
        except ValidationError as error:
            chat.add("user", f"{error.json(include_url=False, include_input=False)}\nFix the errors and try again.")
        else:
            return value if is_record else value.response
    return NoAnswer("No reply fitted the schema.")


def _describe_tool(tool: Callable[..., object]) -> dict[str, Any]:
    parameters = TypeAdapter(tool).json_schema()
    function = {"name": tool.__name__, "description": inspect.getdoc(tool), "parameters": parameters}
    return {"type": "function", "function": function}


def _as_text(message: dict[str, Any]) -> str:
    """A reply as the model wrote it. SmolLM3's template drops `tool_calls` from the history, so they go in the text."""
    text = message.get("content") or ""
    for call in message.get("tool_calls") or []:
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        text += f'<tool_call>\n{{"name": "{name}", "arguments": {arguments}}}\n</tool_call>'
    return text


def _find_calls(reply: str) -> list[str]:
    """The JSON of each tool call in a reply. A reply that is one call without its tags counts too."""
    if re.fullmatch(r'\s*\{\s*"name".*"arguments".*\}\s*', reply, re.DOTALL):
        return [reply]
    return _TOOL_CALL.findall(reply)


def _run_call(text: str, tools: Tools) -> str:
    """The result of a tool call as JSON, or else what was wrong with the call."""
    try:
        call = json.loads(text)
        if call["name"] not in tools:
            return f"Unknown tool {call['name']!r}. The tools are: {', '.join(tools)}."
        return to_json(validate_call(tools[call["name"]])(**call.get("arguments", {}))).decode()
    except (axon.ToolError, KeyError, TypeError, ValueError) as error:
        return f"Error: {error}\nFix the call and try again."
