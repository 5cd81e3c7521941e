"""Fitting a long history into a model's window.

Start at `manager`, which a call talks to. `planner` decides on a `Layout`, with the help of `masking`, `cutting` and
`recalling`, and `render` turns that layout into messages. `cache` holds what is worked out once for a whole session.
"""

from segue.handoff.window.cache import Counter, ExactCounts, HistoryCache, PassageVectors
from segue.handoff.window.cutting import CannotFitError
from segue.handoff.window.layout import Summary, WindowState
from segue.handoff.window.manager import SessionWindow, WindowManager
from segue.handoff.window.render import FittedHistory
from segue.handoff.window.shrink import clip_text

__all__ = [
    "CannotFitError",
    "Counter",
    "ExactCounts",
    "FittedHistory",
    "HistoryCache",
    "PassageVectors",
    "SessionWindow",
    "Summary",
    "WindowManager",
    "WindowState",
    "clip_text",
]
