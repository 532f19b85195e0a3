"""Audit an RL run against its own records, and record a TRL run so that it can be audited."""

from typing import TYPE_CHECKING

from shipworthy.core.exports import on_first_use

if TYPE_CHECKING:
    from shipworthy.rl.direct import check_run
    from shipworthy.rl.recorder.recording import record
    from shipworthy.rl.settings import RunSettings

__all__ = ["RunSettings", "check_run", "record"]
__getattr__ = on_first_use(
    __name__, RunSettings="settings", check_run="direct", record="recorder.recording"
)
