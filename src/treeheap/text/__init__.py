"""Text before and after the model: normalization, segmentation, protected spans and case. Strings only."""
