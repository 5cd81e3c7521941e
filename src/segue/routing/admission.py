"""Admitting one call's attempts: which target is next, and the wait until its breaker and its limits have room."""

import asyncio
from collections.abc import Awaitable, Callable

from msgspec import Struct

from segue.core import errors
from segue.core.errors import Error
from segue.core.records import Usage
from segue.routing.candidates import PROBE_POLL, Candidates
from segue.routing.coordinator import RedisCoordinator
from segue.routing.health import Cooldown, Health, ScopedCooldown
from segue.routing.limits import Permit
from segue.routing.targets import Target

OWN_LIMITS = "own_limits"
"""The cause of a wait for the limits in the config, as opposed to a wait after an error."""
_WAIT_WORTH_TELLING = 1.0
_ERRORS_BY_CAUSE = {"rate_limit": errors.RateLimitError, "network": errors.NetworkError, "stream": errors.StreamError}

AnnounceWait = Callable[[float, str], Awaitable[None]]
"""Tells the caller of a wait, by its seconds and its cause."""


class Slot(Struct):
    """The right to make one attempt at a target. Whoever gets one must hand it to `Admission.release`."""

    target: Target
    permit: Permit | None
    """Its share of the target's limits, if the target has any."""
    probes: list[str]
    """The scopes whose half-open breakers it tests."""
    began: float = 0
    """When the request was sent, by the event loop's clock."""
    closed_breakers: list[str] = []
    """The scopes whose breakers the attempt has closed."""
    cooldown: ScopedCooldown | None = None
    """The cooldown that the attempt has started."""


class Admission:
    """Hands out the slots for one call. A healthy alternative always comes before waiting.

    Args:
        health: The client's breakers.
        coordinator: Shares the breakers with other processes, where the config has Redis.
        deadline: The time of the event loop after which no attempt begins.
        estimate_usage: Tells how many tokens an attempt at a target will take of its limits.
        announce_wait: Is called before each wait.
    """

    def __init__(
        self,
        health: Health,
        coordinator: RedisCoordinator | None,
        deadline: float,
        estimate_usage: Callable[[Target], Usage],
        announce_wait: AnnounceWait,
    ) -> None:
        self._health = health
        self._coordinator = coordinator
        self._deadline = deadline
        self._estimate_usage = estimate_usage
        self._announce_wait = announce_wait
        self._now = asyncio.get_running_loop().time

    async def wait_for_slot(self, candidates: Candidates, route: str, last_error: Error | None) -> Slot:
        """Get a slot at the best target, after whatever wait that takes.

        Raises:
            Error: No target is left, or none is free before the deadline. It is `last_error`, if there is one.
        """
        announced_until = 0.0
        while candidates.targets and (now := self._now()) < self._deadline:
            if self._coordinator:
                await self._coordinator.refresh_health(self._health, now)
            ready, free_at, cooldown = candidates.rank(now)
            if ready:
                if slot := await self.take_free_slot(ready) or await self._queue_for_slot(ready):
                    return slot
                free_at = now + PROBE_POLL
            elif free_at >= self._deadline:
                if cooldown and last_error is None:
                    raise _explain_cooldown(route, cooldown, free_at - now)
                break
            elif free_at > announced_until and not (cooldown and cooldown.probing):
                announced_until = free_at
                await self._announce_wait(free_at - now, _name_cause(cooldown, last_error))
            await asyncio.sleep(free_at - self._now())
        raise last_error or errors.RateLimitError(f"No target of {route} became free within retry.deadline")

    async def take_free_slot(self, targets: list[Target]) -> Slot | None:
        """Get a slot at the first of the targets that has room now, if any has."""
        for target in targets:
            permit = None
            if target.limiter:
                permit = await target.limiter.try_acquire(self._estimate_usage(target).total)
                if permit is None:
                    continue
            if slot := await self._pass_breaker(target, permit):
                return slot
        return None

    async def release(self, slot: Slot, tokens: int, pause: float) -> None:
        """Free what an attempt held, and tell the other processes what it found.

        Args:
            slot: The attempt's slot.
            tokens: How many tokens it really took.
            pause: Seconds that the provider's rate-limit headers ask us to leave before the next request.
        """
        target = slot.target
        if slot.probes:
            self._health.release_probes(slot.probes, self._now())
        if pause and not slot.cooldown:
            cooldown = Cooldown(self._now() + pause, "wait", "rate_limit")
            slot.cooldown = self._health.start_cooldown(target.rate_scope, cooldown)
        if slot.permit and target.limiter:
            await target.limiter.release(slot.permit, tokens)
        if self._coordinator:
            await self._coordinator.publish_health(slot.closed_breakers, slot.cooldown, slot.probes, self._now())

    async def _queue_for_slot(self, targets: list[Target]) -> Slot | None:
        """Wait in the queue that moves fastest, since every target is at its limits."""
        waits = {target: target.limiter.estimate_wait() for target in targets if target.limiter}
        if not waits:
            return None
        target = min(waits, key=waits.__getitem__)
        assert target.limiter
        if waits[target] > _WAIT_WORTH_TELLING:
            await self._announce_wait(waits[target], OWN_LIMITS)
        try:
            async with asyncio.timeout_at(self._deadline):
                permit = await target.limiter.acquire(self._estimate_usage(target).total)
        except TimeoutError:
            raise errors.RateLimitError(f"The limits of {target.name} left no room within retry.deadline") from None
        return await self._pass_breaker(target, permit)

    async def _pass_breaker(self, target: Target, permit: Permit | None) -> Slot | None:
        """Make a slot, unless the target's breaker has no place for it. In that case, give the permit back."""
        now = self._now()
        probes = self._health.claim(target, now)
        slot = None
        try:
            if probes is None:  # The target is cooling down.
                return None
            if not probes or await self._may_probe(probes):
                slot = Slot(target, permit, probes)
        finally:
            if slot is None:
                self._health.release_probes(probes or [], now)
                if permit and target.limiter:
                    await target.limiter.release(permit, 0)
        return slot

    async def _may_probe(self, scopes: list[str]) -> bool:
        if self._coordinator is None:
            return True
        return all([await self._coordinator.claim_probe(scope) for scope in scopes])


def _name_cause(cooldown: Cooldown | None, last_error: Error | None) -> str:
    if cooldown:
        return cooldown.cause
    return last_error.kind if last_error else ""


def _explain_cooldown(route: str, cooldown: Cooldown, seconds: float) -> Error:
    error_type = _ERRORS_BY_CAUSE.get(cooldown.cause, errors.ServerError)
    return error_type(f"Every target of {route} is cooling down after {cooldown.cause} errors", retry_after=seconds)
