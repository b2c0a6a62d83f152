"""A scripted provider on loopback. It speaks Chat Completions, Responses and Messages, and counts tokens."""

import json
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass
from socketserver import StreamRequestHandler, ThreadingTCPServer

BYTES_PER_TOKEN = 4
GREEDY_TOKENS = 5000
PIECE_CHARACTERS = 23
"""Characters in one piece of a stream. A prime, so that pieces end in the middle of tags."""
ANTHROPIC_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "content_filter": "refusal"}


class Provider(ThreadingTCPServer):
    """An HTTP server that stands in for a model's provider. It listens from the moment when it is made.

    It serves `replies` in order; with `repeat`, the last one for ever. `{n}` in a text is the call's number.

    A reply is text, a table, or a function from the prompt to either. A table holds any of:

    text     what the model says
    finish   the stop reason; OpenAI's names are translated for the other formats
    delay    seconds before the response
    greedy   bill all the output that the request allows, up to 5,000 tokens
    usage    False to report none, or a table to report as it is
    drop     hang up after this many events of a stream, or at once if there is no stream
    body     a raw response, with `status` and `headers`
    """

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, replies, repeat=False):
        super().__init__(("127.0.0.1", 0), ConnectionHandler)
        self.replies = list(replies)
        self.repeat = repeat
        self.prompts = []  # The text of each call's messages, joined by newlines.
        self.requests = []  # Each call's JSON body.
        self.headers = []  # Each call's headers, with names in lower case.
        self.paths = []  # The path of each request, even if no route has it.
        self.billed = 0  # The input and output tokens of all calls.
        self.connections = set()
        self.lock = threading.Lock()
        self.closed = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def url(self):
        """The server's address, with no path."""
        return f"http://127.0.0.1:{self.server_address[1]}"

    @property
    def env(self):
        """The variables that point Axon at this server. Set AXON_MODEL to `anthropic:mock-1` for the other route."""
        return {
            "AXON_MODEL": "openai:mock-1",
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": "sk-mock",
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": "sk-mock",
        }

    def next_reply(self, prompt, request, headers):
        """Records a call, and returns its reply as a table."""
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
        """Cuts a reply off at the request's output cap, bills the call, and returns the `Generated`."""
        text = reply["text"]
        finish = reply.get("finish", "stop")
        output_tokens = len(text) // BYTES_PER_TOKEN
        cap = output_cap(request) or max(output_tokens, GREEDY_TOKENS)
        if output_tokens > cap:
            text = text[: cap * BYTES_PER_TOKEN]
            finish = "length"
            output_tokens = cap
        if reply.get("greedy"):
            output_tokens = min(cap, GREEDY_TOKENS)
        input_tokens = len(prompt.encode()) // BYTES_PER_TOKEN
        with self.lock:
            self.billed += input_tokens + output_tokens
        return Generated(
            model=request["model"],
            text=text,
            finish=finish,
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            usage=reply.get("usage", True),
        )

    def close(self):
        """Stops listening, and hangs up on every client, including those that wait out a `delay`."""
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
    """What the model wrote for one call, before it is put into either provider's format."""

    model: str
    text: str
    finish: str
    input_tokens: int
    output_tokens: int
    usage: bool | dict

    def pieces(self):
        """The text, cut into the pieces of a stream."""
        return [self.text[start : start + PIECE_CHARACTERS] for start in range(0, len(self.text), PIECE_CHARACTERS)]

    def usage_field(self, **counts):
        """The `usage` field of a response: `counts`, or what the reply asked to report in their place."""
        if not self.usage:
            return {}
        if self.usage is True:
            return {"usage": counts}
        return {"usage": self.usage}


def openai_response(generated, request):
    """A response of Chat Completions: one document, or a list of events if the request asks for a stream."""
    head = {"id": "chatcmpl-1", "created": 0, "model": generated.model}
    usage = generated.usage_field(
        prompt_tokens=generated.input_tokens,
        completion_tokens=generated.output_tokens,
        total_tokens=generated.input_tokens + generated.output_tokens,
    )
    if not request.get("stream"):
        choice = {
            "index": 0,
            "message": {"role": "assistant", "content": generated.text},
            "finish_reason": generated.finish,
        }
        return {**head, "object": "chat.completion", "choices": [choice], **usage}
    head["object"] = "chat.completion.chunk"
    choices = [{"index": 0, "delta": {"content": piece}, "finish_reason": None} for piece in generated.pieces()]
    choices.append({"index": 0, "delta": {}, "finish_reason": generated.finish})
    chunks = [{**head, "choices": [choice]} for choice in choices]
    if request.get("stream_options", {}).get("include_usage"):
        chunks.append({**head, "choices": [], **usage})
    return [*(f"data: {dump(chunk)}\n\n" for chunk in chunks), "data: [DONE]\n\n"]


