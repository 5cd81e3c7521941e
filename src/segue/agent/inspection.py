"""How a model would see a session's history, worked out without calling the model."""

from msgspec import Struct
from msgspec.structs import replace

from segue.agent.repository import SessionSnapshot
from segue.calls.operations.chat.window import fit_history, wants_fitting
from segue.calls.runtime import Runtime
from segue.core import tokens
from segue.core.errors import ConfigError
from segue.core.messages import Message
from segue.core.offload import MANY_ITEMS, offload_if
from segue.core.records import Change
from segue.core.requests import Request
from segue.handoff import build_view
from segue.handoff.window import CannotFitError, HistoryCache, SessionWindow, WindowManager
from segue.routing.targets import Target


class ContextUsage(Struct, frozen=True):
    """How a session fills its model's window, in tokens."""

    model: str
    window: int | None
    parts: dict[str, int]
    """The tokens of `system`, `tools`, `summary`, `recalled` and `messages`."""
    messages: int
    """How many messages are stored."""
    left_out: int
    """How many of the stored messages are not in view."""


async def create_next_manager(
    runtime: Runtime, snapshot: SessionSnapshot, request: Request, cache: HistoryCache | None = None
) -> tuple[WindowManager, Target]:
    """Find the target that a session's request would go to first, and make the manager that fits the history for it.

    Pass the session's cache only while holding its lock, so that a running turn's work is not disturbed.
    """
    plan = await runtime.snapshot.router.preview(request)
    await runtime.preparer.load_facts(plan.first)
    session_window = SessionWindow(snapshot.state.window_state, snapshot.state.summary, cache or HistoryCache())
    threshold = runtime.snapshot.config.sessions.fit_threshold
    return WindowManager(plan.apply_defaults(request, plan.first), threshold, session_window), plan.first


async def preview_changes(runtime: Runtime, snapshot: SessionSnapshot, request: Request) -> list[Change]:
    """List what the request's model would change in the view, and why it could not be called, if so."""
    window_manager, target = await create_next_manager(runtime, snapshot, request)
    request = window_manager.request
    messages = request.messages
    changes: list[Change] = []
    try:
        await runtime.preparer.make_ready(target)
    except ConfigError as problem:
        changes.append(Change("config", str(problem)))
    if wants_fitting(request):
        try:
            fitted = await fit_history(window_manager, target.model)
            messages = fitted.messages
            changes += fitted.changes
        except CannotFitError as problem:
            changes.append(Change("fit", problem.message))
    # The next message will be the user's, so the end of the history needs no repair.
    request = replace(request, messages=[*messages, Message.of("user", "…")])
    view = await offload_if(len(messages) > MANY_ITEMS, build_view, request, target.model)
    return changes + view.changes


async def measure_context(runtime: Runtime, snapshot: SessionSnapshot, request: Request) -> ContextUsage:
    """Measure each part of the view, corrected by the last real count."""
    window_manager, target = await create_next_manager(runtime, snapshot, request)
    fitted = await fit_history(window_manager, target.model)
    estimates = {
        "system": tokens.estimate_text(window_manager.request.options.get("system") or ""),
        "tools": tokens.estimate_tools(request.tools),
        "summary": tokens.estimate_text(fitted.layout.note),
        "recalled": fitted.recalled_tokens,
    }
    estimates["messages"] = max(fitted.tokens - sum(estimates.values()), 0)
    scale = window_manager.calibration(target.model).to_real(fitted.tokens) / max(fitted.tokens, 1)
    parts = {name: round(size * scale) for name, size in estimates.items()}
    return ContextUsage(target.name, target.model.facts.window, parts, len(snapshot.messages), fitted.left_out)
