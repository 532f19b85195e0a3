"""Strings in which two BPE merges compete for one piece, so that their order decides."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, islice

from shipworthy.tokenizer.pipeline import Merge

MAX_REORDERED = 50_000
MAX_RIVALS_SEEN = 5_000_000


def competing_merges(
    ranks: Mapping[Merge, float], exported: Sequence[Sequence[Merge]]
) -> Iterator[str]:
    """Each merge with its rivals nearest in rank, and with those that an export ranks otherwise."""
    starting: dict[str, list[Merge]] = defaultdict(list)
    ending: dict[str, list[Merge]] = defaultdict(list)
    for merge in sorted(ranks, key=ranks.__getitem__):
        starting[merge[0]].append(merge)
        ending[merge[1]].append(merge)
    contests: dict[str, None] = {}
    for (left, middle), rank in ranks.items():
        rivals = starting.get(middle, [])
        at = bisect(rivals, rank, key=ranks.__getitem__)
        contests |= {left + middle + right: None for _, right in rivals[max(at - 1, 0) : at + 1]}
    for merges in exported:
        order = {merge: at for at, merge in enumerate(merges) if merge in ranks}
        rivalries = islice(_rivalries(_displaced(order, ranks), starting, ending), MAX_RIVALS_SEEN)
        reordered = (
            "".join(first) + second[1]
            for first, second in rivalries
            if first in order
            and second in order
            and (order[first] - order[second]) * (ranks[first] - ranks[second]) < 0
        )
        contests |= dict.fromkeys(islice(reordered, MAX_REORDERED))
        # A merge that training did not have shows on the text that it joins.
        contests |= {"".join(merge): None for merge in merges if ranks and merge not in ranks}
    return iter(contests)


def _displaced(order: Mapping[Merge, int], ranks: Mapping[Merge, float]) -> list[Merge]:
    """The merges that follow one that they should precede, those furthest from home first."""
    listed = sorted(order, key=order.__getitem__)
    highest = accumulate((ranks[merge] for merge in listed), max)
    late = {m: top - ranks[m] for m, top in zip(listed, highest, strict=True) if top > ranks[m]}
    return sorted(late, key=late.__getitem__, reverse=True)


def _rivalries(
    merges: list[Merge], starting: Mapping[str, list[Merge]], ending: Mapping[str, list[Merge]]
) -> Iterator[tuple[Merge, Merge]]:
    for merge in merges:
        yield from ((merge, rival) for rival in starting.get(merge[1], []))
        yield from ((rival, merge) for rival in ending.get(merge[0], []))
