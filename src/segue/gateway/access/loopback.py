"""Recognising the addresses of this machine."""

import functools
import ipaddress


@functools.lru_cache(maxsize=64)
def is_loopback(host: str | None) -> bool:
    """Tell whether a name or an IP address means this machine."""
    try:
        return ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return host == "localhost"
