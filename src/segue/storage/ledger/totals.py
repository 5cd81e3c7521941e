"""Adding up records, by any of their fields."""

import math
import re
import time
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any

from msgspec import Struct

from segue.core.errors import InputError, suggest
from segue.core.replies import Attempt, Usage

LABELS = ("purpose", "route", "model", "instance", "session", "user", "project", "key", "tags", "outcome")
PERIODS = {"hour": (3600, "%Y-%m-%d %H:00"), "day": (86400, "%Y-%m-%d")}
TOKENS = ("input", "output", "cache_read", "cache_write", "reasoning")
MEASURES = ("attempts", "errors", "unpriced", "estimated", "picos", "latency", *TOKENS)
PICO = 10**12
"""Costs are added as whole millionths of a millionth of a dollar, so that sums are exact."""
_STEP = math.log(1.02)

When = datetime | date | timedelta | float | str | None
Row = Sequence[Any]
"""The values of the fields that are grouped by, then a latency band, then `MEASURES`."""


class Total(Struct, frozen=True, kw_only=True):
    """The attempts of one group, added up."""

    group: dict[str, str | None]
    attempts: int
    errors: int
    usage: Usage
    cost: float
    """US dollars for the attempts whose price is known."""
    unpriced: int
    """Attempts whose price is not known. They are not in `cost`."""
    estimated: int
    """Attempts whose usage Segue had to estimate."""
    p50: float | None
    p95: float | None
    p99: float | None
    """Seconds that successful attempts took, to within 2%."""

    @property
    def cache_hit_rate(self) -> float:
        """The share of the input that was read from a provider's cache."""
        return min(self.usage.cache_read / self.usage.input, 1.0) if self.usage.input else 0.0

    @property
    def error_rate(self) -> float:
        """The share of the attempts that failed."""
        return self.errors / self.attempts


def labels(record: Attempt) -> tuple[str | None, ...]:
    """A record's `LABELS`."""
    r = record
    return (
        r.purpose,
        r.route,
        r.model,
        r.instance,
        r.session,
        r.user,
        r.project,
        r.key,
        ",".join(r.tags) or None,
        r.outcome,
    )


def measures(record: Attempt) -> tuple[Any, ...]:
    """A record's latency band, then its `MEASURES`."""
    usage, ok = record.usage, record.outcome == "ok"
    return (
        int(math.log(max(record.latency, 1e-4)) // _STEP) if ok else None,
        1,
        int(record.failed),
        int(record.cost is None),
        int(usage.estimated),
        round((record.cost or 0) * PICO),
        record.latency,
        usage.input,
        usage.output,
        usage.cache_read,
        usage.cache_write,
        usage.reasoning,
    )


def fields(given: str | Iterable[str] | None, allowed: Iterable[str] = (*LABELS, *PERIODS)) -> tuple[str, ...]:
    """Field names that are safe to put in a query."""
    names = tuple(given.replace(",", " ").split() if isinstance(given, str) else given or ())
    for name in set(names) - set(allowed):
        raise InputError(f"Records have no field {name}.{suggest(name, allowed)}")
    return names


def moment(when: When, default: float) -> float:
    """Seconds since the epoch, from a time, a date (UTC), or an age such as `7d`."""
    if isinstance(when, str):
        if age := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", when.strip()):
            return time.time() - float(age[1]) * {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}[age[2]]
        try:
            given = datetime.now(UTC).date() if when == "today" else datetime.fromisoformat(when)
        except ValueError:
            raise InputError(
                f"{when!r} is not a time. Give an age such as 24h or 7d, or a date such as 2027-01-31."
            ) from None
        when = given.replace(tzinfo=given.tzinfo or UTC) if isinstance(given, datetime) else given
    if isinstance(when, timedelta):
        return time.time() - when.total_seconds()
    if isinstance(when, date):
        return (
            when if isinstance(when, datetime) else datetime(when.year, when.month, when.day, tzinfo=UTC)
        ).timestamp()
    return default if when is None else float(when)


def add_up(rows: Iterable[Row], by: tuple[str, ...]) -> list[Total]:
    """One total for each group: in order of time where that is grouped by, else the dearest first."""
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[: len(by)]), []).append(row[len(by) :])
    totals = [_total(dict(zip(by, map(_shown, by, key), strict=True)), rows) for key, rows in groups.items()]
    return sorted(totals, key=lambda t: ([t.group[name] for name in by if name in PERIODS], -t.cost, -t.attempts))


def _shown(name: str, value: Any) -> str | None:
    if name in PERIODS:
        return time.strftime(PERIODS[name][1], time.gmtime(value * PERIODS[name][0]))
    return value  # type: ignore[no-any-return]


def _total(group: dict[str, str | None], rows: list[Row]) -> Total:
    attempts, errors, unpriced, estimated, picos, _, *counts = map(sum, list(zip(*rows, strict=True))[1:])
    timed = sorted((row[6] / int(row[1]), int(row[1])) for row in rows if row[0] is not None)
    p50, p95, p99 = (_percentile(timed, share) for share in (0.5, 0.95, 0.99))
    return Total(
        group=group,
        attempts=int(attempts),
        errors=int(errors),
        usage=Usage(**dict(zip(TOKENS, map(int, counts), strict=True)), estimated=bool(estimated)),
        cost=int(picos) / PICO,
        unpriced=int(unpriced),
        estimated=int(estimated),
        p50=p50,
        p95=p95,
        p99=p99,
    )


def _percentile(timed: list[tuple[float, int]], share: float) -> float | None:
    rank = share * sum([count for _, count in timed])
    for seconds, count in timed:
        if (rank := rank - count) <= 1e-9:
            return seconds
    return None
