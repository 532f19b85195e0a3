"""Whether a stored value is the recomputed one."""

import math
from typing import Any


def close(left: float | None, right: float | None, tolerance: float) -> bool:
    if left is None or right is None:
        return left is right
    return math.isclose(left, right, rel_tol=tolerance, abs_tol=tolerance)


def difference(stored: Any, recomputed: Any, path: str = "") -> str | None:
    """The first field of the recomputed value that the stored one lacks or contradicts."""
    if isinstance(recomputed, dict) and isinstance(stored, dict):
        pairs = [
            (stored.get(key, ...), value, f"{path}.{key}") for key, value in recomputed.items()
        ]
    elif (
        isinstance(recomputed, list) and isinstance(stored, list) and len(stored) == len(recomputed)
    ):
        pairs = [(stored[i], value, f"{path}[{i}]") for i, value in enumerate(recomputed)]
    elif isinstance(recomputed, float) and type(stored) in (int, float):
        return None if abs(stored) < 1e300 and close(stored, recomputed, 1e-12) else path
    else:
        same = stored == recomputed and isinstance(stored, bool) == isinstance(recomputed, bool)
        return None if same else path
    return next((found for pair in pairs if (found := difference(*pair)) is not None), None)
