"""Turning the `reasoning` option into the body fields that one model understands."""

from typing import get_args

from segue.catalog.facts import Facts, Model
from segue.core.json import Json
from segue.core.messages import Message, Reasoning
from segue.core.options import Level
from segue.core.records import Change
from segue.core.views import View
from segue.handoff.repairs.parameters import DEFAULT_MAX_TOKENS, forces_tool

_LEVELS: tuple[Level, ...] = get_args(Level)
_MIN_BUDGET_TOKENS = 1024
"""The smallest thinking budget that Claude accepts."""
_MAX_BUDGET_PERCENT = 75
"""The share of `max_tokens` that thinking may take. The rest is kept for the answer."""


def choose_reasoning(view: View, model: Model) -> None:
    """Set the fields of the reasoning level, or turn reasoning off where the request does not allow it."""
    facts = model.facts
    view.thinking = facts.thinks
    level = view.options.get("reasoning")
    if level:
        change = find_level_change(level, facts)
        if change:
            view.note(change.kind, change.detail)
    if not has_reasoning_switch(facts):
        return
    if level:
        level = _find_nearest_level(level, facts)
        view.thinking = level != "off"
    if view.thinking and "off" in facts.efforts:
        obstacle = _find_obstacle(view, facts)
        if obstacle:
            view.note("parameter", f"turned reasoning off, as {obstacle}")
            view.thinking = False
            level = "off"
    if level:
        view.fields = facts.efforts[level]
        max_tokens = view.options.get("max_tokens")
        if facts.thinking_budget and max_tokens:
            max_budget = max(max_tokens * _MAX_BUDGET_PERCENT // 100, _MIN_BUDGET_TOKENS)
            view.fields = limit_budget(view.fields, max_budget)


def has_reasoning_switch(facts: Facts) -> bool:
    """Tell whether a request can choose how much the model reasons."""
    return facts.reasoning and bool(facts.efforts)


def find_level_change(requested: Level, facts: Facts) -> Change | None:
    """Find the change to report if the model lacks the requested level."""
    if has_reasoning_switch(facts):
        level = _find_nearest_level(requested, facts)
        if level == requested:
            return None
        return Change("parameter", f"used reasoning={level}, as the model lacks {requested}")
    if requested == "off" and not facts.thinks:
        return None
    return Change("parameter", f"dropped reasoning={requested}, as the model has no such switch")


def limit_budget(fields: Json, max_budget: int) -> Json:
    """Copy reasoning fields, and lower any `budget_tokens` in them to `max_budget`."""
    limited = dict(fields)
    for name, value in fields.items():
        if name == "budget_tokens":
            limited[name] = min(value, max_budget)
        elif isinstance(value, dict):
            limited[name] = limit_budget(value, max_budget)
    return limited


def _find_nearest_level(requested: Level, facts: Facts) -> Level:
    """Find the model's level that is nearest to the requested one. Of two that are equally near, take the higher."""
    if requested in facts.efforts:
        return requested
    # Someone who asked for reasoning gets `off` only if there is nothing else.
    candidates = [level for level in reversed(_LEVELS) if level in facts.efforts and level != "off"]
    requested_rank = _LEVELS.index(requested)
    return min(candidates, key=lambda level: abs(_LEVELS.index(level) - requested_rank), default="off")


def _find_obstacle(view: View, facts: Facts) -> str | None:
    """Find the reason why the model cannot reason on this request, if there is one."""
    if view.tools and "tools" in facts.refuses_thinking:
        return "the model refuses tools while it reasons"
    # Reasoning that nobody asked for gives way to the caller's tool_choice.
    forces_only_without_reasoning = "forced_tools" in facts.refuses_thinking and "forced_tools" not in facts.refuses
    if forces_only_without_reasoning and forces_tool(view) and "reasoning" not in view.options:
        return "the model refuses a forced tool while it reasons"
    if not facts.thinking_budget:
        return None
    max_tokens = view.options.get("max_tokens") or DEFAULT_MAX_TOKENS
    if max_tokens <= _MIN_BUDGET_TOKENS:
        return "max_tokens leaves no room for it"
    turn_start = _find_start_of_open_turn(view.messages)
    if turn_start and not _begins_with_signed_reasoning(turn_start):
        return "this turn began without it"
    return None


def _find_start_of_open_turn(messages: list[Message]) -> Message | None:
    """Find the first assistant message of a turn that is still going on, as in a loop of tool calls.

    A user message that directly follows the assistant ends a turn. Text that comes after tool results does not.
    """
    turn_start = None
    next_is_user = False
    for message in reversed(messages):
        if message.role == "assistant":
            if next_is_user:
                break
            turn_start = message
        elif message.role != "system":
            next_is_user = message.role == "user"
    return turn_start


def _begins_with_signed_reasoning(message: Message) -> bool:
    first = message.parts[0]
    return type(first) is Reasoning and bool(first.native)
