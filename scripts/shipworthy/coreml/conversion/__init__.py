"""From an exported program to a saved package: precision, repair and compression."""
