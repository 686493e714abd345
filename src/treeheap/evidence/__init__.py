"""Evaluation: quality metrics, significance tests, error analysis and audits by intervention."""
