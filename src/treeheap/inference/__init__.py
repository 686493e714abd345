"""Inference engines, the search, and the `Translator`."""
