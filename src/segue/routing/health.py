"""Circuit breakers: for outages per endpoint, for auth and credit per key, for rate limits per key and model.

Time is the event loop's, which is `time.monotonic` in every thread.
"""

import threading
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from segue.config.settings import Health as Settings
from segue.core.errors import (
    AuthError,
    NetworkError,
    ProviderError,
    QuotaError,
    RateLimitError,
    ServerError,
    StreamError,
)

if TYPE_CHECKING:
    from segue.routing.targets import Target

Hold = Literal["avoid", "wait", "dead"]
"""When nothing better is ready: try it all the same, wait for it, or try it only if there is nothing to wait for."""

_DEAD_KEY = 300.0
_AVOID = 2.0
_MAX_COOLDOWN = 30.0
PROBE = 30.0
"""Seconds after which a probe that has not ended makes way for another."""


class Cooldown(Struct):
    """Why and until when a scope is out of use. After `until` it is half open: one probe may go."""

    until: float
    hold: Hold
    cause: str
    """The `kind` of the error."""
    opened: int = 0
    """How often the breaker has opened in a row. A bench that is no breaker ends without a probe."""
    probing: bool = False


class Status(Struct, frozen=True):
    """One instance's health, as `Client.health` reports it."""

    instance: str
    model: str
    state: Literal["closed", "open", "half_open"]
    """`closed` is healthy."""
    cause: str | None
    retry_in: float
    in_flight: int
    queued: int
    latency: float | None
    error_rate: float


class Health:
    """One client's breakers. Only troubled scopes take any room."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._lock = threading.Lock()
        self._failures: dict[str, int] = {}
        self.benches: dict[str, Cooldown] = {}

    def _benches(self, target: "Target") -> list[tuple[str, Cooldown]]:
        scopes = (target.key_scope, target.rate_scope, target.endpoint_scope)
        return [(scope, bench) for scope in scopes if (bench := self.benches.get(scope))]

    def bench(self, target: "Target", now: float) -> Cooldown | None:
        """What keeps a target out of use now, if anything."""
        if not self.benches:
            return None
        running = [bench for _, bench in self._benches(target) if bench.until > now]
        return max(running, key=lambda bench: (bench.hold == "dead", bench.hold == "wait", bench.until), default=None)

    def claim(self, target: "Target", now: float) -> list[str] | None:
        """Begin an attempt. Gives the scopes for which it is the single probe, or None if it must wait."""
        if not self.benches:
            return []
        with self._lock:
            benches = self._benches(target)
            if any(bench.hold == "wait" and bench.until > now for _, bench in benches):
                return None
            probes = []
            for scope, bench in benches:
                if bench.until <= now and bench.opened:
                    bench.until, bench.probing = now + PROBE, True
                    probes.append(scope)
                elif bench.until <= now:
                    del self.benches[scope]
            return probes

    def abandon(self, probes: list[str], now: float) -> None:
        """Probes have ended without a verdict, so others may go."""
        with self._lock:
            for scope in probes:
                if (bench := self.benches.get(scope)) and bench.probing:
                    bench.until, bench.probing = now, False

    def succeeded(self, target: "Target") -> list[str]:
        """The target has answered. Gives the scopes whose breakers this closes."""
        if not (self.benches or self._failures):
            return []
        with self._lock:
            for scope in (target.rate_scope, target.endpoint_scope):
                self._failures.pop(scope, None)
            # A wait that the provider asked for holds, whatever an earlier request has since achieved.
            closed = [scope for scope, bench in self._benches(target) if bench.opened or bench.hold != "wait"]
            for scope in closed:
                del self.benches[scope]
            return closed

    def failed(
        self, target: "Target", error: ProviderError, now: float, certain: bool = False
    ) -> tuple[str, Cooldown] | None:
        """Count a failure; a `certain` one opens the breaker at once. Gives the bench that it causes, if any."""
        if isinstance(error, AuthError | QuotaError):
            return self.impose(target.key_scope, Cooldown(now + _DEAD_KEY, "dead", error.kind, 1))
        if not isinstance(error, RateLimitError | ServerError | NetworkError | StreamError):
            return None
        throttled = isinstance(error, RateLimitError)
        scope = target.rate_scope if throttled else target.endpoint_scope
        if error.retry_after is not None and throttled:
            return self.impose(scope, Cooldown(now + error.retry_after, "wait", error.kind))
        with self._lock:
            failures = self._failures[scope] = self._failures.get(scope, 0) + 1
            before = self.benches.get(scope)
        if before and before.opened and not before.probing and before.until > now:
            return None  # It was already under way when the breaker opened.
        if failures < self.settings.failures and not (certain or (before and before.opened)):
            return self.impose(scope, Cooldown(now + _AVOID, "avoid", error.kind)) if throttled else None
        opened = before.opened + 1 if before else 1
        cooldown = min(self.settings.cooldown * 2 ** min(opened - 1, 10), max(_MAX_COOLDOWN, self.settings.cooldown))
        # Nobody should wait long to be told that an address is wrong.
        hold: Hold = "avoid" if isinstance(error, NetworkError) and error.unreachable else "wait"
        return self.impose(scope, Cooldown(now + cooldown, hold, error.kind, opened))

    def impose(self, scope: str, bench: Cooldown) -> tuple[str, Cooldown] | None:
        """Bench a scope, unless a longer wait is already in force."""
        with self._lock:
            before = self.benches.get(scope)
            if before and before.hold == "wait" and not before.probing and before.until > bench.until:
                return None
            self.benches[scope] = bench
        return scope, bench

    def status(self, target: "Target", now: float) -> Status:
        bench = self.bench(target, now) or next((bench for _, bench in self._benches(target) if bench.opened), None)
        shut = bench is not None and bench.until > now and not bench.probing
        return Status(
            target.label,
            target.name,
            "open" if shut else "half_open" if bench else "closed",
            bench.cause if bench else None,
            bench.until - now if bench and shut else 0.0,
            target.busy,
            len(target.gate.line) if target.gate else 0,
            target.latency,
            target.failure_rate,
        )
