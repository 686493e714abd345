"""The version check and the stepwise migration that all stored formats share."""

from collections.abc import Callable, Mapping

from treeheap.errors import CorruptFileError, UnsupportedVersionError
from treeheap.storage.files import StrPath


def check_format_version(version: object, current_version: int, source: StrPath) -> int:
    """Validate a stored format version and return it.

    Args:
        version: The value read from the file.
        current_version: The newest version that this release reads.
        source: The path or description of the file, for error messages.

    Raises:
        CorruptFileError: `version` is not a positive integer.
        UnsupportedVersionError: `version` is greater than `current_version`.
    """
    if not isinstance(version, int) or isinstance(version, bool) or version < 1:
        raise CorruptFileError(
            f"{source} is damaged: its format version is {version!r:.40}, not a positive integer; "
            "restore it from a copy"
        )
    if version > current_version:
        raise UnsupportedVersionError(
            f"{source} has format version {version}, and this treeheap reads up to {current_version}; "
            "upgrade treeheap"
        )
    return version


def apply_migrations[Content](
    content: Content,
    version: int,
    current_version: int,
    migrations: Mapping[int, Callable[[Content], Content]],
) -> Content:
    """Upgrade `content` in memory, one version at a time, and return the result.

    Args:
        content: The decoded file.
        version: Its format version, as validated by `check_format_version`.
        current_version: The version to upgrade to.
        migrations: Maps each version N to the function that converts version N to N + 1.
    """
    for source_version in range(version, current_version):
        content = migrations[source_version](content)
    return content
