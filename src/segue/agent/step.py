"""One step of a model: fetch what fitting needs, make the call, and have a wrong `output` corrected."""

import contextlib
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from segue.agent.counting import Counter, count_exactly
from segue.agent.remembering import add_hints
from segue.agent.summaries import summarise
from segue.core.errors import Error, OutputError
from segue.core.events import Restart, Sink
from segue.core.messages import Message
from segue.core.replies import Reply, merge_replies
from segue.core.requests import Request
from segue.core.schemas import parse_output
from segue.handoff.window.manager import WindowManager
from segue.handoff.window.planner import CannotFitError
from segue.routing.router import Router
from segue.routing.routes import Plan
from segue.routing.targets import Target

_CORRECTIONS = 2

MakeFitting = Callable[[Request], Awaitable[WindowManager]]


def with_defaults(request: Request, plan: Plan) -> Request:
    """The request with the default parameters of its first target."""
    defaults = plan.targets[plan.first]
    return replace(request, options=defaults | request.options) if defaults else request


def fits(request: Request) -> bool:
    """Whether the history is to be fitted. A session keeps the original, so there it is the default."""
    return bool(request.options.get("fit", request.session is not None or "fit_tokens" in request.options))


async def step(
    router: Router,
    request: Request,
    sink: Sink | None,
    make: MakeFitting | None = None,
    counter: Counter | None = None,
    near: Target | None = None,
) -> Reply:
    """The model's next message. A session passes `make` to fit with what it has stored."""
    plan = await router.plan(request, near)
    fitting = None
    if fits(effective := with_defaults(request, plan)):
        fitting = await make(effective) if make else WindowManager(effective, router.config.sessions.fit_threshold)
        with contextlib.suppress(CannotFitError):
            await _prepare(router, plan, fitting, counter)
    reply = await router.chat(request, plan, sink, fitting)
    if (kind := request.options.get("output")) is None or reply.tool_calls:
        return reply
    for left in range(_CORRECTIONS, -1, -1):
        try:
            return replace(reply, output=parse_output(reply.text, kind))
        except ValueError as problem:
            wrong = f"The answer does not match the output's schema: {problem}"
        if not left or reply.stop in ("length", "content_filter") or (sink and not sink.retractable):
            break
        if sink:
            await sink.send([Restart(wrong)])
        asking = [reply.message, Message.of("user", f"{wrong}\nAnswer again, with the corrected JSON alone.")]
        try:
            reply = merge_replies(reply, await router.chat(request, plan, sink, fitting, then=asking))
        except Error as error:
            error.attempts = reply.attempts + error.attempts
            raise
        if reply.tool_calls:
            return reply
    why = {"length": "It was cut off; raise max_tokens", "content_filter": "The model refused"}
    failure = OutputError(f"{wrong}. {why.get(reply.stop, 'Try a simpler schema or a stronger model')}.")
    failure.text, failure.attempts = reply.text, reply.attempts
    raise failure


async def _prepare(router: Router, plan: Plan, fitting: WindowManager, counter: Counter | None) -> None:
    """Count and summarise for the first target. Whatever fails here is met again, and reported, in the attempt loop."""
    target, request = plan.first, fitting.request
    try:
        await target.ready()
        fitting.fitted(target.model)
    except Error:
        return
    if counter or target.model.facts.counter:
        await count_exactly(router.pools, target, fitting, counter)
    fitted = fitting.fitted(target.model)
    # A single call has nowhere to keep a summary, so it pays for one only when asked to.
    strategy = request.options.get("fit", True)
    if fitted.compacted and (strategy == "summary" or (request.session is not None and strategy in (True, "recall"))):
        await summarise(router, fitting, target, fitted.layout.cut)
    unasked = request.question() not in fitting.state.layout.recalled or fitted.compacted
    if "embed" in router.config.purposes and not fitted.layout.whole and strategy in (True, "recall") and unasked:
        await add_hints(router, fitting)
