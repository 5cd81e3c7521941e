"""The one attempt loop. It owns retries, failover, health, limits and cancellation, for every kind of call."""

import asyncio
import logging
import math
import random
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

from msgspec import Struct, field

from segue.config import Config
from segue.core import errors
from segue.core.errors import ConfigError, Error, ProviderError
from segue.core.events import Sink, Wait
from segue.core.replies import Attempt
from segue.core.requests import Request
from segue.core.secret import redact
from segue.routing.health import Bench, Health
from segue.routing.hedging import race
from segue.routing.limits import Ticket
from segue.routing.routes import Plan
from segue.routing.targets import Target

if TYPE_CHECKING:
    from segue.routing.shared import Shared

log = logging.getLogger("segue")

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

_UNREACHABLE_TRIES = 3
_POLL = 0.1
"""Seconds between looks at a breaker whose probe is under way."""
_CAUSES = {"rate_limit": errors.RateLimitError, "network": errors.NetworkError, "stream": errors.StreamError}


class Try(Struct):
    """One attempt while it runs."""

    target: Target
    ticket: Ticket | None
    probes: list[str]
    record: Attempt = field(default_factory=lambda: Attempt(time=0, model=""))
    seconds: float = 0
    """How long it may wait for its first output."""
    fresh: bool = False
    """It needs a new connection."""
    pause: float = 0
    """Seconds that the provider's rate-limit headers ask us to leave before the next request."""
    on_output: Callable[[], None] = lambda: None


class Job(Protocol[T_co]):
    """What is particular to a kind of call."""

    request: Request
    sink: Sink | None

    def lacks(self, target: Target) -> str:
        """What the request needs and the target does not have, if anything. Such targets are tried last."""

    def tokens(self, target: Target) -> tuple[int, int]:
        """The estimated input, and the most output that is asked for or else 0."""

    async def run(self, attempt: Try) -> T_co:
        """Make one request. Call `on_output` at the first output, and fill in the record's usage, cost and changes."""

    async def mend(self, target: Target, error: ProviderError) -> bool:
        """Prepare for another attempt. True if the request is now a different one; raise if there can be none."""


class Shop(Struct):
    """What all of one client's calls share."""

    config: Config
    health: Health
    shared: "Shared | None"
    report: Callable[[Attempt], None]


