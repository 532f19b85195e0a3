"""Validate a speech dataset."""
