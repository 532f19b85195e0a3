"""Read what other trainers leave on disk into the one rollout model."""
