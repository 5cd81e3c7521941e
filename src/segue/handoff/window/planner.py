"""Choosing how a history is fitted to a window. The first of these steps that is enough is taken.

1. The whole history, if it fits. (The room that is asked for the answer is lowered later, when the view is built.)
2. What the caller's own fit function chooses, if there is one.
3. The last turn's layout, if that still fits, so that the provider's prompt cache stays in use.
4. Old tool results are masked.
5. Old turns are cut, and a note stands for them. A recent message that is too large is clipped.
6. An error names what cannot fit.

From step 3 on, passages that are out of view are quoted beside the question that they bear on.
"""

from collections.abc import Callable

from msgspec.structs import replace

from segue.core.copies import copy_messages
from segue.core.inputs import Input, to_messages
from segue.core.messages import Message
from segue.core.records import Change
from segue.handoff.repairs.parts import estimate_repaired
from segue.handoff.window.cutting import CutPlanner
from segue.handoff.window.layout import Layout
from segue.handoff.window.masking import plan_masking
from segue.handoff.window.recalling import add_recall, compute_recall_room
from segue.handoff.window.render import FittedHistory, render_layout
from segue.handoff.window.scanning import HistoryScan, extend_scan
from segue.handoff.window.task import FitTask

FitFunction = Callable[[list[Message], int], Input]
"""A caller's own strategy. It gets the history and the room in tokens, and returns the messages to send."""


class WindowPlanner:
    """Fits one history to one model's limit.

    Args:
        task: The history and its room.
        previous: The last turn's layout.
        made_for: Names the model, the limit and the strategy. A layout that was made for others is not used again.
        fit_function: The caller's own strategy, if there is one.
        scan: A scan of this history that is already made, if there is one.
    """

    def __init__(
        self,
        task: FitTask,
        previous: Layout,
        made_for: str,
        fit_function: FitFunction | None,
        scan: HistoryScan | None,
    ) -> None:
        self._task = task
        self._previous = previous
        self._fit_function = fit_function
        self._was_shortened = previous.made_for == made_for and not previous.is_whole
        """Whether the last turn shortened the history for the same model, limit and strategy."""
        self._blank = Layout(
            made_for=made_for,
            min_cut=previous.min_cut if self._was_shortened else 0,
            scan_end=previous.scan_end,
            always_shown=previous.always_shown,
            digest=previous.digest,
        )
        """A layout that hides nothing, and has only what every new layout takes over from the last."""
        self.scan = scan
        """The scan of the whole history, once a cut has needed it."""

    def fit(self) -> FittedHistory:
        """Take the first step that is enough.

        Raises:
            CannotFitError: What must stay in view is larger than the window.
        """
        if self._fits_whole():
            return render_layout(self._task, self._blank)
        if self._fit_function:
            return self._call_fit_function(self._fit_function, self._blank)
        if fitted := self._reuse_previous_layout():
            return fitted
        if layout := plan_masking(self._task, self._blank):
            return self._render_new(layout)
        return self._render_new(CutPlanner(self._task, self._add_scan(self._blank)).plan())

    def fit_quickly(self) -> FittedHistory | None:
        """Act as `fit`, but return None where that would have to read old or large messages, or call a fit function."""
        if self._fits_whole():
            return render_layout(self._task, self._blank)
        previous = self._previous
        if self._fit_function or previous.clip_end:
            return None
        index = self._task.index
        if self._task.recalls and (index.message_count < previous.unchanged_from or index.has_shared_postings):
            return None
        return self._reuse_previous_layout()

    def compact(self) -> FittedHistory:
        """Cut the older turns, even if all of them fit.

        Raises:
            CannotFitError: What must stay in view is larger than the window.
        """
        blank = replace(self._blank, min_cut=0)
        if self._fit_function:
            return self._call_fit_function(self._fit_function, blank)
        return self._render_new(CutPlanner(self._task, self._add_scan(blank)).plan_compact())

    def _fits_whole(self) -> bool:
        return not self._was_shortened and self._task.history_tokens <= self._task.room

    def _call_fit_function(self, fit_function: FitFunction, blank: Layout) -> FittedHistory:
        task = self._task
        chosen = to_messages(fit_function(copy_messages(task.history), task.room))
        size = task.overhead + sum(estimate_repaired(message, task.model) for message in chosen)
        change = Change("fit", f"the fit function kept {len(chosen)} of {len(task.history)} messages")
        return FittedHistory(messages=chosen, layout=blank, tokens=size, changes=[change], compacted=True)

    def _reuse_previous_layout(self) -> FittedHistory | None:
        """Render the last turn's layout, with passages for a new question. Return None if it no longer serves."""
        if not self._was_shortened:
            return None
        task = self._task
        layout = self._previous
        is_new_question = task.recalls and task.question not in layout.recalled
        if is_new_question:
            if task.is_small_window and layout.cut > 0:
                return None
            layout = add_recall(task, layout, compute_recall_room(task))
        fitted = render_layout(task, layout)
        return fitted if fitted.tokens <= task.overhead + task.room else None

    def _add_scan(self, layout: Layout) -> Layout:
        """Make a copy of a layout whose scan covers the whole history."""
        if self.scan is None:
            self.scan = extend_scan(self._task, HistoryScan(layout.scan_end, layout.always_shown, layout.digest))
        return replace(layout, scan_end=self.scan.end, always_shown=self.scan.always_shown, digest=self.scan.digest)

    def _render_new(self, layout: Layout) -> FittedHistory:
        return replace(render_layout(self._task, layout), compacted=True)
