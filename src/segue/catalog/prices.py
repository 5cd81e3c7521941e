"""What a model costs, and how the cost of one call is worked out."""

from msgspec import Struct

from segue.core.records import Usage

_TOKENS_PER_RATE = 1e6
"""A rate is the price of this many tokens."""

_COST_DECIMALS = 12
"""A cost is rounded to this many places, which removes the noise of floating point."""

_HOUR_WRITE_FACTOR = 2
"""A cache write that lasts an hour costs this many times as much as uncached input."""

_SECONDS_PER_MINUTE = 60
_MINUTES_PER_HOUR = 60
_MINUTES_PER_DAY = 24 * _MINUTES_PER_HOUR


class Rates(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The price of each kind of token, in US dollars for a million."""

    input: float
    output: float = 0.0
    cache_read: float | None = None
    """The rate for input that is read from the provider's prompt cache. If left out, `input` applies."""
    cache_write: float | None = None
    """The rate for input that is written to the provider's prompt cache. If left out, `input` applies."""


class Tier(Rates, frozen=True, kw_only=True):
    """The rates for calls with a long input. They apply to all the tokens of such a call."""

    above: int
    """The tier applies when the input has more than this many tokens."""


class OffPeak(Rates, frozen=True, kw_only=True):
    """The rates for a period of each day. The period may cross midnight."""

    start: str
    """The first minute of the period, as `HH:MM` in UTC."""
    end: str
    """The first minute after the period, as `HH:MM` in UTC."""

    def includes(self, time_of_day: str) -> bool:
        """Tell whether a time, given as `HH:MM` in UTC, is in the period."""
        crosses_midnight = self.end < self.start
        if crosses_midnight:
            return time_of_day >= self.start or time_of_day < self.end
        return self.start <= time_of_day < self.end


class Price(Rates, frozen=True, kw_only=True):
    """A model's usual rates, and the other rates that replace them for some calls."""

    tiers: tuple[Tier, ...] = ()
    """The rates for long inputs. The highest tier that applies is used, even at an off-peak time."""
    off_peak: tuple[OffPeak, ...] = ()
    """The rates for certain times of the day. Where periods overlap, the last one is used."""
    image: float | None = None
    """US dollars for each generated image, where images are not billed by the token."""

    def cost(self, usage: Usage, at: float, hour_writes: int = 0) -> float:
        """Work out the cost of a call, in US dollars.

        Args:
            usage: The tokens that the call used.
            at: The time of the call, in seconds since the epoch.
            hour_writes: How many of the tokens in `usage.cache_write` were cached for an hour.
        """
        rates = self._get_rates_at(at) if self.off_peak else self
        if self.tiers:
            rates = self._find_tier(usage.input) or rates
        read_rate = rates.input if rates.cache_read is None else rates.cache_read
        write_rate = rates.input if rates.cache_write is None else rates.cache_write
        uncached_input = max(usage.input - usage.cache_read - usage.cache_write, 0)
        millionths = (
            uncached_input * rates.input
            + usage.cache_read * read_rate
            + hour_writes * _HOUR_WRITE_FACTOR * rates.input
            + (usage.cache_write - hour_writes) * write_rate
            + usage.output * rates.output
        )
        return round(millionths / _TOKENS_PER_RATE, _COST_DECIMALS)

    def max_cost(self, input: int, output: int) -> float:
        """Work out the most that so many tokens can cost, at any time of day and however they are cached."""
        rates = self._find_tier(input) or self
        input_rate = max(rates.input, rates.cache_write or 0)
        return (input * input_rate + output * rates.output) / _TOKENS_PER_RATE

    def _get_rates_at(self, timestamp: float) -> Rates:
        """Return the rates of the off-peak period that includes a time, or else the usual rates."""
        minute_of_day = int(timestamp // _SECONDS_PER_MINUTE) % _MINUTES_PER_DAY
        hour, minute = divmod(minute_of_day, _MINUTES_PER_HOUR)
        time_of_day = f"{hour:02}:{minute:02}"
        for period in reversed(self.off_peak):
            if period.includes(time_of_day):
                return period
        return self

    def _find_tier(self, input_tokens: int) -> Tier | None:
        """Find the highest tier that applies to an input of this size."""
        highest = None
        for tier in self.tiers:
            if input_tokens > tier.above and (highest is None or tier.above > highest.above):
                highest = tier
        return highest
