"""The one attempt loop. It owns retries, failover, health, limits, money and cancellation, for every kind of call."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

from msgspec import Struct, field

from segue.calls.hedging import race
from segue.calls.privacy import scrub
from segue.config import Config
from segue.config.settings import Budget
from segue.core import errors
from segue.core.errors import ConfigError, Error, ProviderError
from segue.core.events import Sink, Wait
from segue.core.replies import Attempt, Change
from segue.core.requests import Request
from segue.routing.budgets import Budgets, BudgetSpentError, UnpricedError, meters
from segue.routing.candidates import POLL, Candidates
from segue.routing.health import Cooldown, Health
from segue.routing.limits import Permit
from segue.routing.routes import Plan
from segue.routing.targets import Target
from segue.telemetry import traces

if TYPE_CHECKING:
    from segue.routing.coordinator import RedisCoordinator

log = logging.getLogger("segue")

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

_CAUSES = {"rate_limit": errors.RateLimitError, "network": errors.NetworkError, "stream": errors.StreamError}


class ActiveAttempt(Struct):
    """One attempt while it runs."""

    target: Target
    ticket: Permit | None
    probes: list[str]
    record: Attempt = field(default_factory=lambda: Attempt(time=0, model=""))
    seconds: float = 0
    """How long it may wait for its first output."""
    fresh: bool = False
    """It needs a new connection."""
    headers: dict[str, str] = {}
    """Headers beside the target's own."""
    pause: float = 0
    """Seconds that the provider's rate-limit headers ask us to leave before the next request."""
    on_output: Callable[[], None] = lambda: None
    closed: list[str] = []
    """The scopes whose breakers it has closed."""
    benched: tuple[str, Cooldown] | None = None


class Job(Protocol[T_co]):
    """What is particular to a kind of call."""

    request: Request
    sink: Sink | None

    def lacks(self, target: Target) -> str:
        """What the request needs and the target does not have, if anything. Such targets are tried last."""

    def tokens(self, target: Target) -> tuple[int, int]:
        """The estimated input, and the most output that is asked for or else 0."""

    def quote(self, target: Target) -> float | None:
        """The most that an attempt can cost; None where the price is unknown."""

    async def run(self, attempt: ActiveAttempt) -> T_co:
        """Make one request. Call `on_output` at the first output, and fill in the record's usage, cost and changes."""

    async def mend(self, target: Target, error: ProviderError) -> bool:
        """Prepare for another attempt. True if the request is now a different one; raise if there can be none."""


class Shop(Struct):
    """What all of one client's calls share."""

    config: Config
    health: Health
    shared: "RedisCoordinator | None"
    budgets: Budgets
    report: Callable[[Attempt], None]
    plan_for: Callable[[Request, str], Awaitable[Plan]]


def record_for(request: Request, route: str, model: str, outcome: str = "cancelled") -> Attempt:
    """A new record, booked as the request says."""
    options = request.options
    return Attempt(
        time=time.time(),
        model=model,
        route=route,
        purpose=options.get("purpose") or "main",
        session=request.session,
        user=options.get("user"),
        project=options.get("project"),
        key=options.get("key"),
        tags=tuple(options.get("tags") or ()),
        outcome=outcome,
    )


class _Again(Exception):
    """An attempt has failed and has been judged."""


