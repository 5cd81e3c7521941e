"""The mapping behind `session.metadata`."""

from collections.abc import Callable, Iterator, MutableMapping
from typing import Any

from segue.core.json import Json


class Metadata(MutableMapping[str, Any]):
    """A dict that stores each assignment at once. To store a change inside a nested value, assign that value anew."""

    def __init__(self, values: Json, store_changes: Callable[[Json], object]) -> None:
        self._values = values
        self._store_changes = store_changes

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self._store_changes({key: value})
        self._values[key] = value

    def __delitem__(self, key: str) -> None:
        del self._values[key]
        self._store_changes({key: None})

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(self._values)
