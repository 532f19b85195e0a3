# Snakemake loads this beside the Snakefile.

# The steps' records decide what is stale; Snakemake's own triggers would only add reruns.
rerun-triggers: [mtime]
# A step that crashes does not stop the other subjects.
keep-going: true
# A step that was killed runs again without being asked.
rerun-incomplete: true
