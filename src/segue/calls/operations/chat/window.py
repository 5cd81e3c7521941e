"""Fetching what fitting a history needs: exact counts, a summary, and hints for recall. Fitting itself does no I/O."""

import contextlib

from segue.calls.context import CallContext
from segue.calls.operations.chat.counting import count_exactly
from segue.calls.operations.chat.hints import add_hints
from segue.calls.operations.chat.summaries import extend_summary
from segue.catalog.facts import Model
from segue.core.errors import Error
from segue.core.offload import offload
from segue.core.requests import Request
from segue.handoff.window import CannotFitError, FittedHistory, SessionWindow, WindowManager
from segue.routing.targets import Target


def wants_fitting(request: Request) -> bool:
    """Tell whether a history may be shortened. A session keeps the whole of it, so there that is the default."""
    by_default = request.session is not None or "fit_tokens" in request.options
    return bool(request.options.get("fit", by_default))


def open_window(request: Request, context: CallContext) -> WindowManager | None:
    """Make the manager that fits a request's history, unless the history must be sent whole."""
    if not wants_fitting(request):
        return None
    return WindowManager(request, context.snapshot.config.sessions.fit_threshold, context.window or SessionWindow())


async def fit_history(window: WindowManager, model: Model, compact: bool = False) -> FittedHistory:
    """Fit the history to a model, in a thread if that may take long."""
    if not compact:
        fitted = window.fit_quickly(model)
        if fitted:
            return fitted
    return await offload(window.fit, model, compact)


async def prepare_window(window: WindowManager, target: Target, context: CallContext) -> None:
    """Count, summarise and search for a call's first target. A fallback makes do with what was fetched for that one."""
    try:
        await context.runtime.preparer.make_ready(target)
        fitted = await fit_history(window, target.model)
    except Error:
        return  # The attempt loop meets this failure again, and reports it.
    request = window.request
    strategy = request.options.get("fit", True)
    recalls = strategy in (True, "recall")
    with contextlib.suppress(CannotFitError):
        if window.session.counter or target.model.facts.counter:
            await count_exactly(window, fitted, target, context.runtime.pools)
            fitted = await fit_history(window, target.model)
        # A single call has nowhere to keep a summary, so it pays for one only when it is asked to.
        if fitted.compacted and (strategy == "summary" or (recalls and request.session is not None)):
            await extend_summary(window, fitted.layout.cut, target, context)
        if recalls and "embed" in context.snapshot.config.purposes and not fitted.layout.is_whole:
            is_new_question = request.question() not in window.session.state.layout.recalled
            if is_new_question or fitted.compacted:
                await add_hints(window, context)
