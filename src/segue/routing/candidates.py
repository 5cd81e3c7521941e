"""One call's standing with each of its targets: which may be tried, when, and in what order."""

import math
import random
from collections.abc import Callable, Collection
from typing import NamedTuple

from segue.core import errors
from segue.core.errors import Error, ProviderError
from segue.routing.health import Cooldown, Health
from segue.routing.targets import Target

PROBE_POLL = 0.1
"""Seconds between looks at a breaker whose probe is under way."""
_MAX_UNREACHABLE_TRIES = 3
_SHORT_WAIT = 1.0
"""Seconds to wait for a fully capable target before using one that lacks something."""
_FEW_FAILURES = 2
"""After so many failures in a call, a target is no longer waited for in that way."""

_ERROR_BACKOFF = 0.5
"""Seconds to wait after a target's first error. The wait doubles with each further one."""
_MAX_ERROR_BACKOFF = 20.0
_ERROR_JITTER = (0.5, 1.0)
_THROTTLE_BACKOFF = 1.4
"""Seconds to wait after a target's first rate limit. The wait triples with each further one."""
_MAX_THROTTLE_BACKOFF = 70.0
_THROTTLE_JITTER = (1.0, 1.2)
_MAX_BACKOFF_STEPS = 8
_TRUSTED_RETRY_AFTERS = 2
"""How often a provider's `Retry-After` of a second or more is taken at its word."""


class Ranking(NamedTuple):
    """The targets that may be tried now, the best first. If there are none, it says when to look again, and why."""

    ready: list[Target]
    next_free_at: float
    cooldown: Cooldown | None


class Candidates:
    """The targets that are still worth trying for one call.

    Args:
        targets: The plan's targets, the best first.
        lacking: Those that lack something which the request needs, such as vision. They are tried last.
        health: The client's breakers.
    """

    def __init__(self, targets: list[Target], lacking: Collection[Target], health: Health) -> None:
        self.targets = targets
        self.stalled: set[Target] = set()
        """The targets whose stream has stalled in this call."""
        self._lacking = lacking
        self._health = health
        self._failures: dict[Target, int] = {}
        self._not_before: dict[Target, float] = {}

    def rank(self, now: float) -> Ranking:
        """Rank the targets: healthy before cooling down, capable before lacking, and untried before failed."""
        if not (self._health.cooldowns or self._not_before or self._lacking):
            return Ranking(self.targets, now, None)
        cooldowns = {target: self._health.find_cooldown(target, now) for target in self.targets}
        alive = [target for target, cooldown in cooldowns.items() if not (cooldown and cooldown.severity == "dead")]
        considered = alive or self.targets
        free_at = {target: self._find_free_time(target, cooldowns[target], now) for target in considered}

        def is_worth_waiting_for(target: Target) -> bool:
            is_soon_free = free_at[target] < now + _SHORT_WAIT and not cooldowns[target]
            return is_soon_free and self._failures.get(target, 0) < _FEW_FAILURES

        def rank_target(target: Target) -> tuple[bool, bool, int]:
            return cooldowns[target] is not None, target in self._lacking, self._failures.get(target, 0)

        # A target that lacks something gives a worse answer, so a short wait for a capable one comes first.
        capable = [target for target in considered if target not in self._lacking]
        if any(map(is_worth_waiting_for, capable)):
            considered = capable
        ready = sorted([target for target in considered if free_at[target] <= now], key=rank_target)
        soonest = min(considered, key=free_at.__getitem__)
        return Ranking(ready, free_at[soonest], cooldowns[soonest])

    def rank_rivals(self, slow: Target, now: float) -> list[Target]:
        """Rank the targets that may race a slow one: the other healthy ones, then the slow one itself."""
        ready = [target for target in self.rank(now).ready if target not in self._lacking or target is slow]
        return sorted(ready, key=lambda target: (self._health.find_cooldown(target, now) is not None, target is slow))

    def rule_out(self, target: Target, error: Error) -> bool:
        """Drop the targets that an error shows to be useless for this call, and tell whether it was such an error."""
        if isinstance(error, errors.ContextOverflowError):
            window = target.model.facts.window or 0
            self._drop(lambda other: other.name == target.name or (other.model.facts.window or math.inf) <= window)
        elif isinstance(error, errors.AuthError | errors.QuotaError):
            self._drop(lambda other: other.key_scope == target.key_scope)
        elif isinstance(error, errors.NotFoundError) or not isinstance(error, ProviderError):
            self._drop(lambda other: other is target)
        else:
            return False
        return True

    def back_off(self, target: Target, error: ProviderError, now: float) -> None:
        """Leave a target alone for a while after a failure that may pass."""
        target.record_outcome(failed=True)
        if isinstance(error, errors.StreamError) and error.stalled and target not in self.stalled:
            self.stalled.add(target)  # Most stalls are the connection's fault, so it is retried at once on a new one.
            return
        failures = self._failures.get(target, 0) + 1
        self._failures[target] = failures
        self._not_before[target] = now + _compute_backoff(error, failures)
        if isinstance(error, errors.NetworkError) and error.unreachable and failures >= _MAX_UNREACHABLE_TRIES:
            self._drop(lambda other: other is target)

    def _find_free_time(self, target: Target, cooldown: Cooldown | None, now: float) -> float:
        not_before = self._not_before.get(target, 0)
        if cooldown is None or cooldown.severity != "wait":
            return not_before
        return max(not_before, now + PROBE_POLL if cooldown.probing else cooldown.until)

    def _drop(self, is_useless: Callable[[Target], bool]) -> None:
        self.targets = [target for target in self.targets if not is_useless(target)]


def _compute_backoff(error: ProviderError, failures: int) -> float:
    """Compute the seconds before a call returns to a target that has failed it so many times, with some jitter."""
    asked = error.retry_after
    steps = min(failures - 1, _MAX_BACKOFF_STEPS)
    if not isinstance(error, errors.RateLimitError):
        backoff = min(_ERROR_BACKOFF * 2.0**steps, _MAX_ERROR_BACKOFF) * random.uniform(*_ERROR_JITTER)
        return max(asked or 0, backoff)
    # Five waits add up to two minutes. `Retry-After: 1` again and again would otherwise spend all attempts in seconds.
    backoff = min(_THROTTLE_BACKOFF * 3.0**steps, _MAX_THROTTLE_BACKOFF) * random.uniform(*_THROTTLE_JITTER)
    if asked is None:
        return backoff
    if asked < 1 or failures <= _TRUSTED_RETRY_AFTERS:
        return asked
    return max(asked, backoff)
