"""Run families of inputs through a pair, and group the differences by cause."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from shipworthy.core.findings import Code
from shipworthy.tokenizer import codes
from shipworthy.tokenizer.causes import Causes
from shipworthy.tokenizer.compare import KEPT, SKIPPED, Batch, Difference, View, compare
from shipworthy.tokenizer.loaders import Folder, Loader
from shipworthy.tokenizer.probes import Family
from shipworthy.tokenizer.reference import Reference
from shipworthy.tokenizer.shrink import shrink

BATCH_TEXTS = 4096
BATCH_CHARACTERS = 100_000
# A longer input may show several faults, so it is taken apart.
SHORT = 12
# How much is taken apart for each cause, family and view. The rest counts under its first cause.
SPLIT_CHARACTERS = 20_000
KEPT_PER_FAMILY = 2


@dataclass(frozen=True)
class Group:
    """All the differences that have one cause."""

    code: Code
    count: int
    unsplit: int
    """How many of them are long inputs, in which a later stage's fault could hide."""
    shortest: list[Difference]


@dataclass(frozen=True)
class Tally:
    texts: int
    differing: int
    """Texts with a difference other than a tie."""
    tied: int


class Search:
    def __init__(self, reference: Reference, export: Folder) -> None:
        self._reference, self._export = reference, export
        self.causes = Causes(reference)
        self.seen_ids: set[int] = set()
        self._counts: Counter[tuple[Code, View]] = Counter()
        self._unsplit: Counter[tuple[Code, View]] = Counter()
        self._spent: Counter[tuple[Code, View, str]] = Counter()
        self._kept: dict[tuple[Code, str, str], list[Difference]] = defaultdict(list)

    def run(self, family: Family) -> Tally:
        texts = differing = tied = 0
        for chunk in _chunks(family.texts):
            faults, ties = set(), set()
            for difference in self._differences(family, chunk):
                code = self._explain(family, difference)
                (ties if code is codes.UNIGRAM_TIE else faults).add(difference.text)
            texts += len(chunk)
            differing += sum(text in faults for text in chunk)
            tied += sum(text in ties and text not in faults for text in chunk)
        return Tally(texts, differing, tied)

    def _differences(self, family: Family, texts: list[str]) -> Iterator[Difference]:
        bare = Batch(self._reference, texts)
        self.seen_ids.update(*bare.ids)
        framed = None if family.bulk else Batch(self._reference, texts, framed=True)
        for loader in self._loaders(family):
            differences = list(bare.differences(loader, "ids"))
            yield from differences
            if framed:
                known = {difference.text for difference in differences}
                yield from (d for d in framed.differences(loader, "ids") if d.text not in known)
            for aspect in (SKIPPED, KEPT):
                yield from (framed or bare).differences(loader, aspect)

    def _loaders(self, family: Family) -> list[Loader]:
        export = self._export
        cleans = export.auto.tokenizer.clean_up_tokenization_spaces
        if family.bulk and export.file and export.loaders_agree and not cleans:
            return [export.file]
        return export.loaders

    def _explain(self, family: Family, difference: Difference) -> Code:
        """Count a difference under each cause that it shows, and give the first of them."""
        code, view, text = self.causes.of(difference), difference.view, difference.text
        budget = code, view, family.name
        whole = code in (codes.UNIGRAM_TIE, codes.BOS_EOS) or len(text) <= SHORT
        if whole or self._spent[budget] >= SPLIT_CHARACTERS:
            self._count(code, family, difference, unsplit=not whole)
            return code
        self._spent[budget] += len(text)
        parts = family.split(text)
        found = compare(self._reference, view, list(dict.fromkeys(parts)))
        if found:
            faulty = {part.text for part in found}
            rest = (family.glue or "").join(part for part in parts if part not in faulty)
            found += compare(self._reference, view, [rest])
        explained = [(self.causes.of(part), part) for part in found]
        if all(cause is not code for cause, _ in explained):
            explained.append((code, difference))
        for cause, part in explained:
            self._count(cause, family, part, unsplit=len(part.text) > SHORT)
        return code

    def _count(self, code: Code, family: Family, difference: Difference, unsplit: bool) -> None:
        self._counts[code, difference.view] += 1
        self._unsplit[code, difference.view] += unsplit
        kept = self._kept[code, family.name, difference.view.loader.name]
        if len(kept) < KEPT_PER_FAMILY or len(difference.text) < len(kept[-1].text):
            kept.append(difference)
            kept.sort(key=lambda one: len(one.text))
            del kept[KEPT_PER_FAMILY:]

    def groups(self) -> list[Group]:
        """An input that differs under several views counts once."""
        groups = []
        for code in dict.fromkeys(code for code, _ in self._counts):
            kept = [one for (its, _, _), some in self._kept.items() if its is code for one in some]
            shortest = [self._shrink(code, one) for one in kept if len(one.text) < 2_000]
            shortest = shortest or [self._shrink(code, min(kept, key=lambda one: len(one.text)))]
            shortest.sort(key=_plainness)
            groups.append(
                Group(
                    code,
                    count=max(n for (its, _), n in self._counts.items() if its is code),
                    unsplit=max(n for (its, _), n in self._unsplit.items() if its is code),
                    shortest=_distinct(shortest),
                )
            )
        return groups

    def _shrink(self, code: Code, difference: Difference) -> Difference:
        def first(texts: list[str]) -> Difference | None:
            found = compare(self._reference, difference.view, texts)
            return next((one for one in found if self.causes.of(one) is code), None)

        return shrink(difference, first)


def _plainness(difference: Difference) -> tuple[int, bool]:
    """Shortest first. The empty text says less than one letter does."""
    return len(difference.text) or 2, not difference.text.isascii()


def _distinct(differences: list[Difference]) -> list[Difference]:
    by_text: dict[str, Difference] = {}
    for difference in differences:
        by_text.setdefault(difference.text, difference)
    return list(by_text.values())


def _chunks(texts: Iterable[str]) -> Iterator[list[str]]:
    chunk: list[str] = []
    characters = 0
    for text in texts:
        chunk.append(text)
        characters += len(text)
        if len(chunk) >= BATCH_TEXTS or characters >= BATCH_CHARACTERS:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk
