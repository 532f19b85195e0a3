"""Verify an exported tokenizer against the one used in training."""
