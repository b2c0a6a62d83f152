"""The one provider: instant, scripted, and in a process of its own, so that its work is on no contender's bill."""

import json
import re
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from multiprocessing.managers import BaseManager

from tests import provider

TOKENIZER = "HuggingFaceTB/SmolLM3-3B"


@cache
def _tokenizer():
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    return Tokenizer.from_file(hf_hub_download(TOKENIZER, "tokenizer.json")).compile()


def count_tokens(text):
    """The number of tokens in a text, by a real model's tokenizer."""
    return len(_tokenizer().encode(text, add_special_tokens=False).ids)


@dataclass(frozen=True)
class Bill:
    """The model calls and the tokens that a job has used."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    @property
    def tokens(self):
        """The input and output tokens together."""
        return self.input_tokens + self.output_tokens


def _text_of(message):
    """What a model reads or writes for a message. Roles, ids and a chat template's marks are left out for all."""
    calls = [call["function"]["name"] + call["function"]["arguments"] for call in message.get("tool_calls") or ()]
    return "".join([provider.prompt_of({"messages": [message]}), *calls])


class Provider(provider.Provider):
    """A scripted provider that gives the n-th reply to a conversation with n replies in it.

    So a contender that starts a job again gets the same replies again.
    """

    def __init__(self):
        super().__init__(())
        self.set_replies((), metered=False)

    def set_replies(self, replies, *, metered):
        """Sets the replies of the next job, and starts a new bill. Only a `metered` job pays the time to count tokens.

        The last reply repeats. `{n}` stands for the number after `#` in the prompt.
        """
        self.replies = replies
        self._metered = metered
        self._bill = Bill()

    def bill(self):
        """What has been used since `set_replies`."""
        return self._bill

    def base_url(self):
        """The address to give to OpenAI's SDK."""
        return f"{self.url}/v1"

    def next_reply(self, prompt, request, headers):
        turn = sum(message["role"] == "assistant" for message in request["messages"])
        reply = json.dumps(self.replies[min(turn, len(self.replies) - 1)])
        if number := re.search(r"ticket #(\d+)", prompt):
            reply = reply.replace("{n}", number[1])
        message = json.loads(reply)
        finish = "tool_calls" if "tool_calls" in message else "stop"
        read = written = 1
        if self._metered:
            schemas = [request[key] for key in ("tools", "response_format") if request.get(key)]
            texts = [
                *map(_text_of, request["messages"]),
                *(json.dumps(each, separators=(",", ":")) for each in schemas),
            ]
            read = sum(map(count_tokens, texts))
            written = count_tokens(_text_of(message))
            cap = provider.output_cap(request)
            if cap and written > cap:
                message = {"role": "assistant", "content": _text_of(message)[:cap]}
                finish = "length"
                written = cap
        with self.lock:
            self._bill = Bill(self._bill.calls + 1, self._bill.input_tokens + read, self._bill.output_tokens + written)
        head = {"id": f"chatcmpl-{turn}", "object": "chat.completion", "created": 1, "model": request["model"]}
        usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return {"body": json.dumps({**head, "choices": [choice], "usage": usage})}


class _ProviderManager(BaseManager):
    """The process that holds the provider."""


_ProviderManager.register("Provider", Provider, exposed=("set_replies", "bill", "base_url"))


@contextmanager
def serving():
    """Runs a `Provider` in a process of its own, and yields a proxy for it."""
    with _ProviderManager() as manager:
        yield manager.Provider()
