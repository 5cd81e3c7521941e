"""Circuit breakers: per endpoint for outages, per key for refusals and credit, per key and model for rate limits.

Each of those is a scope, and a scope in trouble has a cooldown. Times are the event loop's, which is `time.monotonic`
in every thread.
"""

import threading
from typing import Literal

from msgspec import Struct

from segue.config.settings import Health as HealthSettings
from segue.core.errors import (
    AuthError,
    NetworkError,
    ProviderError,
    QuotaError,
    RateLimitError,
    ServerError,
    StreamError,
)
from segue.routing.targets import Target

Severity = Literal["avoid", "wait", "dead"]
"""What a call does with a target in cooldown when nothing better is ready.

`avoid`: it tries the target all the same. `wait`: it waits for the cooldown to end. `dead`: it tries the target only if
there is nothing else to wait for.
"""

PROBE_SECONDS = 30.0
"""A probe that has not ended after so long makes way for another."""
_DEAD_KEY_SECONDS = 300.0
_AVOID_SECONDS = 2.0
_MAX_COOLDOWN_SECONDS = 30.0
_MAX_DOUBLINGS = 10


class Cooldown(Struct):
    """Why and until when a scope is out of use. After `until`, a breaker is half open: one probe may go."""

    until: float
    severity: Severity
    cause: str
    """The `kind` of the error."""
    times_opened: int = 0
    """How often the breaker has opened in a row. A cooldown with 0 is no breaker, and ends without a probe."""
    probing: bool = False
    """Whether the one probe is under way."""


ScopedCooldown = tuple[str, Cooldown]


class Status(Struct, frozen=True):
    """One instance's health, as `Client.health` reports it."""

    instance: str
    model: str
    state: Literal["closed", "open", "half_open"]
    """The state of its circuit breaker. `closed` is healthy."""
    cause: str | None
    """The `kind` of the error that opened the breaker."""
    retry_in: float
    """Seconds until it may be tried again."""
    in_flight: int
    queued: int
    latency: float | None
    """A moving average of the seconds to first output."""
    error_rate: float


