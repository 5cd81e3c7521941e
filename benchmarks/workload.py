"""What every contender sends, in the shape of Chat Completions."""

import json
from typing import Any

KEY = "sk-dummy"
MODEL = "gpt-4.1"
PROMPT = "Why is the sky blue?"
SMALL: Any = [{"role": "user", "content": PROMPT}]
ANSWER = ["Air", " scatters", " blue", " light", " more", " than", " red."]
LONG_NEEDS = {"[note ": 200, "[tool ": 20}
"""Marks that a long request must hold in any format, so that nobody wins by leaving something out."""


def _prose(number: int) -> str:
    sentence = f'Shipment {number} left the "north" depot on time, and its papers were in order.\n'
    return f"[note {number}] {sentence * 13}"[:900]


def history() -> list[dict[str, Any]]:
    """200 messages of 205 KB: 49 rounds of a question, a tool call, its result and an answer, then plain turns."""
    messages: list[dict[str, Any]] = [{"role": "system", "content": _prose(0)}]
    for at in range(1, 197, 4):
        function = {"name": f"lookup_{at % 20}", "arguments": json.dumps({"query": f"shipment {at}", "limit": 5})}
        call = {"id": f"call_{at:024}", "type": "function", "function": function}
        messages += [
            {"role": "user", "content": _prose(at)},
            {"role": "assistant", "content": _prose(at + 1), "tool_calls": [call]},
            {"role": "tool", "content": _prose(at + 2), "tool_call_id": call["id"]},
            {"role": "assistant", "content": _prose(at + 3)},
        ]
    return messages + [{"role": "user" if at % 2 else "assistant", "content": _prose(at)} for at in (197, 198, 199)]


def functions() -> list[dict[str, Any]]:
    """20 tools, each a name, a description and parameters."""
    properties = {
        "query": {"type": "string", "description": "What to look for."},
        "limit": {"type": "integer", "description": "The most results to give."},
        "order": {"type": "string", "enum": ["newest", "oldest"]},
    }
    schema = {"type": "object", "properties": properties, "required": ["query"]}
    return [
        {"name": f"lookup_{n}", "description": f"[tool {n}] Search one depot's records.", "parameters": schema}
        for n in range(20)
    ]


def tools() -> list[dict[str, Any]]:
    return [{"type": "function", "function": function} for function in functions()]
