"""One attempt while it runs: what an operation is given for it, and how the operation reports on it."""

from collections.abc import Callable, Iterable

from msgspec import Struct

from segue.catalog.facts import Model
from segue.core.json import Json, merge
from segue.core.options import Options
from segue.core.passthrough import Passthrough
from segue.core.records import COST_DIGITS, Attempt, Change, Usage
from segue.routing.targets import Target
from segue.transport.http import ConnectionPools

_MAX_NAME_LENGTH = 80


class ActiveAttempt(Struct):
    """One request to one target."""

    target: Target
    pools: ConnectionPools
    record: Attempt
    options: Options
    """The request's options, over the defaults of the route that led to this target."""
    timeout: float
    """Seconds that it may wait for its first output."""
    needs_new_connection: bool = False
    on_first_output: Callable[[], None] | None = None
    pause: float = 0
    """Seconds that the provider's rate-limit headers ask us to leave before the next request."""

    def mark_output(self) -> None:
        """Tell the attempt loop that output has come. Only the first time counts."""
        if self.on_first_output:
            notify = self.on_first_output
            self.on_first_output = None
            notify()

    def add_changes(self, changes: Iterable[Change]) -> None:
        """Put on the record how the request that is sent differs from what was asked."""
        self.record.changes += tuple(changes)

    def add_raw_fields(self, body: Json, passthrough: Passthrough | None, is_callers_format: bool) -> Json:
        """Add to a body the caller's unknown fields, if it is in the caller's format, and then the `extra` option."""
        unknown_fields = passthrough.fields if passthrough else {}
        if is_callers_format:
            body = merge(body, unknown_fields)
        else:
            self.add_changes(Change("field", f"left out {name[:_MAX_NAME_LENGTH]}") for name in unknown_fields)
        extra = self.options.get("extra") or {}
        return merge(body, extra.get(self.target.model.provider, {}))

    def record_usage(
        self,
        usage: Usage,
        stated_cost: float | None = None,
        *,
        unreported: Usage | None = None,
        hour_writes: int = 0,
        images: int | None = None,
    ) -> None:
        """Put on the record what the attempt has used, and what that costs.

        Args:
            usage: The tokens that it has used.
            stated_cost: The provider's own figure in US dollars, which comes before any price.
            unreported: Tokens that are billed although `usage` leaves them out.
            hour_writes: How many of the cache writes last an hour, and so cost more.
            images: How many pictures it has made, if it is a request for pictures.
        """
        record = self.record
        record.usage = usage
        if stated_cost is not None:
            record.cost = stated_cost
        else:
            billed = usage + unreported if unreported else usage
            record.cost = compute_cost(self.target.model, billed, record.time, hour_writes, images)


def compute_cost(
    model: Model, usage: Usage, time: float = 0, hour_writes: int = 0, images: int | None = None
) -> float | None:
    """Compute the US dollars that a request costs at a time of day, or None where the price is unknown."""
    price = model.facts.price
    if price is None:
        return None
    if images is not None and price.image is not None:
        return round(images * price.image, COST_DIGITS)
    return price.cost(usage, time, hour_writes)
