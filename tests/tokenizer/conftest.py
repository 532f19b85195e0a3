import shutil

import pytest

from tests.tokenizer.pairs import EXAMPLE, Pair


@pytest.fixture(scope="session")
def example(tmp_path_factory):
    """The example's model, its sidecar and its two exports. Tests only read it."""
    folder = tmp_path_factory.mktemp("tokenizer")
    EXAMPLE["make"](folder)
    return folder


@pytest.fixture
def pair(example, tmp_path):
    """A good pair of its own for each test."""
    shutil.copytree(example / "train", tmp_path / "train")
    shutil.copytree(example / "hf", tmp_path / "hf")
    return Pair(
        tmp_path,
        sentencepiece=str(tmp_path / "train/tokenizer.model"),
        special_tokens=str(tmp_path / "train/special_tokens.json"),
        chat=EXAMPLE["CHAT"],
    )
