"""Record a TRL GRPO run in the `pilot` layout."""
