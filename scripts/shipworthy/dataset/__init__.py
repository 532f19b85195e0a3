"""Validate a speech dataset without loading it, and without running code from it."""

from typing import TYPE_CHECKING

from shipworthy.core.exports import on_first_use

if TYPE_CHECKING:
    from shipworthy.dataset.direct import check_dataset
    from shipworthy.dataset.settings import DatasetSettings

__all__ = ["DatasetSettings", "check_dataset"]
__getattr__ = on_first_use(__name__, DatasetSettings="settings", check_dataset="direct")
