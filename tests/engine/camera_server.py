"""An MCP server, made with the SDK, whose tools return images in each way that the SDK has."""

import base64
from pathlib import Path
from typing import Annotated

from mcp.server.mcpserver import Image, MCPServer
from mcp.types import BlobResourceContents, CallToolResult, EmbeddedResource, ImageContent, TextContent
from pydantic import BaseModel

server = MCPServer("camera")
PNG = Path("shot.png").read_bytes()
BASE64 = base64.b64encode(PNG).decode()
BLOCK = ImageContent(type="image", data=BASE64, mime_type="image/png")


class Size(BaseModel):
    width: int


class Frame(BaseModel):
    png: str


@server.tool()
def screenshot() -> Image:
    return Image(data=PNG, format="png")


@server.tool()
def captioned() -> CallToolResult:
    return CallToolResult(content=[TextContent(type="text", text="The door."), BLOCK])


@server.tool()
def embedded() -> CallToolResult:
    resource = BlobResourceContents(uri="camera://1", mime_type="image/png", blob=BASE64)
    return CallToolResult(content=[EmbeddedResource(type="resource", resource=resource)])


@server.tool()
def beside_structure() -> Annotated[CallToolResult, Size]:
    return CallToolResult(content=[BLOCK], structured_content={"width": 8})


@server.tool()
def inside_structure() -> Annotated[CallToolResult, Frame]:
    return CallToolResult(content=[BLOCK], structured_content={"png": BASE64})


@server.tool()
def damaged() -> CallToolResult:
    data = base64.b64encode(b"<svg></svg>").decode()
    return CallToolResult(content=[ImageContent(type="image", data=data, mime_type="image/svg+xml")])


server.run()
