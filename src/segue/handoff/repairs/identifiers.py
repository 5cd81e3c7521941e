"""Tool names and call ids that providers accept."""

import functools
import hashlib
import re

from segue.catalog.facts import Facts

_LEGAL_NAME = re.compile("[a-zA-Z_][a-zA-Z0-9_-]{0,63}")
"""The tool names that all providers accept."""
_ILLEGAL_NAME_CHARACTER = re.compile("^[0-9-]|[^a-zA-Z0-9_-]")
_NAME_STEM_LENGTH = 57
_NAME_DIGEST_LENGTH = 6
"""A rewritten name is a stem, an underscore and a digest: at most 64 characters."""
_SHORT_ID_LENGTH = 9
"""The strictest provider, Mistral, takes exactly nine letters and digits for a call id."""

# The patterns come from the catalogue. This finds one several times faster than the cache inside `re` does.
_compile_id_pattern = functools.lru_cache(maxsize=64)(re.compile)


def make_legal_name(name: str) -> str:
    """Return a tool's name if all providers accept it, and otherwise a name like it that they do accept."""
    if _LEGAL_NAME.fullmatch(name):
        return name
    stem = _ILLEGAL_NAME_CHARACTER.sub("_", name)[:_NAME_STEM_LENGTH]
    return f"{stem}_{_digest(name)[:_NAME_DIGEST_LENGTH]}"


def is_legal_id(call_id: str, facts: Facts) -> bool:
    """Tell whether a model accepts a call id. "null" never counts, as Mistral takes it for a missing id."""
    return call_id != "null" and _compile_id_pattern(facts.call_id).fullmatch(call_id) is not None


def make_legal_id(call_id: str, facts: Facts) -> str:
    """Return a call id if the model accepts it, and otherwise a short id that stands for it."""
    return call_id if is_legal_id(call_id, facts) else make_short_id(call_id)


def make_short_id(text: str) -> str:
    """Make a call id that every provider accepts. The same text always gives the same id."""
    return _digest(text)[:_SHORT_ID_LENGTH]


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode("utf-8", "replace")).hexdigest()
