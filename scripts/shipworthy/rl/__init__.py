"""Audit an RL run against its own records, and record a TRL run so that it can be audited."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shipworthy.rl.recorder.recording import record

__all__ = ["record"]


def __getattr__(name: str) -> Any:
    # Planning imports this package, and must not import torch.
    if name == "record":
        return import_module("shipworthy.rl.recorder.recording").record
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
