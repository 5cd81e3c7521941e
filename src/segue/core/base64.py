"""Decoding base64 in short steps.

The decoder holds Python's global lock until it returns, so one call on a large picture would stop the event loop, even
from another thread.
"""

import base64
import string

from segue.core.offload import MANY_BYTES

_GROUP_LENGTH = 4
"""Base64 writes three bytes as a group of four characters."""
_ALPHABET = (string.ascii_letters + string.digits + "+/").encode()
_OTHER_BYTES = bytes(byte for byte in range(256) if byte not in _ALPHABET)
_FROM_URL_SAFE = bytes.maketrans(b"-_", b"+/")


def decode_base64(text: str, url_safe: bool = False) -> bytes:
    """Decode base64 that may have line breaks, and may lack its padding. `url_safe` accepts that alphabet as well."""
    decoded = []
    pending = b""  # The start of a group that the last step has cut.
    start = 0
    while len(text) - start > MANY_BYTES:
        step = text[start : start + MANY_BYTES].encode("ascii")
        if b"=" in step:
            break
        if url_safe:
            step = step.translate(_FROM_URL_SAFE)
        step = pending + step.translate(None, _OTHER_BYTES)
        whole_length = len(step) - len(step) % _GROUP_LENGTH
        decoded.append(base64.b64decode(step[:whole_length]))
        pending = step[whole_length:]
        start += MANY_BYTES

    decode = base64.urlsafe_b64decode if url_safe else base64.b64decode
    decoded.append(decode(pending.decode() + text[start:] + "=="))
    return b"".join(decoded)
