"""Range validation for the parameters of the echo tests."""

from treeheap.errors import ConfigError


def check_range(name: str, value: float, minimum: int, maximum: int) -> None:
    """Raise ConfigError unless `minimum` <= `value` <= `maximum`. The message calls the value `name`."""
    if not minimum <= value <= maximum:
        raise ConfigError(f"{name} is {value:,}; pass a value from {minimum:,} to {maximum:,}")
