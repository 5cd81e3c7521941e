"""What a provider's rate-limit headers say about the next request."""

import re
import time
from collections.abc import Mapping
from datetime import datetime

_HEADERS = [
    (unit, *(pattern.format(field=field, unit=name) for field in ("remaining", "limit", "reset")))
    for pattern, names in (
        ("x-ratelimit-{field}-{unit}", {"requests": "requests", "tokens": "tokens"}),
        ("anthropic-ratelimit-{unit}-{field}", {"requests": "requests", "tokens": "input-tokens"}),
    )
    for unit, name in names.items()
]
_UNITS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001, "": 1}


def read_pause(headers: Mapping[str, str], tokens: int) -> float:
    """Seconds until there is room for another request of `tokens`; 0 if there is room now or the headers do not say."""
    pause = 0.0
    for unit, remaining, limit, reset in _HEADERS:
        if remaining in headers:
            try:
                needed, left = 1 if unit == "requests" else tokens, int(headers[remaining])
                if 0 <= left < needed:
                    # The allowance refills steadily, and `reset` is when it will be full.
                    share = (needed - left) / max(int(headers.get(limit, 0)) - left, needed - left)
                    pause = max(pause, share * _seconds(headers.get(reset, "0")))
            except ValueError:
                continue
    return min(pause, 60.0)


def _seconds(reset: str) -> float:
    if "T" in reset:
        return datetime.fromisoformat(reset).timestamp() - time.time()
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(r"([\d.]+)(ms|h|m|s|)", reset))
