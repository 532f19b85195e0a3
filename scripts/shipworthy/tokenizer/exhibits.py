"""The tables that the report shows for a tokenizer."""

from collections.abc import Iterator

from shipworthy.core.exhibits import MAX_TABLE_ROWS, Exhibit, Table
from shipworthy.tokenizer.measured import Measurement


def exhibits(swept: Measurement, mended: Measurement | None) -> Iterator[Exhibit]:
    yield from _differences("Token differences", swept)
    yield _families(swept)
    if mended:
        yield from _differences("Differences that remain in the corrected export", mended)


def _differences(title: str, measurement: Measurement) -> Iterator[Exhibit]:
    rows = [
        [
            one.code,
            one.input,
            one.training,
            one.exported,
            f"{one.compared}; {' and '.join(one.loaders)}",
            ": ".join(filter(None, (one.stage, one.setting))),
        ]
        for one in measurement.counterexamples
    ]
    if rows:
        yield Table(
            title=title,
            columns=["Cause", "Input", "Training", "Export", "Compared", "Look at"],
            rows=rows[:MAX_TABLE_ROWS],
            verbatim=["Input", "Training", "Export"],
            note="The shortest inputs found for each cause. Invisible characters are escaped.",
        )


def _families(measurement: Measurement) -> Exhibit:
    return Table(
        title="Inputs compared",
        columns=["Family", "Texts", "Differing", "Warnings"],
        rows=[[f.name, f.texts, f.differing, f.warned] for f in measurement.families if f.texts],
        note="The large families pack up to 128 inputs into one text.",
    )
