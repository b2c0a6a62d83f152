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
from tqdm import tqdm  # type: ignore[import-untyped]

from axon.errors import ModelError, ProjectError

PUBLISHER = "HuggingFaceTB/SmolLM3-3B"
"""The repository of the default model's original weights."""
READY_MADE = "ggml-org/SmolLM3-3B-GGUF"
"""The repository of the default model as a GGUF file."""

_PREFERRED_QUANTIZATIONS = ("Q4_K_M", "Q4_0", "Q8_0")
_SHARD = re.compile(r"-\d{5}-of-(?P<count>\d{5})(?=\.gguf$)")
_UNAVAILABLE = (OSError, httpx2.HTTPError)


def find_weights(source: str) -> Path:
    """The GGUF file for an absolute path, for `OWNER/NAME[:QUANTIZATION]`, or for "", which is the default model."""
    if source.startswith("/"):
        return Path(source)
    try:
        if source in ("", PUBLISHER):
            return _default_weights()
        repository, _, quantization = source.partition(":")
        return _fetch(repository, quantization)
    except _UNAVAILABLE as error:
        reason = str(error).strip().partition("\n")[0]
        raise ModelError(
            f"Cannot get {source or PUBLISHER} from Hugging Face: {reason}\n"
            "Check the name, the network and the free space, and set HF_TOKEN for a gated repository."
        ) from None


def _default_weights() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    built = cache / "axon/models/SmolLM3-3B-Q4_0.gguf"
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
        _announce(f"{READY_MADE} cannot be had, so {built} will be built from the publisher's weights, once.")
        # Fixed names, so that an interrupted download resumes and an interrupted build leaves no second copy.
        work = built.with_suffix(".build")
        shards = [name for name in hub.list_repo_files(PUBLISHER) if name.endswith(".safetensors")]
        _download(PUBLISHER, [*shards, "config.json", "tokenizer.json", "chat_template.jinja"], work)
        partial = work / "partial.gguf"
        convert(work, partial)
        with partial.open("rb") as written:
            os.fsync(written.fileno())
        partial.rename(built)
        shutil.rmtree(work)


def _fetch(repository: str, quantization: str) -> Path:
    """A repository's GGUF file. If it is in Hugging Face's cache, the network is not used."""
    with suppress(LocalEntryNotFoundError):
        folder = Path(hub.snapshot_download(repository, local_files_only=True, allow_patterns=[]))
        names = choose_files((str(file.relative_to(folder)) for file in folder.rglob("*.gguf")), quantization)
        if names and all((folder / name).exists() for name in names):
            return folder / names[0]
    names = choose_files(hub.list_repo_files(repository), quantization)
    if not names:
        wanted = f"{quantization} GGUF".lstrip()
        raise ProjectError(f"{repository} has no {wanted} file. Name a repository that does, such as {READY_MADE}.")
    return _download(repository, names)[0]


def choose_files(files: Iterable[str], quantization: str) -> list[str]:
    """The model to use among a repository's files: one name, or the names of all its shards in order."""
    models = sorted(name for name in files if name.endswith(".gguf") and "mmproj" not in name.lower())
    for wanted in [quantization] if quantization else _PREFERRED_QUANTIZATIONS:
        for name in models:
            if re.search(rf"(^|[-./_]){re.escape(wanted)}([-./]|$)", name, re.IGNORECASE):
                return _all_shards(name)
    if models and not quantization:
        return _all_shards(models[0])
    return []


def _all_shards(name: str) -> list[str]:
    shard = _SHARD.search(name)
    if not shard:
        return [name]
    count = int(shard["count"])
    return [_SHARD.sub(f"-{number:05}-of-{count:05}", name) for number in range(1, count + 1)]


def _download(repository: str, names: list[str], folder: Path | None = None) -> list[Path]:
    plan = [hub.hf_hub_download(repository, name, local_dir=folder, dry_run=True) for name in names]
    if size := sum(file.file_size or 0 for file in plan if file.will_download):
        _announce(f"Downloading {_format_size(size)} from huggingface.co/{repository}.")
    # The client's own bar shows only in a terminal, and a log should show a download of gigabytes too.
    return [Path(hub.hf_hub_download(repository, name, local_dir=folder, tqdm_class=tqdm)) for name in names]


def _format_size(size: int) -> str:
    if size >= 1e9:
        return f"{size / 1e9:.1f} GB"
    return f"{size / 1e6:.0f} MB"


def _announce(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
