"""The linear and logarithmic axes of the report's charts."""

import math
from collections.abc import Sequence

from leather import Scale

TICKS = 6
# Beyond these a span or a step is no longer a float.
LARGEST, SMALLEST = 1e150, 1e-150


def drawable(value: float | None, log: bool) -> bool:
    return value is not None and (SMALLEST if log else -LARGEST) < value < LARGEST


class RoundScale(Scale):  # type: ignore[misc]
    """Spans the values from one round number to another."""

    def __init__(self, values: Sequence[float], log: bool) -> None:
        self._log = log
        low, high = self._along(min(values)), self._along(max(values))
        if math.isclose(low, high, rel_tol=1e-9, abs_tol=SMALLEST):
            margin = 0.5 if log else max(abs(low) / 10, SMALLEST) if low else 1
            low, high = low - margin if low or log else low, high + margin
        rough = (high - low) / TICKS
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10, 20) if unit * factor >= rough)
        if log or all(float(value).is_integer() for value in values):
            step = max(step, 1)
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        self._stops = [count * step for count in range(first, max(last, first + 1) + 1)]

    def _along(self, value: float) -> float:
        return math.log10(value) if self._log else value

    def contains(self, value: float) -> bool:
        return True

    def project(self, value: float, start: float, end: float) -> float:
        share = (self._along(value) - self._stops[0]) / (self._stops[-1] - self._stops[0])
        return round(start + (end - start) * share, 1)

    def ticks(self) -> list[float]:
        return [10.0**stop if self._log else stop for stop in self._stops]

    def format_tick(self, value: float, index: int, count: int) -> str:
        for suffix, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
            if size <= abs(value) < size * 1e3:
                return f"{value / size:g}{suffix}"
        return f"{value:g}".replace("e-0", "e-").replace("e+", "e")
