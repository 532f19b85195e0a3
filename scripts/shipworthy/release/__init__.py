"""Cross-checks, the summary and the reports. Reads records only."""