class Health:
    """One client's breakers. Only scopes in trouble take any memory."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._failures_in_a_row: dict[str, int] = {}
        self.cooldowns: dict[str, Cooldown] = {}

    def find_cooldown(self, target: Target, now: float) -> Cooldown | None:
        """Find what keeps a target out of use now: the most severe and longest of its cooldowns."""
        if not self.cooldowns:
            return None
        running = [cooldown for _, cooldown in self._list_cooldowns(target) if cooldown.until > now]
        return max(running, key=_rank_cooldown, default=None)

    def claim(self, target: Target, now: float) -> list[str] | None:
        """Ask to begin an attempt.

        Returns:
            None if it must wait. Otherwise the scopes whose half-open breakers it tests, which is usually none.
        """
        if not self.cooldowns:
            return []
        with self._lock:
            cooldowns = self._list_cooldowns(target)
            if any(cooldown.severity == "wait" and cooldown.until > now for _, cooldown in cooldowns):
                return None
            probes = []
            for scope, cooldown in cooldowns:
                if cooldown.until > now:
                    continue
                if cooldown.times_opened:
                    cooldown.until = now + PROBE_SECONDS
                    cooldown.probing = True
                    probes.append(scope)
                else:
                    del self.cooldowns[scope]
            return probes

    def release_probes(self, scopes: list[str], now: float) -> None:
        """Let other calls probe these scopes, unless the probe that has ended closed or opened their breakers."""
        with self._lock:
            for scope in scopes:
                cooldown = self.cooldowns.get(scope)
                if cooldown and cooldown.probing:
                    cooldown.until = now
                    cooldown.probing = False

    def record_success(self, target: Target) -> list[str]:
        """Count an answer from a target. Return the scopes whose breakers this closes."""
        if not (self.cooldowns or self._failures_in_a_row):
            return []
        with self._lock:
            for scope in (target.rate_scope, target.endpoint_scope):
                self._failures_in_a_row.pop(scope, None)
            # A wait that the provider asked for holds, even if an earlier request has since succeeded.
            closed = [
                scope
                for scope, cooldown in self._list_cooldowns(target)
                if cooldown.times_opened or cooldown.severity != "wait"
            ]
            for scope in closed:
                del self.cooldowns[scope]
            return closed

    def record_failure(
        self, target: Target, error: ProviderError, now: float, settings: HealthSettings, is_certain: bool = False
    ) -> ScopedCooldown | None:
        """Count a failure, and return the cooldown that it starts, if any. A certain one opens the breaker at once."""
        if isinstance(error, AuthError | QuotaError):
            cooldown = Cooldown(now + _DEAD_KEY_SECONDS, "dead", error.kind, times_opened=1)
            return self.start_cooldown(target.key_scope, cooldown)
        if not isinstance(error, RateLimitError | ServerError | NetworkError | StreamError):
            return None
        is_throttled = isinstance(error, RateLimitError)
        scope = target.rate_scope if is_throttled else target.endpoint_scope
        if is_throttled and error.retry_after is not None:
            return self.start_cooldown(scope, Cooldown(now + error.retry_after, "wait", error.kind))

        with self._lock:
            failures = self._failures_in_a_row.get(scope, 0) + 1
            self._failures_in_a_row[scope] = failures
            previous = self.cooldowns.get(scope)
        times_opened = previous.times_opened if previous else 0
        if previous and times_opened and not previous.probing and previous.until > now:
            return None  # This attempt was already under way when the breaker opened.
        if is_certain or times_opened or failures >= settings.failures:
            return self.start_cooldown(scope, _open_breaker(error, now, times_opened, settings))
        if is_throttled:
            return self.start_cooldown(scope, Cooldown(now + _AVOID_SECONDS, "avoid", error.kind))
        return None

    def start_cooldown(self, scope: str, cooldown: Cooldown) -> ScopedCooldown | None:
        """Put a scope in cooldown and return both, unless a longer wait is already in force."""
        with self._lock:
            previous = self.cooldowns.get(scope)
            if previous and previous.severity == "wait" and not previous.probing and previous.until > cooldown.until:
                return None
            self.cooldowns[scope] = cooldown
        return scope, cooldown

    def report_status(self, target: Target, now: float) -> Status:
        """Describe a target's health for people."""
        breakers = (cooldown for _, cooldown in self._list_cooldowns(target) if cooldown.times_opened)
        cooldown = self.find_cooldown(target, now) or next(breakers, None)
        state: Literal["closed", "open", "half_open"] = "half_open" if cooldown else "closed"
        retry_in = 0.0
        if cooldown and cooldown.until > now and not cooldown.probing:
            state = "open"
            retry_in = cooldown.until - now
        return Status(
            instance=target.instance_name,
            model=target.name,
            state=state,
            cause=cooldown.cause if cooldown else None,
            retry_in=retry_in,
            in_flight=target.in_flight,
            queued=target.limiter.queued if target.limiter else 0,
            latency=target.latency,
            error_rate=target.failure_rate,
        )

    def _list_cooldowns(self, target: Target) -> list[ScopedCooldown]:
        scopes = (target.key_scope, target.rate_scope, target.endpoint_scope)
        return [(scope, cooldown) for scope in scopes if (cooldown := self.cooldowns.get(scope))]


def _rank_cooldown(cooldown: Cooldown) -> tuple[bool, bool, float]:
    return cooldown.severity == "dead", cooldown.severity == "wait", cooldown.until


def _open_breaker(error: ProviderError, now: float, times_before: int, settings: HealthSettings) -> Cooldown:
    """Make the cooldown of a breaker that opens. It lasts twice as long each time in a row."""
    doubled = settings.cooldown * 2 ** min(times_before, _MAX_DOUBLINGS)
    seconds = min(doubled, max(_MAX_COOLDOWN_SECONDS, settings.cooldown))
    # Nobody should wait long to be told that an address is wrong.
    severity: Severity = "avoid" if isinstance(error, NetworkError) and error.unreachable else "wait"
    return Cooldown(now + seconds, severity, error.kind, times_before + 1)
