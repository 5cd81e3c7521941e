"""Values that keep what is computed from them.

Messages and tools never change, so a long history pays once for its repair, size and encoding.
"""

from collections.abc import Callable
from typing import Any, ClassVar, Generic, Self, TypeVar

from msgspec import Struct

from segue.core.passthrough import Original

T = TypeVar("T")
K = TypeVar("K")


class Derived(Struct, frozen=True, dict=True):
    source: ClassVar[Original | None] = None
    """How a gateway's caller wrote it. No copy has it, and it is never stored."""

    def written(self, source: Original | None) -> Self:
        """This value, which must be a new one, with its source."""
        self.__dict__["source"] = source
        return self

    def derive(self, compute: Callable[[Self, K], T], key: K) -> T:
        """`compute(self, key)`, kept until it is asked for with another key."""
        held = self.__dict__.get(compute)  # type: ignore[call-overload]
        if held is None or held[0] is not key:
            held = self.__dict__[compute] = (key, compute(self, key))  # type: ignore[index]
        return held[1]  # type: ignore[no-any-return]


class kept(Generic[T]):
    """`functools.cached_property`, without the lock that it takes on Python 3.11."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: object, owner: type) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value
