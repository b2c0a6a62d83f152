"""A server on this machine that answers in the documented formats of Gemini, Vertex and Bedrock."""

import json
import struct
import threading
import zlib
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass(frozen=True)
class Response:
    body: bytes
    status: int = 200
    content_type: str = "application/json"
    headers: dict = field(default_factory=dict)
    hangs: bool = False
    """After its body, the response stays open until the client hangs up."""


@dataclass(frozen=True)
class Request:
    path: str
    headers: Message
    content: bytes

    @property
    def body(self):
        return json.loads(self.content)


class CloudServer:
    """Gives its responses in order, and then repeats the last."""

    def __init__(self):
        self.responses = []
        self.requests = []
        self.hung_up = threading.Event()
        server = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self):
                content = self.rfile.read(int(self.headers["content-length"]))
                server.requests.append(Request(self.path, self.headers, content))
                response = server.responses[min(len(server.requests), len(server.responses)) - 1]
                self.send_response(response.status)
                headers = {"content-type": response.content_type, "transfer-encoding": "chunked", **response.headers}
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(b"%x\r\n%b\r\n" % (len(response.body), response.body))
                if response.hangs:
                    self.rfile.read(1)
                    server.hung_up.set()
                else:
                    self.wfile.write(b"0\r\n\r\n")
                self.close_connection = True

            def end_headers(self):
                self.send_header("connection", "close")
                super().end_headers()

            def log_message(self, *_):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._http.shutdown()
        self._http.server_close()


def document(value, status=200, headers=None):
    return Response(json.dumps(value).encode(), status, headers=headers or {})


# Google: https://ai.google.dev/api/generate-content

GOOGLE_USAGE = {
    "promptTokenCount": 100,
    "cachedContentTokenCount": 60,
    "candidatesTokenCount": 5,
    "thoughtsTokenCount": 15,
    "totalTokenCount": 120,
}


def google_stream(*chunks):
    events = "".join(f"data: {json.dumps(chunk)}\r\n\r\n" for chunk in chunks)
    return Response(events.encode(), content_type="text/event-stream")


def google_chunk(*parts, **candidate):
    return {"candidates": [{"content": {"role": "model", "parts": parts}, **candidate}], "usageMetadata": GOOGLE_USAGE}


def google_reply(*pieces, reason="STOP"):
    chunks = [google_chunk({"text": "Hmm.", "thought": True}), *(google_chunk({"text": piece}) for piece in pieces)]
    if reason:
        chunks.append(google_chunk(finishReason=reason))
    return google_stream(*chunks)


def google_error(status, name, message, details=()):
    return document({"error": {"code": status, "status": name, "message": message, "details": details}}, status)


# Bedrock: https://docs.aws.amazon.com/bedrock/latest/APIReference/API_runtime_ConverseStream.html

BEDROCK_USAGE = {"inputTokens": 40, "cacheReadInputTokens": 60, "outputTokens": 20, "totalTokens": 120}


def bedrock_stream(*events):
    return Response(b"".join(_frame(*event) for event in events), content_type="application/vnd.amazon.eventstream")


def bedrock_text(piece):
    return "contentBlockDelta", {"contentBlockIndex": 1, "delta": {"text": piece}}


def bedrock_ending(reason, usage=BEDROCK_USAGE):
    return ("messageStop", {"stopReason": reason}), ("metadata", {"usage": usage, "metrics": {"latencyMs": 1}})


def bedrock_reply(*pieces, reason="end_turn"):
    events = [
        ("messageStart", {"role": "assistant"}),
        ("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"reasoningContent": {"text": "Hmm."}}}),
        *map(bedrock_text, pieces),
    ]
    if reason:
        events += bedrock_ending(reason)
    return bedrock_stream(*events)


def bedrock_error(status, name, message):
    return document({"message": message}, status, {"x-amzn-errortype": name})


def _frame(name, payload):
    """One message of AWS's event stream: two lengths, a checksum, the headers, the payload and a checksum."""
    kind = "exception" if name.endswith("Exception") else "event"
    headers = b""
    for key, value in {":message-type": kind, f":{kind}-type": name, ":content-type": "application/json"}.items():
        headers += struct.pack("B", len(key)) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))
