"""Run a causal language model over passages. The only part of the domain that needs torch."""
