"""Joins the domains: the whole config, and the graph of steps that Snakemake runs."""
