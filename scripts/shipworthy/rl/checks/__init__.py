"""Checks on the one rollout model, whichever trainer wrote the evidence."""
