"""Runtimes that execute a model for the search."""
