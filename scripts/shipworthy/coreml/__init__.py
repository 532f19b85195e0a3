"""Convert a checkpoint to Core ML, and compare the saved package with it."""
