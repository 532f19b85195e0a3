"""Give a saved package its cases, in the executor or on a Mac, and score what it returns."""
