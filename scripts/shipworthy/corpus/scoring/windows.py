"""Cut a passage into the windows that the model reads, and say which tokens each one scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shipworthy.core.errors import CannotCheck
from shipworthy.corpus.settings import ScoreSettings
from shipworthy.corpus.texts import Passage

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Window:
    ids: Indices
    scored: Indices
    """The places in `ids` whose loss counts. Never 0, and always the last."""


@dataclass(frozen=True)
class Tokenized:
    windows: list[Window]
    tokens: int
    scored_bytes: int

    @property
    def scored_tokens(self) -> int:
        return sum(len(window.scored) for window in self.windows)


class Cutter:
    def __init__(self, tokenizer: Any, settings: ScoreSettings, max_length: int) -> None:
        self._tokenizer, self._max_length = tokenizer, max_length
        self._stride = settings.stride or max(1, max_length // 2)
        self._truncate = settings.long_text == "truncate"
        self._start = _start_token(tokenizer, settings) if settings.add_bos else []

    def __call__(self, passages: Sequence[Passage]) -> list[Tokenized]:
        if not passages:
            return []
        fast = self._tokenizer.is_fast
        if not fast and any(passage.spans for passage in passages):
            raise CannotCheck("`score: response` needs a model with a tokenizer.json.")
        encoded = self._tokenizer(
            [passage.text for passage in passages],
            return_offsets_mapping=fast,
            return_attention_mask=False,
            verbose=False,
        )
        offsets = encoded["offset_mapping"] if fast else [None] * len(passages)
        return list(map(self._cut, passages, encoded["input_ids"], offsets))

    def _cut(
        self, passage: Passage, tokens: list[int], offsets: list[tuple[int, int]] | None
    ) -> Tokenized:
        stop = self._max_length if self._truncate else None
        ids = np.array((self._start + tokens)[:stop], np.int64)
        counts = np.arange(len(ids)) > 0
        if offsets is None:
            size = len(self._tokenizer.decode(ids[counts], skip_special_tokens=True).encode())
        else:
            places = np.array(([(0, 0)] * len(self._start) + offsets)[:stop], np.int64)
            starts, ends = places.reshape(-1, 2).T
            if passage.spans is not None:
                # The space before an answer belongs to it, whether or not it is a token of its own.
                spans = [(a - (passage.text[a - 1 : a] == " "), b) for a, b in passage.spans]
                counts &= _overlaps(starts, ends, spans)
            size = _bytes_covered(passage.text, ends, counts)
        # Special tokens alone say nothing about the text.
        scored = np.flatnonzero(counts & (size > 0))
        return Tokenized(list(self._windows(ids, scored)), len(ids), size)

    def _windows(self, ids: Indices, scored: Indices) -> Iterator[Window]:
        start = done = 0
        while done < len(ids):
            end = start + self._max_length
            here = scored[np.searchsorted(scored, done) : np.searchsorted(scored, end)]
            if len(here):
                yield Window(ids[start : here[-1] + 1], here - start)
            # Each window keeps a token of context, or its own first token could not be scored.
            start, done = min(start + self._stride, end - 1), end


def _start_token(tokenizer: Any, settings: ScoreSettings) -> list[int]:
    """Nothing where the tokenizer adds it anyway. Without a BOS, texts follow the end token."""
    known = [i for i in (tokenizer.bos_token_id, tokenizer.eos_token_id) if i is not None]
    if not known:
        raise CannotCheck(f"{settings.model} has no start or end token; take `add_bos` out.")
    return [] if tokenizer("a")["input_ids"][:1] == known[:1] else known[:1]


def _overlaps(
    starts: Indices, ends: Indices, spans: Sequence[tuple[int, int]]
) -> NDArray[np.bool_]:
    span_starts, span_ends = np.array([*spans, (2**62, 2**62)]).T
    following = np.searchsorted(span_ends, starts, side="right")
    overlaps: NDArray[np.bool_] = span_starts[following] < ends
    return overlaps


def _bytes_covered(text: str, ends: Indices, counts: NDArray[np.bool_]) -> int:
    """A token covers the text since the one before it, as offsets may leave out spaces."""
    reached = np.maximum.accumulate(np.concatenate([[0], ends]))
    runs = np.flatnonzero(np.diff(counts, prepend=False, append=False)).reshape(-1, 2)
    return sum(len(text[reached[first] : reached[stop]].encode()) for first, stop in runs)
