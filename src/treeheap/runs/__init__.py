"""The run directory and its format migrations."""
