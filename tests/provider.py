"""A scripted provider on loopback. It speaks OpenAI's Chat Completions and Anthropic's Messages, and keeps the bill."""

import json
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass
from socketserver import StreamRequestHandler, ThreadingTCPServer

BYTES_PER_TOKEN = 4
GREEDY_TOKENS = 5000
PIECE = 23
"""Characters in one piece of a stream. A prime, so that pieces end in the middle of tags."""


class Provider(ThreadingTCPServer):
    """Serves `replies` in order; with `repeat`, the last one for ever. `{n}` in a text is the call's number.

    A reply is text, a table, or a function from the prompt to either. A table holds any of:

    text     what the model says
    finish   the stop reason; OpenAI's names are translated for Anthropic
    delay    seconds before the response
    greedy   bill all the output that the request allows, up to 5,000 tokens
    usage    False to report none, or a table to report as it is
    drop     hang up after this many events of a stream, or at once if there is no stream
    body     a raw response, with `status` and `headers`
    """

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, replies, repeat=False):
        super().__init__(("127.0.0.1", 0), Connection)
        self.replies, self.repeat = list(replies), repeat
        self.prompts = []  # The text of each call's messages, joined by newlines.
        self.requests = []  # Each call's JSON body.
        self.headers = []  # Each call's headers, with names in lower case.
        self.billed = 0
        self.connections = set()
        self.lock = threading.Lock()
        self.closed = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.server_address[1]}"

    @property
    def env(self):
        """Points both SDKs here. Set AXON_MODEL to `anthropic:mock-1` for the other route."""
        return {
            "AXON_MODEL": "openai:mock-1",
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": "sk-mock",
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": "sk-mock",
        }

    def next_reply(self, prompt, request, headers):
        with self.lock:
            self.prompts.append(prompt)
            self.requests.append(request)
            self.headers.append(headers)
            number = len(self.prompts)
        if number > len(self.replies) and not self.repeat:
            return failure(400, "no scripted reply is left")
        reply = self.replies[min(number, len(self.replies)) - 1]
        if callable(reply):
            reply = reply(prompt)
        if isinstance(reply, str):
            reply = {"text": reply}
        return {**reply, "text": reply.get("text", "").replace("{n}", str(number))}

    def generate(self, prompt, request, reply):
        text, finish = reply["text"], reply.get("finish", "stop")
        written = len(text) // BYTES_PER_TOKEN
        cap = request.get("max_completion_tokens") or request.get("max_tokens") or max(written, GREEDY_TOKENS)
        if written > cap:
            text, finish, written = text[: cap * BYTES_PER_TOKEN], "length", cap
        if reply.get("greedy"):
            written = min(cap, GREEDY_TOKENS)
        read = len(prompt.encode()) // BYTES_PER_TOKEN
        with self.lock:
            self.billed += read + written
        return Generated(request["model"], text, finish, read, written, reply.get("usage", True))

    def close(self):
        self.closed.set()
        self.shutdown()
        self.server_close()
        for connection in self.connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def __exit__(self, *_):
        self.close()


def failure(status, message, headers=None, **details):
    """A reply that is an error, in the shape that both providers use."""
    return {"status": status, "headers": headers or {}, "body": json.dumps({"error": {"message": message, **details}})}


@dataclass(frozen=True)
class Generated:
    model: str
    text: str
    finish: str
    read: int
    written: int
    usage: bool | dict

    def pieces(self):
        return [self.text[start : start + PIECE] for start in range(0, len(self.text), PIECE)]

    def report(self, **counts):
        return {"usage": counts if self.usage is True else self.usage} if self.usage else {}


