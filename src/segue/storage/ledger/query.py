"""Which records a report wants, and how it groups them."""

import re
import time
from collections.abc import Collection, Iterable
from datetime import UTC, date, datetime, timedelta

from msgspec import Struct

from segue.core.errors import InputError, suggest
from segue.storage.ledger.columns import LABELS, PERIODS, SECONDS_PER_DAY, SECONDS_PER_HOUR, Labels

When = datetime | date | timedelta | float | str | None
"""A time as users may give it. `parse_time` says what each form means."""

GroupKey = tuple[str | int | None, ...]
"""A group's value for each field in `Query.by`. For a period, the value is the number of such periods since 1970."""

_AGE_PATTERN = r"(\d{1,9}(?:\.\d+)?) ?([smhdw])"
_SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": SECONDS_PER_HOUR, "d": SECONDS_PER_DAY, "w": 7 * SECONDS_PER_DAY}


class Query(Struct, frozen=True):
    """A question to the ledger. Its field names go into SQL, so they must come from `parse_field_names`."""

    since: float
    """The first time that is included, in seconds since 1970."""
    until: float
    """The first time that is no longer included."""
    where: dict[str, str]
    """The value that each of these labels must have."""
    by: tuple[str, ...] = ()
    """The labels and periods to group by."""

    def matches(self, timestamp: float, labels: Labels) -> bool:
        """Say whether the query wants a record with this time and these labels."""
        if not self.since <= timestamp < self.until:
            return False
        return all(labels[LABELS.index(name)] == value for name, value in self.where.items())

    def find_group(self, timestamp: float, labels: Labels) -> GroupKey:
        """Return the group of a record with this time and these labels."""
        values: list[str | int | None] = []
        for name in self.by:
            if name in PERIODS:
                values.append(int(timestamp // PERIODS[name].seconds))
            else:
                values.append(labels[LABELS.index(name)])
        return tuple(values)


def parse_field_names(
    given: str | Iterable[str] | None, allowed: Collection[str] = (*LABELS, *PERIODS)
) -> tuple[str, ...]:
    """Return field names that are safe to put in a query. In a string, commas or spaces separate them.

    Raises:
        InputError: A name is not in `allowed`.
    """
    if isinstance(given, str):
        given = given.replace(",", " ").split()
    names = tuple(given or ())
    for name in names:
        if name not in allowed:
            raise InputError(f"Records have no field {name}.{suggest(name, allowed)}")
    return names


def parse_time(when: When, default: float) -> float:
    """Turn a time into seconds since 1970. None gives `default`.

    A `timedelta`, or a string such as `7d`, is an age: that long before now. A date means its start in UTC. A string
    may also be `today`, or a date or time in ISO format, which is in UTC unless it names a zone.

    Raises:
        InputError: A string is in none of these forms.
    """
    if when is None:
        return default
    if isinstance(when, str):
        return _parse_time_text(when)
    if isinstance(when, timedelta):
        return time.time() - when.total_seconds()
    if isinstance(when, datetime):
        return when.timestamp()
    if isinstance(when, date):
        return _find_start_of_day(when)
    return float(when)


def _parse_time_text(text: str) -> float:
    if age := re.fullmatch(_AGE_PATTERN, text.strip()):
        count, unit = age.groups()
        return time.time() - float(count) * _SECONDS_PER_UNIT[unit]
    if text == "today":
        return _find_start_of_day(datetime.now(UTC).date())
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(
            f"{text!r} is not a time. Give an age such as 24h or 7d, or a date such as 2027-01-31."
        ) from None
    if parsed.tzinfo is None:
        parsed = parsed.replace(tzinfo=UTC)
    return parsed.timestamp()


def _find_start_of_day(day: date) -> float:
    return datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp()
