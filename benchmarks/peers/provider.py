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
    return len(_tokenizer().encode(text, add_special_tokens=False).ids)


@dataclass(frozen=True)
class Bill:
    calls: int = 0
    read: int = 0
    written: int = 0

    @property
    def tokens(self):
        return self.read + self.written


def _said(message):
    """What a model reads or writes for a message. Roles, ids and a chat template's marks are left out for all."""
    calls = [call["function"]["name"] + call["function"]["arguments"] for call in message.get("tool_calls") or ()]
    return "".join([provider.prompt_of({"messages": [message]}), *calls])


class Provider(provider.Provider):
    """Gives the n-th reply to a conversation with n replies in it, so a contender that starts again is asked again."""

    def __init__(self):
        super().__init__(())
        self.play((), metered=False)

    def play(self, replies, *, metered):
        """The last reply repeats. `{n}` stands for the number after `#` in the prompt. A meter takes time."""
        self.replies, self._metered, self._bill = replies, metered, Bill()

    def bill(self):
        return self._bill

    def base_url(self):
        return f"{self.url}/v1"

    def next_reply(self, prompt, request, headers):
        turn = sum(message["role"] == "assistant" for message in request["messages"])
        reply = json.dumps(self.replies[min(turn, len(self.replies) - 1)])
        number = re.search(r"ticket #(\d+)", prompt)
        message = json.loads(reply.replace("{n}", number[1]) if number else reply)
        finish, read, written = "tool_calls" if "tool_calls" in message else "stop", 1, 1
        if self._metered:
            schemas = [request[key] for key in ("tools", "response_format") if request.get(key)]
            texts = [*map(_said, request["messages"]), *(json.dumps(each, separators=(",", ":")) for each in schemas)]
            read, written = sum(map(count_tokens, texts)), count_tokens(_said(message))
            if written > (cap := request.get("max_completion_tokens") or request.get("max_tokens") or written):
                message, finish, written = {"role": "assistant", "content": _said(message)[:cap]}, "length", cap
        with self.lock:
            self._bill = Bill(self._bill.calls + 1, self._bill.read + read, self._bill.written + written)
        head = {"id": f"chatcmpl-{turn}", "object": "chat.completion", "created": 1, "model": request["model"]}
        usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return {"body": json.dumps({**head, "choices": [choice], "usage": usage})}


class _Host(BaseManager):
    pass


_Host.register("Provider", Provider, exposed=("play", "bill", "base_url"))


@contextmanager
def serving():
    with _Host() as host:
        yield host.Provider()
