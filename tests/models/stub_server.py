"""A server on loopback that gives a fixed JSON document for each path."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class StubServer(ThreadingHTTPServer):
    """Answers with `documents[path]`, or 404. A text is sent as it is. `requests` has each method, path and body."""

    def __init__(self, documents):
        super().__init__(("127.0.0.1", 0), StubHandler)
        self.documents = documents
        self.requests = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class StubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.requests.append((self.command, self.path, json.loads(body or "null")))
        document = self.server.documents.get(self.path, {})
        content = document if isinstance(document, str) else json.dumps(document)
        self.send_response(200 if self.path in self.server.documents else 404)
        self.end_headers()
        self.wfile.write(content.encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass
