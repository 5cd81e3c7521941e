"""JSON as it goes to providers and stores."""

import re
from typing import Any

import msgspec

from segue.core.secret import Secret

Json = dict[str, Any]


def plain_text(value: object) -> str:
    """The hook by which msgspec takes subclasses of `str`, such as the items of a numpy array."""
    if isinstance(value, str) and not isinstance(value, Secret):
        return str.__str__(value)
    raise TypeError(f"A {type(value).__name__} is not JSON")


_encode = msgspec.json.Encoder(enc_hook=plain_text).encode


def dumps(value: object) -> bytes:
    """Encode a value. Half a surrogate pair, which UTF-8 cannot hold and providers refuse, becomes U+FFFD."""
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return _encode(_mended(value))


def _mended(value: Any) -> Any:
    if isinstance(value, str):
        return re.sub("[\ud800-\udfff]", "\ufffd", value)
    if isinstance(value, dict):
        return {_mended(key): _mended(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_mended(item) for item in value]
    return value if isinstance(value, msgspec.Raw | float | int | None) else _mended(msgspec.to_builtins(value))


def merge(base: Json, over: Json) -> Json:
    """`base` with `over` laid on it, mappings merged at every depth. Neither is changed."""
    merged = base | over
    for key, value in over.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            merged[key] = merge(base[key], value)
    return merged
