"""The rules that each sample must keep."""

import collections

import numpy as np
import pytest
import torch

from tests.checks import severities, unchecked
from tests.dataset.samples import (
    OFFSETS,
    WIDTH,
    check_samples,
    clean_set,
    features,
    offset_tokens,
    raw_tokens,
    sample,
)

FLOATS = [
    torch.float16,
    torch.bfloat16,
    torch.float32,
    torch.float64,
    torch.float8_e5m2,
    torch.float8_e4m3fn,
]


def with_value(tensor, position, value):
    tensor[position] = value
    return tensor


def word(start, end):
    return {"word": "a", "start": start, "end": end}


def only_finding(changes, **options):
    result = check_samples([*clean_set(2), sample(9, **changes), sample(10)], **options)
    (finding,) = result.findings
    assert finding.count == 1
    assert (finding.where["file"], finding.where["sample"]) == ("set.pt", 2)
    is_error = finding.severity == "error"
    assert (result.status, result.metrics["invalid"]) == (("fail", 1) if is_error else ("pass", 0))
    return finding


def test_a_clean_set_passes_without_findings():
    result = check_samples(clean_set())
    assert (result.id, result.status, result.findings) == ("dataset/dataset", "pass", ())


@pytest.mark.parametrize(
    ("value", "code", "position"),
    [
        (None, "sample-field-missing", None),
        (features(1).tolist(), "features-type", None),
        (features(1).numpy(), "features-type", None),
        (features(1).long(), "features-type", None),
        (features(1).cfloat(), "features-type", None),
        (torch.tensor(1.0), "features-shape", None),
        (features(1)[0], "features-shape", None),
        (features(1)[None], "features-shape", None),
        (features(1).T, "features-shape", None),
        (features(1, length=0), "features-shape", None),
        (features(1, width=WIDTH + 1), "features-shape", None),
        (with_value(features(1), (3, 7), torch.nan), "features-not-finite", [3, 7]),
        (with_value(features(1, 20000), (19000, 1), torch.inf), "features-not-finite", [19000, 1]),
        (torch.full((50, WIDTH), torch.nan), "features-not-finite", [0, 0]),
        (torch.zeros(50, WIDTH), "features-constant", None),
        (features(1) * 0, "features-constant", None),
        (torch.full((50, WIDTH), -0.5), "features-constant", None),
        (torch.ones(1).expand(20000, WIDTH), "features-constant", None),
    ],
)
def test_faulty_features_are_errors(value, code, position):
    finding = only_finding({"whisper_features": value})
    assert (finding.code, finding.severity) == (code, "error")
    assert (finding.where["field"], finding.where.get("position")) == ("whisper_features", position)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("value", [torch.nan, -torch.nan, torch.inf, -torch.inf])
def test_nan_and_infinity_are_found_in_every_float_type(dtype, value):
    if dtype == torch.float8_e4m3fn and abs(value) == torch.inf:
        value = torch.nan
    finding = only_finding({"whisper_features": with_value(features(1), (49, 15), value).to(dtype)})
    assert finding.where["position"] == [49, 15]
    assert f"found {'NaN' if value != value else 'infinity'}; 1 of 800 values" in finding.message


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_largest_and_smallest_finite_values_pass(dtype):
    limits = torch.finfo(dtype)
    values = features(1).double()
    values[:20], values[20:30], values[30] = limits.max, limits.min, limits.tiny / 2
    assert check_samples([sample(1, whisper_features=values.to(dtype))]).findings == ()


def test_one_repeated_frame_is_a_warning_but_zero_padding_is_not():
    finding = only_finding({"whisper_features": features(9, 1).repeat(50, 1)})
    assert (finding.code, finding.severity) == ("features-one-frame", "warning")
    padded = torch.cat([features(1), torch.zeros(20000, WIDTH)])
    nearly_blank = with_value(torch.zeros(20000, WIDTH), (9000, 3), -1)
    honest = [padded, padded.flip(0), nearly_blank, features(2, length=1)]
    samples = [sample(i, whisper_features=value) for i, value in enumerate(honest)]
    assert check_samples(samples).findings == ()


