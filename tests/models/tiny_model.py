"""A SmolLM3 with random weights and one token for each byte, in the publisher's format."""

import json

import numpy as np

WIDTH, LAYERS = 64, 2
MARKS = ["<|im_start|>", "<|im_end|>"]
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}"
    "<|im_start|>assistant{% if enable_thinking %} (thinking){% endif %}"
)


def byte_tokens():
    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    return [chr(code) for code in [*shown, *range(256, 512 - len(shown))]]


def write_tiny_model(folder):
    """Writes the model's files into the folder, and returns the folder."""
    vocabulary = [*byte_tokens(), "ĀĀ"]
    size = len(vocabulary) + len(MARKS)
    config = {
        "num_hidden_layers": LAYERS,
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "max_position_embeddings": 32_768,
        "rms_norm_eps": 1e-6,
        "rope_theta": 10_000.0,
        "vocab_size": size,
        "bos_token_id": size - 2,
        "eos_token_id": size - 1,
    }
    tokenizer = {
        "model": {"vocab": {text: index for index, text in enumerate(vocabulary)}, "merges": [["Ā", "Ā"]]},
        "added_tokens": [{"id": len(vocabulary) + n, "content": mark, "special": True} for n, mark in enumerate(MARKS)],
    }
    rng = np.random.default_rng(0)
    embedding = rng.normal(0, 0.1, (size, WIDTH))
    embedding[94:] = 0  # Greedy decoding then writes printable ASCII, and never ends by itself.
    tensors = {"model.embed_tokens": embedding, "model.norm": np.ones(WIDTH)}
    for layer in range(LAYERS):
        for name in ("input_layernorm", "post_attention_layernorm"):
            tensors[f"model.layers.{layer}.{name}"] = np.ones(WIDTH)
        for name in [*(f"self_attn.{x}_proj" for x in "qkvo"), "mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"]:
            tensors[f"model.layers.{layer}.{name}"] = rng.normal(0, 0.1, (WIDTH, WIDTH))
    tensors["model.norm"] *= 5

    header, data = {}, b""
    for name, values in tensors.items():
        bits = (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16).tobytes()
        offsets = [len(data), len(data) + len(bits)]
        header[f"{name}.weight"] = {"dtype": "BF16", "shape": values.shape, "data_offsets": offsets}
        data += bits
    head = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(head).to_bytes(8, "little") + head + data)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    return folder
