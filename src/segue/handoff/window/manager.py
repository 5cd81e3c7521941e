"""Fitting one request to whichever model an attempt goes to, and learning from what the provider says."""

from collections.abc import Mapping

from msgspec.structs import replace

from segue.catalog.facts import Model
from segue.core.messages import Opaque
from segue.core.replies import Reply
from segue.core.requests import Request
from segue.handoff.recall.index import PASSAGES, Index
from segue.handoff.window.layout import Summary, TokenCalibration, WindowState
from segue.handoff.window.planner import WindowPlanner
from segue.handoff.window.render import FittedHistory

_UNLIMITED = 1 << 40


class WindowManager:
    """Everything that needs I/O, such as the summary, is put in as a value before the call."""

    def __init__(
        self,
        request: Request,
        threshold: float,
        state: WindowState | None = None,
        summary: Summary | None = None,
        index: Index | None = None,
    ) -> None:
        self.request, self._threshold = request, threshold
        self.state, self.summary, self.index = state or WindowState(), summary or Summary(), index or Index()
        self.hints: Mapping[int, float] = {}
        """Scores for passages of `index`, from a search by meaning."""
        self._last: tuple[object, FittedHistory] | None = None

    def limit(self, model: Model) -> int:
        """The real tokens from which the history is fitted."""
        return min(int(self._window(model) * self._threshold), self.request.options.get("fit_tokens") or _UNLIMITED)

    @staticmethod
    def _window(model: Model) -> int:
        return model.facts.max_input or model.facts.window or _UNLIMITED

    def anchor(self, model: Model) -> TokenCalibration:
        return self.state.anchor if self.state.anchor.model == model.name else TokenCalibration()

    def fitted(self, model: Model, compact: bool = False) -> FittedHistory:
        """The history as it fits `model`."""
        inputs = (model, self.state, self.summary, self.hints)
        if compact or self._last is None or self._last[0] != inputs:
            limit, anchor, cap = self.limit(model), self.anchor(model), self.state.caps.get(model.name, _UNLIMITED)
            most = anchor.estimated(self._window(model))
            fit = WindowPlanner(
                self.request,
                model,
                min(anchor.estimated(limit), cap),
                most,
                self.summary,
                self.index,
                self.hints,
                self.state.memories,
            )
            strategy = self.request.options.get("fit", True)
            made_for = f"{PASSAGES} {model.name} {limit} {strategy if isinstance(strategy, str) else ''}"
            self._last = (inputs, fit.fitted(self.state.layout, made_for, compact))
        return self._last[1]

    def counted(self, model: Model, count: int, exact: bool = False) -> None:
        """Anchor the estimate on a real count of the present view."""
        estimate = self.fitted(model).tokens
        # A count far below the estimate means that the server cut the prompt without a word, or does not count.
        if count * 2 >= estimate or (exact and count > 0):
            self.state = replace(self.state, anchor=TokenCalibration(model.name, estimate, count))

    def refused(self, before: Model, model: Model, named_window: bool) -> bool:
        """The view for `before` overflowed, and `model` has the window that was learnt. Is there a smaller view?"""
        sent = self.fitted(before).tokens
        if self.fitted(model).tokens > sent * 0.9:
            cap = int(sent * (0.75 if named_window else 0.6))
            self.state = replace(self.state, caps=self.state.caps | {model.name: cap})
        return self.fitted(model).tokens < sent

    def answered(self, model: Model, reply: Reply) -> None:
        """Keep what the next turn needs."""
        layout = self.fitted(model).layout
        # What server-side tools read is counted as input too.
        if not reply.usage.estimated and not any(type(part) is Opaque for part in reply.message.parts):
            self.counted(model, reply.usage.input)
        memories = {at: text for at, text in self.state.memories.items() if at >= layout.cut or at == layout.request}
        self.state = replace(self.state, layout=layout, memories=memories)