@pytest.mark.parametrize(
    ("value", "code", "position"),
    [
        (None, "sample-field-missing", None),
        (raw_tokens(1).float(), "audio-tokens-type", None),
        (raw_tokens(1).bool(), "audio-tokens-type", None),
        (raw_tokens(1).tolist(), "audio-tokens-type", None),
        (torch.tensor(5), "audio-tokens-shape", None),
        (raw_tokens(1)[:0], "audio-tokens-shape", None),
        (raw_tokens(1).view(-1, 7), "audio-tokens-shape", None),
        (raw_tokens(1)[:17], "audio-tokens-shape", [14]),
        (with_value(raw_tokens(1), 0, -5), "audio-tokens-range", [0]),
        (with_value(raw_tokens(1), 9, 4096), "audio-tokens-range", [9]),
        (with_value(raw_tokens(1), 0, 99999), "audio-tokens-range", [0]),
        (with_value(raw_tokens(1), 5, -(2**63)), "audio-tokens-range", [5]),
        (with_value(raw_tokens(1), 5, -1).to(torch.uint64), "audio-tokens-range", [5]),
        (with_value(raw_tokens(1), 7, 128266), "audio-tokens-range", [7]),
        (with_value(offset_tokens(1), 0, 7), "audio-tokens-range", [0]),
        (with_value(offset_tokens(1), 8, 128266 + 4095), "audio-tokens-range", [8]),
        (with_value(offset_tokens(1), 8, 128266 + 2 * 4096), "audio-tokens-range", [8]),
        (offset_tokens(1).roll(1), "audio-tokens-range", [0]),
        (raw_tokens(1) + 128266, "audio-tokens-range", [1]),
    ],
)
def test_faulty_audio_tokens_are_errors(value, code, position):
    finding = only_finding({"snac_tokens": value})
    assert (finding.code, finding.severity) == (code, "error")
    assert (finding.where["field"], finding.where.get("position")) == ("snac_tokens", position)


def test_a_range_message_gives_the_range_of_that_place():
    finding = only_finding({"snac_tokens": with_value(offset_tokens(1), 8, 3)})
    assert finding.message.startswith(
        "set.pt, sample 2, snac_tokens[8]: expected an offset token from 132362 to 136457, found 3;"
    )


@pytest.mark.parametrize("dtype", [torch.int16, torch.int32, torch.uint16, torch.uint64])
def test_the_ends_of_the_raw_range_pass_in_any_integer_type(dtype):
    tokens = torch.tensor([0] * 7 + [4095] * 7).to(dtype)
    result = check_samples([sample(1, snac_tokens=tokens)])
    assert (result.findings, result.details["token_form"]) == ((), "raw")


def test_the_ends_of_each_offset_range_pass():
    result = check_samples([sample(1, snac_tokens=torch.cat([OFFSETS, OFFSETS + 4095]).int())])
    assert (result.findings, result.details["token_form"]) == ((), "offset")


def test_mixing_raw_and_offset_blames_the_rarer_form():
    result = check_samples([sample(9, snac_tokens=offset_tokens(9)), *clean_set(2)])
    (finding,) = result.findings
    assert (finding.code, finding.count, finding.where["sample"]) == ("audio-tokens-mixed", 1, 0)
    assert result.status == "fail"


def test_another_codec_and_other_field_names():
    options = {
        "fields": {"features": "x", "audio_tokens": "y"},
        "frame_size": 4,
        "codebook_size": 100,
        "token_offset": 1000,
        "frame_seconds": 0.5,
    }
    tokens = torch.tensor([1000, 1100, 1200, 1300, 1099, 1199, 1299, 1399])
    good = check_samples([{"x": features(1), "y": tokens}], **options)
    assert (good.findings, good.metrics["audio_seconds"]) == ((), 1.0)
    (finding,) = check_samples([{"x": features(1), "y": tokens + 1}], **options).findings
    assert (finding.where["field"], finding.where["position"]) == ("y", [4])


@pytest.mark.parametrize("item", [None, 3, "text", [1], (1, 2), torch.tensor(1.0)])
def test_an_item_that_is_not_a_dict(item):
    result = check_samples([item, sample(1)])
    assert severities(result) == {"sample-not-a-dict": "error"}
    assert result.metrics["valid"] == 1


def test_a_missing_field_is_named_with_its_nearest_spelling():
    misnamed = sample(1)
    misnamed["SNAC_Tokens"] = misnamed.pop("snac_tokens")
    (finding,) = check_samples([misnamed]).findings
    assert "Did you mean 'SNAC_Tokens'?" in finding.message


