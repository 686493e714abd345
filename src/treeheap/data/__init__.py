"""From pairs of strings to batches: the corpus cache, the validation split, the tokenizer and batching."""
