"""Model files, from a folder or from the Hugging Face hub by way of its cache. Every call here blocks."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from axon.errors import ProjectError

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from tokenizers import CompiledTokenizer

_loading = threading.Lock()


class Onnx(NamedTuple):
    session: Any
    """An `onnxruntime.InferenceSession`, which has no annotations."""
    tokenizer: "CompiledTokenizer"

    def run(self, texts: Sequence[str | tuple[str, str]], max_tokens: int) -> tuple["NDArray[Any]", "NDArray[Any]"]:
        """The model's first output for a batch of texts or pairs, and the mask that tells tokens from padding."""
        import numpy
        from tokenizers import Padding, Truncation

        encoded = self.tokenizer.encode_batch(list(texts), padding=Padding(), truncation=Truncation(max_tokens))
        inputs = {
            "input_ids": numpy.array([each.ids for each in encoded], numpy.int64),
            "attention_mask": numpy.array([each.attention_mask for each in encoded], numpy.int64),
            "token_type_ids": numpy.array([each.type_ids for each in encoded], numpy.int64),
        }
        outputs = self.session.run(None, {wanted.name: inputs[wanted.name] for wanted in self.session.get_inputs()})
        return outputs[0], inputs["attention_mask"]


def fetch(repo: str, filename: str) -> Path:
    """The path of a model's file. `repo` is a folder or a name on the hub; a cached file costs no request."""
    folder = Path(repo).expanduser()
    if folder.is_dir():
        if not (folder / filename).is_file():
            raise ProjectError(f"The model folder {repo} has no {filename}. Add it, or name another model.")
        return folder / filename
    with needs_onnx_extra(f"Downloading {repo}"):
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
        from huggingface_hub.errors import HFValidationError
        from huggingface_hub.utils.tqdm import tqdm
    try:
        if isinstance(cached := try_to_load_from_cache(repo, filename), str):
            return Path(cached)
        quiet: Any = partial(tqdm, disable=True)
        return Path(hf_hub_download(repo, filename, tqdm_class=quiet))
    except HFValidationError as error:
        raise ProjectError(f"{repo} is neither a folder nor a model's name on the hub, like owner/model.") from error
    except Exception as error:  # The hub's errors and its HTTP client's have no common root.
        raise ProjectError(
            f"Cannot download {filename} of the model {repo} ({type(error).__name__}). Check the name, the network "
            "and the disk, set HF_TOKEN for a private model, or name a folder that holds the model."
        ) from error


def onnx_file(name_or_folder: str) -> Path:
    beside = Path(name_or_folder).expanduser() / "model.onnx"
    return beside if beside.is_file() else fetch(name_or_folder, "onnx/model.onnx")


def load_onnx(name_or_folder: str) -> Onnx:
    """Loads `onnx/model.onnx` (in a folder, also `model.onnx`) and `tokenizer.json`, once in a process."""
    with _loading:
        return _load_onnx(name_or_folder)


@cache
def _load_onnx(name: str) -> Onnx:
    with needs_onnx_extra(f"The model {name}"):
        import onnxruntime  # type: ignore[import-untyped, unused-ignore]
        from tokenizers import Tokenizer
    weights, vocabulary = onnx_file(name), fetch(name, "tokenizer.json")
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    # Spinning threads would take the cores from the runs that wait for the answer.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        return Onnx(session, Tokenizer.from_file(vocabulary).compile())
    except Exception as error:  # ONNX Runtime's errors derive straight from Exception.
        raise ProjectError(
            f"Cannot load the model {name}: {error}\nFetch {weights} and {vocabulary} again, or name another model."
        ) from error


@contextmanager
def needs_onnx_extra(what: str) -> Iterator[None]:
    """Turns a failed import into an error that names the install command."""
    try:
        yield
    except ImportError as error:
        raise ProjectError(f"{what} needs an extra. Run `pip install 'axon-runtime[onnx]'`.") from error
