"""Fitting a long history into a model's window. Start at `manager.py`."""

from segue.handoff.window.cache import HistoryCache
from segue.handoff.window.layout import Summary, WindowState
from segue.handoff.window.manager import Counter, SessionWindow, WindowManager
from segue.handoff.window.planner import CannotFitError
from segue.handoff.window.render import FittedHistory
from segue.handoff.window.shrink import clip_text

__all__ = [
    "CannotFitError",
    "Counter",
    "FittedHistory",
    "HistoryCache",
    "SessionWindow",
    "Summary",
    "WindowManager",
    "WindowState",
    "clip_text",
]
