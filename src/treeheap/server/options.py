"""The server's options and their validation."""

import ipaddress
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from treeheap.errors import ConfigError

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 5000  # LibreTranslate's address
DEFAULT_MAX_CHARACTERS = 50_000
DEFAULT_MAX_PENDING = 128
API_KEY_VARIABLE = "TREEHEAP_API_KEY"

_ORIGIN_PATTERN = re.compile(r"\*|[a-z][a-z0-9+.-]*://[^/\s]+")
_MAX_BYTES_PER_CHARACTER = 12  # a percent-encoded 4-byte character, or an escaped surrogate pair in JSON
_PARAMETER_OVERHEAD_BYTES = 65_536


@dataclass(frozen=True)
class ServerOptions:
    """Access rules and limits, which `treeheap.serve` documents. Construction raises `ConfigError`."""

    host: str = DEFAULT_HOST
    port: int = DEFAULT_PORT
    api_key: str | None = field(default=None, repr=False)
    allow_hosts: Sequence[str] = ()
    allow_origins: Sequence[str] = ()
    max_characters: int = DEFAULT_MAX_CHARACTERS
    max_pending: int = DEFAULT_MAX_PENDING

    def __post_init__(self) -> None:
        if not self.api_key and not is_loopback(self.host):
            raise ConfigError(
                f"`host` {self.host!r} accepts connections from other machines, which requires an API key; "
                f"set the environment variable {API_KEY_VARIABLE}, or pass `api_key`"
            )
        if not 0 <= self.port <= 65_535:
            raise ConfigError(f"`port` is {self.port}; it must be from 0 to 65535")
        for name in ("max_characters", "max_pending"):
            if getattr(self, name) < 1:
                raise ConfigError(f"`{name}` is {getattr(self, name)}; it must be at least 1")
        for name in ("allow_hosts", "allow_origins"):
            if isinstance(getattr(self, name), str):
                raise ConfigError(f"`{name}` is one string; pass a list of strings")
        for host in self.allow_hosts:
            if parse_host_name(host) is None:
                raise ConfigError(f"`allow_hosts` has {host!r}; give a name such as translate.example.org")
        for origin in self.origins:
            if not _ORIGIN_PATTERN.fullmatch(origin):
                raise ConfigError(f"`allow_origins` has {origin!r}; give one such as https://example.org")

    @property
    def origins(self) -> list[str]:
        """`allow_origins` as a browser spells them in the Origin header."""
        return [origin.lower().removesuffix("/") for origin in self.allow_origins]

    @property
    def max_request_bytes(self) -> int:
        """The size of a body that holds `max_characters` in the least compact encoding."""
        return _MAX_BYTES_PER_CHARACTER * self.max_characters + _PARAMETER_OVERHEAD_BYTES


def parse_host_name(authority: str) -> str | None:
    """Return the lowercase name or address in "host[:port]", or None if `authority` is malformed."""
    match = re.fullmatch(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+))(?::\d*)?", authority.lower())
    return (match[1] or match[2]) if match else None


def parse_ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """Return the address that `host` spells, or None if it is a name."""
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    """Return whether `host` is reachable only from this machine. No name is resolved."""
    address = parse_ip_address(host)
    return address.is_loopback if address else host.lower() == "localhost"
