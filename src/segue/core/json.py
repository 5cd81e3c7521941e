"""JSON as it goes to providers and stores."""

import re
from typing import Any

import msgspec

from segue.core.secret import Secret

Json = dict[str, Any]


def plain_text(value: object) -> str:
    """Turn a subclass of `str`, such as an item of a numpy array, into a plain string.

    This is the hook that msgspec calls for a type that it does not know. It raises a `TypeError` for any other type,
    and for a `Secret`, which must not be written out by accident.
    """
    if isinstance(value, str) and not isinstance(value, Secret):
        return str.__str__(value)
    raise TypeError(f"A {type(value).__name__} is not JSON")


_encode = msgspec.json.Encoder(enc_hook=plain_text).encode


def dumps(value: object) -> bytes:
    """Encode a value as JSON. Half a surrogate pair, which UTF-8 cannot hold and providers refuse, becomes U+FFFD."""
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return _encode(_replace_surrogates(value))


def dumps_in_steps(body: Json) -> bytes:
    """Encode a large body as `dumps` does, but each item of its lists in a call of its own.

    The encoder holds Python's global lock until it returns. Between two calls, the event loop's thread can run.
    """
    pieces = []
    for name, value in body.items():
        pieces += [b",", dumps(name), b":"]
        if isinstance(value, list) and value:
            for position, item in enumerate(value):
                pieces += [b"," if position else b"[", dumps(item)]
            pieces.append(b"]")
        else:
            pieces.append(dumps(value))
    return b"".join([b"{", *pieces[1:], b"}"])


def _replace_surrogates(value: object) -> object:
    """Copy a value, with U+FFFD in place of each surrogate in its strings."""
    if isinstance(value, str):
        return re.sub("[\ud800-\udfff]", "\ufffd", value)
    if isinstance(value, dict):
        return {_replace_surrogates(key): _replace_surrogates(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_surrogates(item) for item in value]
    if isinstance(value, msgspec.Raw | float | int | None):
        return value
    return _replace_surrogates(msgspec.to_builtins(value, builtin_types=(msgspec.Raw,), enc_hook=plain_text))


def merge(base: Json, over: Json) -> Json:
    """Lay `over` on `base`, and merge the dicts that both have, at every depth. Neither argument is changed."""
    merged = base | over
    for key, value in over.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            merged[key] = merge(base[key], value)
    return merged
