"""The one attempt loop. It owns retries, failover, health, limits, money and cancellation, for every kind of call."""

import asyncio
import functools
import logging
import time
from collections.abc import Callable
from typing import Any, Generic

from msgspec.structs import replace

from segue.calls.attempt import ActiveAttempt
from segue.calls.classifier import classify
from segue.calls.context import CallContext
from segue.calls.hedging import Race
from segue.calls.operation import Operation, Output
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


class AttemptLoop(Generic[Output]):
    """Gets one answer for an operation, through as many attempts as that takes.

    Args:
        operation: The call. It sends the requests.
        plan: The targets to try.
        context: The call's context.
        records: The call's records so far. Each attempt adds its own.
    """

    def __init__(
        self, operation: Operation[Any, Output], plan: Plan, context: CallContext, records: list[Attempt]
    ) -> None:
        self._operation = operation
        self._plan = plan
        self._context = context
        self._records = records
        self._runtime = runtime = context.runtime
        self._now = asyncio.get_running_loop().time
        self._deadline = self._now() + context.deadline
        announce_wait = functools.partial(_announce_wait, context, plan)
        self._admission = Admission(
            runtime.health, runtime.coordinator, self._deadline, operation.estimate_usage, announce_wait
        )
        self._candidates = self._list_candidates()
        self._attempts_left = context.max_attempts
        self._last_record: Attempt | None = None
        self._last_error: Error | None = None
        self._waived_budgets: list[Budget] = []

    async def run(self) -> Output:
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
                    return await self._attempt(slot, self._new_record(slot.target))
                return await self._hedge(slot, self._plan.hedge)
            except BudgetSpentError as spent:
                await self._move_to_other_route(spent)
            except _TryAgain:
                continue

    async def _hedge(self, slot: Slot, delay: float) -> Output:
        """Make an attempt, and a second beside it if the first gives no output for `delay` seconds."""
        async with Race[Output]() as race:
            record = self._new_record(slot.target)
            await race.enter(record, functools.partial(self._attempt, slot, record))
            if await race.is_silent_for(delay) and self._attempts_left > 1:
                rivals = self._candidates.rank_rivals(slot.target, self._now())
                if rival := await self._admission.take_free_slot(rivals):
                    self._attempts_left -= 1
                    record = self._new_record(rival.target)
                    await race.enter(record, functools.partial(self._attempt, rival, record))
            return await race.wait_for_result()

    async def _attempt(self, slot: Slot, record: Attempt, on_output: Callable[[], None] | None = None) -> Output:
        """Make one attempt within the budgets. After a failure that another attempt may mend, raise `_TryAgain`."""
        context = self._context
        attempt = self._new_attempt(slot, record, on_output)
        try:
            for meter in context.payer.meters:
                meter.check()
            budgets = match_budgets((*context.snapshot.config.budgets, *context.payer.budgets), record)
            if not budgets:
                return await self._send(attempt, slot)
            quote = self._operation.quote(slot.target)
            async with self._runtime.budgets.reserve(record, quote, budgets, self._waived_budgets, self._deadline):
                return await self._send(attempt, slot)
        except (ProviderError, ConfigError, UnpricedError) as problem:
            error = problem
        finally:
            await self._admission.release(slot, record.usage.total, attempt.pause)
        await self._handle_failure(slot.target, error)
        raise _TryAgain

    async def _send(self, attempt: ActiveAttempt, slot: Slot) -> Output:
        """Have the operation send its request. Tell the breakers how that went, and give the record to the ledger."""
        target = attempt.target
        record = attempt.record
        began = slot.began = self._now()
        attempt.timeout = min(attempt.timeout, self._deadline - began)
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
                record.instance = target.label  # It changes when a target first finds its key.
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
        # An error that rules targets out uses up no attempt, since it cannot happen without end.
        if not self._candidates.rule_out(target, error) and isinstance(error, ProviderError):
            self._candidates.back_off(target, error, self._now())
            self._attempts_left -= 1

    async def _move_to_other_route(self, spent: BudgetSpentError) -> None:
        """Go on with the `then` route of a budget that is used up, if it has one for this kind of call."""
        budget = spent.budget
        if not budget.then:
            raise spent
        context = self._context
        request = replace(self._operation.request, options=self._operation.request.options | {"model": budget.then})
        classify_request = functools.partial(classify, request, context)
        other = await context.snapshot.router.plan(request, context.id, classify_request, None)
        if other.first.model.facts.kind != self._plan.first.model.facts.kind:
            raise spent
        self._waived_budgets.append(budget)
        self._plan.move_to(other, Change("budget", f"moved to {budget.then}, as a budget by {budget.by} is used up"))
        self._candidates = self._list_candidates()

    def _list_candidates(self) -> Candidates:
        targets = list(self._plan.targets)
        lacking = set(filter(self._operation.is_lacking, targets)) if len(targets) > 1 else ()
        return Candidates(targets, lacking, self._runtime.health)

    def _new_attempt(self, slot: Slot, record: Attempt, on_output: Callable[[], None] | None) -> ActiveAttempt:
        target = slot.target

        def on_first_output() -> None:
            record.first_output = self._now() - slot.began
            target.record_latency(record.first_output)
            if slot.probes:  # Other calls need not wait for the end of a long stream.
                slot.closed_breakers += self._runtime.health.record_success(target)
            if on_output:
                on_output()

        return ActiveAttempt(
            target,
            self._runtime.pools,
            record,
            self._plan.targets[target] | self._operation.request.options,
            target.timeouts.first_output,
            target in self._candidates.stalled,
            on_first_output,
        )

    def _new_record(self, target: Target) -> Attempt:
        record = self._new_blank_record(target.name)
        record.instance = target.label
        record.failover = self._last_record is not None and self._last_record.instance != target.label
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
            user=payer.labels.get("user"),
            project=payer.labels.get("project"),
            key=payer.labels.get("key"),
            tags=tuple(payer.labels.get("tags") or ()),
            number=len(self._records) + 1,
        )

    def _report_cached(self, answer: Output) -> None:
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
