"""Puts TypeScript's native compiler into the package, so that users need no Node and no download."""

import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from deno import find_deno_bin
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

NATIVE = "src/axon/typescript/native"
# The compiler will not start without lib.d.ts beside it.
COMPILER_FILES = ("lib/tsc", "lib/lib.d.ts", "lib/lib.es*.d.ts", "lib/lib.decorators*.d.ts", "LICENSE", "NOTICE.txt")


class CompilerHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        lock = root / NATIVE / "deno.lock"
        if not lock.exists() or lock.read_bytes() != (root / "deno.lock").read_bytes():
            fetch(root)
        if version != "editable":
            build_data["artifacts"].append(f"/{NATIVE}")
            build_data["pure_python"] = False
            build_data["tag"] = f"py3-none-{platform_tag()}"


def fetch(root: Path) -> None:
    """Downloads the packages that deno.lock pins, and keeps the files that Axon uses."""
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        for name in ("deno.json", "deno.lock"):
            shutil.copy(root / name, work)
        deno(work, "install", "--frozen", "--quiet", "--node-modules-dir=auto")
        store, native = work / "node_modules/.deno", work / "native"
        (compiler,) = store.glob("@typescript+*/node_modules/@typescript/*")
        (node,) = store.glob("@types+node@*/node_modules/@types/node")
        (undici,) = store.glob("undici-types@*/node_modules/undici-types")

        shutil.copytree(node, native / "types/node")
        shutil.copytree(undici, native / "types/undici-types")
        # Deno prints its libraries joined into one, still with their references to each other.
        typings = re.sub(r"(?m)^/// <reference .*\n", "", deno(work, "types"))
        (native / "types/deno.d.ts").write_text(typings, encoding="utf-8")
        for pattern in COMPILER_FILES:
            for file in compiler.glob(pattern):
                shutil.copy(file, native)
        (native / "tsc").chmod(0o755)

        shutil.rmtree(root / NATIVE, ignore_errors=True)
        shutil.copytree(native, root / NATIVE)
        # Last, so that an interrupted build is never taken for a finished one.
        shutil.copy(root / "deno.lock", root / NATIVE)


def deno(folder: Path, *arguments: str) -> str:
    environment = {"DENO_TLS_CA_STORE": "mozilla,system", **os.environ, "NO_COLOR": "1", "DENO_NO_UPDATE_CHECK": "1"}
    command = [find_deno_bin(), *arguments]
    return subprocess.check_output(command, cwd=folder, env=environment, encoding="utf-8")


def platform_tag() -> str:
    """The compiler is a static Go program: it needs no particular Python or C library."""
    machine = platform.machine()
    if sys.platform == "darwin":
        return f"macosx_12_0_{machine}"
    return f"manylinux_2_17_{machine}"
