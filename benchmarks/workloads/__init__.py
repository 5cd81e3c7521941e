"""What the contenders send and receive. Messages and tools have the shape of Chat Completions."""

from typing import Any

Json = dict[str, Any]

API_KEY = "sk-dummy"
MODEL = "gpt-4.1"

PROMPT = "Why is the sky blue?"
SMALL_MESSAGES: list[Any] = [{"role": "user", "content": PROMPT}]

ANSWER_CHUNKS = ["Air", " scatters", " blue", " light", " more", " than", " red."]
ANSWER = "".join(ANSWER_CHUNKS)
LONG_ANSWER_CHUNKS = [f" word{number}" for number in range(500)]

STAMP = "@@@@@@@@"
"""A placeholder in a template. Each copy of the template has another number in its place, so its text is new."""

TEXT_MARK = "[note "
TOOL_MARK = "[tool "
"""The texts of a long request begin with these marks. The upstream counts them, so nobody can leave a text out."""


def mark_text(number: int, text: str) -> str:
    """Put the mark and the stamp before the text of a message."""
    return f"{TEXT_MARK}{number} {STAMP}] {text}"


def build_tool(number: int, name: str, description: str, parameters: Json) -> Json:
    """Build a tool whose description begins with the mark."""
    function = {"name": name, "description": f"{TOOL_MARK}{number}] {description}", "parameters": parameters}
    return {"type": "function", "function": function}


def list_texts(message: Json) -> list[str]:
    """List the texts of a message, whose content is a string, a list of text parts, or None."""
    content = message["content"]
    if isinstance(content, str):
        return [content]
    return [part["text"] for part in content or ()]


def map_call_names(history: list[Json]) -> dict[str, str]:
    """Map each tool call's id to its tool's name. Some formats repeat the name in the call's result."""
    return {call["id"]: call["function"]["name"] for message in history for call in message.get("tool_calls", ())}
