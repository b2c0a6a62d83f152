"""Puts TypeScript's native compiler into the package, so that users need no Node and no download."""

import hashlib
import os
import platform
import re
import runpy
import shutil
import struct
import subprocess
import sys
import tempfile
import tomllib
from importlib import metadata
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

NATIVE = "src/axon/typescript/native"
# The compiler will not start without lib.d.ts beside it.
COMPILER_FILES = ("lib/tsc", "lib/lib.d.ts", "lib/lib.es*.d.ts", "lib/lib.decorators*.d.ts", "LICENSE", "NOTICE.txt")
# What Deno's V8 implements in full.
SCRIPT_LIBS = ("es2026", "esnext.date", "esnext.disposable", "esnext.intl", "esnext.sharedmemory", "esnext.temporal")
MACH_O_HEADER_BYTES = 32
LC_BUILD_VERSION = 0x32
REFERENCE = re.compile(r"(?m)^/// <reference .*\n")


class CompilerHook(BuildHookInterface):
    def dependencies(self) -> list[str]:
        """Deno, in the version that Axon runs with, since the wheel carries its typings.

        Under `build-system.requires`, it would fail to install on an unsupported system before Axon could say why.
        """
        root = Path(self.root)
        if problem := runpy.run_path(str(root / "src/axon/platforms.py"))["platform_problem"]():
            sys.exit(problem)
        project = tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8"))["project"]
        return [requirement for requirement in project["dependencies"] if re.match(r"deno\b", requirement)]

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        stamp = root / NATIVE / "stamp"
        recipe = hashlib.sha256((root / "deno.lock").read_bytes() + Path(__file__).read_bytes()).hexdigest()
        if not stamp.exists() or stamp.read_text() != recipe:
            fetch(root)
            stamp.write_text(recipe)
        if version != "editable":
            build_data["artifacts"].append(f"/{NATIVE}")
            build_data["pure_python"] = False
            build_data["tag"] = f"py3-none-{platform_tag(root / NATIVE / 'tsc')}"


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
        typings = REFERENCE.sub("", deno(work, "types"))
        (native / "types/deno.d.ts").write_text(typings, encoding="utf-8")
        for pattern in COMPILER_FILES:
            for file in compiler.glob(pattern):
                shutil.copy(file, native)
        (native / "tsc").chmod(0o755)
        join_libs(native)

        shutil.rmtree(root / NATIVE, ignore_errors=True)
        shutil.copytree(native, root / NATIVE)


def join_libs(native: Path) -> None:
    """Each check merges the interfaces that span files anew. In one file, they are merged only once."""
    libs: dict[str, str] = {}

    def add(name: str) -> None:
        if name not in libs:
            text = (native / f"lib.{name}.d.ts").read_text(encoding="utf-8")
            for needed in re.findall(r'(?m)^/// <reference lib="(.+?)"', text):
                add(needed)
            libs[name] = REFERENCE.sub("", text)

    for name in SCRIPT_LIBS:
        add(name)
    modules = {name: text for name, text in libs.items() if "\nexport {};" in text}
    joined = "".join(text for name, text in libs.items() if name not in modules)
    (native / "script").mkdir()
    for name, text in {"all": joined, **modules}.items():
        (native / f"script/{name}.d.ts").write_text(text, encoding="utf-8")


def deno(folder: Path, *arguments: str) -> str:
    environment = {"DENO_TLS_CA_STORE": "mozilla,system", **os.environ, "NO_COLOR": "1", "DENO_NO_UPDATE_CHECK": "1"}
    # pip puts build requirements under a prefix of their own, where `deno.find_deno_bin` does not look.
    (program,) = (file.locate() for file in metadata.files("deno") or () if file.name == "deno")
    return subprocess.check_output([program, *arguments], cwd=folder, env=environment, encoding="utf-8")


def platform_tag(compiler: Path) -> str:
    """The systems that the compiler runs on. It is a Go program, which needs no particular Python."""
    machine = platform.machine()
    if sys.platform == "darwin":
        return f"macosx_{oldest_macos(compiler.read_bytes())}_0_{machine}"
    # The compiler is static, but Deno needs this glibc. Elsewhere pip takes the sdist, whose build says so.
    return f"manylinux_2_27_{machine}"


def oldest_macos(program: bytes) -> int:
    """The oldest major version of macOS that a 64-bit Mach-O program runs on in every release, by its own header."""
    (commands,) = struct.unpack_from("<I", program, 16)
    offset = MACH_O_HEADER_BYTES
    for _ in range(commands):
        command, size, _, version = struct.unpack_from("<4I", program, offset)
        if command == LC_BUILD_VERSION:
            major, minor_and_patch = divmod(version, 1 << 16)
            return major + (minor_and_patch > 0)  # A wheel's tag cannot name a minor version.
        offset += size
    raise ValueError("TypeScript's compiler does not say which macOS it needs.")
