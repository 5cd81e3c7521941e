"""The one attempt loop. It owns retries, failover, health, limits, money and cancellation, for every kind of call."""

import asyncio
import functools
import logging
import time
from collections.abc import Callable
from typing import Any, Generic

from msgspec.structs import replace

from segue.calls.attempt import ActiveAttempt
from segue.calls.context import CallContext
from segue.calls.hedging import Race
from segue.calls.operation import Operation, ResultT
from segue.calls.planning import make_plan
from segue.calls.privacy import scrub_error
from segue.config.settings import Budget
from segue.core.errors import BadRequestError, ConfigError, Error, ProviderError
from segue.core.events import Wait
from segue.core.records import Attempt, Change
from segue.routing.admission import OWN_LIMITS, Admission, Slot
from segue.routing.budgets import BudgetSpentError, UnpricedError, match_budgets
from segue.routing.candidates import Candidates
from segue.routing.plan import Plan
from segue.routing.targets import Target
from segue.telemetry import traces

log = logging.getLogger("segue")

_LONG_WAIT = 5.0
"""Seconds from which a wait after an error is logged as a warning."""


class _TryAgain(Exception):
    """An attempt has failed, and its failure has been dealt with."""


class AttemptLoop(Generic[ResultT]):
    """Gets one answer for an operation, through as many attempts as that takes.

    Args:
        operation: The call. It sends the requests.
        plan: The targets to try.
        context: The call's context.
        records: The call's records so far. Each attempt adds its own.
    """

    def __init__(
        self, operation: Operation[Any, ResultT], plan: Plan, context: CallContext, records: list[Attempt]
    ) -> None:
        self._operation = operation
        self._plan = plan
        self._context = context
        self._records = records
        self._runtime = runtime = context.runtime
        self._now = asyncio.get_running_loop().time
        self._deadline_at = self._now() + context.max_seconds
        announce_wait = functools.partial(_announce_wait, context, plan)
        self._admission = Admission(
            runtime.health, runtime.coordinator, self._deadline_at, operation.estimate_usage, announce_wait
        )
        self._candidates = self._list_candidates()
        self._attempts_left = context.max_attempts
        self._last_record: Attempt | None = None
        self._last_error: Error | None = None
        self._waived_budgets: list[Budget] = []

    async def run(self) -> ResultT:
        """Get the answer.

        Raises:
            Error: The request is wrong, a budget refuses it, or the targets, the attempts or the time have run out.
        """
        if cached := await self._operation.find_cached():
            self._report_cached(cached)
            return cached
        while True:
            if self._last_error and self._attempts_left <= 0:
                raise self._last_error
            slot = await self._admission.wait_for_slot(self._candidates, self._plan.route, self._last_error)
            try:
                if self._plan.hedge is None:
                    return await self._run_attempt(slot, self._new_record(slot.target))
                return await self._hedge(slot, self._plan.hedge)
            except BudgetSpentError as spent:
                await self._move_to_other_route(spent)
            except _TryAgain:
                continue

    async def _hedge(self, slot: Slot, delay: float) -> ResultT:
        """Make an attempt, and a second beside it if the first gives no output for `delay` seconds."""
        async with Race[ResultT]() as race:
            record = self._new_record(slot.target)
            await race.enter(record, functools.partial(self._run_attempt, slot, record))
            if await race.is_silent_for(delay) and self._attempts_left > 1:
                rivals = self._candidates.rank_rivals(slot.target, self._now())
                if rival := await self._admission.take_free_slot(rivals):
                    self._attempts_left -= 1
                    record = self._new_record(rival.target)
                    await race.enter(record, functools.partial(self._run_attempt, rival, record))
            return await race.wait_for_result()

    async def _run_attempt(self, slot: Slot, record: Attempt, claim_win: Callable[[], None] | None = None) -> ResultT:
        """Make one attempt within the budgets. After a failure that another attempt may mend, raise `_TryAgain`."""
        context = self._context
        attempt = self._new_attempt(slot, record, claim_win)
        try:
            for meter in context.payer.meters:
                meter.check()
            budgets = match_budgets((*context.snapshot.config.budgets, *context.payer.budgets), record)
            if not budgets:
                return await self._send(attempt, slot)
            max_cost = self._operation.estimate_max_cost(slot.target)
            async with self._runtime.budgets.reserve(
                record, max_cost, budgets, self._waived_budgets, self._deadline_at
            ):
                return await self._send(attempt, slot)
        except (ProviderError, ConfigError, UnpricedError) as problem:
            error = problem
        finally:
            await self._admission.release(slot, record.usage.total, attempt.pause)
        await self._handle_failure(slot.target, error)
        raise _TryAgain

    async def _send(self, attempt: ActiveAttempt, slot: Slot) -> ResultT:
        """Have the operation send its request. Tell the breakers how that went, and give the record to the ledger."""
        target = attempt.target
        record = attempt.record
        began = slot.began = self._now()
        attempt.timeout = min(attempt.timeout, self._deadline_at - began)
        self._records.append(record)
        self._last_record = record
        target.in_flight += 1
        with traces.attempt_span(target.name) as span:
            try:
                await self._runtime.preparer.make_ready(target)
                answer = await self._operation.send(attempt)
                attempt.mark_output()
                self._record_success(record, slot)
            except Error as error:
                self._record_failure(record, slot, error)
                raise
            finally:
                target.in_flight -= 1
                record.instance = target.instance_name  # It changes when a target first finds its key.
                record.latency = self._now() - began
                self._report(record)
                if span:
                    traces.finish_attempt_span(span, record, target.endpoint.base_url)
        return replace(answer, usage=record.usage, changes=record.changes + answer.changes)

    def _record_success(self, record: Attempt, slot: Slot) -> None:
        record.outcome = "ok"
        record.status = 200
        slot.closed_breakers += self._runtime.health.record_success(slot.target)
        slot.target.record_outcome(failed=False)
        self._context.snapshot.router.affinity.remember(self._plan, self._operation.request, slot.target)

    def _record_failure(self, record: Attempt, slot: Slot, error: Error) -> None:
        if isinstance(error, ProviderError):
            target = slot.target
            scrub_error(error, target.endpoint.secrets, self._operation.list_private_texts())
            error.model = target.name
            record.status = error.status
            settings = self._context.snapshot.config.health
            slot.cooldown = self._runtime.health.record_failure(target, error, self._now(), settings)
        record.outcome = error.kind
        record.error = str(error.args[0])

    async def _handle_failure(self, target: Target, error: Error) -> None:
        """Decide what a failure means for the next attempt. Raise it if no attempt can do better."""
        # What a provider said is worth more to the caller than that a later target had no key.
        if isinstance(error, ProviderError) or self._last_error is None:
            self._last_error = error
        if isinstance(error, ProviderError) and await self._operation.recover(target, error):
            return
        if isinstance(error, BadRequestError):
            raise error
        # Ruling targets out costs no attempt: the list gets shorter, so the loop still ends.
        if not self._candidates.rule_out(target, error) and isinstance(error, ProviderError):
            self._candidates.back_off(target, error, self._now())
            self._attempts_left -= 1

    async def _move_to_other_route(self, spent: BudgetSpentError) -> None:
        """Go on with the `then` route of a budget that is used up, if it has one for this kind of call."""
        budget = spent.budget
        if not budget.then:
            raise spent
        request = replace(self._operation.request, options=self._operation.request.options | {"model": budget.then})
        other = await make_plan(request, replace(self._context, plan=None))
        if other.first.model.facts.kind != self._plan.first.model.facts.kind:
            raise spent
        self._waived_budgets.append(budget)
        self._plan.move_to(other, Change("budget", f"moved to {budget.then}, as a budget by {budget.by} is used up"))
        self._candidates = self._list_candidates()

    def _list_candidates(self) -> Candidates:
        targets = list(self._plan.targets)
        lacking = set(filter(self._operation.lacks_capability, targets)) if len(targets) > 1 else ()
        return Candidates(targets, lacking, self._runtime.health)

    def _new_attempt(self, slot: Slot, record: Attempt, claim_win: Callable[[], None] | None) -> ActiveAttempt:
        target = slot.target
        return ActiveAttempt(
            target=target,
            pools=self._runtime.pools,
            record=record,
            options=self._plan.targets[target] | self._operation.request.options,
            timeout=target.timeouts.first_output,
            needs_new_connection=target in self._candidates.stalled,
            on_first_output=functools.partial(self._handle_first_output, slot, record, claim_win),
        )

    def _handle_first_output(self, slot: Slot, record: Attempt, claim_win: Callable[[], None] | None) -> None:
        """Act on an attempt's first output, at once: a stream may go on for minutes after it."""
        record.first_output = self._now() - slot.began
        slot.target.record_latency(record.first_output)
        if slot.probes:  # The target works, so other calls may use it again.
            slot.closed_breakers += self._runtime.health.record_success(slot.target)
        if claim_win:  # This attempt is in a race, and has won it.
            claim_win()

    def _new_record(self, target: Target) -> Attempt:
        record = self._new_blank_record(target.name)
        record.instance = target.instance_name
        record.failover = self._last_record is not None and self._last_record.instance != target.instance_name
        record.changes = self._plan.changes_for(target)
        return record

    def _new_blank_record(self, model: str) -> Attempt:
        payer = self._context.payer
        return Attempt(
            time=time.time(),
            call_id=self._context.id,
            model=model,
            route=self._plan.route,
            purpose=self._operation.request.purpose,
            session=payer.session,
            user=payer.attribution.get("user"),
            project=payer.attribution.get("project"),
            key=payer.attribution.get("key"),
            tags=tuple(payer.attribution.get("tags") or ()),
            number=len(self._records) + 1,
        )

    def _report_cached(self, answer: ResultT) -> None:
        record = self._new_blank_record(answer.model)
        record.outcome = "cached"
        self._records.append(record)
        self._report(record)

    def _report(self, record: Attempt) -> None:
        self._runtime.recorder.report(record)
        for meter in self._context.payer.meters:
            meter.attempts.append(record)


async def _announce_wait(context: CallContext, plan: Plan, seconds: float, cause: str) -> None:
    """Tell the log, and a stream's consumer, that nothing can be tried for a while."""
    reason = cause.replace("_", " ")
    fields = {"event": "wait", "call_id": context.id, "route": plan.route, "seconds": seconds, "cause": cause}
    level = logging.WARNING if seconds >= _LONG_WAIT and cause != OWN_LIMITS else logging.INFO
    log.log(level, "Waiting %.1f s for %s (%s).", seconds, plan.route, reason, extra={"segue": fields})
    if context.sink:
        await context.sink.send([Wait(seconds, reason)])
