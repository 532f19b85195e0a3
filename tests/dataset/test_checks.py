"""Faults that spoil training though each sample is well formed."""

import itertools
from pathlib import Path

import pytest
import torch

from tests.checks import severities, unchecked
from tests.dataset.samples import (
    WIDTH,
    check,
    check_samples,
    clean_set,
    features,
    offset_tokens,
    raw_tokens,
    sample,
    save,
)


def stuck(seed, start, frames):
    tokens = raw_tokens(seed, 40).view(-1, 7)
    tokens[start : start + frames] = tokens[start].clone()
    return tokens.flatten()


def test_a_duplicate_names_its_original_even_in_another_layout():
    copy = sample(1, text="Other words?")
    copy["whisper_features"] = copy["whisper_features"].T.contiguous().T
    copy["snac_tokens"] = copy["snac_tokens"].short()
    result = check_samples([*clean_set(3), copy])
    (finding,) = result.findings
    assert (finding.code, finding.where["sample"], result.status) == ("duplicate-sample", 3, "pass")
    assert "as sample 1 of set.pt" in finding.message


def test_one_buffer_saved_for_every_sample_is_noticed():
    buffer = features(0, length=5000)
    (finding,) = check_samples([sample(i, whisper_features=buffer) for i in range(4)]).findings
    assert (finding.code, finding.count) == ("duplicate-features", 3)


def test_one_answer_to_many_questions_and_near_copies_are_not_duplicates():
    near = sample(0)
    near["whisper_features"][-1, -1] += 1
    same_answer = [sample(i, snac_tokens=raw_tokens(0)) for i in range(3)]
    assert check_samples([*same_answer, near]).findings == ()


@pytest.mark.parametrize("start", [0, 9, 28])
def test_stuck_audio_is_located(start):
    (finding,) = check_samples([sample(1), sample(2, snac_tokens=stuck(2, start, 12))]).findings
    assert (finding.code, finding.severity) == ("stuck-audio", "warning")
    assert (finding.where["sample"], finding.where["position"]) == (1, [7 * start])
    assert "repeats 12 times, for 1.02 s" in finding.message


def test_a_pause_is_not_stuck_nor_does_a_run_cross_samples():
    first = stuck(1, 29, 11)
    second = first.view(-1, 7).flip(0).flatten()
    samples = [sample(1, snac_tokens=first), sample(2, snac_tokens=second)]
    assert check_samples(samples).findings == ()


def test_runs_agree_with_groupby_across_chunks_and_faulty_samples():
    random = torch.Generator().manual_seed(0)
    rows = torch.randint(2, (1500, 12), generator=random)
    samples = [
        {"whisper_features": features(i, 1), "snac_tokens": row} if i % 7 else None
        for i, row in enumerate(rows)
    ]
    longest = [max(len(list(run)) for _, run in itertools.groupby(r.tolist())) for r in rows]
    result = check_samples(samples, frame_size=1, frame_seconds=1, max_stuck_seconds=5)
    (count,) = (finding.count for finding in result.findings if finding.code == "stuck-audio")
    assert count == sum(1 for i, run in enumerate(longest) if i % 7 and run > 5) > 0


def collapsed_set(count):
    samples = clean_set(count)
    for item in samples:
        item["snac_tokens"][4::7] %= 8
    return samples


def test_a_collapsed_place_in_the_frame():
    (finding,) = check_samples(collapsed_set(20)).findings
    assert (finding.code, finding.severity) == ("codebook-collapsed", "warning")
    assert (finding.count, finding.where["position"]) == (1, [4])


def test_collapse_is_not_judged_on_too_little_audio():
    result = check_samples(collapsed_set(10))
    assert result.findings == ()
    assert "codebook use" in unchecked(result)


def test_codes_as_skewed_as_words_are_not_a_collapse():
    weights = 1 / torch.arange(1.0, 4097)
    random = torch.Generator().manual_seed(0)
    tokens = torch.multinomial(weights, 20 * 168, replacement=True, generator=random).view(20, -1)
    result = check_samples([sample(i, snac_tokens=row) for i, row in enumerate(tokens)])
    assert result.findings == ()
    assert "codebook use" not in unchecked(result)


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"answer": "word " * 23}, "answer"),
        ({"answer": "Yes.", "snac_tokens": raw_tokens(1, 200)}, "answer"),
        ({"text": "word " * 12}, "text"),
    ],
)
def test_a_speaking_rate_that_no_one_has(changes, field):
    (finding,) = check_samples([sample(1, **changes)]).findings
    assert (finding.code, finding.severity) == ("speaking-rate", "warning")
    assert finding.where["field"] == field


@pytest.mark.parametrize(
    "changes",
    [
        {"answer": "word " * 10},
        {"answer": "好。", "snac_tokens": raw_tokens(1, 40)},
        {"answer": "Yes, sure.", "snac_tokens": raw_tokens(1, 3)},
        {"text": "Why?", "whisper_features": features(1, 1500)},
    ],
)
def test_fast_talkers_short_replies_and_padded_features_pass(changes):
    assert check_samples([sample(1, **changes)]).findings == ()


def splits(validation, train=None):
    return {"validation": save("b.pt", validation), "train": save("a.pt", train or clean_set(50))}


def test_disjoint_splits_pass():
    result = check(splits=splits(clean_set(3, first=100)))
    assert (result.findings, result.details["splits"]) == ((), {"train": 50, "validation": 3})
    assert "samples shared between splits" not in unchecked(result)


def test_a_leak_is_blamed_on_validation_and_is_never_tolerated():
    leaked = sample(101, whisper_features=features(7))
    result = check(splits=splits([sample(100), leaked]), max_invalid_fraction=0.5)
    (finding,) = result.findings
    assert (finding.code, result.status) == ("split-overlap", "fail")
    assert (finding.where["file"], finding.where["sample"]) == ("b.pt", 1)
    assert "sample 7 of a.pt, in train" in finding.message


@pytest.mark.parametrize(
    "changes",
    [{"snac_tokens": raw_tokens(7)}, {"text": "Question 7?", "answer": "This is answer 7."}],
)
def test_shared_audio_or_text_under_other_features_is_a_warning(changes):
    result = check(splits=splits([sample(100, **changes)]))
    assert severities(result) == {"split-shared-content": "warning"}


def test_blank_features_are_not_a_leak():
    blank = {"whisper_features": torch.zeros(50, WIDTH)}
    result = check(splits=splits([sample(1, **blank)], [sample(2, **blank)]))
    assert severities(result) == {"features-constant": "error"}


def test_a_glob_that_puts_one_file_in_both_splits_fails():
    splits(clean_set(3, first=100))
    (finding,) = check(splits={"train": "*.pt", "validation": "b.pt"}).findings
    assert (finding.code, finding.count) == ("split-overlap", 3)


def test_splits_are_taken_from_the_names_in_a_folder():
    Path("data").mkdir()
    save("data/train-0.pt", clean_set(3))
    save("data/Val.PT", [sample(2)])
    assert severities(check("data")) == {"split-overlap": "error"}


def test_raw_and_offset_files_do_not_mix_whatever_the_tolerance():
    save("a.pt", clean_set(9))
    save("b.pt", [sample(20, snac_tokens=offset_tokens(20))])
    result = check("*.pt", max_invalid_fraction=0.5)
    assert (result.status, severities(result)) == ("fail", {"audio-tokens-mixed": "error"})