class AttemptLoop(Generic[T]):
    """One call, through as many attempts as it takes."""

    def __init__(self, shop: Shop, plan: Plan, job: Job[T], attempts: int | None = None) -> None:
        self._shop, self._plan, self._job = shop, plan, job
        self._now = asyncio.get_running_loop().time
        self._deadline = self._now() + shop.config.retry.deadline
        self._left = attempts or shop.config.retry.attempts
        self._candidates = self._all_candidates()
        self._waived: list[Budget] = []
        self._error: Error | None = None
        self.records: list[Attempt] = []

    def _all_candidates(self) -> Candidates:
        targets = list(self._plan.targets)
        lacking = {target for target in targets if self._job.lacks(target)} if len(targets) > 1 else ()
        return Candidates(targets, lacking, self._shop.health)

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
                except BudgetSpentError as spent:
                    await self._move_on(spent)
                except _Again:
                    pass
        except Error as error:
            error.attempts = tuple(self.records)
            error.__context__ = None
            raise

    async def _next(self) -> ActiveAttempt:
        """The next attempt, after whatever wait it takes. A healthy alternative always comes before waiting."""
        announced = 0.0
        while self._candidates.targets and self._left > 0 and (now := self._now()) < self._deadline:
            if self._shop.shared:
                await self._shop.shared.refresh(self._shop.health, now)
            ready, free, bench = self._candidates.ranked(now)
            if ready:
                if attempt := await self._start_any(ready) or await self._queue(ready):
                    return attempt
                free = now + POLL
            elif free >= self._deadline:
                if self._error is None and bench:
                    text = f"Every target of {self._plan.route} is cooling down after {bench.cause} errors"
                    self._error = _CAUSES.get(bench.cause, errors.ServerError)(text, retry_after=free - now)
                break
            elif free > announced and not (bench and bench.probing):
                announced = free
                await self._announce(free - now, bench.cause if bench else self._error.kind if self._error else "")
            await asyncio.sleep(free - self._now())
        raise self._error or errors.RateLimitError(f"No target of {self._plan.route} became free within retry.deadline")

    async def _announce(self, seconds: float, cause: str) -> None:
        reason = cause.replace("_", " ")
        details = {"event": "wait", "route": self._plan.route, "seconds": seconds, "cause": cause}
        level = logging.WARNING if seconds >= 5 and cause != "own_limits" else logging.INFO
        log.log(level, "Waiting %.1f s for %s (%s).", seconds, self._plan.route, reason, extra={"segue": details})
        if self._job.sink:
            await self._job.sink.send([Wait(seconds, reason)])

    async def _start_any(self, targets: list[Target]) -> ActiveAttempt | None:
        for target in targets:
            ticket = await target.gate.enter_now(sum(self._job.tokens(target))) if target.gate else None
            if (ticket or not target.gate) and (attempt := await self._start(target, ticket)):
                return attempt
        return None

    async def _queue(self, targets: list[Target]) -> ActiveAttempt | None:
        """Every target is at its limits, so wait in the line that moves fastest."""
        gated = [(target.gate.expected_wait(), n, target.gate) for n, target in enumerate(targets) if target.gate]
        if not gated:
            return None
        wait, n, gate = min(gated)
        if wait > 1:
            await self._announce(wait, "own_limits")
        try:
            async with asyncio.timeout_at(self._deadline):
                ticket = await gate.enter(sum(self._job.tokens(targets[n])))
        except TimeoutError:
            raise errors.RateLimitError(f"The limits of {targets[n].name} left no room within retry.deadline") from None
        return await self._start(targets[n], ticket)

    async def _start(self, target: Target, ticket: Permit | None) -> ActiveAttempt | None:
        """Begin an attempt, unless the target's breaker has no place for it."""
        health, shared, now = self._shop.health, self._shop.shared, self._now()
        probes, attempt = health.claim(target, now), None
        try:
            if probes is not None and not (probes and shared and not all([await shared.probe(s) for s in probes])):
                attempt = ActiveAttempt(target, ticket, probes, self._record(target))
        finally:
            if attempt is None:
                health.abandon(probes or [], now)
                if ticket and target.gate:
                    await target.gate.leave(ticket, 0)
        return attempt

    def _record(self, target: Target) -> Attempt:
        record = record_for(self._job.request, self._plan.route, target.name)
        record.instance, record.number = target.label, len(self.records) + 1
        record.failover = bool(self.records) and self.records[-1].instance != target.label
        return record

    async def _rival(self, first: ActiveAttempt) -> ActiveAttempt | None:
        attempt = await self._start_any(self._candidates.rivals(first.target, self._now())) if self._left > 1 else None
        self._left -= attempt is not None
        return attempt

    async def _attempt(self, attempt: ActiveAttempt) -> T:
        """Run one attempt within the budgets. After a failure that another attempt may mend, raise `_Again`."""
        target, budgets = attempt.target, self._shop.budgets
        try:
            for meter in meters.get():
                meter.check()
            if not (applying := budgets.applying(attempt.record)):
                return await self._request(attempt)
            async with budgets.held(attempt.record, applying, self._job.quote(target), self._waived, self._deadline):
                return await self._request(attempt)
        except (ProviderError, ConfigError, UnpricedError) as problem:
            error = problem
        finally:
            await self._give_back(attempt)
        if isinstance(error, ProviderError) or self._error is None:
            self._error = error
        if not (isinstance(error, ProviderError) and await self._job.mend(target, error)):
            if isinstance(error, errors.BadRequestError):
                raise error
            self._left -= self._candidates.failed(target, error, self._now())
        raise _Again

    async def _request(self, attempt: ActiveAttempt) -> T:
        """Make the request, and give its record to the ledger and its verdict to the breakers."""
        target, record, health, began = attempt.target, attempt.record, self._shop.health, self._now()
        attempt.seconds = min(target.timeouts.first_output, self._deadline - began)
        attempt.fresh = target in self._candidates.stalled
        in_race, probes, closed = attempt.on_output, attempt.probes, attempt.closed

        def on_output() -> None:
            record.first_output = seconds = self._now() - began
            target.latency = seconds if target.latency is None else 0.8 * target.latency + 0.2 * seconds
            if probes:  # Others need not wait for the end of a long stream.
                closed.extend(health.succeeded(target))
            in_race()

        attempt.on_output = on_output
        self.records.append(record)
        target.busy += 1
        with traces.attempt_span(target.name) as span:
            try:
                await target.ready()
                result = await self._job.run(attempt)
                record.outcome, record.status = "ok", 200
                closed += health.succeeded(target)
                target.failure_rate *= 0.9
                return result
            except Error as error:
                if isinstance(error, ProviderError):
                    scrub(error, target.secrets, self._job.request)
                    error.model, record.status = target.name, error.status
                    attempt.benched = health.failed(target, error, self._now())
                record.outcome, record.error = error.kind, str(error.args[0])
                raise
            finally:
                target.busy -= 1
                record.instance, record.latency = target.label, self._now() - began
                self._shop.report(record)
                if span:
                    traces.finish_attempt_span(span, record, target.base_url)

    async def _give_back(self, attempt: ActiveAttempt) -> None:
        """Free what an attempt held, and share what it found."""
        health, shared, target, usage = self._shop.health, self._shop.shared, attempt.target, attempt.record.usage
        if attempt.probes:
            health.abandon(attempt.probes, self._now())
        if attempt.pause and not attempt.benched:
            attempt.benched = health.impose(
                target.rate_scope, Cooldown(self._now() + attempt.pause, "wait", "rate_limit")
            )
        if attempt.ticket and target.gate:
            await target.gate.leave(attempt.ticket, usage.input + usage.output)
        if shared:
            await shared.publish(attempt.closed, attempt.benched, attempt.probes, self._now())

    async def _move_on(self, spent: BudgetSpentError) -> None:
        """A budget is used up: go on with its `then` route, if it has one for this kind of call."""
        budget, plan = spent.budget, self._plan
        other = await self._shop.plan_for(self._job.request, budget.then) if budget.then else None
        if other is None or other.first.model.facts.kind != plan.first.model.facts.kind:
            raise spent
        self._waived.append(budget)
        plan.route, plan.targets, plan.fallbacks = other.route, other.targets, other.fallbacks
        plan.changes.append(Change("budget", f"moved to {budget.then}, as a budget by {budget.by} is used up"))
        self._candidates = self._all_candidates()
