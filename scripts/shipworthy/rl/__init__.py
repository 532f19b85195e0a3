"""Audit an RL run against its own records."""
