"""What holds alike in every domain."""

import shutil
from pathlib import Path

import pytest
import torch

from shipworthy.coreml import ModelSettings, check_model
from shipworthy.corpus import CorpusSettings, check_corpus
from shipworthy.dataset import DatasetSettings, check_dataset
from shipworthy.rl import RunSettings, check_run
from shipworthy.tokenizer import TokenizerSettings, check_tokenizer
from shipworthy.workflow.config import parse_config
from tests.files import LFS_POINTER, write_rows, write_texts
from tests.workflow.project import ROOT, SENTENCES

PILOT = ROOT / "examples/rl-pilot"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()


def corpus():
    write_texts(Path("data/1.jsonl"), SENTENCES)
    return check_corpus, CorpusSettings(path="data", model=None), "data/2.jsonl"


def tokenizer():
    corpus()
    pair = {"huggingface": PILOT / "parent", "exported": PILOT / "merged-checkpoint"}
    settings = TokenizerSettings(**pair, corpus="data", exhaustive=False)
    return check_tokenizer, settings, "data/2.jsonl"


def rl():
    rows = [{"input": "q", "output": str(n), "score": n, "step": 1} for n in range(2)]
    write_rows(Path("data/1.jsonl"), rows)
    return check_run, RunSettings(path="data", format="verl"), "data/2.jsonl"


def dataset():
    sample = {"whisper_features": torch.randn(9, 8), "snac_tokens": torch.arange(14)}
    torch.save([sample], "data/1.pt")
    return check_dataset, DatasetSettings(path="data", feature_dim=8), "data/2.pt"


@pytest.mark.parametrize("domain", [corpus, tokenizer, rl, dataset])
def test_a_new_shard_that_is_not_really_there_ends_a_pass(domain):
    check, settings, shard = domain()
    passed = check(settings, name="x", results="out")
    assert (passed.id, passed.status) == (f"{domain.__name__}/x", "pass")

    Path(shard).symlink_to("not-downloaded")
    broken = check(settings, name="x", results="out")
    assert broken.status != "pass"
    assert "is a link to nothing" in broken.findings[0].message

    Path(shard).unlink()
    Path(shard).write_text(LFS_POINTER)
    pointer = check(settings, name="x", results="out")
    assert pointer.status != "pass"
    assert "is a Git LFS pointer" in pointer.findings[0].message


@pytest.mark.parametrize("domain", [corpus, tokenizer, rl, dataset])
def test_without_a_results_folder_nothing_is_left(domain):
    check, settings, _ = domain()
    before = set(Path().rglob("*"))
    assert check(settings).status == "pass"
    assert set(Path().rglob("*")) == before


def test_a_model_gives_a_check_for_each_package_and_says_which_are_optional():
    shutil.copytree(PILOT / "merged-checkpoint", "model")
    Path("model/model.safetensors").write_text(LFS_POINTER)
    settings = ModelSettings(task="causal-lm", checkpoint="model", optional_variants="int8")
    checks = check_model(settings)
    assert [(c.id, c.optional) for c in checks] == [
        ("coreml/main/fp16", False),
        ("coreml/main/int8", True),
    ]
    assert all("is a Git LFS pointer" in check.cause for check in checks)


def test_keywords_are_read_in_any_letter_case_and_names_are_left_as_typed():
    def config(spell):
        model = {"task": "causal-lm", "variants": ["fp16"], "target": "iOS18", "units": "cpu-ne"}
        sections = {
            "models": ({"checkpoint": "Org/Name"}, model),
            "tokenizers": ({"sentencepiece": "S", "exported": "E"}, {"encoding": "raw"}),
            "rl_runs": ({"path": "R"}, {"format": "trl", "advantage_scaling": "batch"}),
            "corpora": ({"path": "C", "text_field": "ALL"}, {"dtype": "bf16", "score": "all"}),
            "datasets": ({"path": "D"}, {"severities": {"stuck-audio": "error"}}),
        }
        return parse_config(
            {name: {"a": names | spell(words)} for name, (names, words) in sections.items()}
        )

    def shouted(value):
        if isinstance(value, dict):
            return {key: shouted(item) for key, item in value.items()}
        return value.upper() if isinstance(value, str) else list(map(shouted, value))

    assert config(shouted) == config(dict)
    assert config(shouted).corpora["a"].text_field == "ALL"
