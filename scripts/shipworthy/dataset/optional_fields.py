"""The rules for a sample's text, text tokens and word alignments."""

import math
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from shipworthy.dataset import codes
from shipworthy.dataset.audio import MAX_TOKENS
from shipworthy.dataset.formats.reader import Reader
from shipworthy.dataset.formats.tensors import NumpyArray, Tensor, describe
from shipworthy.dataset.measured import ABSENT, Fault

# Aligners round to hundredths of a second.
ROUNDING_SECONDS = 0.011
# What looking at one item of a list costs, in bytes read.
WORK_PER_ITEM = 200
_NUMBERS = (float, int)


class TextTokens(NamedTuple):
    length: int = ABSENT
    lowest: int = 0
    lowest_at: int = ABSENT
    highest: int = ABSENT
    highest_at: int = ABSENT


class Alignments(NamedTuple):
    words: int = ABSENT
    untimed: int = 0
    last_end: float = 0.0
    last_word: int = ABSENT


def wrong_type(expected: str, value: object, position: tuple[int, ...] | None = None) -> Fault:
    message = f"expected {expected}, found {describe(value)}"
    return Fault(codes.OPTIONAL_FIELD_INVALID, message, position)


def text_digest(question: object, answer: object, reader: Reader) -> int:
    """Of a question with its answer; 0 unless there are both."""
    if not (type(question) is str and type(answer) is str and question and answer):
        return 0
    both = f"{question}\0{answer}".encode("utf-8", "surrogatepass")
    reader.spend(len(both))
    return xxh3_64_intdigest(both)


def measure_text_tokens(value: Any, reader: Reader) -> tuple[TextTokens, Fault | None]:
    """Ids in the wrong container are still held to the vocabulary."""
    is_tensor = type(value) is Tensor
    tensor = value.tensor if isinstance(value, NumpyArray) else value
    fault = None
    if not (is_tensor and len(value.geometry.shape) == 1):
        fault = wrong_type("a 1-D tensor of integers", value)
    if type(tensor) is Tensor and tensor.geometry.elements == 0:
        return TextTokens(0), fault
    if type(tensor) is Tensor and tensor.dtype.kind in ("int", "uint"):
        if tensor.geometry.elements > MAX_TOKENS:
            return TextTokens(), wrong_type(f"at most {MAX_TOKENS:,} ids", value)
        ids = np.frombuffer(reader.integers(tensor), np.int64)
    elif type(value) in (list, tuple) and value:
        reader.spend(WORK_PER_ITEM * len(value))
        if not all(type(item) is int and abs(item) < 2**63 for item in value):
            return TextTokens(), fault
        ids = np.array(value, np.int64)
    elif type(value) is list:
        # In Parquet, a column of nothing but empty lists has no type.
        return TextTokens(0), None
    else:
        return TextTokens(), wrong_type("a 1-D tensor of integers", value)
    low, high = int(ids.argmin()), int(ids.argmax())
    return TextTokens(len(ids), ids.item(low), low, ids.item(high), high), fault


def measure_alignments(value: Any, reader: Reader) -> tuple[Alignments, list[Fault]]:
    """Items without a start and an end, such as the numerals of some aligners, are only counted."""
    if type(value) is not list and type(value) is not tuple:
        return Alignments(), [wrong_type("a list", value)]
    reader.spend(WORK_PER_ITEM * len(value))
    untimed, last_word = 0, ABSENT
    earliest = last_end = 0.0
    invalid = backwards = None
    for index, item in enumerate(value):
        try:
            start, end = item["start"], item["end"]
        except (KeyError, TypeError):
            untimed += 1
            continue
        if type(start) is not float or type(end) is not float:
            if start is None or end is None:
                untimed += 1
                continue
            start, end = _seconds(start, reader), _seconds(end, reader)
        if not earliest <= start <= end < math.inf:
            if not (math.isfinite(start) and math.isfinite(end)):
                message = "expected a finite number of seconds for both start and end"
                invalid = invalid or Fault(codes.OPTIONAL_FIELD_INVALID, message, (index,))
                continue
            backwards = backwards or _backwards(index, start, end, earliest)
        earliest = start
        if end > last_end:
            last_end, last_word = end, index
    faults = [fault for fault in (invalid, backwards) if fault] if invalid or backwards else []
    return Alignments(len(value), untimed, last_end, last_word), faults


def _seconds(value: Any, reader: Reader) -> float:
    """NaN for what is not a number. Aligners built on torch leave times as tensors."""
    if type(value) in _NUMBERS and abs(value) < 2**63:
        return float(value)
    if type(value) is Tensor and value.geometry.elements == 1 and value.dtype.kind != "other":
        data = b"".join(reader.blocks(value))
        if value.dtype.name == "bfloat16":
            return float(np.frombuffer(b"\0\0" + data, np.float32)[0])
        if not value.dtype.name.startswith("float8"):
            return float(np.frombuffer(data, value.dtype.name)[0])
    return math.nan


def _backwards(index: int, start: float, end: float, earliest: float) -> Fault | None:
    if end < start - ROUNDING_SECONDS:
        message = f"the word ends at {end:g} s, before it starts at {start:g} s"
    elif start < -ROUNDING_SECONDS:
        message = f"the word starts at {start:g} s, before the audio does"
    elif start < earliest - ROUNDING_SECONDS:
        message = f"the word starts at {start:g} s, but the one ahead of it at {earliest:g} s"
    else:
        return None
    return Fault(codes.ALIGNMENT_BACKWARDS, message, (index,))
