"""The output limit, the options that a model refuses, and the caller's raw fields."""

from typing import cast

from segue.catalog.facts import Model
from segue.core.json import Json, merge
from segue.core.views import View

DEFAULT_MAX_TOKENS = 8192
"""The output limit that is assumed where neither the caller nor the catalogue gives one."""

_ESTIMATE_MARGIN_PERCENT = 120
"""Real counts of tokens run up to a fifth above the estimate."""
_SPARE_TOKENS = 16
_MIN_OUTPUT_TOKENS = 4096
_MIN_OUTPUT_WINDOW_DIVISOR = 8
"""A long input never lowers the output limit below `_MIN_OUTPUT_TOKENS`, or an eighth of the window if that is less."""


def limit_output(view: View, model: Model) -> None:
    """Keep `max_tokens` within the model's limit, and within what the input leaves of its window."""
    facts = model.facts
    requested = view.options.get("max_tokens")
    if requested:
        limit = min(requested, facts.max_output or requested)
    elif facts.needs_max_tokens:
        limit = facts.max_output or DEFAULT_MAX_TOKENS
    else:
        return
    if facts.window:
        limit = min(limit, _estimate_room(facts.window, view.tokens))
    if requested and limit < requested:
        view.note("parameter", f"lowered max_tokens from {requested} to {limit}")
    view.options["max_tokens"] = limit


def _estimate_room(window: int, input_tokens: int) -> int:
    """Estimate how many tokens of output fit in the window after the input."""
    room = window - input_tokens * _ESTIMATE_MARGIN_PERCENT // 100 - _SPARE_TOKENS
    # The estimate may be too high. Where it leaves no room, the request still goes out, and the provider decides.
    minimum = min(window // _MIN_OUTPUT_WINDOW_DIVISOR, _MIN_OUTPUT_TOKENS)
    return max(room, minimum)


def forces_tool(view: View) -> bool:
    """Tell whether `tool_choice` makes the model call a tool."""
    return view.options.get("tool_choice", "auto") not in ("auto", "none")


def drop_refused_options(view: View, model: Model) -> None:
    """Drop the options that the model would refuse, and lower a temperature that is too high for it."""
    facts = model.facts
    options = cast(Json, view.options)  # The names come from the catalogue, which a typed dict does not allow.
    refused = facts.refuses
    if view.thinking:
        refused += facts.refuses_thinking
    if facts.one_sampler and "temperature" in options:
        refused += ("top_p",)
    for name in refused:
        if name == "forced_tools" and forces_tool(view):
            _drop_option(view, options, "tool_choice")
        elif name != "tools" and name in options:  # For refused tools, `choose_reasoning` turns reasoning off.
            _drop_option(view, options, name)
    if options.get("temperature", 0) > facts.max_temperature:
        view.note("parameter", f"lowered temperature to {facts.max_temperature}")
        options["temperature"] = facts.max_temperature


def _drop_option(view: View, options: Json, name: str) -> None:
    value = options.pop(name)
    view.note("parameter", f"dropped {name}={value}, which the model refuses")


def add_extra_fields(view: View, model: Model) -> None:
    """Add the raw fields that `extra` holds for the model's provider. They are never checked."""
    extra = view.options.get("extra")
    if extra:
        view.fields = merge(view.fields, extra.get(model.provider, {}))
