"""Checks to run before a model is released, with one verdict and hashed evidence."""

__version__ = "0.1.0"
