"""Error messages for libraries that the translate-only installation omits."""

from collections.abc import Iterator
from contextlib import contextmanager

from treeheap.errors import MissingDependencyError

_EXTRAS_BY_MODULE = {"transformers": "hf", "tensorboard": "tensorboard"}


@contextmanager
def report_missing_dependency(operation: str) -> Iterator[None]:
    """Convert a failed import of a third-party package to an error that says what to install.

    Also usable as a function decorator.

    Args:
        operation: What needs the package, such as "treeheap train".

    Raises:
        MissingDependencyError: The block imported a package that is not installed.
    """
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "treeheap").partition(".")[0]
        if package == "treeheap":
            raise
        target = f'".[{_EXTRAS_BY_MODULE[package]}]"' if package in _EXTRAS_BY_MODULE else "."
        raise MissingDependencyError(
            f"{operation} needs the package {package}, which is not installed; "
            f"run `pip install {target}` in treeheap's source directory"
        ) from error
