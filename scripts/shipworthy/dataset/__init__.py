"""Validate a speech dataset without loading it, and without running code from it."""

from typing import TYPE_CHECKING, Any

from shipworthy.dataset.settings import DatasetSettings

if TYPE_CHECKING:
    from shipworthy.dataset.direct import check_dataset

__all__ = ["DatasetSettings", "check_dataset"]


def __getattr__(name: str) -> Any:
    # Planning imports this package, and must not pay for NumPy.
    if name == "check_dataset":
        from shipworthy.dataset.direct import check_dataset

        return check_dataset
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
