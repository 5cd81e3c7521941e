"""Fetching what fitting a history needs: exact counts, a summary, and semantic scores. Fitting itself does no I/O."""

import contextlib

from segue.calls.context import CallContext
from segue.calls.operations.chat.counting import count_exactly
from segue.calls.operations.chat.semantic_search import add_semantic_scores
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


def create_window_manager(request: Request, context: CallContext) -> WindowManager | None:
    """Make the manager that fits a request's history, unless the history must be sent whole."""
    if not wants_fitting(request):
        return None
    return WindowManager(
        request, context.snapshot.config.sessions.fit_threshold, context.session_window or SessionWindow()
    )


async def fit_history(window_manager: WindowManager, model: Model, compact: bool = False) -> FittedHistory:
    """Fit the history to a model, in a thread if that may take long."""
    if not compact:
        fitted = window_manager.fit_quickly(model)
        if fitted:
            return fitted
    return await offload(window_manager.fit, model, compact)


async def prepare_window(window_manager: WindowManager, target: Target, context: CallContext) -> None:
    """Count, summarise and search for a call's first target. A fallback makes do with what was fetched for that one."""
    try:
        await context.runtime.preparer.make_ready(target)
        fitted = await fit_history(window_manager, target.model)
    except Error:
        return  # The attempt loop meets this failure again, and reports it.
    request = window_manager.request
    strategy = request.options.get("fit", True)
    recalls = strategy in (True, "recall")
    with contextlib.suppress(CannotFitError):
        if window_manager.session_window.counter or target.model.facts.counter:
            await count_exactly(window_manager, fitted, target, context.runtime.pools)
            fitted = await fit_history(window_manager, target.model)
        # A single call has nowhere to keep a summary, so it pays for one only when it is asked to.
        if fitted.compacted and (strategy == "summary" or (recalls and request.session is not None)):
            await extend_summary(window_manager, fitted.layout.cut, target, context)
        if recalls and "embed" in context.snapshot.config.purposes and not fitted.layout.is_whole:
            is_new_question = (
                request.find_last_user_position() not in window_manager.session_window.state.layout.recalled
            )
            if is_new_question or fitted.compacted:
                await add_semantic_scores(window_manager, context)
