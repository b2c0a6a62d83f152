"""A receiver of notices on loopback, which verifies each with the Standard Webhooks library."""

import base64
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

SECRET = "whsec_" + base64.b64encode(b"a key for the tests, of 32 bytes").decode()
URL_SECRET = "path-secret-7f3a"


@dataclass(frozen=True)
class Post:
    """One verified attempt, and the status that the receiver had for it."""

    path: str
    headers: dict
    body: bytes
    notice: dict
    status: int | None


class Receiving(ThreadingHTTPServer):
    """A server that answers each post with `status` and `headers`. With a status of None, it never answers."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.status = 204
        self.headers = {}
        self.posts = []
        self.closed = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}/{URL_SECRET}"
        self.env = {"NOTIFY_SECRET": SECRET, "NOTIFY_URL": self.url}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    settings = '[notify]\nurl = "${NOTIFY_URL}"\nsecret_env = "NOTIFY_SECRET"\n'

    def taken(self):
        """The run's id and status in each notice that was answered with 204."""
        return [(post.notice["data"]["id"], post.notice["data"]["status"]) for post in self.posts if post.status == 204]

    def __exit__(self, *_):
        self.closed.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        headers = dict(self.headers)
        status = self.server.status
        self.server.posts.append(Post(self.path, headers, body, Webhook(SECRET).verify(body, headers), status))
        if status is None:
            self.server.closed.wait()
            return
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in self.server.headers.items():
                self.send_header(name, value)
            self.end_headers()

    def log_message(self, *_):
        pass