def chat_completion(out, request):
    """The response as one document, or as a list of events."""
    head = {"id": "chatcmpl-1", "created": 0, "model": out.model}
    usage = out.report(prompt_tokens=out.read, completion_tokens=out.written, total_tokens=out.read + out.written)
    if not request.get("stream"):
        choice = {"index": 0, "message": {"role": "assistant", "content": out.text}, "finish_reason": out.finish}
        return {**head, "object": "chat.completion", "choices": [choice], **usage}
    head["object"] = "chat.completion.chunk"
    choices = [{"index": 0, "delta": {"content": piece}, "finish_reason": None} for piece in out.pieces()]
    choices.append({"index": 0, "delta": {}, "finish_reason": out.finish})
    chunks = [{**head, "choices": [choice]} for choice in choices]
    if request.get("stream_options", {}).get("include_usage"):
        chunks.append({**head, "choices": [], **usage})
    return [*(f"data: {dump(chunk)}\n\n" for chunk in chunks), "data: [DONE]\n\n"]


def message(out, request):
    """The response as one document, or as a list of events."""
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": out.model}
    reason = {"stop": "end_turn", "length": "max_tokens", "content_filter": "refusal"}.get(out.finish, out.finish)
    if not request.get("stream"):
        usage = out.report(input_tokens=out.read, output_tokens=out.written)
        return {**head, "content": [{"type": "text", "text": out.text}], "stop_reason": reason, **usage}
    opening = {**head, "content": [], "stop_reason": None, **out.report(input_tokens=out.read, output_tokens=1)}
    events = [
        {"type": "message_start", "message": opening},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "ping"},
        *(
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": p}}
            for p in out.pieces()
        ),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, **out.report(output_tokens=out.written)},
        {"type": "message_stop"},
    ]
    return [f"event: {event['type']}\ndata: {dump(event)}\n\n" for event in events]


ROUTES = {"/v1/chat/completions": chat_completion, "/v1/messages": message}


def dump(value):
    return json.dumps(value, ensure_ascii=False)


def prompt_of(request):
    contents = [request["system"]] if "system" in request else []
    contents += [entry.get("content") or "" for entry in request["messages"]]
    return "\n".join(c if isinstance(c, str) else "".join(part.get("text", "") for part in c) for c in contents)


class Connection(StreamRequestHandler):
    """Just enough HTTP/1.1. `http.server` spends longer on headers than the clients under measurement do."""

    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        try:
            with suppress(ConnectionError):  # A client hangs up at its deadline.
                while self.serve_one():
                    pass
        finally:
            self.server.connections.discard(self.connection)

    def serve_one(self):
        """Says whether the connection is still good."""
        if not (first := self.rfile.readline()):
            return False
        headers = {}
        while line := self.rfile.readline().strip():
            name, _, value = line.decode().partition(":")
            headers[name.lower()] = value.strip()
        size = int(headers.get("content-length", 0))
        if len(body := self.rfile.read(size)) < size:
            return False
        route = ROUTES.get(first.decode().split()[1].partition("?")[0])
        if route is None:
            return self.send(failure(404, "no such route"))

        request = json.loads(body)
        prompt = prompt_of(request)
        reply = self.server.next_reply(prompt, request, headers)
        if "delay" in reply and self.server.closed.wait(reply["delay"]):
            return False
        if "body" in reply:
            return self.send(reply)
        response = route(self.server.generate(prompt, request, reply), request)
        if isinstance(response, dict):
            return "drop" not in reply and self.send({"body": dump(response)})
        stream = {"body": "".join(response), "headers": {"Content-Type": "text/event-stream"}}
        if "drop" in reply:
            self.send(stream, only="".join(response[: reply["drop"]]))
            return False
        return self.send(stream)

    def send(self, reply, only=None):
        body = reply["body"].encode()
        headers = {"content-type": "application/json", "content-length": len(body)}
        headers |= {name.lower(): value for name, value in reply.get("headers", {}).items()}
        lines = [f"HTTP/1.1 {reply.get('status', 200)} Scripted", *(f"{k}: {v}" for k, v in headers.items()), "", ""]
        self.wfile.write("\r\n".join(lines).encode() + (body if only is None else only.encode()))
        return True