class Call(Generic[T]):
    """One call, through as many attempts as it takes."""

    def __init__(self, shop: Shop, plan: Plan, job: Job[T], attempts: int | None = None) -> None:
        self._shop, self._plan, self._job = shop, plan, job
        self._now = asyncio.get_running_loop().time
        self._deadline = self._now() + shop.config.retry.deadline
        self._left = attempts or shop.config.retry.attempts
        self._targets = list(plan.targets)
        self._lacking = {target for target in self._targets if job.lacks(target)} if len(self._targets) > 1 else ()
        self._failures: dict[Target, int] = {}
        self._not_before: dict[Target, float] = {}
        self._stalled: set[Target] = set()
        self._error: Error | None = None
        self.records: list[Attempt] = []

    async def run(self) -> tuple[T, Target]:
        """The result, and the target that gave it. An error lists every attempt."""
        try:
            while True:
                attempt = await self._next()
                try:
                    if self._plan.hedge is None:
                        return await self._attempt(attempt), attempt.target
                    result, winner = await race(attempt, self._attempt, self._rival, self._plan.hedge)
                    return result, winner.target
                except _Again:
                    pass
        except Error as error:
            error.attempts = tuple(self.records)
            error.__context__ = None
            raise

    def _ranked(self, now: float) -> tuple[list[Target], float, Bench | None]:
        """The targets that may be tried now, the best first; or else when one may, and what it waits for."""
        health = self._shop.health
        if not (health.benches or self._not_before or self._lacking):
            return self._targets, now, None
        benches = {target: health.bench(target, now) for target in self._targets}
        alive = [t for t, bench in benches.items() if not (bench and bench.hold == "dead")] or self._targets
        # A target that lacks something gives a worse answer, so a short wait for a whole one comes first.
        whole = [t for t in alive if t not in self._lacking and self._failures.get(t, 0) < 2]
        free = {}
        for target in alive:
            bench = benches[target]
            wait = bench is not None and bench.hold == "wait"
            free[target] = max(self._not_before.get(target, 0), bench.until if bench and wait else 0)
        if any(free[target] < now + 1 and not benches[target] for target in whole):
            alive = [target for target in alive if target not in self._lacking]
        ready = [target for target in alive if free[target] <= now]
        ready.sort(key=lambda t: (benches[t] is not None, t in self._lacking, self._failures.get(t, 0)))
        first = min(
            alive, key=lambda t: now if (bench := benches[t]) and bench.probing and free[t] == bench.until else free[t]
        )
        return ready, free[first], benches[first]

    async def _next(self) -> Try:
        """The next attempt, after whatever wait it takes. A healthy alternative always comes before waiting."""
        announced = 0.0
        while self._targets and self._left > 0 and (now := self._now()) < self._deadline:
            if self._shop.shared:
                await self._shop.shared.refresh(self._shop.health, now)
            ready, free, bench = self._ranked(now)
            if ready:
                if attempt := await self._start_any(ready) or await self._queue(ready):
                    return attempt
                free = now + _POLL
            elif bench and bench.probing and free == bench.until:
                free = now + _POLL
            elif free >= self._deadline:
                if self._error is None and bench:
                    kind = _CAUSES.get(bench.cause, errors.ServerError)
                    text = f"Every target of {self._plan.route} is cooling down after {bench.cause} errors"
                    self._error = kind(text, retry_after=free - now)
                break
            elif free > announced:
                announced = free
                await self._announce(free - now, self._error.kind if self._error else bench.cause if bench else "")
            await asyncio.sleep(free - self._now())
        raise self._error or errors.RateLimitError(f"No target of {self._plan.route} became free within retry.deadline")

    async def _announce(self, seconds: float, cause: str) -> None:
        reason = cause.replace("_", " ")
        details = {"event": "wait", "route": self._plan.route, "seconds": seconds, "cause": cause}
        level = logging.WARNING if seconds >= 5 else logging.INFO
        log.log(level, "Waiting %.1f s for %s (%s).", seconds, self._plan.route, reason, extra={"segue": details})
        if self._job.sink:
            await self._job.sink.send([Wait(seconds, reason)])

    async def _start_any(self, targets: list[Target]) -> Try | None:
        for target in targets:
            ticket = await target.gate.enter_now(sum(self._job.tokens(target))) if target.gate else None
            if (ticket or not target.gate) and (attempt := await self._start(target, ticket)):
                return attempt
        return None

    async def _queue(self, targets: list[Target]) -> Try | None:
        """Every target is at its limits, so wait in the line that moves fastest."""
        if not (
            gated := [(target.gate.expected_wait(), n, target.gate) for n, target in enumerate(targets) if target.gate]
        ):
            return None
        wait, n, gate = min(gated)
        if wait >= 1:
            await self._announce(wait, "own_limits")
        try:
            async with asyncio.timeout_at(self._deadline):
                ticket = await gate.enter(sum(self._job.tokens(targets[n])))
        except TimeoutError:
            raise errors.RateLimitError(f"The limits of {targets[n].name} left no room within retry.deadline") from None
        return await self._start(targets[n], ticket)

    async def _start(self, target: Target, ticket: Ticket | None) -> Try | None:
        health, shared, now = self._shop.health, self._shop.shared, self._now()
        probes = health.claim(target, now)
        if probes and shared and not all([await shared.probe(scope) for scope in probes]):
            health.abandon(probes, now)
            probes = None
        if probes is not None:
            return Try(target, ticket, probes)
        if ticket and target.gate:
            await target.gate.leave(ticket, 0)
        return None

    async def _rival(self, first: Try) -> Try | None:
        """A second attempt to race `first`: on another target if one is ready, else on the same."""
        ready = [
            target for target in self._ranked(self._now())[0] if target not in self._lacking or target is first.target
        ]
        ready.sort(
            key=lambda target: (self._shop.health.bench(target, self._now()) is not None, target is first.target)
        )
        attempt = await self._start_any(ready) if self._left > 1 else None
        self._left -= attempt is not None
        return attempt

    async def _attempt(self, attempt: Try) -> T:
        """Run one attempt and account for it. After a failure that another attempt may mend, raise `_Again`."""
        target, options, began = attempt.target, self._job.request.options, self._now()
        attempt.record = record = Attempt(
            time=time.time(),
            model=target.name,
            route=self._plan.route,
            purpose=options.get("purpose") or "main",
            session=self._job.request.session,
            user=options.get("user"),
            project=options.get("project"),
            tags=tuple(options.get("tags") or ()),
        )
        self.records.append(record)
        attempt.seconds = min(target.timeouts.first_output, self._deadline - began)
        attempt.fresh = target in self._stalled
        closed: list[str] = []
        benched = None
        in_race = attempt.on_output

        def on_output() -> None:
            record.first_output = seconds = self._now() - began
            target.latency = seconds if target.latency is None else 0.8 * target.latency + 0.2 * seconds
            if attempt.probes:  # Others need not wait for the end of a long stream.
                closed.extend(self._shop.health.succeeded(target))
            in_race()

        attempt.on_output = on_output
        target.busy += 1
        try:
            await target.ready()
            result = await self._job.run(attempt)
            record.outcome, record.status = "ok", 200
            closed += self._shop.health.succeeded(target)
            target.failure_rate *= 0.9
            return result
        except (ProviderError, ConfigError) as problem:
            error = problem
            record.outcome = error.kind
            if isinstance(error, ProviderError):
                error.message = redact(error.message, target.secrets)[:2000]
                error.args, error.model, record.status = (error.message,), target.name, error.status
                benched = self._shop.health.failed(target, error, self._now())
            record.error = str(error.args[0])
        finally:
            target.busy -= 1
            record.instance, record.latency = target.label, self._now() - began
            await self._end(attempt, closed)
        await self._publish(benched)
        await self._judge(target, error)
        raise _Again

    async def _end(self, attempt: Try, closed: list[str]) -> None:
        shop, target, usage = self._shop, attempt.target, attempt.record.usage
        shop.report(attempt.record)
        if attempt.probes:
            shop.health.abandon(attempt.probes, self._now())
        if attempt.ticket and target.gate:
            await target.gate.leave(attempt.ticket, usage.input + usage.output)
        if attempt.pause:
            await self._publish(
                shop.health.impose(target.rate_scope, Bench(self._now() + attempt.pause, "wait", "rate_limit"))
            )
        if shop.shared and closed:
            await shop.shared.withdraw(closed)
        if shop.shared and attempt.probes:
            await shop.shared.end_probes(attempt.probes)

    async def _publish(self, benched: tuple[str, Bench] | None) -> None:
        if benched and self._shop.shared:
            await self._shop.shared.publish(*benched, self._now())

    async def _judge(self, target: Target, error: ProviderError | ConfigError) -> None:
        """Decide by the cause what may be tried next."""
        if isinstance(error, ProviderError) or self._error is None:
            self._error = error
        if isinstance(error, ProviderError) and await self._job.mend(target, error):
            return
        if isinstance(error, errors.BadRequestError):
            raise error
        if isinstance(error, errors.ContextOverflowError):
            window = target.model.facts.window or 0
            self._rule_out(lambda t: t.name == target.name or (t.model.facts.window or math.inf) <= window)
        elif isinstance(error, errors.AuthError | errors.QuotaError):
            self._rule_out(lambda t: t.key_scope == target.key_scope)
        elif isinstance(error, errors.NotFoundError | ConfigError):
            self._rule_out(lambda t: t is target)
        else:
            self._left -= 1
            target.failure_rate = 0.9 * target.failure_rate + 0.1
            if isinstance(error, errors.StreamError) and error.stalled and target not in self._stalled:
                self._stalled.add(target)  # Most stalls are the connection's fault, so the same model gets a new one.
                return
            failures = self._failures[target] = self._failures.get(target, 0) + 1
            self._not_before[target] = self._now() + backoff(error, failures)
            if isinstance(error, errors.NetworkError) and error.unreachable and failures >= _UNREACHABLE_TRIES:
                self._rule_out(lambda t: t is target)

    def _rule_out(self, unfit: Callable[[Target], bool]) -> None:
        self._targets = [target for target in self._targets if not unfit(target)]


class _Again(Exception):
    """An attempt has failed and has been judged."""


def backoff(error: ProviderError, failures: int) -> float:
    """Seconds before a call returns to a target that has failed it so many times."""
    asked = error.retry_after
    if not isinstance(error, errors.RateLimitError):
        return max(asked or 0, min(0.25 * 2 ** min(failures, 8), 20) * random.uniform(0.5, 1))
    # Five waits add up to two minutes. `Retry-After: 1` again and again would otherwise spend all attempts in seconds.
    growing = min(1.4 * 3.0 ** min(failures - 1, 8), 70) * random.uniform(1, 1.2)
    return growing if asked is None else asked if asked < 1 or failures < 3 else max(asked, growing)
