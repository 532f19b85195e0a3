"""Score text by perplexity and coherence, and filter it."""
