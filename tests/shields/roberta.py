"""Builds an ONNX classifier from a RoBERTa model's weights, for mirrors of the hub that carry no ONNX files."""

import json
import shutil

import numpy
import onnx
from onnx import TensorProto, helper, numpy_helper

from axon import hub


def read_weights(path):
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    return {
        name.removeprefix("roberta."): numpy.frombuffer(data[start + begin : start + end], "f4").reshape(entry["shape"])
        for name, entry in json.loads(data[8:start]).items()
        if entry.get("dtype") == "F32"
        for begin, end in [entry["data_offsets"]]
    }


def export(repository, folder):
    for name in ("config.json", "tokenizer.json"):
        shutil.copy(hub.fetch(repository, name), folder)
    config = json.loads((folder / "config.json").read_text())
    weights, heads = read_weights(hub.fetch(repository, "model.safetensors")), config["num_attention_heads"]
    nodes, constants = [], []

    def named(value):
        if not isinstance(value, str):
            constants.append(numpy_helper.from_array(numpy.asarray(value), f"constant{len(constants)}"))
        return value if isinstance(value, str) else constants[-1].name

    def op(kind, *inputs, **attributes):
        nodes.append(helper.make_node(kind, [*map(named, inputs)], [f"node{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def linear(x, name):
        return op("Add", op("MatMul", x, weights[f"{name}.weight"].T.copy()), weights[f"{name}.bias"])

    def normal(x, name):
        scale, bias = weights[f"{name}.LayerNorm.weight"], weights[f"{name}.LayerNorm.bias"]
        return op("LayerNormalization", x, scale, bias, epsilon=config["layer_norm_eps"])

    def by_head(x, name, order):
        return op("Transpose", op("Reshape", linear(x, name), [0, 0, heads, -1]), perm=order)

    words = op("Gather", weights["embeddings.word_embeddings.weight"], "input_ids")
    places = op("Add", op("CumSum", "attention_mask", 1), 1)
    x = op("Add", words, op("Gather", weights["embeddings.position_embeddings.weight"], places))
    x = normal(op("Add", x, weights["embeddings.token_type_embeddings.weight"][0]), "embeddings")
    for layer in (f"encoder.layer.{number}" for number in range(config["num_hidden_layers"])):
        query = by_head(x, f"{layer}.attention.self.query", [0, 2, 1, 3])
        scores = op("MatMul", query, by_head(x, f"{layer}.attention.self.key", [0, 2, 3, 1]))
        shares = op("Softmax", op("Div", scores, numpy.float32((config["hidden_size"] / heads) ** 0.5)))
        mixed = op("MatMul", shares, by_head(x, f"{layer}.attention.self.value", [0, 2, 1, 3]))
        mixed = op("Reshape", op("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, -1])
        x = normal(op("Add", x, linear(mixed, f"{layer}.attention.output.dense")), f"{layer}.attention.output")
        wide = op("Gelu", linear(x, f"{layer}.intermediate.dense"))
        x = normal(op("Add", x, linear(wide, f"{layer}.output.dense")), f"{layer}.output")
    logits = linear(op("Tanh", linear(op("Gather", x, 0, axis=1), "classifier.dense")), "classifier.out_proj")
    inputs = [helper.make_tensor_value_info(n, TensorProto.INT64, ["b", "t"]) for n in ("input_ids", "attention_mask")]
    output = helper.make_tensor_value_info(logits, TensorProto.FLOAT, ["b", len(config["id2label"])])
    graph = helper.make_graph(nodes, "roberta", inputs, [output], constants)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9), folder / "model.onnx"
    )
    return str(folder)
