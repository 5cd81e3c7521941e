"""The reasoning switch, the output limit, and parameters that a model refuses."""

from typing import Any, get_args

from segue.catalog.facts import Facts, Model
from segue.core.json import merge
from segue.core.messages import Message, Reasoning
from segue.core.requests import Level
from segue.core.views import View

_LEVELS: tuple[Level, ...] = get_args(Level)
_MIN_BUDGET = 1024
_UNKNOWN_OUTPUT = 8192


def limit_output(view: View, model: Model) -> None:
    """Keep `max_tokens` within the model's limit, and within what the input leaves of its window."""
    facts, asked = model.facts, view.options.get("max_tokens")
    if not (asked or facts.needs_max_tokens):
        return
    limit = min(asked, facts.max_output or asked) if asked else facts.max_output or _UNKNOWN_OUTPUT
    if facts.window:
        # Real counts run up to a fifth above the estimate. If that leaves no room, the provider is the judge.
        limit = min(limit, max(facts.window - view.tokens * 6 // 5 - 16, min(facts.window // 8, 4096)))
    if asked and limit < asked:
        view.note("parameter", f"lowered max_tokens from {asked} to {limit}")
    view.options["max_tokens"] = limit


def choose_reasoning(view: View, model: Model) -> None:
    """Turn the `reasoning` level into the model's own fields."""
    facts, asked = model.facts, view.options.get("reasoning")
    view.thinking = facts.thinks
    if not (facts.reasoning and facts.efforts):
        if asked and (asked != "off" or facts.thinks):
            view.note("parameter", f"dropped reasoning={asked}, as the model has no such switch")
        return
    level = asked and _nearest(asked, facts)
    if level != asked:
        view.note("parameter", f"used reasoning={level}, as the model lacks {asked}")
    thinks = level != "off" if level else facts.thinks
    if thinks and "off" in facts.efforts and (obstacle := _obstacle(view, facts)):
        view.note("parameter", f"turned reasoning off, as {obstacle}")
        level = "off"
    if level:
        view.thinking = level != "off"
        view.fields = facts.efforts[level]
        if facts.thinking_budget and (limit := view.options.get("max_tokens")):
            view.fields = budgeted(view.fields, max(limit * 3 // 4, _MIN_BUDGET))


def _nearest(asked: Level, facts: Facts) -> Level:
    # Of two equally near levels take the higher, and never `off` for someone who asked for reasoning.
    at = _LEVELS.index(asked)
    return min(facts.efforts, key=lambda level: (level == "off" != asked, abs(_LEVELS.index(level) - at - 0.1)))


def _obstacle(view: View, facts: Facts) -> str:
    if view.tools and "tools" in facts.refuses_thinking:
        return "the model refuses tools while it reasons"
    # Reasoning that nobody asked for gives way to the caller's tool_choice.
    unasked = "reasoning" not in view.options
    if unasked and _forces(view) and "forced_tools" in facts.refuses_thinking and "forced_tools" not in facts.refuses:
        return "the model refuses a forced tool while it reasons"
    if facts.thinking_budget and (view.options.get("max_tokens") or _UNKNOWN_OUTPUT) <= _MIN_BUDGET:
        return "max_tokens leaves no room for it"
    if facts.thinking_budget and (opening := _open_turn(view.messages)):
        return "" if type(first := opening.parts[0]) is Reasoning and first.native else "this turn began without it"
    return ""


def _open_turn(messages: list[Message]) -> Message | None:
    """The first assistant message of a turn that is still going on. Text beside tool results does not end one."""
    opening, spoke = None, False
    for message in reversed(messages):
        if message.role == "assistant":
            if spoke:
                break
            opening = message
        elif message.role != "system":
            spoke = message.role == "user"
    return opening


def budgeted(fields: Any, most: int) -> Any:
    """Reasoning fields whose budget is at most `most` tokens."""
    if not isinstance(fields, dict):
        return fields
    return {key: min(v, most) if key == "budget_tokens" else budgeted(v, most) for key, v in fields.items()}


def _forces(view: View) -> bool:
    return view.options.get("tool_choice", "auto") not in ("auto", "none")


def drop_refused(view: View, model: Model) -> None:
    """Drop what the model would refuse, then add the caller's raw fields, which are never checked."""
    facts = model.facts
    options: Any = view.options
    refused = (*facts.refuses, *facts.refuses_thinking) if view.thinking else facts.refuses
    if facts.one_sampler and "temperature" in options:
        refused = (*refused, "top_p")
    for name in refused:
        if name == "forced_tools" and _forces(view):
            view.note("parameter", f"dropped tool_choice={options.pop('tool_choice')}, which the model refuses")
        elif name != "tools" and name in options:
            view.note("parameter", f"dropped {name}={options.pop(name)}, which the model refuses")
    if options.get("temperature", 0) > facts.max_temperature:
        view.note("parameter", f"lowered temperature to {facts.max_temperature}")
        options["temperature"] = facts.max_temperature
    if "extra" in options:
        view.fields = merge(view.fields, options["extra"].get(model.provider, {}))
