"""Fitting one request to whichever model an attempt goes to, and learning from what the provider says."""

from collections.abc import Mapping

from msgspec import Struct, field
from msgspec.structs import replace

from segue.catalog.facts import Model
from segue.core import tokens
from segue.core.messages import Opaque
from segue.core.offload import MANY_ITEMS
from segue.core.replies import Reply
from segue.core.requests import Request
from segue.handoff.recall.index import Passage
from segue.handoff.recall.passages import PASSAGE_VERSION
from segue.handoff.window.cache import Counter, HistoryCache, PassageVectors
from segue.handoff.window.layout import Summary, TokenCalibration, WindowState
from segue.handoff.window.planner import WindowPlanner
from segue.handoff.window.render import FittedHistory
from segue.handoff.window.scanning import HistoryScan
from segue.handoff.window.task import FitTask, take_share

_UNLIMITED = 1 << 40
_SMALL_WINDOW = 12_000
"""A limit below this many tokens makes a window a small one."""
_MEMORY_SHARE = 1 / 8
"""The most that memories take of the limit."""
_MIN_PLAUSIBLE_COUNT = 1 / 2
"""A count below this share of the estimate means that the server cut the prompt without a word, or does not count."""


class SessionWindow(Struct):
    """What fitting carries from one call to the next. A session lends it to each call, and stores what has changed."""

    state: WindowState = WindowState()
    summary: Summary = Summary()
    cache: HistoryCache = field(default_factory=HistoryCache)
    counter: Counter | None = None


