"""Verify an exported tokenizer against the one used in training."""

from typing import Any

__all__ = ["export_sentencepiece"]


def __getattr__(name: str) -> Any:
    # Planning imports this package, and must not wait for the tokenizer libraries.
    if name == "export_sentencepiece":
        from shipworthy.tokenizer.exporter import export_sentencepiece

        return export_sentencepiece
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
