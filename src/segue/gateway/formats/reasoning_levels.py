"""Translating a caller's reasoning effort or thinking budget into one of Segue's levels."""

from segue.core.options import Level
from segue.gateway.formats.fields import require_string

_LEVEL_BY_EFFORT: dict[str, Level] = {
    "none": "off",
    "minimal": "low",
    "low": "low",
    "medium": "medium",
    "high": "high",
    "xhigh": "max",
    "max": "max",
}
_BUDGET_LIMITS: dict[Level, int] = {"low": 4096, "medium": 12_000, "high": 31_000}
"""Each level stands for the budgets that are below its limit. Larger budgets are `max`."""


def level_from_effort(effort: object) -> Level | None:
    """Translate an effort as OpenAI, Anthropic or Google name it. An unknown name counts as `medium`."""
    if not effort:
        return None
    return _LEVEL_BY_EFFORT.get(require_string(effort).lower(), "medium")


def level_from_budget(budget: int) -> Level:
    """Translate a number of thinking tokens."""
    if budget <= 0:
        # Gemini takes -1 to mean that the model decides.
        return "off" if budget == 0 else "medium"
    for level, limit in _BUDGET_LIMITS.items():
        if budget < limit:
            return level
    return "max"
