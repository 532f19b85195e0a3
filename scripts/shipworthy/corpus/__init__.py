"""Score text by perplexity and coherence, and filter it."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shipworthy.corpus.coherence import compute_coherence_score
    from shipworthy.corpus.library import compute_perplexity_scores, filter_by_quality

__all__ = ["compute_coherence_score", "compute_perplexity_scores", "filter_by_quality"]


def __getattr__(name: str) -> Any:
    """Planning imports this package too, and must not wait for numpy."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "coherence" if name == "compute_coherence_score" else "library"
    return getattr(importlib.import_module(f"{__name__}.{module}"), name)
