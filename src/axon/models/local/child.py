"""The child process: gets the weights, serves them on a Unix socket, and ends when its stdin does.

Its one line on stdout is null when it is ready, or else the error.
"""

import json
import os
import shutil
import sys
import threading
from pathlib import Path

from axon.errors import ModelError

BATCH = 128
"""Tokens read in one step. A cancelled call stops only between steps."""


def main(source: str, window: int, socket: Path) -> None:
    report = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    watch = threading.Thread(target=_end_with_parent, args=(socket.parent,), daemon=True)
    watch.start()
    try:
        from axon.models.local.weights import find

        _server = _serve(find(source), window, socket)  # It serves for as long as it is referred to.
    except Exception as error:
        print(json.dumps({"kind": type(error).__name__, "message": str(error)}), file=report, flush=True)
    else:
        print("null", file=report, flush=True)
    watch.join()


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
    params.n_ctx, params.n_batch, params.n_ubatch = window, BATCH, BATCH
    params.n_parallel = 1
    params.ctx_shift = False  # It would drop the start of a long conversation in silence.
    params.cache_ram_mib = 1024
    params.warmup = params.ui = False
    try:
        return xllamacpp.Server(params)
    except RuntimeError:
        said = "\n".join(log.read_text(errors="replace").splitlines()[:3])
        raise ModelError(f"llama.cpp cannot load {weights}. Check that the file is whole.\n{said}".strip()) from None


def _end_with_parent(folder: Path) -> None:
    os.read(0, 1)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
