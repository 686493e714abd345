"""The paths that the translation and speed benchmarks share."""

import sys
from pathlib import Path

TREEHEAP_COMMAND = (sys.executable, "-m", "treeheap")
MULTI30K_STEMS = {"train": "train", "valid": "val", "test": "test_2016_flickr"}


def get_corpus_paths(corpus: str, data_directory: Path, split: str) -> list[Path]:
    """Return the files of the "train", "valid" or "test" split of "multi30k" or "tatoeba"."""
    if corpus == "tatoeba":
        return [data_directory / corpus / f"{split}.en-zh.tsv"]
    return [data_directory / corpus / f"{MULTI30K_STEMS[split]}.{language}.gz" for language in ("en", "de")]
