"""What TypeScript tools may reach. Deno asks before each access, since its own flags know no patterns or links."""

import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from axon.subprocesses import deno_environment
from axon.tools.names import quote


@dataclass(frozen=True)
class Grants:
    """What `[grants]` in axon.toml adds to reading the project."""

    read: tuple[str, ...] = ()
    """Files and folders. A relative path starts at the project's root."""
    write: tuple[str, ...] = ()
    """Files and folders, which may be read too."""
    net: tuple[str, ...] = ()
    """Each is `host` or `host:port`, where the host may be `*.example.com`; or `*`, for all."""
    env: tuple[str, ...] = ()
    run: tuple[str, ...] = ()


class Permissions:
    def __init__(self, root: Path, grants: Grants) -> None:
        self.root = root
        self._grants = grants
        self._folders = {"read": self._places([".", *grants.read, *grants.write]), "write": self._places(grants.write)}
        passed = (*grants.env, "PATH")  # Deno looks for a program before it asks whether it may run it.
        self.environment = {name: os.environ[name] for name in passed if name in os.environ} | deno_environment()

    def refusal(self, permission: str, value: str | None) -> str:
        """Why a tool may not have this access, or nothing. With no `value`, Deno asks for all access of that kind."""
        if self._allows(permission, value):
            return ""
        if permission not in ("read", "write", "net", "env", "run"):
            return f"Tools have no {permission} access. Use a Python tool for this."
        if value is None:
            return f"This needs unlimited {permission} access, which tools never have. Use a Python tool for this."
        return (
            f"Tools have no {permission} access to {quote(value)}."
            f" To allow it, add it to `{permission}` under [grants] in axon.toml."
        )

    def _allows(self, permission: str, value: str | None) -> bool:
        if value is None:
            return permission == "env"  # The process holds no variable but those granted.
        match permission:
            case "read" | "write":
                return all(_is_within(path, self._folders[permission]) for path in self._meanings(value))
            case "net":
                return any(_names_host(grant.lower(), value.lower()) for grant in self._grants.net)
            case "env":  # Node's own modules look for settings such as NODE_DEBUG.
                return value in self._grants.env or value in self.environment or value.startswith("NODE_")
            case "run":
                return self._program(value) in map(self._program, self._grants.run)
            case _:
                return permission == "sys" and value != "inspector"

    def _places(self, grants: Iterable[str]) -> set[Path]:
        return {path for grant in grants for path in self._meanings(str(Path(grant).expanduser()))}

    def _meanings(self, path: str) -> set[Path]:
        """The path as it is written, and where it leads, whether `..` is taken before the links or after them."""
        joined = self.root / path.replace("\0", "")
        written = os.path.normpath(joined)
        return {Path(written), *(Path(os.path.realpath(one)) for one in {written, str(joined)})}

    def _program(self, name: str) -> Path:
        """/bin/sh is /usr/bin/sh, but two links to one program, such as BusyBox, are two programs."""
        found = name if "/" in name else shutil.which(name, path=self.environment.get("PATH"))
        if found is None:
            return Path(name)
        path = self.root / found.replace("\0", "")
        return Path(os.path.realpath(path.parent), path.name)


def _is_within(path: Path, places: Iterable[Path]) -> bool:
    """A grant of a folder leaves out the secrets in it. Only a grant that names one reaches it."""
    return any(
        path.parts[: len(place.parts)] == place.parts and not any(map(_is_secret, path.parts[len(place.parts) :]))
        for place in places
    )


def _is_secret(name: str) -> bool:
    name = name.casefold()  # macOS opens `.ENV` as `.env`.
    return name.startswith(".env") or name in (".git", ".axon")


def _names_host(grant: str, address: str) -> bool:
    if grant == "*":
        return True
    spellings = (address, address.rpartition(":")[0])
    return any(one.endswith(grant[1:]) if grant.startswith("*.") else one == grant for one in spellings)
