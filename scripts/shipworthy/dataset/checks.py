"""The checks that need a threshold or more than one sample. Samples are rows of `Merged` here."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from shipworthy.dataset import codes
from shipworthy.dataset.measured import OFFSET, RAW, UNKNOWN, Problem
from shipworthy.dataset.merged import NO_SPLIT, Merged
from shipworthy.dataset.settings import Thresholds

# Below these, a rate or a match says too little.
MIN_CHARACTERS_FOR_FAST = 20
MIN_SECONDS_FOR_SLOW = 10.0
MIN_SECONDS_FOR_SHARED = 1.0
FRAMES_PER_EXPECTED_CODE = 10
MIN_FRAMES_FOR_CODEBOOK = 200

Mask = NDArray[np.bool_]


def _each(mask: Mask) -> list[int]:
    return list(np.flatnonzero(mask).tolist())


def mixed_tokens(data: Merged, limits: Thresholds) -> Iterator[Problem]:
    """The samples of the rarer form are blamed; in a tie, those unlike the first."""
    style = data.rows["style"]
    known = style[style != UNKNOWN]
    counts = {form: int((known == form).sum()) for form in (RAW, OFFSET)}
    if all(counts.values()):
        usual = max(counts, key=lambda form: (counts[form], form == known[0]))
        found, expected = ("offset", "raw") if usual == RAW else ("raw", "offset")
        message = f"the tokens are {found}, but those of {counts[usual]:,} samples are {expected}"
        for row in _each((style != UNKNOWN) & (style != usual)):
            yield Problem(row, codes.TOKENS_MIXED.name, data.names.audio_tokens, (0,), message)


def text_vocabulary(data: Merged, limits: Thresholds) -> Iterator[Problem]:
    """Without a vocabulary, a negative id may be padding, and only breaks the field's own rule."""
    rows, size = data.rows, limits.text_vocabulary_size
    code = codes.TEXT_TOKEN_OUTSIDE if size else codes.OPTIONAL_FIELD_INVALID
    too_high = rows["highest_id"] >= size if size else np.zeros(len(rows), bool)
    for row in _each(too_high | (rows["lowest_id"] < 0)):
        end = "highest" if too_high[row] else "lowest"
        expected = f"from 0 to {size - 1}" if size else "of 0 or more"
        message = f"expected ids {expected}, found {rows[f'{end}_id'][row]}"
        position = (int(rows[f"{end}_at"][row]),)
        yield Problem(row, code.name, data.names.text_tokens, position, message)


def alignments_past_audio(data: Merged, limits: Thresholds) -> Iterator[Problem]:
    ends, seconds = data.rows["last_end"], data.frames * limits.frame_seconds
    # Rounded, so that a word that ends exactly at the tolerance is within it.
    past = np.round(np.minimum(ends, 1e12) - seconds - limits.alignment_tolerance_seconds, 6) > 0
    for row in _each(past & (data.frames > 0)):
        message = f"the word ends at {ends[row]:g} s, but the audio at {seconds[row]:.3f} s"
        position = (int(data.rows["last_word"][row]),)
        yield Problem(
            row, codes.ALIGNMENT_PAST_AUDIO.name, data.names.alignments, position, message
        )


def stuck_audio(data: Merged, limits: Thresholds) -> Iterator[Problem]:
    runs, starts = data.rows["run_frames"], data.rows["run_start"]
    for row in _each((runs > 1) & (runs * limits.frame_seconds > limits.max_stuck_seconds)):
        message = (
            f"one frame repeats {runs[row]:,} times, for {runs[row] * limits.frame_seconds:.2f} s "
            f"from {starts[row] * limits.frame_seconds:.2f} s on"
        )
        position = (int(starts[row]) * data.layout.frame_size,)
        yield Problem(row, codes.STUCK_AUDIO.name, data.names.audio_tokens, position, message)


