"""What a session keeps beside its messages, and how that maps to the fields of a store."""

import logging
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from segue.core.errors import InputError
from segue.core.json import Json, plain_text
from segue.handoff.window import Summary, WindowState

log = logging.getLogger("segue")

_METADATA_PREFIX = "meta."
"""Each key of the metadata is a field of its own, so that writers of different keys never undo each other."""


class SessionState(Struct, frozen=True, kw_only=True):
    """A session's settings and progress. Each attribute is stored as one field, so its stored name must not change."""

    model: str | None = None
    """The model or route that the next step asks for."""
    system: str | None = None
    window_state: WindowState = field(default=WindowState(), name="fit")
    """How the history was last fitted to a window."""
    summary: Summary = Summary()
    unfinished: tuple[int, int] | None = None
    """The start and the end of the user's messages in a turn whose tool loop has not ended."""
    metadata: Json = {}
    """The user's own values."""

    def with_metadata(self, changes: Mapping[str, Any]) -> "SessionState":
        """Make a copy with other metadata. A value of None deletes its key.

        Raises:
            InputError: A key is no text, or a value is not JSON.
        """
        if not all(isinstance(key, str) for key in changes):
            raise InputError("Metadata must be JSON, with text for keys.")
        try:
            merged = self.metadata | {key: msgspec.to_builtins(value) for key, value in changes.items()}
        except TypeError as problem:
            raise InputError(f"Metadata must be JSON, with text for keys: {problem}") from None
        return replace(self, metadata={key: value for key, value in merged.items() if value is not None})


_EMPTY = SessionState()
_STORED_NAMES = {
    info.name: info.encode_name for info in msgspec.structs.fields(SessionState) if info.name != "metadata"
}


def decode_state_strictly(fields: Json) -> SessionState:
    """Read a state from a store's fields. A field that is None is as good as missing.

    Raises:
        msgspec.ValidationError: A field holds something else than a session writes there.
    """
    present = {name: value for name, value in fields.items() if value is not None}
    metadata = {
        name.removeprefix(_METADATA_PREFIX): value
        for name, value in present.items()
        if name.startswith(_METADATA_PREFIX)
    }
    return msgspec.convert(present | {"metadata": metadata}, SessionState, str_keys=True)


def decode_state(fields: Json) -> SessionState:
    """Read a stored session's state. A damaged field is skipped, so that the messages can still be read or deleted."""
    try:
        return decode_state_strictly(fields)
    except msgspec.ValidationError:
        return decode_state_strictly({name: value for name, value in fields.items() if _is_readable(name, value)})


def _is_readable(name: str, value: object) -> bool:
    try:
        decode_state_strictly({name: value})
    except msgspec.ValidationError as problem:
        log.warning("A session's stored field is damaged, and is ignored: %s", problem)
        return False
    return True


def encode_state(state: SessionState) -> Json:
    """List the fields of a new session. It always has `model` and `system`, which `Client.sessions` shows."""
    return {"model": None, "system": None} | encode_changes(state, _EMPTY)


def encode_changes(state: SessionState, before: SessionState) -> Json:
    """List the fields to write, so that a store which holds `before` holds `state`."""
    fields: Json = {}
    for attribute, name in _STORED_NAMES.items():
        value = getattr(state, attribute)
        if value != getattr(before, attribute):
            is_default = value == getattr(_EMPTY, attribute)
            fields[name] = None if is_default else msgspec.to_builtins(value, str_keys=True, enc_hook=plain_text)
    for key in before.metadata | state.metadata:
        # `with_metadata` copies what it is given. Equality would not do, as it takes 1 and True for the same.
        if state.metadata.get(key) is not before.metadata.get(key):
            fields[_METADATA_PREFIX + key] = state.metadata.get(key)
    return fields
