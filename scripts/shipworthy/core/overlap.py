"""Fingerprints that find a text inside another without storing either."""

import hashlib
import re
import unicodedata

from shipworthy.core.values import Model

NGRAM_WORDS = 13


class Fingerprint(Model):
    """One held-out item: the hashes of its runs of `words` words."""

    split: str
    item: str
    words: int
    hashes: list[int]


def words_of(text: str) -> list[str]:
    return re.findall(r"\w+", unicodedata.normalize("NFKC", text).casefold())


def ngram_hashes(words: list[str], n: int) -> list[int]:
    runs = (" ".join(words[i : i + n]).encode() for i in range(len(words) - n + 1))
    return [int.from_bytes(hashlib.blake2b(run, digest_size=6).digest()) for run in runs]


def fingerprint(split: str, item: str, text: str) -> Fingerprint:
    words = words_of(text)
    n = min(NGRAM_WORDS, len(words))
    return Fingerprint(split=split, item=item, words=n, hashes=ngram_hashes(words, n) if n else [])
