"""Manifests: JSON objects with a format name, a format version and a checksum."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from treeheap.errors import CorruptFileError
from treeheap.storage.files import write_json
from treeheap.storage.versions import check_format_version

type JsonObject = dict[str, Any]  # decoded JSON that no schema has validated yet


class Manifest(NamedTuple):
    version: int
    content: JsonObject  # without `format`, `format_version` and `checksum`


def compute_checksum(value: object) -> str:
    """Return the SHA-256 of `value` as canonical JSON, which is independent of a file's line endings."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def write_manifest(path: Path, format_name: str, version: int, content: Mapping[str, object]) -> None:
    """Write `content` atomically, with the keys `format`, `format_version` and `checksum` added."""
    manifest = {"format": format_name, "format_version": version, **content}
    write_json(path, {**manifest, "checksum": compute_checksum(manifest)})


def read_manifest(path: Path, format_name: str, current_version: int) -> Manifest:
    """Read a manifest and verify its format name, version and checksum.

    Args:
        path: The manifest file.
        format_name: The expected value of the `format` key.
        current_version: The newest version that this release reads.

    Returns:
        The stored version and the unmigrated content.

    Raises:
        CorruptFileError: The file is not valid JSON, has another format or fails its checksum.
        UnsupportedVersionError: The stored version is greater than `current_version`.
    """
    message = f"{path} is damaged, edited or not a {format_name} file; restore it from a copy"
    try:
        content = json.loads(path.read_bytes())
        if not isinstance(content, dict):
            raise CorruptFileError(message)
        stored_checksum = content.pop("checksum", None)
        actual_checksum = compute_checksum(content)
    except ValueError, RecursionError:
        raise CorruptFileError(message) from None
    if content.pop("format", None) != format_name:
        raise CorruptFileError(message)
    # The version is checked first, because a newer format may compute its checksum differently.
    version = check_format_version(content.pop("format_version", None), current_version, path)
    if stored_checksum != actual_checksum:
        raise CorruptFileError(message)
    return Manifest(version, content)