def anthropic_response(generated, request):
    """A response of Messages: one document, or a list of events if the request asks for a stream."""
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": generated.model}
    reason = ANTHROPIC_STOP_REASONS.get(generated.finish, generated.finish)
    if not request.get("stream"):
        usage = generated.usage_field(input_tokens=generated.input_tokens, output_tokens=generated.output_tokens)
        return {**head, "content": [{"type": "text", "text": generated.text}], "stop_reason": reason, **usage}
    first_usage = generated.usage_field(input_tokens=generated.input_tokens, output_tokens=1)
    last_usage = generated.usage_field(output_tokens=generated.output_tokens)
    deltas = [{"type": "text_delta", "text": piece} for piece in generated.pieces()]
    events = [
        {"type": "message_start", "message": {**head, "content": [], "stop_reason": None, **first_usage}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "ping"},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, **last_usage},
        {"type": "message_stop"},
    ]
    return [f"event: {event['type']}\ndata: {dump(event)}\n\n" for event in events]


def responses_response(generated, request):
    """A response of the Responses API: one document, or a list of events if the request asks for a stream."""
    head = {"id": "resp_1", "object": "response", "model": generated.model, "error": None}
    item = {"id": "msg_1", "type": "message", "role": "assistant", "content": []}
    output = [{**item, "content": [{"type": "output_text", "text": generated.text, "annotations": []}]}]
    ending = {"status": "completed"}
    if generated.finish == "tool_calls":
        output.append({"type": "function_call", "call_id": "call_1", "name": "notes", "arguments": "{}"})
    elif generated.finish != "stop":
        reason = {"length": "max_output_tokens"}.get(generated.finish, generated.finish)
        ending = {"status": "incomplete", "incomplete_details": {"reason": reason}}
    usage = generated.usage_field(input_tokens=generated.input_tokens, output_tokens=generated.output_tokens)
    whole = {**head, **ending, "output": output, **usage}
    if not request.get("stream"):
        return whole
    events = [
        {"type": "response.created", "response": {**head, "status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": item},
        *({"type": "response.output_text.delta", "delta": piece} for piece in generated.pieces()),
        {"type": "response.output_text.done", "text": generated.text},
        {"type": f"response.{whole['status']}", "response": whole},
    ]
    return [f"event: {event['type']}\ndata: {dump(event)}\n\n" for event in events]


def count_response(generated, _request):
    """The answer of an endpoint that counts tokens."""
    return {"input_tokens": generated.input_tokens}


ROUTES = {
    "/v1/chat/completions": openai_response,
    "/v1/responses": responses_response,
    "/v1/responses/input_tokens": count_response,
    "/v1/messages": anthropic_response,
    "/v1/messages/count_tokens": count_response,
}


def dump(value):
    """A value as JSON text, with characters outside ASCII left as they are."""
    return json.dumps(value, ensure_ascii=False)


def prompt_of(request):
    """The texts of a request's system prompt and messages, joined by newlines."""
    contents = [message.get("content") or "" for message in request.get("input") or request["messages"]]
    if "system" in request:
        contents.insert(0, request["system"])
    return "\n".join(map(text_of, contents))


def text_of(content):
    """The text of a message's content, which is a text or a list of parts."""
    if isinstance(content, str):
        return content
    return "".join(part.get("text", "") for part in content)


def output_cap(request):
    """The most output tokens that a request allows, or None if it sets no limit."""
    return request.get("max_completion_tokens") or request.get("max_tokens") or request.get("max_output_tokens")


class ConnectionHandler(StreamRequestHandler):
    """The server's side of one connection, which speaks just enough HTTP/1.1.

    `http.server` spends longer on headers than the clients under measurement do.
    """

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
        """Answers one request, and returns whether the connection is still good."""
        if not (request_line := self.rfile.readline()):
            return False
        headers = {}
        while line := self.rfile.readline().strip():
            name, _, value = line.decode().partition(":")
            headers[name.lower()] = value.strip()
        size = int(headers.get("content-length", 0))
        if len(body := self.rfile.read(size)) < size:
            return False
        path = request_line.decode().split()[1].partition("?")[0]
        self.server.paths.append(path)
        route = ROUTES.get(path)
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
        """Sends a raw reply. With `only`, it sends that text alone, under the headers of the whole body."""
        body = reply["body"].encode()
        headers = {"content-type": "application/json", "content-length": len(body)}
        headers |= {name.lower(): value for name, value in reply.get("headers", {}).items()}
        lines = [f"HTTP/1.1 {reply.get('status', 200)} Scripted"]
        lines += [f"{name}: {value}" for name, value in headers.items()]
        if only is not None:
            body = only.encode()
        self.wfile.write("\r\n".join([*lines, "", ""]).encode() + body)
        return True
