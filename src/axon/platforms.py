"""The systems that Axon runs on. The build runs this file by itself, so it imports only the standard library."""

import os
import sys

OLDEST_GLIBC = (2, 27)
"""What Deno's program is linked against."""


def platform_problem() -> str | None:
    """One sentence that says why Axon cannot run on this system, or None if it can."""
    system: str = sys.platform
    if system == "darwin":
        return None
    if system in ("win32", "cygwin"):
        return "Axon does not run on Windows, because it needs Unix file locks and process limits: use it in WSL 2."
    if system != "linux":
        return f"Axon runs only on Linux and macOS, and this system is {system}."
    glibc = _glibc_version()
    if glibc is None:
        return (
            "Axon does not run on a Linux without glibc, such as Alpine with musl, because Deno's package needs glibc: "
            "use an image such as python:3-slim."
        )
    if glibc < OLDEST_GLIBC:
        return (
            f"Axon needs glibc {_dotted(OLDEST_GLIBC)} or later for Deno, and this system has {_dotted(glibc)}: "
            "use a newer Linux, or an image such as python:3-slim."
        )
    return None


def _glibc_version() -> tuple[int, ...] | None:
    try:
        described = os.confstr("CS_GNU_LIBC_VERSION")  # Such as "glibc 2.36".
    except (ValueError, OSError):
        return None
    if not described:
        return None
    return tuple(int(number) for number in described.split()[1].split(".")[:2])


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))
