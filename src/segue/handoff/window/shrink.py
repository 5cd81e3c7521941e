"""Making one message smaller."""

from typing import Any

from msgspec.structs import replace

from segue.core import tokens
from segue.core.messages import Message, Part, Reasoning, Text, ToolCall, ToolResult
from segue.handoff.quoting import quotable_text

_WORTH_MASKING = 60


def mask_results(message: Message) -> Message:
    """A tool message without its content, unless that is short anyway."""
    if message.role != "tool" or message.pinned or tokens.estimate_message(message) < _WORTH_MASKING:
        return message
    return _masked(message)


def _masked(message: Message) -> Message:
    results = [part for part in message.parts if isinstance(part, ToolResult)]
    return message.with_parts(
        [replace(r, content=f"[Old result of {tokens.estimate_part(r)} tokens left out.]") for r in results]
    )


def clip_text(text: str, most: int) -> str:
    """The start and the end of a text, in about `most` tokens."""
    size = tokens.estimate_text(text)
    keep = len(text) * max(most - 12, 0) // max(size, 1)
    while size > most:
        start, end = text[: keep * 2 // 3], text[len(text) - keep // 3 :]
        clipped = f"{start}\n[... {len(text) - keep} characters left out ...]\n{end}"
        if not keep or tokens.estimate_text(clipped) <= most:
            return clipped
        keep = keep * 4 // 5  # The ends are denser than the rest.
    return text


def clip_message(message: Message, most: int) -> Message:
    """A message in about `most` tokens. Its signed data would no longer match, so that goes."""
    if tokens.estimate_message(message) <= most:
        return message
    parts = [part for part in message.parts if not isinstance(part, Reasoning)]
    large = sum(tokens.estimate_part(part) > most // len(parts) for part in parts)
    share = (most - 4 - sum(size for part in parts if (size := tokens.estimate_part(part)) <= most // len(parts))) // (
        large or 1
    )
    return Message(
        message.role, tuple(part if tokens.estimate_part(part) <= share else _clip(part, share) for part in parts)
    )


def _clip(part: Part, most: int) -> Part:
    if isinstance(part, ToolResult):
        return replace(part, content=clip_text(part.text or "[Media left out.]", most))
    if isinstance(part, ToolCall):
        each = most // (len(part.arguments) + 1)
        return ToolCall(part.id, part.name, {key: _clip_value(value, each) for key, value in part.arguments.items()})
    return Text(clip_text(quotable_text(Message("user", (part,))) or "[An attachment is left out.]", most))


def _clip_value(value: Any, most: int) -> Any:
    return value if tokens.estimate_text(str(value)) <= most else clip_text(str(value), most)