def test_every_fault_of_a_sample_is_reported_and_the_sample_counted_once():
    result = check_samples([{"whisper_features": 1, "snac_tokens": 2, "text": 3}])
    assert set(severities(result)) == {
        "features-type",
        "audio-tokens-type",
        "optional-field-invalid",
    }
    assert result.metrics["invalid"] == 1


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("text", 5),
        ("answer", b"bytes"),
        ("text_tokens", [1, 2]),
        ("text_tokens", "12"),
        ("text_tokens", torch.tensor(3)),
        ("text_tokens", torch.ones(2, 2).long()),
        ("text_tokens", torch.ones(2)),
        ("text_tokens", torch.tensor([5, -100])),
        ("word_alignments", "words"),
        ("word_alignments", word(0, 1)),
        ("word_alignments", [word("0", 1)]),
        ("word_alignments", [word(0.0, float("nan"))]),
        ("word_alignments", [word(0.0, float("inf"))]),
        ("word_alignments", [word(0, 10**400)]),
    ],
)
def test_a_faulty_optional_field_is_a_warning(field, value):
    finding = only_finding({field: value})
    assert (finding.code, finding.severity) == ("optional-field-invalid", "warning")
    assert finding.where["field"] == field


@pytest.mark.parametrize(
    "changes",
    [
        {"text": None, "answer": None, "text_tokens": None, "word_alignments": None},
        {"text": "", "answer": "", "text_tokens": torch.tensor([]), "word_alignments": []},
        {"text": np.str_("什么?"), "answer": "a lone \ud800"},
        {"word_alignments": [word(np.float64(0), np.float32(0.5)), word(1, np.int64(2))]},
        {"word_alignments": [word(torch.tensor(0.5), torch.tensor(1.0).bfloat16())]},
        {"word_alignments": [word(0.0, 1.0), word(0.9, 0.9), word(0.895, 2.148)]},
        {"speaker": {"id": np.int32(3), "tags": {"a"}}, "wave": np.zeros(3), "n": torch.Size([2])},
    ],
)
def test_honest_optional_fields_pass(changes):
    assert check_samples([collections.OrderedDict(sample(1, **changes))]).findings == ()


@pytest.mark.parametrize(
    ("words", "code", "position"),
    [
        ([word(0.0, 0.5), word(0.65, 0.6)], "alignment-backwards", [1]),
        ([word(1.0, 1.5), word(0.2, 0.4)], "alignment-backwards", [1]),
        ([word(-0.5, 0.5)], "alignment-backwards", [0]),
        ([word(0.0, 2.15), word(1.0, 2.0)], "alignment-past-audio", [0]),
        ([word(0, 500), word(500, 2000)], "alignment-past-audio", [1]),
        ([word(np.float64(0), np.float64(3))], "alignment-past-audio", [0]),
        ([word(torch.tensor(0.0), torch.tensor(3.0).bfloat16())], "alignment-past-audio", [0]),
    ],
)
def test_faulty_alignments(words, code, position):
    finding = only_finding({"word_alignments": words})
    assert (finding.code, finding.severity) == (code, "warning")
    assert finding.where["position"] == position


def test_alignments_of_another_shape_are_listed_as_not_checked():
    words = [{"word": "1984"}, ("a", 0.0, 99.0), word(None, None), word(0.0, 1.0)]
    result = check_samples([sample(1, word_alignments=words)])
    assert result.findings == ()
    assert "3 items of word_alignments" in unchecked(result)


@pytest.mark.parametrize(
    ("ids", "position"),
    [(torch.tensor([0, 100, 5]), [1]), (torch.tensor([3, 99, -1], dtype=torch.int16), [2])],
)
def test_text_tokens_outside_the_vocabulary(ids, position):
    finding = only_finding({"text_tokens": ids}, text_vocabulary_size=100)
    assert (finding.code, finding.severity) == ("text-token-outside-vocabulary", "error")
    assert finding.where["position"] == position


@pytest.mark.parametrize("ids", [[1, 100], np.array([1, 100]), torch.tensor([[1, 100]])])
def test_ids_in_the_wrong_container_are_still_held_to_the_vocabulary(ids):
    result = check_samples([sample(1, text_tokens=ids)], text_vocabulary_size=100)
    assert severities(result)["text-token-outside-vocabulary"] == "error"


def test_the_vocabulary_is_checked_only_where_its_size_is_known():
    samples = [sample(1, text_tokens=torch.tensor([0, 99]))]
    known, unknown = check_samples(samples, text_vocabulary_size=100), check_samples(samples)
    assert known.findings == unknown.findings == ()
    assert set(unchecked(unknown)) - set(unchecked(known)) == {"text_tokens against the vocabulary"}
