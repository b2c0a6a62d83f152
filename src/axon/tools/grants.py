"""Decides what TypeScript tools may access.

Deno asks us before each access, since its own flags know no patterns or links.
"""

import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from axon.subprocesses import deno_environment
from axon.tools.names import string_literal


@dataclass(frozen=True)
class Grants:
    """The access that `[grants]` in axon.toml gives TypeScript tools, beyond reading the project."""

    read: tuple[str, ...] = ()
    """Files and folders. A relative path starts at the project's root."""
    write: tuple[str, ...] = ()
    """Files and folders, which may be read too."""
    net: tuple[str, ...] = ()
    """Each is `host` or `host:port`, where the host may be `*.example.com`; or `*`, for all."""
    env: tuple[str, ...] = ()
    """The names of environment variables."""
    run: tuple[str, ...] = ()
    """Programs, by name or by path."""


class Permissions:
    """Answers Deno's permission requests from a project's grants. `environment` is what the tools' process gets."""

    def __init__(self, root: Path, grants: Grants) -> None:
        self.root = root
        self._grants = grants
        self._folders = {
            "read": self._granted_paths([".", *grants.read, *grants.write]),
            "write": self._granted_paths(grants.write),
        }
        passed = (*grants.env, "PATH")  # Deno looks for a program before it asks whether it may run it.
        self.environment = {name: os.environ[name] for name in passed if name in os.environ} | deno_environment()

    def refusal(self, permission: str, value: str | None) -> str:
        """Returns why a tool may not have this access, or "". With no `value`, Deno asks for all of that kind."""
        if self._allows(permission, value):
            return ""
        if permission not in ("read", "write", "net", "env", "run"):
            return f"Tools have no {permission} access. Use a Python tool for this."
        if value is None:
            return f"This needs unlimited {permission} access, which tools never have. Use a Python tool for this."
        return (
            f"Tools have no {permission} access to {string_literal(value)}."
            f" To allow it, add it to `{permission}` under [grants] in axon.toml."
        )

    def _allows(self, permission: str, value: str | None) -> bool:
        if value is None:
            return permission == "env"  # The process holds no variable but those granted.
        match permission:
            case "read" | "write":
                return all(_is_within(path, self._folders[permission]) for path in self._interpretations(value))
            case "net":
                return any(_covers_address(grant.lower(), value.lower()) for grant in self._grants.net)
            case "env":  # Node's own modules look for settings such as NODE_DEBUG.
                return value in self._grants.env or value in self.environment or value.startswith("NODE_")
            case "run":
                return self._program(value) in map(self._program, self._grants.run)
            case _:
                return permission == "sys" and value != "inspector"

    def _granted_paths(self, grants: Iterable[str]) -> set[Path]:
        paths: set[Path] = set()
        for grant in grants:
            paths |= self._interpretations(str(Path(grant).expanduser()))
        return paths

    def _interpretations(self, path: str) -> set[Path]:
        """Returns the path as written, and where it leads, whether `..` is taken before the links or after them."""
        joined = self.root / path.replace("\0", "")
        written = os.path.normpath(joined)
        return {Path(written), *(Path(os.path.realpath(one)) for one in {written, str(joined)})}

    def _program(self, name: str) -> Path:
        """Returns the path that identifies a program.

        /bin/sh is /usr/bin/sh, but two links to one program, such as BusyBox, are two programs.
        """
        found = name if "/" in name else shutil.which(name, path=self.environment.get("PATH"))
        if found is None:
            return Path(name)
        path = self.root / found.replace("\0", "")
        return Path(os.path.realpath(path.parent), path.name)


def _is_within(path: Path, granted_paths: Iterable[Path]) -> bool:
    """Whether a grant covers `path`. A grant of a folder leaves out the secrets in it: those must be named."""
    for granted in granted_paths:
        depth = len(granted.parts)
        if path.parts[:depth] == granted.parts and not any(map(_is_secret, path.parts[depth:])):
            return True
    return False


def _is_secret(name: str) -> bool:
    name = name.casefold()  # macOS opens `.ENV` as `.env`.
    return name.startswith(".env") or name in (".git", ".axon")


def _covers_address(grant: str, address: str) -> bool:
    if grant == "*":
        return True
    host = address.rpartition(":")[0]
    if grant.startswith("*."):
        suffix = grant.removeprefix("*")
        return address.endswith(suffix) or host.endswith(suffix)
    return grant in (address, host)
