"""Locates, reads and fingerprints the data of a claim."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TypedDict

from treeheap.claims.spec import Claim, DataSpec
from treeheap.data.cache import CorpusCache
from treeheap.data.corpus import read_corpus
from treeheap.data.demo import load_pronunciations
from treeheap.errors import InputError

type Corpora = Mapping[str, CorpusCache]  # by split: "train", "test" and optionally "valid"


class MissingDataError(InputError):
    """A data file does not exist. Finished evidence can still be verified without it."""


class Fingerprint(TypedDict):
    """The count and hash of a split's pairs, independent of file name, compression and line endings."""

    pairs: int
    sha256: str


def open_corpora(
    claim: Claim, base_directory: Path, data_directory: Path | None, stack: ExitStack
) -> Corpora:
    """Read each split of the claim's data.

    Args:
        claim: The claim. One that names an experiment has no splits.
        base_directory: The directory of the claim file.
        data_directory: Overrides the `folder` key of `[data]`.
        stack: Closes the returned caches on exit.

    Raises:
        MissingDataError: A file does not exist.
    """
    readers = {}
    if claim.data == "pronunciation":
        train_pairs, test_pairs = load_pronunciations()
        readers = {"train": read_corpus(train_pairs), "test": read_corpus(test_pairs)}
    elif isinstance(spec := claim.data, DataSpec):
        directory = data_directory or base_directory / spec.folder
        for split, names in {"train": spec.train, "valid": spec.valid, "test": spec.test}.items():
            if names is not None:
                paths = _resolve_paths(directory, names, split)
                # Tags are never inferred: the claim file alone must determine the registered data.
                readers[split] = read_corpus(
                    paths,
                    columns=spec.columns,
                    features=spec.features,
                    encoding=spec.encoding,
                    infer_features=False,
                )
    return {split: stack.enter_context(closing(CorpusCache(reader))) for split, reader in readers.items()}


def get_fingerprints(corpora: Corpora) -> dict[str, Fingerprint]:
    """Return the fingerprint of each split."""
    return {split: {"pairs": len(cache), "sha256": cache.sha256} for split, cache in corpora.items()}


def _resolve_paths(directory: Path, names: str | list[str], split: str) -> list[Path]:
    paths = [directory / name for name in ([names] if isinstance(names, str) else names)]
    for path in paths:
        if not path.exists():
            raise MissingDataError(
                f"{path}, the {split} data, does not exist; put it there, or pass its directory as `data`"
            )
    return paths
