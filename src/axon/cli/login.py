"""`axon login` and `axon logout`: the user's OAuth login at a remote MCP server."""

import os
import sys
import threading
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from axon.cli.invocation import run_async
from axon.cli.terminal import print_note, print_result
from axon.errors import ConfigError, UnknownName
from axon.suggestions import did_you_mean

if TYPE_CHECKING:
    from axon.project.config import McpSettings
    from axon.tools.mcp.login import LoginPage

app = typer.Typer()

ServerName = Annotated[str, typer.Argument(metavar="SERVER", help="The NAME of a table [mcp.NAME] in axon.toml.")]

_READ_BYTES = 4096


@app.command()
def login(
    name: ServerName,
    scope: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Also ask for this scope.")] = None,
    browser: Annotated[bool, typer.Option(help="Whether to open a browser, besides printing the address.")] = True,
) -> None:
    """Log in at a remote MCP server with OAuth. The tokens go in your own configuration folder."""
    from axon.project.mcp_servers import resolve_server

    server = resolve_server(Path.cwd(), name, _remote_settings(name))

    from axon.tools.mcp.login import log_in
    from axon.tools.mcp.oauth import token_folder

    dialog = _TerminalDialog(opens_browser=browser and _has_browser())
    run_async(log_in(server, dialog, scope or ()))
    print_note(f"Logged in at {name}. The tokens are in {token_folder()}.")


@app.command()
def logout(name: ServerName) -> None:
    """Delete your tokens for a remote MCP server, and have them revoked."""
    from axon.project.mcp_servers import resolve_server

    server = resolve_server(Path.cwd(), name, _without_unset_secrets(_remote_settings(name)))

    from axon.tools.mcp.login import LogoutOutcome, log_out

    match run_async(log_out(server)):
        case LogoutOutcome.NOT_LOGGED_IN:
            print_note(f"You are not logged in at {name}.")
        case LogoutOutcome.DELETED:
            print_note(f"Logged out of {name}. The tokens are deleted, but the server did not revoke them.")
        case LogoutOutcome.REVOKED:
            print_note(f"Logged out of {name}. The tokens are deleted and revoked.")


def _remote_settings(name: str) -> "McpSettings":
    from axon.project.config import FILE, read_config

    servers = read_config(Path.cwd()).mcp
    if name not in servers:
        advice = did_you_mean(name, list(servers), otherwise="Add a table [mcp.NAME] with its `url`.")
        raise UnknownName(f"{FILE} has no MCP server `{name}`. {advice}")
    if not servers[name].url:
        raise ConfigError(f"The MCP server `{name}` has a `command`. Only a server with a `url` has a login.")
    return servers[name]


def _without_unset_secrets(settings: "McpSettings") -> "McpSettings":
    """Returns the settings that a logout needs. Tokens can be deleted by a user who no longer has the secrets."""
    oauth = settings.oauth
    if oauth and oauth.client_secret_env and not os.environ.get(oauth.client_secret_env):
        oauth = replace(oauth, client_secret_env=None)
    return replace(settings, headers={}, oauth=oauth)


def _has_browser() -> bool:
    """Whether there is a desktop, or a chosen browser. Otherwise Python would start a text browser in this terminal."""
    return sys.platform == "darwin" or any(os.environ.get(name) for name in ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))


@dataclass(frozen=True)
class _TerminalDialog:
    """The `LoginDialog` of a user at a terminal."""

    opens_browser: bool

    def show(self, page: "LoginPage") -> None:
        import webbrowser

        print_note("To log in, open this address in a browser:")
        print_result(page.url)
        print_note(
            "A browser on another machine will end at a page that does not load. Paste that page's address here."
        )
        if self.opens_browser:
            # With some browsers, `open` returns only when the browser is closed.
            threading.Thread(target=webbrowser.open, args=(page.local_url,), daemon=True).start()

    async def pasted_addresses(self) -> AsyncIterator[str]:
        unfinished = b""
        while data := await _read_input():
            *lines, unfinished = (unfinished + data).split(b"\n")
            for line in lines:
                if address := line.decode(errors="replace").strip():
                    yield address
        if address := unfinished.decode(errors="replace").strip():
            yield address

    def reject_address(self) -> None:
        print_note("That address does not end this login. Paste the whole of the one that has `state=` and `code=`.")


async def _read_input() -> bytes:
    """Returns what next comes on standard input, or nothing at its end. The wait can be cancelled."""
    import anyio

    if sys.stdin is None:
        return b""
    try:
        await anyio.wait_readable(sys.stdin.fileno())
        return os.read(sys.stdin.fileno(), _READ_BYTES)
    except OSError:  # A file, such as /dev/null, cannot be waited for.
        return b""
