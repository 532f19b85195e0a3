"""What differs from task to task: loading, cases, the eager reference and the export wrapper."""
