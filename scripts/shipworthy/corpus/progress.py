"""Lines of progress for a step's log."""

import sys

from tqdm import tqdm

SECONDS_BETWEEN_LINES = 10

_LINE = "{desc}: {percentage:.0f}% of {total_fmt}{unit}, {rate_noinv_fmt}, {remaining} left"


class _Lines:
    """A log is read with `tail`, where a bar that redraws itself would be one endless line."""

    def write(self, text: str) -> None:
        if text.strip():
            print(text.strip(), file=sys.stderr, flush=True)

    def flush(self) -> None:
        pass


def progress(doing: str, total: float, unit: str) -> tqdm:
    """Shows the share done, the rate and the time left, once a job has run for some seconds."""
    return tqdm(
        desc=doing,
        total=total,
        unit=unit,
        unit_scale=True,
        file=_Lines(),
        delay=SECONDS_BETWEEN_LINES,
        mininterval=SECONDS_BETWEEN_LINES,
        maxinterval=float("inf"),
        miniters=1,
        bar_format=_LINE,
    )
