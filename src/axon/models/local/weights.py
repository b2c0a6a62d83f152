"""Finds the GGUF file for a source: on disk, in the cache, or on Hugging Face."""

import fcntl
import os
import re
import shutil
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import httpx2
import huggingface_hub as hub
from huggingface_hub.errors import LocalEntryNotFoundError
from huggingface_hub.utils.tqdm import disable_progress_bars

from axon.errors import ModelError, ProjectError

PUBLISHER = "HuggingFaceTB/SmolLM3-3B"
READY_MADE = "ggml-org/SmolLM3-3B-GGUF"
PREFERRED = ("Q4_K_M", "Q4_0", "Q8_0")

_SHARD = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")
_UNAVAILABLE = (OSError, httpx2.HTTPError)


def find(source: str) -> Path:
    if source.startswith("/"):
        return Path(source)
    try:
        if source in ("", PUBLISHER):
            return _default()
        repository, _, quantization = source.partition(":")
        return _fetch(repository, quantization)
    except _UNAVAILABLE as error:
        reason = str(error).strip().partition("\n")[0]
        raise ModelError(
            f"Cannot get {source or PUBLISHER} from Hugging Face: {reason}\n"
            "Check the name, the network and the free space, and set HF_TOKEN for a gated repository."
        ) from None


def _default() -> Path:
    built = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "axon/models/SmolLM3-3B-Q4_0.gguf"
    if not built.exists():
        with suppress(*_UNAVAILABLE):
            return _fetch(READY_MADE, "")
        _build(built)
    return built


def _build(built: Path) -> None:
    from axon.models.local.convert import convert

    built.parent.mkdir(parents=True, exist_ok=True)
    with built.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if built.exists():  # Another process built it while we waited.
            return
        _say(f"{READY_MADE} cannot be had, so {built} will be built from the publisher's weights, once.")
        # Fixed names, so that an interrupted download resumes and an interrupted build leaves no second copy.
        work = built.with_suffix(".build")
        _download(PUBLISHER, ["*.safetensors", "config.json", "tokenizer.json", "chat_template.jinja"], work)
        convert(work, partial := work / "partial.gguf")
        with partial.open("rb") as written:
            os.fsync(written.fileno())
        partial.rename(built)
        shutil.rmtree(work)


def _fetch(repository: str, quantization: str) -> Path:
    with suppress(LocalEntryNotFoundError):
        folder = Path(hub.snapshot_download(repository, local_files_only=True, allow_patterns=[]))
        names = choose((str(file.relative_to(folder)) for file in folder.rglob("*.gguf")), quantization)
        if names and all((folder / name).exists() for name in names):
            return folder / names[0]
    if not (names := choose(hub.list_repo_files(repository), quantization)):
        wanted = f"{quantization} GGUF" if quantization else "GGUF"
        raise ProjectError(f"{repository} has no {wanted} file. Name a repository that does, such as {READY_MADE}.")
    return _download(repository, names) / names[0]


def choose(files: Iterable[str], quantization: str) -> list[str]:
    """The model to use among a repository's files: one name, or the names of all its shards in order."""
    models = sorted(name for name in files if name.endswith(".gguf") and "mmproj" not in name.lower())
    for wanted in [quantization] if quantization else [*PREFERRED, ""]:
        pattern = rf"(^|[-./_]){re.escape(wanted)}([-./]|$)" if wanted else ""
        if name := next((name for name in models if re.search(pattern, name, re.IGNORECASE)), None):
            if shard := _SHARD.search(name):
                count = int(shard[0][-5:])
                return [_SHARD.sub(f"-{n:05}-of-{count:05}", name) for n in range(1, count + 1)]
            return [name]
    return []


def _download(repository: str, patterns: list[str], folder: Path | None = None) -> Path:
    with disable_progress_bars():
        plan = hub.snapshot_download(repository, allow_patterns=patterns, local_dir=folder, dry_run=True)
    if size := sum(file.file_size or 0 for file in plan if file.will_download):
        amount = f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
        _say(f"Downloading {amount} from huggingface.co/{repository}.")
    return Path(hub.snapshot_download(repository, allow_patterns=patterns, local_dir=folder))


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
