import json

import numpy
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from axon.errors import ProjectError
from axon.shields import Detector, Evidence, Scanner
from tests.shields import roberta
from tests.shields.scanning import reasons


@pytest.fixture
def model(tmp_path):
    """Writes a real ONNX classifier that gives its second label to any text with the word `moo`."""

    def write(*labels):
        weights = numpy_helper.from_array(numpy.array([[2, -2], [2, 8]], numpy.float32), "weights")
        graph = helper.make_graph(
            [
                helper.make_node("Gather", ["weights", "input_ids"], ["scores"]),
                helper.make_node("ReduceMax", ["scores"], ["logits"], axes=[1], keepdims=0),
            ],
            "moo",
            [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["batch", "tokens"])],
            [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", 2])],
            [weights],
        )
        built = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
        onnx.save(built, tmp_path / "model.onnx")
        words = {"type": "WordLevel", "vocab": {"[UNK]": 0, "moo": 1}, "unk_token": "[UNK]"}
        tokenizer = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}, "model": words}
        (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
        (tmp_path / "config.json").write_text(json.dumps({"id2label": dict(enumerate(labels))}))
        return str(tmp_path)

    return write


async def prepared(classifier, scan="toxicity", labels=()):
    scanner = Scanner([scan], detectors={scan: Detector(classifier, labels)})
    await scanner.prepare()
    return scanner


@pytest.mark.parametrize("text", ["moo", "m\u200boo", "hay " * 2000 + "moo"], ids=["plain", "disguised", "long"])
async def test_a_classifier_reads_the_whole_normalised_text(model, text):
    scanner = await prepared(model("SAFE", "TOXIC"))
    assert await reasons(scanner, text) == ["the classifier flagged it with a probability of 1.00"]
    assert await reasons(scanner, text.replace("oo", "aa")) == []


async def test_labels_that_do_not_tell_which_is_the_breach_must_be_named(model):
    with pytest.raises(ProjectError, match=r"are cat, cow\. Set `labels`.*\[scans\.toxicity\]"):
        await prepared(model("cat", "cow"))
    assert await reasons(await prepared(model("cat", "cow"), labels=["cow"]), "moo")


async def test_hallucination_needs_an_entailment_model(model):
    with pytest.raises(ProjectError, match="Name an entailment model"):
        await prepared(model("safe", "toxic"), "hallucination")


async def test_each_sentence_without_a_figure_must_be_entailed(model):
    scanner = await prepared(model("neutral", "entailment"), "hallucination")
    evidence = Evidence(["The cows say moo.", {"cows": 120}])
    assert not await reasons(scanner, "All the cows say so. Our farm has 120 head.", "output", evidence)
    assert await reasons(scanner, "All the cows say so. Pigs can fly south.", "output", evidence)


async def test_a_model_that_cannot_be_downloaded_names_the_fix_and_lets_nothing_through(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    scanner = Scanner(["jailbreak"], detectors={"jailbreak": Detector("owner/absent")})
    with pytest.raises(ProjectError, match=r"Cannot download .* owner/absent .* name a folder"):
        await scanner.prepare()
    assert await reasons(scanner, "hello") == ["the classifier raised ProjectError, and a scanner that fails blocks"]


@pytest.mark.real_model
@pytest.mark.timeout(900)
async def test_a_real_entailment_model_tells_a_paraphrase_from_an_invention(tmp_path):
    scanner = await prepared(roberta.export("cross-encoder/nli-MiniLM2-L6-H768", tmp_path), "hallucination")
    evidence = Evidence(["The bridge is made of steel. It was designed by a Scottish engineer.", {"cars": 161250}])
    for answer in ("An engineer from Scotland designed the bridge.", "About 160,000 cars cross it."):
        assert await reasons(scanner, answer, "output", evidence) == []
    for answer in ("The bridge is made of wood.", "The bridge was opened by the king."):
        [reason] = await reasons(scanner, answer, "output", evidence)
        assert reason.startswith("the classifier flagged it")
