"""Names, such as session ids and users, in forms that every database can hold and index."""

import hashlib

_DIGEST_BYTES = 16


def encode_name(name: str) -> bytes:
    """Encode any text without loss. A text column would refuse NUL, and half of a surrogate pair."""
    return name.encode("utf-8", "surrogatepass")


def decode_name(data: bytes) -> str:
    """Decode what `encode_name` made."""
    return data.decode("utf-8", "surrogatepass")


def hash_name(name: str) -> str:
    """Make a short key for any text. PostgreSQL cannot index a value of more than about 2,700 bytes."""
    return hashlib.blake2b(encode_name(name), digest_size=_DIGEST_BYTES).hexdigest()
