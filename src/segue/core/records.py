"""What is recorded of a call: its tokens, what was changed for it, and the record of each attempt."""

import itertools
from collections.abc import Iterable

from msgspec import Struct

COST_DIGITS = 12
"""Costs are rounded to so many decimal places of a dollar, so that sums show no floating-point noise."""


class Usage(Struct, frozen=True, gc=False):
    """Token counts. `input` includes `cache_read` and `cache_write`; `output` includes `reasoning`."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0
    estimated: bool = False
    """Whether these are Segue's estimates, because the provider gave no count, as with a cut stream."""

    @property
    def total(self) -> int:
        """The input and the output together."""
        return self.input + self.output

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input + other.input,
            self.output + other.output,
            self.cache_read + other.cache_read,
            self.cache_write + other.cache_write,
            self.reasoning + other.reasoning,
            self.estimated or other.estimated,
        )


class Change(Struct, frozen=True):
    """One way in which what was sent differs from what was asked. `kind` is for programs, `detail` for people."""

    kind: str
    detail: str
    count: int = 1

    def __str__(self) -> str:
        return self.detail if self.count == 1 else f"{self.detail} ({self.count} times)"


class Attempt(Struct, kw_only=True, gc=False):
    """The record of one request to one provider. It holds no key and no prompt."""

    time: float
    """Seconds since the epoch, at the start."""
    call_id: str = ""
    """The id of the call that it belongs to, which is also the reply's `id`."""
    model: str
    instance: str = ""
    route: str = ""
    purpose: str = "main"
    session: str | None = None
    user: str | None = None
    project: str | None = None
    key: str | None = None
    """The name of the access key that the call is charged to."""
    tags: tuple[str, ...] = ()
    number: int = 1
    """Its place among the attempts of its call."""
    outcome: str = "cancelled"
    """`ok`, `cancelled`, `hedged` (it lost a race), `cached`, or the `kind` of its error."""
    error: str = ""
    status: int | None = None
    usage: Usage = Usage()
    cost: float | None = 0.0
    """US dollars; None where the price is unknown."""
    latency: float = 0.0
    """Seconds from the start to the end."""
    first_output: float | None = None
    """Seconds from the start to the first output, if there was any."""
    changes: tuple[Change, ...] = ()
    failover: bool = False
    """Whether it went to another instance than the attempt before."""
    handoff: bool = False
    """Whether it carried on a conversation that another model had last answered."""
    compacted: bool = False
    """Whether the history was shortened anew for it."""

    @property
    def failed(self) -> bool:
        """Whether it ended in an error."""
        return self.outcome not in ("ok", "cancelled", "hedged", "cached")


def total_cost(attempts: Iterable[Attempt]) -> float | None:
    """Add up what attempts cost, in US dollars. The sum is None if any price is unknown."""
    total = 0.0
    for attempt in attempts:
        if attempt.cost is None:
            return None
        total += attempt.cost
    return round(total, COST_DIGITS)


def merge_changes(*groups: tuple[Change, ...]) -> tuple[Change, ...]:
    """Join the changes of several requests. One that they have in common is listed once."""
    return tuple(dict.fromkeys(itertools.chain(*groups)))
