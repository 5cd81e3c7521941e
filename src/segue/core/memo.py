"""What has lately been made of callers' input. They send a whole history with each turn, and only its end is new."""

from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")

SHORT = 3
"""A history of fewer messages is most likely a single question, and is not worth keeping."""
_GENERATION = 8 << 20
"""Bytes of input, which holds two million tokens."""


class Memo(Generic[K, V]):
    """Two generations, so a hit costs one look-up in `new`. What is not asked for during a whole one is dropped."""

    def __init__(self) -> None:
        self.new: dict[K, V] = {}
        self.old: dict[K, V] = {}
        self._size = 0

    def keep(self, key: K, value: V, size: int) -> V:
        if self._size > _GENERATION:
            self.new, self.old, self._size = {}, self.new, 0
        self._size += size + 500
        if size < _GENERATION // 8:
            self.new[key] = value
        return value
