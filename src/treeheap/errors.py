"""Exceptions for errors that the user can correct.

A message states the value received, the value expected and the remedy. It names a parameter in backticks,
as in "raise `max_length`", and the CLI rewrites that name to the corresponding flag.
"""

from collections.abc import Iterable
from difflib import get_close_matches

MAX_LISTED_NAMES = 40


class TreeheapError(ValueError):
    """Base class of all user errors. The CLI prints the message without a traceback."""


class ConfigError(TreeheapError):
    """An argument or configuration key is unknown, out of range or in conflict with another."""


class InputError(TreeheapError):
    """Input data is missing, malformed or ambiguous."""


class LimitExceededError(InputError):
    """Input data exceeds a documented limit."""


class CorruptFileError(TreeheapError):
    """A file that treeheap stored is incomplete, modified or of another format."""


class UnsupportedVersionError(TreeheapError):
    """A file has a newer format version than this release reads."""


class OutputError(TreeheapError):
    """An output path is not writable, or writing to it would destroy other data."""


class DirectoryBusyError(OutputError):
    """Another process holds the lock on an output directory."""

    def __init__(self, directory: object) -> None:
        super().__init__(directory)

    def __str__(self) -> str:
        return f"another process is using {self.args[0]}; wait for it to exit, or choose another `out`"


class DeviceError(TreeheapError):
    """The requested device does not exist or is not supported."""


class DivergenceError(TreeheapError):
    """A loss or gradient is no longer finite."""


class MissingDependencyError(TreeheapError):
    """The operation needs a library that is not installed."""


def format_unknown_name(kind: str, name: str, known: Iterable[str]) -> str:
    """Return an error message for an unknown name, with the closest matches or the valid choices.

    Args:
        kind: What the name identifies, such as "command".
        name: The name received.
        known: The valid names.
    """
    names = list(known)
    matches = get_close_matches(name.lower(), names, n=3) or get_close_matches(name, names, n=3)
    if matches:
        return f"unknown {kind} {name!r}; did you mean {' or '.join(map(repr, matches))}?"
    choices = ", ".join(names[:MAX_LISTED_NAMES])
    if len(names) > MAX_LISTED_NAMES:
        choices += ", ..."
    return f"unknown {kind} {name!r}; choose from: {choices}"
