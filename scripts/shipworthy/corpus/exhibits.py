"""What helps to choose a threshold: histograms, quantiles, and rows at the ends and the edge."""

from collections.abc import Iterator
from dataclasses import asdict

import numpy as np
from numpy.typing import NDArray

from shipworthy.core.exhibits import Chart, Exhibit, Mark, Series, Table
from shipworthy.corpus.checks import quantiles
from shipworthy.corpus.decisions import KEPT, REASONS, Decisions
from shipworthy.corpus.passages import Passages

BINS = 40
SHOWN_ROWS = 5
SHOWN_CHARACTERS = 240

Rows = NDArray[np.int64]
Scores = NDArray[np.float64]


def exhibits(decisions: Decisions, passages: Passages) -> list[Exhibit]:
    measures = {"perplexity": decisions.perplexity, "coherence": decisions.index.coherence}
    measures = {name: scores for name, scores in measures.items() if not np.isnan(scores).all()}
    if not measures:
        return []
    return [
        *(_histogram(name, scores, decisions) for name, scores in measures.items()),
        _quantiles(measures),
        *(
            _rows(title, rows, decisions, passages)
            for title, rows in _selections(measures, decisions)
            if len(rows)
        ),
    ]


def _limits_of(name: str, decisions: Decisions) -> dict[str, float]:
    limits = asdict(decisions.limits).items()
    # A perplexity of 0 has no place on a log axis, and as a threshold it removes nothing.
    return {key: limit for key, limit in limits if key.endswith(name) and limit}


def _histogram(name: str, scores: Scores, decisions: Decisions) -> Chart:
    limits, known = _limits_of(name, decisions), ~np.isnan(scores)
    if name == "perplexity":
        ends = [np.nanmin(scores), np.nanmax(scores), *limits.values()]
        edges = np.geomspace(min(ends) / 1.1, max(ends) * 1.1, BINS + 1)
    else:
        edges = np.linspace(0, 1, BINS + 1)
    fates = {"kept": decisions.kept, "removed": ~decisions.kept}
    return Chart(
        kind="histogram",
        title=name.capitalize(),
        x_label=name,
        y_label="rows",
        series=[
            Series(
                name=fate, x=edges.tolist(), y=np.histogram(scores[rows & known], edges)[0].tolist()
            )
            for fate, rows in fates.items()
        ],
        marks=[Mark(label=key, axis="x", value=limit) for key, limit in limits.items()],
        log_x=name == "perplexity",
        note="" if known.all() else f"Rows without a {name}, not shown: {(~known).sum():,}.",
    )


def _quantiles(measures: dict[str, Scores]) -> Table:
    spreads = {name: quantiles(scores) for name, scores in measures.items()}
    return Table(
        title="Quantiles",
        columns=["score", *spreads["coherence"]],
        rows=[[name, *(round(v, 3) for v in spread.values())] for name, spread in spreads.items()],
    )


def _selections(measures: dict[str, Scores], decisions: Decisions) -> Iterator[tuple[str, Rows]]:
    distinct = ~decisions.index.duplicate
    name, scores = next(iter(measures.items()))
    badness = scores if name == "perplexity" else -scores
    yield f"Best rows by {name}", _smallest(badness, distinct)
    yield f"Worst rows by {name}", _smallest(-badness, distinct)
    for name, scores in measures.items():
        for key, limit in _limits_of(name, decisions).items():
            beyond = scores > limit if key.startswith("max") else scores < limit
            distance = np.abs(scores - limit)
            sides = _smallest(distance, distinct & ~beyond), _smallest(distance, distinct & beyond)
            yield f"Borderline rows: {key} {limit:.5g}", np.concatenate([sides[0][::-1], sides[1]])
    firsts = [
        np.flatnonzero(decisions.reason == REASONS.index(reason))[:SHOWN_ROWS]
        for reason in decisions.removed_by_reason
    ]
    if firsts:
        yield "Removed rows: the first for each reason", np.concatenate(firsts)


def _smallest(values: Scores, among: NDArray[np.bool_]) -> Rows:
    rows = np.flatnonzero(among & ~np.isnan(values))
    if len(rows) > SHOWN_ROWS:
        rows = rows[values[rows] <= np.partition(values[rows], SHOWN_ROWS)[SHOWN_ROWS]]
    return rows[np.argsort(values[rows], kind="stable")[:SHOWN_ROWS]]


def _rows(title: str, rows: Rows, decisions: Decisions, passages: Passages) -> Table:
    ascending = np.sort(rows)
    texts = {
        row: _shortened(passage.scored_text)
        for row, passage in zip(ascending.tolist(), passages.of(ascending), strict=True)
    }
    return Table(
        title=title,
        columns=["row", "perplexity", "coherence", "outcome", "text"],
        rows=[
            [
                row,
                round(float(decisions.perplexity[row]), 2),
                decisions.index.coherence[row],
                "kept" if decisions.reason[row] == KEPT else REASONS[decisions.reason[row]],
                texts[row],
            ]
            for row in rows.tolist()
        ],
        verbatim=["text"],
    )


def _shortened(text: str) -> str:
    return text if len(text) <= SHOWN_CHARACTERS else text[:SHOWN_CHARACTERS] + "…"
