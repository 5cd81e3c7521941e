"""The one way to a model. Every call, of every kind and from every part of Segue, goes through `execute`."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from segue.calls.attempt_loop import AttemptLoop
from segue.calls.context import CallContext, FormatSink, Payer, new_call_id
from segue.calls.operation import Operation
from segue.calls.operations import OPERATIONS
from segue.calls.planning import make_plan
from segue.calls.runtime import Runtime
from segue.config.settings import Budget
from segue.core.errors import Error
from segue.core.events import Sink
from segue.core.options import pick_payer_options
from segue.core.records import Attempt, merge_changes, total_cost
from segue.core.requests import BaseRequest, ResultT
from segue.handoff.window import SessionWindow
from segue.routing.meters import open_meters
from segue.routing.plan import Plan
from segue.telemetry import traces


def new_context(
    runtime: Runtime,
    request: BaseRequest[Any],
    sink: Sink | None = None,
    *,
    budgets: Sequence[Budget] = (),
    session_window: SessionWindow | None = None,
) -> CallContext:
    """Make the context for a new call.

    Args:
        runtime: The client's resources.
        request: The request, whose options say whom the call is charged to.
        sink: Where the events go, if the call is streamed.
        budgets: The caller's own budgets, which hold beside those of the config.
        session_window: How a session's history was fitted so far. The call updates it in place.
    """
    snapshot = runtime.snapshot
    return CallContext(
        id=new_call_id(),
        payer=Payer(pick_payer_options(request.options), request.session, budgets, open_meters.get()),
        max_attempts=snapshot.config.retry.attempts,
        max_seconds=snapshot.config.retry.deadline,
        sink=sink,
        format_sink=sink if isinstance(sink, FormatSink) else None,
        session_window=session_window,
        runtime=runtime,
        snapshot=snapshot,
        execute=execute,
    )


async def execute(request: BaseRequest[ResultT], context: CallContext) -> ResultT:
    """Make a call: plan its targets, make attempts until it is answered, and put the totals on its result.

    Raises:
        Error: The call failed. The error's `attempts` lists all that was tried.
    """
    plan = await make_plan(request, context)
    operation: Operation[Any, ResultT] = OPERATIONS[type(request)](request, plan, context)
    await operation.prepare()

    context.runtime.health_checks.start()
    records: list[Attempt] = []
    provider = plan.first.model.provider
    with traces.call_span(context.id, operation.name, request, plan.route, provider, bool(context.sink)) as span:
        try:
            answers = await _collect_answers(operation, plan, context, records)
        except Error as error:
            error.attempts = tuple(records)
            error.__context__ = None  # An exception from the network may hold the request's headers, and so a key.
            raise
        result = _add_totals(operation.build_result(), answers, records, context.id)
        if span:
            traces.finish_call_span(span, result)
    return result


async def _collect_answers(
    operation: Operation[Any, ResultT], plan: Plan, context: CallContext, records: list[Attempt]
) -> list[ResultT]:
    """Get an answer for each request that the operation needs. Most need one; a long list of texts needs several."""
    answers = []
    while not operation.is_finished:
        try:
            answer = await AttemptLoop(operation, plan, context, records).run()
        except Error as error:
            operation.give_up(error)
            break
        answers.append(answer)
        await operation.accept(answer)
    return answers


def _add_totals(result: ResultT, answers: list[ResultT], records: list[Attempt], call_id: str) -> ResultT:
    """Give a result the call's id, the usage and changes of all answers, and the cost and records of all attempts."""
    usage = functools.reduce(operator.add, [answer.usage for answer in answers]) if answers else result.usage
    changes = merge_changes(*[answer.changes for answer in answers], result.changes)
    return replace(result, id=call_id, usage=usage, changes=changes, cost=total_cost(records), attempts=tuple(records))
