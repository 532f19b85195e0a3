"""Published pairs. The sweep is given no hint of the inputs that it has to find."""

import unicodedata

import pytest

from tests.checks import errors, finding
from tests.tokenizer.pairs import Pair

pytestmark = pytest.mark.slow


def check_of(folder, name, **settings):
    return Pair(folder, exported=name, sentencepiece=name, add_eos=True, **settings).check()


def examples(check, code):
    return {example.where.get("text"): example.where for example in finding(check, code).examples}


def test_t5_small(tmp_path):
    check = check_of(tmp_path, "google-t5/t5-small", exhaustive=True)
    assert errors(check) == {
        "decode-cleanup",
        "decode-whitespace",
        "normalization-sequence",
        "text-becomes-token",
        "whitespace-handling",
    }
    next_line = examples(check, "whitespace-handling")["\x85"]
    assert (next_line["expected"], next_line["setting"]) == ([3, 2], "WhitespaceSplit")
    assert examples(check, "decode-cleanup")["a !"]["found"] == "a!"
    tie = examples(check, "unigram-tie")["lll"]
    assert (tie["expected"], tie["found"]) == ([3, 195, 40], [3, 40, 195])
    assert finding(check, "unigram-tie").severity == "warning"
    assert (check.metrics["normalizer_rules"], check.metrics["rule_coverage"]) == (224_711, 1)


def test_flan_t5_small_differs_between_its_loaders(tmp_path):
    check = check_of(tmp_path, "google/flan-t5-small")
    space = examples(check, "whitespace-handling")[" "]
    assert (space["expected"], space["found"], space["loaders"]) == ([], [3], ["tokenizer.json"])


def test_xlm_roberta_base_breaks_letters_with_two_decomposed_accents(tmp_path):
    check = check_of(tmp_path, "FacebookAI/xlm-roberta-base", add_bos=True, id_offset=1)
    assert not errors(check) & {"piece-mismatch", "special-token-id", "bos-eos", "vocabulary-size"}
    found = examples(check, "normalization-sequence")
    assert {where["setting"] for where in found.values()} == {"Precompiled"}
    letters = [unicodedata.normalize("NFC", text) for text in found if len(text) == 3]
    assert any(
        unicodedata.name(letter[0]).startswith("LATIN") for letter in letters if len(letter) == 1
    )


def test_distilgpt2_tokenizes_as_gpt2_does(tmp_path):
    check = Pair(tmp_path, exported="distilbert/distilgpt2", huggingface="gpt2").check()
    assert (check.status, check.findings) == ("pass", ())
