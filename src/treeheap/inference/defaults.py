"""Defaults that `--help` shows. This module imports nothing, so the help needs no NumPy."""

DEFAULT_VARIANT_COUNT = 3  # of a word in a lexicon
DEFAULT_THRESHOLD = 0.1  # the lowest probability of such a variant
