"""Counts a prompt's tokens at the compatible servers that do so free of charge: llama.cpp and vLLM.

A server is first asked for its list of models, which names the program. No other server is sent a prompt, since a
gateway may take any POST for a call, or answer it with an estimate.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence

from axon.cache import LruCache
from axon.models.endpoint import Endpoint
from axon.models.model import MESSAGE_OVERHEAD, Message
from axon.models.replies import as_count, as_objects, as_text
from axon.models.server_api import ServerDown, ask_server
from axon.models.settings import ModelSpec
from axon.values import Json

_programs: LruCache[Endpoint, str] = LruCache(256)


async def count_at_server(endpoint: Endpoint, spec: ModelSpec, messages: Sequence[Message]) -> int | None:
    """The input tokens of a call to a compatible server, with a small margin, or None if it cannot count them."""
    if endpoint.base_url is None or any(message.attachments for message in messages):
        return None
    chat: dict[str, Json] = {
        **spec.settings.options,  # Some change the chat template, such as `chat_template_kwargs`.
        "model": spec.model,
        "messages": [{"role": message.role, "content": message.text} for message in messages],
    }
    try:
        counter = _COUNTERS.get(await _program_at(endpoint))
        if counter and (count := await counter(endpoint, chat)):
            # The count is for Chat Completions, and the server may write another API's prompt a little differently.
            return count + MESSAGE_OVERHEAD
    except ServerDown:
        return None
    return None


async def _program_at(endpoint: Endpoint) -> str:
    """The owner that a server gives for all of its models, or "" if there is no such one. It is asked only once."""
    program = _programs.get(endpoint)
    if program is None:
        models = as_objects((await ask_server(endpoint, "/v1/models")).get("data"))
        owners = {as_text(model.get("owned_by")) for model in models}
        program = owners.pop() if len(owners) == 1 else ""
        _programs.put(endpoint, program)
    return program


async def _count_at_llama_cpp(endpoint: Endpoint, chat: dict[str, Json]) -> int | None:
    prompt = as_text((await ask_server(endpoint, "/apply-template", chat)).get("prompt"))
    if not prompt:
        return None
    body: Json = {"model": chat["model"], "content": prompt, "add_special": True, "parse_special": True}
    tokens = (await ask_server(endpoint, "/tokenize", body)).get("tokens")
    if not isinstance(tokens, list):
        return None
    return len(tokens)


async def _count_at_vllm(endpoint: Endpoint, chat: dict[str, Json]) -> int | None:
    return as_count((await ask_server(endpoint, "/tokenize", chat)).get("count"))


_COUNTERS: Mapping[str, Callable[[Endpoint, dict[str, Json]], Awaitable[int | None]]] = {
    "llamacpp": _count_at_llama_cpp,
    "vllm": _count_at_vllm,
}
