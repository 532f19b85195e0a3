import json
import subprocess
import sys

import pytest

from shipworthy.corpus import compute_perplexity_scores, filter_by_quality
from tests.corpus.corpora import PROSE, SPAM

MODEL = "distilbert/distilgpt2"
SALAD = "Purple seven quickly under banana the of running."


def test_distilgpt2_gives_the_known_perplexities():
    texts = ["The cat sat on the mat.", PROSE[1], SALAD, SPAM, "", "Hello", "}", SALAD]
    found = compute_perplexity_scores(texts, MODEL)
    assert found[:3] == pytest.approx([244.1697, 36.6902, 9772.7123], rel=1e-4)
    assert found[3] == pytest.approx(3.4, abs=0.1)
    assert found[4:] == [None, None, None, found[2]]


def test_filter_keeps_rows_unchanged_and_in_order():
    chat = {"id": "a", "messages": [{"role": "user", "content": SALAD}]}
    rows = [{"text": PROSE[0]}, chat, {"text": "}"}, PROSE[1], {"text": SPAM}, {"id": 7}]
    kept, removed = filter_by_quality(rows, 1000, 0.3, MODEL)
    assert kept == [rows[0], rows[3]]
    assert removed == [rows[1], rows[2], rows[4], rows[5]]
    assert kept[0] is rows[0]


def test_no_model_is_loaded_without_a_perplexity_threshold():
    program = f"""
import json, sys
from shipworthy.corpus import filter_by_quality
kept, _ = filter_by_quality({[PROSE[0], SPAM]!r}, None, 0.3, "no/such-model")
print(json.dumps([kept, "torch" in sys.modules]))
"""
    output = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert json.loads(output.stdout) == [[PROSE[0]], False]


def test_empty_lists():
    assert compute_perplexity_scores([], "no/such-model") == []
    assert filter_by_quality([], 10, 0.3, "no/such-model") == ([], [])


def test_wrong_arguments_are_refused():
    with pytest.raises(TypeError):
        compute_perplexity_scores("one text")
    with pytest.raises(TypeError):
        compute_perplexity_scores([None])
    with pytest.raises(ValueError, match="'body'"):
        filter_by_quality([{"text": PROSE[0]}], text_field="body")
    with pytest.raises(ValueError, match="NaN"):
        filter_by_quality(PROSE, coherence_threshold=float("nan"))
