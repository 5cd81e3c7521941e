"""The headline workload: 200 messages of English prose and 20 tools, 205 KB in all."""

import json

from benchmarks.workloads import STAMP, Json, build_tool, mark_text

_MESSAGES = 200
_TOOLS = 20
_CHARACTERS_PER_MESSAGE = 900
_MESSAGES_PER_ROUND = 4
_ROUNDS = 49


def build_history() -> list[Json]:
    """Build a system prompt, 49 rounds with a tool call in each, and three plain turns."""
    messages = [_build_message("system", 0)]
    for round_number in range(_ROUNDS):
        messages += _build_round(first_number=1 + round_number * _MESSAGES_PER_ROUND)
    for role in ("user", "assistant", "user"):
        messages.append(_build_message(role, len(messages)))
    assert len(messages) == _MESSAGES
    return messages


def build_tools() -> list[Json]:
    properties = {
        "query": {"type": "string", "description": "What to look for."},
        "limit": {"type": "integer", "description": "The most results to give."},
        "order": {"type": "string", "enum": ["newest", "oldest"]},
    }
    schema = {"type": "object", "properties": properties, "required": ["query"]}
    return [build_tool(number, f"lookup_{number}", "Search one depot's records.", schema) for number in range(_TOOLS)]


def _build_round(first_number: int) -> list[Json]:
    """Build a question, a tool call, its result and an answer."""
    arguments = {"query": f"shipment {first_number} {STAMP}", "limit": 5}
    function = {"name": f"lookup_{first_number % _TOOLS}", "arguments": json.dumps(arguments)}
    call = {"id": f"call_{STAMP}{first_number:016}", "type": "function", "function": function}
    return [
        _build_message("user", first_number),
        _build_message("assistant", first_number + 1) | {"tool_calls": [call]},
        _build_message("tool", first_number + 2) | {"tool_call_id": call["id"]},
        _build_message("assistant", first_number + 3),
    ]


def _build_message(role: str, number: int) -> Json:
    sentence = f'Shipment {number} left the "north" depot on time, and its papers were in order.\n'
    repeats = _CHARACTERS_PER_MESSAGE // len(sentence) + 1
    text = mark_text(number, sentence * repeats)
    return {"role": role, "content": text[:_CHARACTERS_PER_MESSAGE]}
