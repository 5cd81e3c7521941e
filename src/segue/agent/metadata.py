"""A session's own notes."""

from collections.abc import Callable, Iterator, MutableMapping
from typing import Any

import msgspec

from segue.core.errors import InputError
from segue.core.json import Json

_PREFIX = "meta."


def to_fields(metadata: Json) -> Json:
    """Metadata as stored fields. Each key is a field, so that writers of different keys never undo each other."""
    try:
        return {_PREFIX + key: msgspec.to_builtins(value) for key, value in metadata.items()}
    except TypeError as problem:
        raise InputError(f"Metadata must be JSON, with text for keys: {problem}") from None


def from_fields(fields: Json) -> Json:
    return {key.removeprefix(_PREFIX): v for key, v in fields.items() if key.startswith(_PREFIX) and v is not None}


class Metadata(MutableMapping[str, Any]):
    """A dict that stores each assignment at once. Assign a nested value anew to store a change inside it."""

    def __init__(self, values: Json, write: Callable[[Json], object]) -> None:
        self._values, self._write = values, write

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self._write({key: value})
        self._values[key] = value

    def __delitem__(self, key: str) -> None:
        del self._values[key]
        self._write({key: None})

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(self._values)