class WindowManager:
    """Fits the history of one request. It does no I/O: the summary and the semantic scores are put in before the call.

    Args:
        request: The request, with its route's default options.
        threshold: The share of a window from which a history is shortened.
        session_window: What earlier calls have left. The manager updates it in place.
    """

    def __init__(self, request: Request, threshold: float, session_window: SessionWindow) -> None:
        self.request = request
        self.session_window = session_window
        self.semantic_scores: Mapping[int, float] = {}
        """Scores for passages of the cache's index, from a search by meaning."""
        self._threshold = threshold
        self._last_fit: tuple[object, FittedHistory] | None = None
        """The inputs and the result of the last fit."""
        self._scan: HistoryScan | None = None
        """A call may cut its history again, for a new summary or another model, but it scans the history only once."""

    def limit(self, model: Model) -> int:
        """Compute the number of real tokens from which the history is shortened."""
        share_of_window = int(_get_window(model) * self._threshold)
        return min(share_of_window, self.request.options.get("fit_tokens") or _UNLIMITED)

    def calibration(self, model: Model) -> TokenCalibration:
        """Get what is known of how the model's real token counts relate to the estimate."""
        calibration = self.session_window.state.calibration
        return calibration if calibration.model == model.name else TokenCalibration()

    def fit_quickly(self, model: Model) -> FittedHistory | None:
        """Act as `fit` if that takes a few milliseconds at most, as it does in most turns. Otherwise return None."""
        if fitted := self._find_last_fit(model):
            return fitted
        cache = self.session_window.cache
        history = self.request.messages
        if not cache.lock.acquire(blocking=False):
            return None
        try:
            if len(history) - cache.select_sizes(model).message_count > MANY_ITEMS:
                return None
            fitted = self._make_planner(model).fit_quickly()
        finally:
            cache.lock.release()
        if fitted:
            self._last_fit = (self._collect_inputs(model), fitted)
        return fitted

    def fit(self, model: Model, compact: bool = False) -> FittedHistory:
        """Fit the history to a model's window. With `compact`, cut older turns even if all of them fit.

        It may take long, so call it in a thread.

        Raises:
            CannotFitError: What must stay in view is larger than the window.
        """
        inputs = self._collect_inputs(model)
        with self.session_window.cache.lock:
            planner = self._make_planner(model)
            fitted = planner.compact() if compact else planner.fit()
        self._scan = planner.scan
        self._last_fit = (inputs, fitted)
        return fitted

    def index_passages(self, stop: int) -> tuple[list[Passage], PassageVectors]:
        """Index the messages before `stop`, and return all passages with the vectors made so far. It may take long."""
        cache = self.session_window.cache
        with cache.lock:
            cache.follow(self.request.messages)
            cache.index.extend(self.request.messages, stop)
            return cache.index.passages.copy(), cache.vectors

    def _make_planner(self, model: Model) -> WindowPlanner:
        """Bring the cache up to date, and make the planner for a model. The cache's lock must be held."""
        strategy = self.request.options.get("fit", True)
        strategy_name = strategy if isinstance(strategy, str) else ""
        made_for = f"{PASSAGE_VERSION} {model.name} {self.limit(model)} {strategy_name}"
        fit_function = strategy if callable(strategy) else None
        return WindowPlanner(
            self._make_task(model), self.session_window.state.layout, made_for, fit_function, self._scan
        )

    def _make_task(self, model: Model) -> FitTask:
        request = self.request
        cache = self.session_window.cache
        cache.follow(request.messages)
        sizes = cache.select_sizes(model)
        sizes.extend(request.messages)
        limit = self._estimate_limit(model)
        memories = self._choose_memories(take_share(limit, _MEMORY_SHARE))
        overhead = tokens.estimate_overhead(request) + sum(map(tokens.estimate_text, memories.values()))
        strategy = request.options.get("fit", True)
        return FitTask(
            history=request.messages,
            question=request.find_last_user_position(),
            model=model,
            overhead=overhead,
            room=limit - overhead,
            max_room=self.calibration(model).to_estimate(_get_window(model)) - overhead,
            is_small_window=limit < _SMALL_WINDOW,
            recalls=strategy in (True, False, "recall"),  # `Session.compact` fits even where `fit` is False.
            only_cuts=strategy == "window",
            summary=self.session_window.summary,
            memories=memories,
            semantic_scores=self.semantic_scores,
            sizes=sizes,
            index=cache.index,
            quotes=cache.quotes,
        )

    def _choose_memories(self, room: int) -> dict[int, str]:
        """Choose the newest memories that fit in `room` tokens."""
        chosen = {}
        for position, text in sorted(self.session_window.state.memories.items(), reverse=True):
            size = tokens.estimate_text(text)
            if text and position < len(self.request.messages) and size <= room:
                chosen[position] = text
                room -= size
        return chosen

    def _find_last_fit(self, model: Model) -> FittedHistory | None:
        """Get the result of the last fit, unless something that it depends on has changed."""
        if self._last_fit is None:
            return None
        inputs, fitted = self._last_fit
        return fitted if inputs == self._collect_inputs(model) else None

    def _collect_inputs(self, model: Model) -> object:
        """Collect all that a fit depends on and that can change during a call."""
        return (model, self.session_window.state, self.session_window.summary, self.semantic_scores)

    def _estimate_limit(self, model: Model) -> int:
        """Convert the limit to estimated tokens, and lower it if the model has refused a view of that size."""
        limit = self.calibration(model).to_estimate(self.limit(model))
        return min(limit, self.session_window.state.max_view_tokens.get(model.name, _UNLIMITED))

    def calibrate(self, model: Model, fitted: FittedHistory, real_tokens: int) -> None:
        """Correct later estimates by the real token count of a fitted history."""
        calibration = TokenCalibration(model.name, fitted.tokens, real_tokens)
        self.session_window.state = replace(self.session_window.state, calibration=calibration)

    def cap(self, model: Model, estimated_tokens: int) -> None:
        """Keep all later views for a model below a size, because it refused a larger one."""
        state = self.session_window.state
        self.session_window.state = replace(
            state, max_view_tokens=state.max_view_tokens | {model.name: estimated_tokens}
        )

    def record_reply(self, model: Model, fitted: FittedHistory, reply: Reply) -> None:
        """Keep what the next turn needs of a fitted history that was answered."""
        # What a provider's own tools read is counted as input too.
        used_provider_tools = any(type(part) is Opaque for part in reply.message.parts)
        is_plausible = reply.usage.input >= fitted.tokens * _MIN_PLAUSIBLE_COUNT
        if is_plausible and not reply.usage.estimated and not used_provider_tools:
            self.calibrate(model, fitted, reply.usage.input)
        layout = fitted.layout
        memories_in_view = {
            position: text
            for position, text in self.session_window.state.memories.items()
            if position >= layout.cut or position == layout.kept_question
        }
        self.session_window.state = replace(self.session_window.state, layout=layout, memories=memories_in_view)


def _get_window(model: Model) -> int:
    return model.facts.max_input or model.facts.window or _UNLIMITED
