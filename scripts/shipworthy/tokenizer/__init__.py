"""Verify an exported tokenizer against the one used in training."""

from typing import TYPE_CHECKING, Any

from shipworthy.tokenizer.direct import check_tokenizer
from shipworthy.tokenizer.settings import TokenizerSettings

if TYPE_CHECKING:
    from shipworthy.tokenizer.exporter import export_sentencepiece

__all__ = ["TokenizerSettings", "check_tokenizer", "export_sentencepiece"]


def __getattr__(name: str) -> Any:
    # Planning imports this package, and must not wait for the tokenizer libraries.
    if name == "export_sentencepiece":
        from shipworthy.tokenizer.exporter import export_sentencepiece

        return export_sentencepiece
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
