"""Fetches and loads ONNX models, from a folder or from the Hugging Face hub and its cache. Every call here blocks."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from axon.errors import ConfigError, ProjectError

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from tokenizers import CompiledTokenizer

_loading = threading.Lock()


class OnnxModel(NamedTuple):
    """A loaded ONNX model, with its tokenizer."""

    session: Any
    """An `onnxruntime.InferenceSession`, which has no annotations."""
    tokenizer: "CompiledTokenizer"

    def run(self, texts: Sequence[str | tuple[str, str]], max_tokens: int) -> tuple["NDArray[Any]", "NDArray[Any]"]:
        """The model's first output for a batch of texts or pairs, and the mask that tells tokens from padding."""
        import numpy
        from tokenizers import Padding, Truncation

        encoded = self.tokenizer.encode_batch(list(texts), padding=Padding(), truncation=Truncation(max_tokens))
        inputs = {
            "input_ids": numpy.array([encoding.ids for encoding in encoded], numpy.int64),
            "attention_mask": numpy.array([encoding.attention_mask for encoding in encoded], numpy.int64),
            "token_type_ids": numpy.array([encoding.type_ids for encoding in encoded], numpy.int64),
        }
        names = [declared.name for declared in self.session.get_inputs()]
        outputs = self.session.run(None, {name: inputs[name] for name in names})
        return outputs[0], inputs["attention_mask"]


def fetch(repo: str, filename: str) -> Path:
    """The path of a model's file. `repo` is a folder or a name on the hub; a cached file costs no request."""
    folder = Path(repo).expanduser()
    if folder.is_dir():
        if not (folder / filename).is_file():
            raise ConfigError(f"The model folder {repo} has no {filename}. Add it, or name another model.")
        return folder / filename
    with needs_onnx_extra(f"Downloading {repo}"):
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
        from huggingface_hub.errors import HFValidationError
        from huggingface_hub.utils.tqdm import tqdm
    try:
        cached = try_to_load_from_cache(repo, filename)
        if isinstance(cached, str):
            return Path(cached)
        quiet: Any = partial(tqdm, disable=True)
        return Path(hf_hub_download(repo, filename, tqdm_class=quiet))
    except HFValidationError as error:
        raise ConfigError(f"{repo} is neither a folder nor a model's name on the hub, like owner/model.") from error
    except Exception as error:  # The hub's errors and its HTTP client's have no common root.
        raise ProjectError(
            f"Cannot download {filename} of the model {repo} ({type(error).__name__}). Check the name, the network "
            "and the disk, set HF_TOKEN for a private model, or name a folder that holds the model."
        ) from error


def onnx_file(name_or_folder: str) -> Path:
    """The path of a model's weights: `model.onnx` if its folder has one, or else `onnx/model.onnx`."""
    in_folder = Path(name_or_folder).expanduser() / "model.onnx"
    if in_folder.is_file():
        return in_folder
    return fetch(name_or_folder, "onnx/model.onnx")


def load_onnx(name_or_folder: str) -> OnnxModel:
    """Loads `onnx/model.onnx` (in a folder, also `model.onnx`) and `tokenizer.json`, once in a process."""
    with _loading:
        return _load_onnx(name_or_folder)


@cache
def _load_onnx(name: str) -> OnnxModel:
    with needs_onnx_extra(f"The model {name}"):
        import onnxruntime  # type: ignore[import-untyped, unused-ignore]
        from tokenizers import Tokenizer
    weights = onnx_file(name)
    vocabulary = fetch(name, "tokenizer.json")
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    # Spinning threads would take the cores from the runs that wait for the answer.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        return OnnxModel(session, Tokenizer.from_file(vocabulary).compile())
    except Exception as error:  # ONNX Runtime's errors derive straight from Exception.
        raise ConfigError(
            f"Cannot load the model {name}: {error}\nFetch {weights} and {vocabulary} again, or name another model."
        ) from error


@contextmanager
def needs_onnx_extra(what: str) -> Iterator[None]:
    """Turns a failed import into an error that names the install command."""
    try:
        yield
    except ImportError as error:
        raise ConfigError(f"{what} needs an extra. Run `pip install 'axon-runtime[onnx]'`.") from error
