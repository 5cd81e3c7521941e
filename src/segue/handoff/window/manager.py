"""Fitting one request to whichever model an attempt goes to, and learning from what the provider says."""

from collections.abc import Callable, Mapping

from msgspec import Struct, field
from msgspec.structs import replace

from segue.catalog.facts import Model
from segue.core import tokens
from segue.core.messages import Opaque
from segue.core.offload import MANY_ITEMS
from segue.core.replies import Reply
from segue.core.requests import Request
from segue.handoff.recall.index import PASSAGES, Index
from segue.handoff.window.cache import HistoryCache
from segue.handoff.window.layout import Summary, TokenCalibration, WindowState
from segue.handoff.window.planner import WindowPlanner
from segue.handoff.window.render import FittedHistory

Counter = Callable[[str], int]
"""Counts the tokens of a text exactly."""

_UNLIMITED = 1 << 40


class SessionWindow(Struct):
    """What fitting carries from one call to the next. A session lends it to each call, and stores what has changed."""

    state: WindowState = WindowState()
    summary: Summary = Summary()
    cache: HistoryCache = field(default_factory=HistoryCache)
    counter: Counter | None = None


class WindowManager:
    """Fits the history of one request. It does no I/O: the summary and the hints are put in before the call.

    Args:
        request: The request, with its route's default options.
        threshold: The share of a window from which a history is shortened.
        session: What earlier calls have left. The manager updates it in place.
    """

    def __init__(self, request: Request, threshold: float, session: SessionWindow) -> None:
        self.request = request
        self.session = session
        self.hints: Mapping[int, float] = {}
        """Scores for passages of the cache's index, from a search by meaning."""
        self._threshold = threshold
        self._last_fit: tuple[object, FittedHistory] | None = None

    def limit(self, model: Model) -> int:
        """Compute the number of real tokens from which the history is shortened."""
        share_of_window = int(_window_of(model) * self._threshold)
        return min(share_of_window, self.request.options.get("fit_tokens") or _UNLIMITED)

    def calibration(self, model: Model) -> TokenCalibration:
        """Get what is known of how the model's real token counts relate to the estimate."""
        calibration = self.session.state.anchor
        return calibration if calibration.model == model.name else TokenCalibration()

    def is_slow(self, model: Model) -> bool:
        """Tell whether `fit` may take more than a few milliseconds, so that it belongs in a thread."""
        if self._last_fit and self._last_fit[0] == self._inputs(model):
            return False
        cache = self.session.cache
        history = self.request.messages
        if cache.lock.locked() or len(history) > MANY_ITEMS or not self.session.state.layout.whole:
            return True
        with cache.lock:
            cache.follow(history)
            size = cache.index.sizes(history, model).of(range(len(history)))
        return size + tokens.estimate_overhead(self.request) > self._estimated_limit(model)

    def fit(self, model: Model, compact: bool = False) -> FittedHistory:
        """Fit the history to a model's window. With `compact`, cut older turns even if all of them fit.

        Raises:
            CannotFitError: What must stay in view is larger than the window.
        """
        inputs = self._inputs(model)
        if self._last_fit and self._last_fit[0] == inputs and not compact:
            return self._last_fit[1]
        session = self.session
        strategy = self.request.options.get("fit", True)
        made_for = f"{PASSAGES} {model.name} {self.limit(model)} {strategy if isinstance(strategy, str) else ''}"
        with session.cache.lock:
            session.cache.follow(self.request.messages)
            planner = WindowPlanner(
                self.request,
                model,
                self._estimated_limit(model),
                self.calibration(model).estimated(_window_of(model)),
                session.summary,
                session.cache.index,
                self.hints,
                session.state.memories,
            )
            fitted = planner.fitted(session.state.layout, made_for, compact)
        self._last_fit = (inputs, fitted)
        return fitted

    def index_passages(self, stop: int) -> Index:
        """Cut the messages before `stop` into passages, and return the index that holds those. It may take long."""
        cache = self.session.cache
        with cache.lock:
            cache.follow(self.request.messages)
            cache.index.cover(self.request.messages, stop)
        return cache.index

    def _inputs(self, model: Model) -> object:
        """All that a fit depends on and that can change during a call."""
        return (model, self.session.state, self.session.summary, self.hints)

    def _estimated_limit(self, model: Model) -> int:
        limit = self.calibration(model).estimated(self.limit(model))
        return min(limit, self.session.state.caps.get(model.name, _UNLIMITED))

    def calibrate(self, model: Model, fitted: FittedHistory, real_tokens: int) -> None:
        """Correct later estimates by the real token count of a fitted history."""
        calibration = TokenCalibration(model.name, fitted.tokens, real_tokens)
        self.session.state = replace(self.session.state, anchor=calibration)

    def cap(self, model: Model, estimated_tokens: int) -> None:
        """Keep all later views for a model below a size, because it refused a larger one."""
        state = self.session.state
        self.session.state = replace(state, caps=state.caps | {model.name: estimated_tokens})

    def record_reply(self, model: Model, fitted: FittedHistory, reply: Reply) -> None:
        """Keep what the next turn needs of a fitted history that was answered."""
        # What a provider's own tools read is counted as input too.
        used_provider_tools = any(type(part) is Opaque for part in reply.message.parts)
        # A count far below the estimate means that the server cut the prompt without a word, or does not count.
        is_plausible = reply.usage.input * 2 >= fitted.tokens
        if is_plausible and not reply.usage.estimated and not used_provider_tools:
            self.calibrate(model, fitted, reply.usage.input)
        layout = fitted.layout
        memories_in_view = {
            position: text
            for position, text in self.session.state.memories.items()
            if position >= layout.cut or position == layout.request
        }
        self.session.state = replace(self.session.state, layout=layout, memories=memories_in_view)


def _window_of(model: Model) -> int:
    return model.facts.max_input or model.facts.window or _UNLIMITED
