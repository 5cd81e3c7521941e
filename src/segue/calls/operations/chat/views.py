"""Making each attempt's view, and making a different one after a target has refused it."""

import logging
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from segue.calls.attempt import ActiveAttempt
from segue.calls.exchange import MALFORMED_DATA_ERRORS
from segue.calls.operations.chat.sending import raise_as_input_error
from segue.calls.operations.chat.window import fit_history
from segue.core import tokens
from segue.core.errors import ContextOverflowError
from segue.core.messages import Message
from segue.core.offload import MANY_ITEMS, offload_if
from segue.core.requests import Request
from segue.core.views import View
from segue.handoff import OTHER_ACCOUNT_PREFIX, build_view
from segue.handoff.window import CannotFitError, FittedHistory, WindowManager
from segue.routing.targets import Target
from segue.wire.errors import find_window

log = logging.getLogger("segue")

_SMALLER_ENOUGH = 0.9
"""If the view is still over this share of the refused one after it was fitted again, its size is capped."""
_CAP_WITH_WINDOW = 0.75
"""The cap as a share of the refused view, if the refusal named the model's window."""
_CAP_WITHOUT_WINDOW = 0.6
"""The cap if it did not."""
_MAX_SHRINKS = 10
"""Ten shrinks reach about 5% of the first size."""


class _SentView(Struct, frozen=True):
    request: Request
    view: View
    fitted: FittedHistory | None


class ViewMaker:
    """Makes the views of one chat call, and remembers the last one that each target was sent."""

    def __init__(self, request: Request, window_manager: WindowManager | None) -> None:
        self._request = request
        self._window_manager = window_manager
        self._sent: dict[Target, _SentView] = {}
        self._without_signatures: set[Target] = set()
        self._shrinks = 0

    async def make_view(self, attempt: ActiveAttempt, ending: Sequence[Message]) -> tuple[View, FittedHistory | None]:
        """Fit the history to the attempt's model, add `ending` to it, and repair the request for that model."""
        target = attempt.target
        fitted = await fit_history(self._window_manager, target.model) if self._window_manager else None
        messages = fitted.messages if fitted else self._request.messages
        if ending:
            messages = [*messages, *ending]
        if self._should_mark_for_cache(messages, target):
            attempt.options.setdefault("cache", True)
        request = replace(self._request, messages=messages, options=attempt.options)
        view = await self._repair(request, target)
        if fitted:
            view.changes = fitted.changes + view.changes
            if fitted.compacted:
                attempt.record.compacted = True
                await self._log_compaction(attempt, fitted)
        if target in self._without_signatures:
            view.note("reasoning", "sent again without signed reasoning, which the provider had refused")
        self._sent[target] = _SentView(request, view, fitted)
        return view, fitted

    async def shrink_after_overflow(self, target: Target, error: ContextOverflowError, input_tokens: int) -> bool:
        """Learn the real window from a refusal, and tell whether the target's next view is a smaller one."""
        if isinstance(error, CannotFitError) or self._shrinks >= _MAX_SHRINKS or target not in self._sent:
            return False
        self._shrinks += 1
        sent = self._sent[target]
        window = find_window(error)
        if window:
            target.learn_window(window)
        if self._window_manager and sent.fitted:
            return await _shrink_history(
                self._window_manager, target, sent.fitted.tokens, knows_window=window is not None
            )
        # The history must stay whole. But it may fit, once `max_tokens` is lowered to what the real window leaves.
        next_view = await self._repair(sent.request, target)
        asks_for_less = (next_view.options.get("max_tokens") or 0) < (sent.view.options.get("max_tokens") or 0)
        return asks_for_less and window is not None and input_tokens < window

    def drop_signatures(self, target: Target) -> bool:
        """Leave all signed data out of a target's later views. Tell whether that changes anything."""
        if target in self._without_signatures or target not in self._sent:
            return False
        self._without_signatures.add(target)
        parts = (part for message in self._sent[target].view.messages for part in message.parts)
        return any(getattr(part, "native", None) for part in parts)

    async def _repair(self, request: Request, target: Target) -> View:
        model = target.model
        if target in self._without_signatures:
            # Pretend that the model has another account, so that the repairs leave out all signed data.
            model = replace(model, account=OTHER_ACCOUNT_PREFIX + model.account)
        try:
            return await offload_if(_has_many_items(request), build_view, request, model)
        except MALFORMED_DATA_ERRORS as problem:
            raise_as_input_error(problem, target)

    def _should_mark_for_cache(self, messages: list[Message], target: Target) -> bool:
        """Tell whether the prompt is likely to be sent again, and its caller could not have marked it."""
        request = self._request
        if request.session is not None:
            return True
        is_other_format = request.passthrough is not None and request.passthrough.api != target.model.api
        is_single_question = len(messages) <= 2 and not request.tools
        return is_other_format and not is_single_question

    async def _log_compaction(self, attempt: ActiveAttempt, fitted: FittedHistory) -> None:
        if not log.isEnabledFor(logging.INFO):
            return
        request = self._request
        model = attempt.target.name
        counts = {
            "messages_before": len(request.messages),
            "tokens_before": await offload_if(len(request.messages) > MANY_ITEMS, tokens.estimate_request, request),
            "messages_after": len(fitted.messages),
            "tokens_after": fitted.tokens,
        }
        fields = {"event": "compaction", "call_id": attempt.record.call_id, "model": model, "session": request.session}
        text = "Fitted %d messages (%d tokens) as %d (%d) for %s."
        log.info(text, *counts.values(), model, extra={"segue": fields | counts})


async def _shrink_history(
    window_manager: WindowManager, target: Target, refused_tokens: int, knows_window: bool
) -> bool:
    try:
        fitted = await fit_history(window_manager, target.model)
        if fitted.tokens > refused_tokens * _SMALLER_ENOUGH:
            share = _CAP_WITH_WINDOW if knows_window else _CAP_WITHOUT_WINDOW
            window_manager.cap(target.model, int(refused_tokens * share))
            fitted = await fit_history(window_manager, target.model)
    except CannotFitError:
        return True  # The next attempt says so before it sends anything, and makes way for a larger model.
    return fitted.tokens < refused_tokens


def _has_many_items(request: Request) -> bool:
    """Tell whether a request has so many messages, parts and tools that repairing it belongs in a thread."""
    messages = request.messages
    if len(messages) > MANY_ITEMS:
        return True
    return len(request.tools) + sum([len(message.parts) for message in messages]) > MANY_ITEMS