def speaking_rate(data: Merged, limits: Thresholds) -> Iterator[Problem]:
    """In characters, as not every script has spaces. Padded features only seem slow."""
    rows, names = data.rows, data.names
    slowest, fastest = limits.min_characters_per_second, limits.max_characters_per_second
    for field, characters, seconds, least in (
        (names.answer, rows["answer_length"], data.frames * limits.frame_seconds, slowest),
        (names.text, rows["text_length"], rows["feature_length"] * limits.feature_seconds, 0.0),
    ):
        fast = (characters >= MIN_CHARACTERS_FOR_FAST) & (characters > fastest * seconds)
        slow = (seconds >= MIN_SECONDS_FOR_SLOW) & (characters < least * seconds)
        for row in _each((fast | slow) & (seconds > 0) & (characters > 0)):
            bound = f"at most {fastest:g}" if fast[row] else f"at least {least:g}"
            message = (
                f"{characters[row]:,} characters in {seconds[row]:.2f} s make "
                f"{characters[row] / seconds[row]:.1f} a second; expected {bound}"
            )
            yield Problem(row, codes.SPEAKING_RATE.name, field, None, message)


def effective_codes(data: Merged, limits: Thresholds) -> list[float] | None:
    """The perplexity of each place's codes, or None with too few frames to tell."""
    counts = data.code_counts
    expected = limits.min_codebook_use * data.layout.codebook_size
    if counts[0].sum() < max(FRAMES_PER_EXPECTED_CODE * expected, MIN_FRAMES_FOR_CODEBOOK):
        return None
    shares = (row[row > 0] / row.sum() for row in counts)
    return [round(float(np.exp(-(share * np.log(share)).sum())), 1) for share in shares]


def collapsed_codebook(data: Merged, limits: Thresholds) -> Iterator[Problem]:
    size = data.layout.codebook_size
    # In a small codebook the share comes to less than one code, which nothing falls below.
    least = max(limits.min_codebook_use * size, 1.1) if limits.min_codebook_use else 0
    for place, used in enumerate(effective_codes(data, limits) or ()):
        if used < least:
            message = (
                f"place {place} of the frame in effect uses {used:g} of {size:,} codes; "
                f"expected at least {least:.3g}"
            )
            code = codes.CODEBOOK_COLLAPSED.name
            yield Problem(None, code, data.names.audio_tokens, (place,), message)


def repeated_samples(data: Merged, limits: Thresholds) -> Iterator[Problem]:
    """Each later copy is blamed once, for the gravest way in which it repeats an earlier sample."""
    features, audio = data.rows["feature_digest"], data.rows["audio_digest"]
    names, split = data.names, data.split_of
    has_features, named = features != 0, split != NO_SPLIT
    long_enough = data.frames * limits.frame_seconds >= MIN_SECONDS_FOR_SHARED
    text = data.rows["text_digest"]
    # Scaled by an odd number, so that the pair's digest depends on which is which.
    both = features * np.uint64(0x9E3779B97F4A7C15) + audio
    blamed = np.zeros(len(features), bool)
    for code, field, what, digests, among in (
        (codes.SPLIT_OVERLAP, names.features, "features", features, has_features & named),
        (codes.DUPLICATE_SAMPLE, None, "features and audio", both, has_features & (audio != 0)),
        (codes.DUPLICATE_FEATURES, names.features, "features", features, has_features),
        (codes.SPLIT_SHARED_CONTENT, names.audio_tokens, "audio", audio, named & long_enough),
        (codes.SPLIT_SHARED_CONTENT, names.answer, "question and answer", text, named),
    ):
        first = _first_with_same(digests, among & (digests != 0))
        across = code in (codes.SPLIT_OVERLAP, codes.SPLIT_SHARED_CONTENT)
        repeats = split != split[first] if across else first != np.arange(len(first))
        for row in _each(repeats & ~blamed):
            message = f"it has the same {what} as {data.name(first[row])}"
            if across:
                message = f"in {data.splits[split[row]]}, {message}, in "
                message += data.splits[split[first[row]]]
            yield Problem(row, code.name, field, None, message)
        blamed |= repeats


def _first_with_same(digests: NDArray[np.uint64], among: Mask) -> NDArray[np.intp]:
    """For each row, the first of the chosen rows with its digest; for other rows, the row."""
    first = np.arange(len(digests))
    chosen = np.flatnonzero(among)
    _, firsts, groups = np.unique(digests[chosen], return_index=True, return_inverse=True)
    first[chosen] = chosen[firsts[groups]]
    return first


CHECKS = (
    mixed_tokens,
    text_vocabulary,
    alignments_past_audio,
    stuck_audio,
    speaking_rate,
    collapsed_codebook,
    repeated_samples,
)
