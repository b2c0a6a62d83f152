"""Builds a SmolLM model's GGUF file from its publisher's weights, one tensor at a time."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType
from numpy.typing import NDArray
from tqdm import tqdm  # type: ignore[import-untyped]

_ROWS_AT_ONCE = 2048


@dataclass(frozen=True)
class GgufNames:
    """The names that a GGUF file must give, and that the publisher's files do not."""

    model: str
    architecture: gguf.MODEL_ARCH
    pre_tokenizer: str
    """llama.cpp's name for the rule that splits a text into words."""


SMOLLM3 = GgufNames("SmolLM3-3B", gguf.MODEL_ARCH.SMOLLM3, pre_tokenizer="smaug-bpe")


def convert(source: Path, target: Path, names: GgufNames = SMOLLM3) -> None:
    """Writes the GGUF file `target` from the folder `source`, which holds the publisher's files."""
    config = json.loads((source / "config.json").read_bytes())
    tensors = dict(_read_tensors(source))
    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[names.architecture])
    writer.add_name(names.model)
    writer.add_tokenizer_pre(names.pre_tokenizer)
    _describe_network(writer, config)
    _describe_tokenizer(writer, source, config)
    _describe_tensors(writer, tensors, gguf.get_tensor_name_map(names.architecture, config["num_hidden_layers"]))
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for name, bits in tqdm(tensors.items(), desc="Building", unit="tensor"):
            if count := heads.get(name.split(".")[-2]):
                # llama.cpp rotates neighbouring rows of a head, where the publisher rotates its two halves.
                bits = bits.reshape(count, 2, -1, bits.shape[1]).swapaxes(1, 2).reshape(bits.shape)
            writer.write_tensor_data(_quantize(bits, _quantization(name, bits)))
    finally:
        writer.close()


def _quantization(name: str, bits: NDArray[np.uint16]) -> GGMLQuantizationType:
    if bits.ndim == 1:
        return GGMLQuantizationType.F32
    if "embed_tokens" in name:  # The embedding is also the output layer, where four bits cost the most.
        return GGMLQuantizationType.Q8_0
    return GGMLQuantizationType.Q4_0


def _quantize(bits: NDArray[np.uint16], quantization: GGMLQuantizationType) -> NDArray[np.generic]:
    blocks = []
    for start in range(0, len(bits), _ROWS_AT_ONCE):
        rows = bits[start : start + _ROWS_AT_ONCE]
        floats = (rows.astype(np.uint32) << 16).view(np.float32)  # A bfloat16 is the upper half of a float32.
        blocks.append(gguf.quantize(floats, quantization))
    return np.concatenate(blocks)


def _read_tensors(source: Path) -> Iterator[tuple[str, NDArray[np.uint16]]]:
    """Each tensor's name and raw bits, mapped from its file. The safetensors package cannot give bfloat16 to NumPy."""
    for file in sorted(source.glob("*.safetensors")):
        raw = np.memmap(file, mode="r")
        start = 8 + int.from_bytes(raw[:8].tobytes(), "little")
        for name, entry in json.loads(raw[8:start].tobytes()).items():
            if name != "__metadata__":
                assert entry["dtype"] == "BF16", f"{name} is {entry['dtype']}"
                first, last = entry["data_offsets"]
                yield name, raw[start + first : start + last].view(np.uint16).reshape(entry["shape"])


def _describe_tensors(
    writer: gguf.GGUFWriter, tensors: dict[str, NDArray[np.uint16]], gguf_names: gguf.TensorNameMap
) -> None:
    for name, bits in tensors.items():
        quantization = _quantization(name, bits)
        size = int(np.prod(gguf.quant_shape_to_byte_shape(bits.shape, quantization)))
        gguf_name = gguf_names.get_name(name, try_suffixes=(".weight",))
        assert gguf_name, f"The architecture has no tensor {name}"
        writer.add_tensor_info(gguf_name, bits.shape, np.dtype(np.float32), tensor_nbytes=size, raw_dtype=quantization)


def _describe_network(writer: gguf.GGUFWriter, config: dict[str, int]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def _describe_tokenizer(writer: gguf.GGUFWriter, source: Path, config: dict[str, int]) -> None:
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    tokens = {index: (text, gguf.TokenType.NORMAL) for text, index in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = added["content"], kind
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list([tokens[index][0] for index in range(config["vocab_size"])])
    writer.add_token_types([tokens[index][1] for index in range(config["vocab_size"])])
    writer.add_token_merges([_merge_text(merge) for merge in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template((source / "chat_template.jinja").read_text(encoding="utf-8"))


def _merge_text(merge: str | list[str]) -> str:
    """A pair of tokens with a space between them, which is how older tokenizer files already give it."""
    if isinstance(merge, str):
        return merge
    return " ".join(merge)
