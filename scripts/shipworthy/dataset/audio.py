"""The rules for a sample's audio tokens, and what only many frames together show."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from shipworthy.dataset import codes
from shipworthy.dataset.formats.reader import Reader
from shipworthy.dataset.formats.tensors import Tensor, describe
from shipworthy.dataset.measures import ABSENT, DTYPE_NUMBERS, OFFSET, RAW, UNKNOWN, Fault, Rows
from shipworthy.dataset.settings import Layout

# Over 14 hours of SNAC.
MAX_TOKENS = 2**22

Integers = NDArray[np.int64]


class Audio(NamedTuple):
    tokens: int = ABSENT
    digest: int = 0
    dtype: int = ABSENT
    style: int = UNKNOWN


class Codec:
    """Measures tokens sample by sample, and keeps their codes until `add_frame_measures`."""

    def __init__(self, layout: Layout) -> None:
        self._frame, self._size = layout.frame_size, layout.codebook_size
        self._bases = layout.token_offset + self._size * np.arange(self._frame)
        self._tiled = self._bases
        self._waiting: list[Integers] = []
        self.waiting_tokens = 0
        self.code_counts = np.zeros((self._frame, self._size), np.int64)

    def measure(self, value: object, reader: Reader) -> tuple[Audio, Fault | None]:
        if type(value) is not Tensor or value.dtype.kind not in ("int", "uint"):
            message = f"expected a tensor of integers, found {describe(value)}"
            return Audio(), Fault(codes.TOKENS_TYPE, message)
        shape, count = value.geometry.shape, value.geometry.elements
        if len(shape) != 1 or not 0 < count <= MAX_TOKENS:
            message = f"expected one axis of 1 to {MAX_TOKENS:,} tokens, found {list(shape)}"
            return Audio(), Fault(codes.TOKENS_SHAPE, message)
        if extra := count % self._frame:
            message = f"expected a multiple of {self._frame} tokens, found {count}"
            return Audio(), Fault(codes.TOKENS_SHAPE, message, (count - extra,))

        tokens = reader.integers(value)
        if count > len(self._tiled):
            self._tiled = np.tile(self._bases, 2 * count // self._frame)
        dtype = DTYPE_NUMBERS[value.dtype.name]
        style, raw = RAW, tokens
        if tokens.item(0) >= self._size or not self._are_codes(tokens):
            style, raw = OFFSET, tokens - self._tiled[:count]
            if not self._are_codes(raw):
                return Audio(count, 0, dtype), self._out_of_range(tokens, raw)
        self._waiting.append(raw)
        self.waiting_tokens += count
        return Audio(count, xxh3_64_intdigest(raw.data), dtype, style), None

    def _are_codes(self, values: Integers) -> bool:
        # Read as unsigned, a negative number is a very large one.
        unsigned = values.view(np.uint64)
        return bool(unsigned.item(unsigned.argmax()) < self._size)

    def _out_of_range(self, tokens: Integers, less_offset: Integers) -> Fault:
        """Blame the tokens that break whichever form the sample is nearer to."""
        not_raw = tokens.view(np.uint64) >= self._size
        not_offset = less_offset.view(np.uint64) >= self._size
        nearer_raw = not_raw.sum() < not_offset.sum() or (
            not_raw.sum() == not_offset.sum() and np.median(tokens) < self._bases[0]
        )
        wrong = not_raw if nearer_raw else not_offset
        at = int(wrong.argmax())
        low = 0 if nearer_raw else int(self._tiled[at])
        message = (
            f"expected {'a raw code' if nearer_raw else 'an offset token'} from {low} to "
            f"{low + self._size - 1}, found {tokens[at]}; "
            f"{wrong.sum():,} of {len(tokens):,} tokens are out of range"
        )
        return Fault(codes.TOKENS_RANGE, message, (at,))

    def add_frame_measures(self, rows: Rows) -> None:
        """Complete the rows of all samples that were measured since the last call."""
        if not self._waiting:
            return
        frames = np.concatenate(self._waiting).reshape(-1, self._frame)
        self._waiting, self.waiting_tokens = [], 0
        coded = np.flatnonzero(rows["style"] != UNKNOWN)
        lengths = rows["tokens"][coded] // self._frame
        firsts = np.cumsum(lengths) - lengths
        rows["run_frames"][coded], rows["run_start"][coded] = _longest_runs(frames, firsts)
        # The last place in a frame has the highest offset.
        highest = np.maximum.reduceat(frames[:, -1], firsts) + self._bases[-1]
        rows["highest_token"][coded] = np.where(rows["style"][coded] == OFFSET, highest, ABSENT)
        for place, counts in enumerate(self.code_counts):
            counts += np.bincount(frames[:, place], minlength=self._size)


def _longest_runs(frames: Integers, firsts: Integers) -> tuple[Integers, Integers]:
    """For each sample, the length and first frame of its longest run of equal frames."""
    begins = np.ones(len(frames), bool)
    begins[1:] = (frames[1:] != frames[:-1]).any(axis=1)
    begins[firsts] = True
    starts = np.flatnonzero(begins)
    lengths = np.diff(starts, append=len(frames))
    first_runs = np.searchsorted(starts, firsts)
    longest = np.maximum.reduceat(lengths, first_runs)
    hits = np.flatnonzero(lengths == np.repeat(longest, np.diff(first_runs, append=len(starts))))
    return longest, starts[hits[np.searchsorted(hits, first_runs)]] - firsts
