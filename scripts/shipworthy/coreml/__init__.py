"""Convert a checkpoint to Core ML, and compare the saved package with it."""

from typing import TYPE_CHECKING

from shipworthy.core.exports import on_first_use

if TYPE_CHECKING:
    from shipworthy.coreml.direct import check_model
    from shipworthy.coreml.settings import ModelSettings

__all__ = ["ModelSettings", "check_model"]
__getattr__ = on_first_use(__name__, ModelSettings="settings", check_model="direct")
