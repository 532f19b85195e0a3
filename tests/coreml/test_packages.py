"""Packages that were converted elsewhere."""

import shutil
from pathlib import Path

import coremltools as ct
import pytest
import torch
import transformers

from shipworthy.coreml.cases import CaseStore
from tests.checks import errors, finding
from tests.coreml import tiny
from tests.coreml.elsewhere import LENGTH, Classifier, convert, tokens
from tests.coreml.modules import Function, custom
from tests.coreml.tiny import checks


@pytest.fixture(scope="module")
def package(tmp_path_factory, bert):
    made = convert(tmp_path_factory.mktemp("made"), Classifier(bert), tokens(["a", "b"]), fp32=True)
    return Path(made["packages"]["shipped"])


def classify(folder, bert, package, **more):
    subject = {"variants": [], "packages": {"shipped": str(package)}}
    return checks(folder, task="text-classification", checkpoint=bert, **subject, **more)["shipped"]


def shapes_tried(folder):
    cases = CaseStore(folder / "results/models/m/shipped/reference")
    return {case.inputs["input_ids"].shape for case in cases}


def test_shapes_and_precision_come_from_the_package(tmp_path, bert, package):
    names = {"input_ids": "a", "attention_mask": "b"}
    check = classify(tmp_path, bert, package, package_names=names, length=8)
    assert (check.status, check.details["gate"]["limit"]) == ("pass", 1e-4)
    assert shapes_tried(tmp_path) == {(1, LENGTH)}


def test_names_that_say_nothing_are_not_guessed(tmp_path, bert, package):
    check = classify(tmp_path, bert, package)
    assert check.status == "error"
    assert "takes a, b, but the checkpoint takes input_ids, attention_mask" in check.cause


def test_usual_names_in_any_order_a_batch_and_probabilities(tmp_path, bert):
    class Reordered(Classifier):
        def forward(self, mask, ids):
            return super().forward(ids, mask).softmax(-1)

    made = convert(tmp_path, Reordered(bert), tokens(["inputMask", "tokenIDs"], 2), ["classProbs"])
    check = classify(tmp_path, bert, made["packages"]["shipped"])
    assert check.status == "pass"
    assert shapes_tried(tmp_path) == {(2, LENGTH)}


class Flexible(torch.nn.Module):
    def __init__(self, folder):
        super().__init__()
        self.model = transformers.AutoModel.from_pretrained(folder, attn_implementation="eager")

    def forward(self, ids, mask):
        hidden = self.model.embeddings(
            ids, torch.zeros_like(ids), torch.ones_like(ids).cumsum(1) - 1
        )
        bias = (1 - mask[:, None, None, :].float()) * -1e4
        return self.model.encoder.layer[0](hidden, bias) * 3


@pytest.mark.parametrize(
    ("shape", "lengths"),
    [
        (ct.EnumeratedShapes([(1, 8), (1, 24), (1, 40)], default=(1, 24)), {8, 24, 40}),
        (ct.Shape((1, ct.RangeDim(4, 60, default=24))), {4, 24, 32, 60}),
    ],
    ids=["enumerated", "range"],
)
def test_each_shape_of_a_flexible_package_is_tried(tmp_path, shape, lengths):
    tiny.checkpoint(folder := tmp_path / "model", "BertModel")
    made = convert(tmp_path, Flexible(folder), tokens(), ["last_hidden_state"], shape=shape)
    check = checks(tmp_path, task="embedding", checkpoint=str(folder), **made)["shipped"]
    assert check.status == "pass"
    assert shapes_tried(tmp_path) == {(1, length) for length in lengths}
    assert "3 times as long" in finding(check, "embedding-scale").message


def test_a_lone_score_is_not_read_through_a_softmax(tmp_path):
    tiny.checkpoint(folder := tmp_path / "model", "BertForSequenceClassification", num_labels=1)
    model = Classifier(folder)
    model.model.classifier.bias.data += 1
    made = convert(tmp_path, model, tokens())
    assert "low-psnr" in errors(classify(tmp_path, str(folder), made["packages"]["shipped"]))


def test_an_output_of_another_size_fails(tmp_path, package):
    tiny.checkpoint(tmp_path / "other", "BertForSequenceClassification", num_labels=5)
    names = {"input_ids": "a", "attention_mask": "b"}
    check = classify(tmp_path, str(tmp_path / "other"), package, package_names=names)
    assert "shape [1, 3]; expected 5 values" in finding(check, "prediction-failed").message
    assert check.status == "fail"


def test_cases_of_another_shape_are_not_passed_over(tmp_path):
    made = convert(tmp_path, Function(torch.tanh), {"x": torch.ones(1, 5)})
    check = checks(tmp_path, **custom("plain"), **made)["shipped"]
    assert check.status == "error"
    assert "(1, 4, 32)" in check.cause and "(1, 5)" in check.cause


def unknown_op(package):
    file = package / "Data/com.apple.CoreML/model.mlmodel"
    file.write_bytes(file.read_bytes().replace(b"\x07softmax", b"\x07mystery"))


def short_weights(package):
    file = package / "Data/com.apple.CoreML/weights/weight.bin"
    file.write_bytes(file.read_bytes()[:4000])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (unknown_op, "mystery"),
        (short_weights, "weight.bin"),
        (lambda package: shutil.rmtree(package / "Data/com.apple.CoreML/weights"), "weight.bin"),
        (lambda package: (package / "Manifest.json").unlink(), "Manifest.json"),
    ],
)
def test_a_package_that_cannot_run_is_an_error(tmp_path, bert, package, damage, cause):
    damage(copy := shutil.copytree(package, tmp_path / "copy.mlpackage"))
    check = classify(tmp_path, bert, copy, package_names={"input_ids": "a", "attention_mask": "b"})
    assert check.status == "error"
    assert cause in check.cause
