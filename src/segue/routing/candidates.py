"""One call's standing with each of its targets: which may be tried, when, and in what order."""

import math
import random
from collections.abc import Callable, Collection

from segue.core import errors
from segue.core.errors import Error, ProviderError
from segue.routing.health import Cooldown, Health
from segue.routing.targets import Target

_UNREACHABLE_TRIES = 3
POLL = 0.1
"""Seconds between looks at a breaker whose probe is under way."""


class Candidates:
    def __init__(self, targets: list[Target], lacking: Collection[Target], health: Health) -> None:
        self.targets, self._lacking, self._health = targets, lacking, health
        self.stalled: set[Target] = set()
        self._failures: dict[Target, int] = {}
        self._not_before: dict[Target, float] = {}

    def ranked(self, now: float) -> tuple[list[Target], float, Cooldown | None]:
        """The targets that may be tried now, the best first; or else when to look again, and what is waited for."""
        if not (self._health.benches or self._not_before or self._lacking):
            return self.targets, now, None
        benches = {target: self._health.bench(target, now) for target in self.targets}
        alive = [t for t, bench in benches.items() if not (bench and bench.hold == "dead")] or self.targets
        free = {target: self._free_at(target, benches[target], now) for target in alive}
        # A target that lacks something gives a worse answer, so a short wait for a whole one comes first.
        whole = [target for target in alive if target not in self._lacking]
        if any(free[t] < now + 1 and not benches[t] and self._failures.get(t, 0) < 2 for t in whole):
            alive = whole
        ready = [target for target in alive if free[target] <= now]
        ready.sort(key=lambda t: (benches[t] is not None, t in self._lacking, self._failures.get(t, 0)))
        first = min(alive, key=free.__getitem__)
        return ready, free[first], benches[first]

    def _free_at(self, target: Target, bench: Cooldown | None, now: float) -> float:
        until = 0 if bench is None or bench.hold != "wait" else now + POLL if bench.probing else bench.until
        return max(until, self._not_before.get(target, 0))

    def rivals(self, slow: Target, now: float) -> list[Target]:
        """The targets that may race a slow one: the other healthy ones, then itself."""
        ready = [target for target in self.ranked(now)[0] if target not in self._lacking or target is slow]
        return sorted(ready, key=lambda target: (self._health.bench(target, now) is not None, target is slow))

    def failed(self, target: Target, error: Error, now: float) -> bool:
        """Act on a failure by its cause, and say whether it uses up an attempt. One that rules targets out does not."""
        if isinstance(error, errors.ContextOverflowError):
            window = target.model.facts.window or 0
            self._rule_out(lambda t: t.name == target.name or (t.model.facts.window or math.inf) <= window)
        elif isinstance(error, errors.AuthError | errors.QuotaError):
            self._rule_out(lambda t: t.key_scope == target.key_scope)
        elif isinstance(error, errors.NotFoundError) or not isinstance(error, ProviderError):
            self._rule_out(lambda t: t is target)
        else:
            target.failure_rate = 0.9 * target.failure_rate + 0.1
            if isinstance(error, errors.StreamError) and error.stalled and target not in self.stalled:
                self.stalled.add(target)  # Most stalls are the connection's fault, so the same model gets a new one.
                return True
            failures = self._failures[target] = self._failures.get(target, 0) + 1
            self._not_before[target] = now + _backoff(error, failures)
            if isinstance(error, errors.NetworkError) and error.unreachable and failures >= _UNREACHABLE_TRIES:
                self._rule_out(lambda t: t is target)
            return True
        return False

    def _rule_out(self, unfit: Callable[[Target], bool]) -> None:
        self.targets = [target for target in self.targets if not unfit(target)]


def _backoff(error: ProviderError, failures: int) -> float:
    """Seconds before a call returns to a target that has failed it so many times."""
    asked = error.retry_after
    if not isinstance(error, errors.RateLimitError):
        return max(asked or 0, min(0.25 * 2.0 ** min(failures, 8), 20) * random.uniform(0.5, 1))
    # Five waits add up to two minutes. `Retry-After: 1` again and again would otherwise spend all attempts in seconds.
    growing = min(1.4 * 3.0 ** min(failures - 1, 8), 70) * random.uniform(1, 1.2)
    return growing if asked is None else asked if asked < 1 or failures < 3 else max(asked, growing)
