"""The child process: gets the weights, serves them on a Unix socket, and ends when its stdin does.

It writes one line of JSON to stdout: null when it is ready, or else `{"message": ..., "is_project_error": ...}`.
"""

import json
import os
import shutil
import sys
import threading
from pathlib import Path

from axon.errors import ModelError, ProjectError

_BATCH_TOKENS = 128
"""Tokens read in one step. A cancelled call stops only between steps."""


def main(source: str, window: int, socket: Path) -> None:
    """Serves the model that `source` names until the parent ends."""
    report = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What a library prints must not be taken for the report.
    parent_watcher = threading.Thread(target=_end_with_parent, args=(socket.parent,), daemon=True)
    parent_watcher.start()
    try:
        from axon.models.local.weights import find_weights

        _server = _serve(find_weights(source), window, socket)  # It serves for as long as it is referred to.
    except Exception as error:
        failure = {"message": str(error), "is_project_error": isinstance(error, ProjectError)}
        print(json.dumps(failure), file=report, flush=True)
    else:
        print("null", file=report, flush=True)
    parent_watcher.join()


def _serve(weights: Path, window: int, socket: Path) -> object:
    log = socket.with_name("log")
    with log.open("w") as sink:
        os.dup2(sink.fileno(), 1)
        os.dup2(sink.fileno(), 2)
    import xllamacpp  # type: ignore[import-untyped]

    params = xllamacpp.CommonParams()
    params.model.path = str(weights)
    params.hostnames = [str(socket)]
    params.verbosity = 1  # Errors alone.
    params.n_ctx = window
    params.n_batch = _BATCH_TOKENS
    params.n_ubatch = _BATCH_TOKENS
    params.n_parallel = 1
    params.ctx_shift = False  # It would drop the start of a long conversation in silence.
    params.cache_ram_mib = 1024
    params.warmup = False
    params.ui = False
    try:
        return xllamacpp.Server(params)
    except RuntimeError:
        logged = "\n".join(log.read_text(errors="replace").splitlines()[:3])
        raise ModelError(f"llama.cpp cannot load {weights}. Check that the file is whole.\n{logged}".strip()) from None


def _end_with_parent(folder: Path) -> None:
    os.read(0, 1)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
