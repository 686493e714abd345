"""The per-user cache directory, for data that must not travel with a run."""

import os
from pathlib import Path

CACHE_DIRECTORY_VARIABLE = "TREEHEAP_CACHE_DIR"


def get_cache_directory(name: str, *, create: bool = False) -> Path:
    """Return the subdirectory `name` of $TREEHEAP_CACHE_DIR, or of the platform's user cache directory.

    Args:
        name: The subdirectory, one for each kind of cached data.
        create: Whether to create it, accessible to the current user only.

    Raises:
        OSError: `create` is set and the directory cannot be created.
    """
    from platformdirs import user_cache_path

    root = os.environ.get(CACHE_DIRECTORY_VARIABLE) or user_cache_path("treeheap", appauthor=False)
    directory = Path(root) / name
    if create:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return directory
