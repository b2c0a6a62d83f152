import asyncio
import socket
import threading

import pytest
import uvicorn
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from starlette.responses import JSONResponse, Response

from axon.errors import ProjectError
from axon.tools.mcp import McpServer, connect
from axon.tools.tool import OutcomeUnknown, ToolDeclined, ToolRaised

HEADERS = {"Authorization": "Bearer sk-0123456789abcdef"}


class HttpServer:
    """The SDK's own server on loopback, behind a gateway that wants a key and can be told to fail."""

    def __init__(self, key=HEADERS["Authorization"]):
        self.key = key
        self.port = 0
        self.faults = []
        self.methods = []
        self.waiting = threading.Event()

    def start(self):
        server = MCPServer("site", log_level="CRITICAL")

        @server.tool()
        def repeat(word: str, times: int = 2) -> str:
            return word * times

        @server.tool()
        def huge() -> int:
            return 2**53 + 1

        @server.tool()
        def pay(times_out: bool) -> None:
            if times_out:
                raise TimeoutError("The bank is slow.")
            raise ToolError("The card has expired.")

        @server.tool()
        async def wait() -> None:
            self.waiting.set()
            await asyncio.sleep(600)

        app = server.streamable_http_app()

        async def gateway(scope, receive, send):
            if scope["type"] == "http":
                self.methods.append(scope["method"])
                if self.key and dict(scope["headers"]).get(b"authorization") != self.key.encode():
                    return await Response(status_code=401)(scope, receive, send)
                if self.faults and scope["method"] == "POST":
                    return await self.faults.pop()(scope, receive, send)
            return await app(scope, receive, send)

        listener = socket.create_server(("127.0.0.1", self.port))
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/mcp"
        self._server = uvicorn.Server(uvicorn.Config(gateway, log_config=None, timeout_graceful_shutdown=0))
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def stop(self):
        self._server.should_exit = True
        self._thread.join()


@pytest.fixture
def site(monkeypatch):
    # Otherwise one server's shutdown ends the streams of every later one in this process.
    monkeypatch.setattr("sse_starlette.sse.AppStatus.enable_automatic_graceful_drain", False)
    site = HttpServer()
    site.start()
    yield site
    site.stop()


@pytest.fixture
async def toolbox(site):
    toolbox = await connect(McpServer("site", url=site.url, headers=HEADERS))
    yield toolbox
    toolbox.close()


@pytest.fixture
def call(toolbox):
    tools = {tool.name: tool for tool in toolbox.tools}
    return lambda name, **arguments: tools[f"site.{name}"].call([arguments])


async def test_tools_are_called_over_http_and_the_session_is_ended(site, toolbox, call):
    assert await call("repeat", word="é") == {"result": "éé"}
    assert await call("repeat", word="x", times=3_000_000) == {"result": "x" * 3_000_000}
    with pytest.raises(OutcomeUnknown, match=r"past 2\^53"):
        await call("huge")
    toolbox.close()
    assert site.methods[-1] == "DELETE"


async def test_a_server_that_cannot_be_used_is_explained_without_its_key(site):
    async def failure(url, headers):
        with pytest.raises(ProjectError) as raised:
            await connect(McpServer("site", url=f"{url}?key=topsecret", headers=headers))
        assert "topsecret" not in str(raised.value)
        return str(raised.value)

    assert "HTTP 401 Unauthorized. Check its `headers`" in await failure(site.url, {"Authorization": "topsecret"})
    assert "line break" in await failure(site.url, {"Authorization": "topsecret\n"})
    assert "HTTP 404 Not Found. Check its `url`" in await failure(site.url + "x", HEADERS)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert "cannot be reached" in await failure(f"http://127.0.0.1:{deaf.getsockname()[1]}", HEADERS)


async def test_only_a_refusal_proves_that_a_call_did_not_act(site, call):
    def page(status):
        return Response("<html>", status, media_type="text/html")

    def error(status, code):
        return JSONResponse({"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": "No"}}, status)

    refusals = [page(429), page(400), error(400, -32602), error(200, -32601)]
    refusals += [error(401, -32001), error(403, -32000)]
    doubts = [page(504), page(408), page(200), error(200, -32001), error(400, -32603)]
    doubts += [error(status, -32602) for status in (408, 500, 502)]
    for faults, outcome in (refusals, ToolDeclined), (doubts, OutcomeUnknown):
        for fault in faults:
            site.faults.append(fault)
            with pytest.raises(outcome):
                await call("repeat", word="a")
            assert await call("repeat", word="a") == {"result": "aa"}


async def test_a_timeout_inside_the_sdks_server_is_a_doubt_and_a_stated_error_is_not(call):
    with pytest.raises(OutcomeUnknown, match="may have acted"):
        await call("pay", times_out=True)
    with pytest.raises(ToolRaised, match="The card has expired") as raised:
        await call("pay", times_out=False)
    assert raised.type is ToolRaised


async def test_a_server_that_goes_away_fails_its_calls_and_is_reached_again(site, call):
    pending = asyncio.create_task(call("wait"))
    assert await asyncio.to_thread(site.waiting.wait, 30)
    site.stop()
    with pytest.raises(OutcomeUnknown, match="may have acted"):
        await pending
    with pytest.raises(ToolDeclined, match="cannot be reached"):
        await call("repeat", word="a")
    site.start()
    assert await call("repeat", word="a") == {"result": "aa"}
