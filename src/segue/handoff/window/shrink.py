"""Making one message smaller: masking leaves a tool's result out, and clipping leaves the middle of a text out."""

from msgspec.structs import replace

from segue.core import tokens
from segue.core.messages import Message, Part, Reasoning, Text, ToolCall, ToolResult
from segue.handoff.quoting import render_for_quoting

_MIN_TOKENS_TO_MASK = 60
_MARKER_TOKENS = 12
"""What the words that stand for the middle of a clipped text take."""
_MESSAGE_FRAME_TOKENS = 4
"""What a message takes beside its parts."""
_START_SHARE = 2 / 3
_END_SHARE = 1 / 3
"""How the characters that are kept are divided between the two ends of a text."""
_RETRY_SHARE = 4 / 5
"""How many of those characters the next try keeps, where the ends take more tokens than the middle did."""


def mask_results(message: Message) -> Message | None:
    """Make a copy of a tool message without its content. Return None for any other, or a short or pinned one."""
    if message.role != "tool" or message.pinned or tokens.estimate_message(message) < _MIN_TOKENS_TO_MASK:
        return None
    results: list[Part] = [
        replace(part, content=f"[Old result of {tokens.estimate_part(part)} tokens left out.]")
        for part in message.parts
        if isinstance(part, ToolResult)
    ]
    return message.with_parts(results)


def clip_text(text: str, max_tokens: int) -> str:
    """Shorten a text to about `max_tokens`, by leaving its middle out."""
    size = tokens.estimate_text(text)
    if size <= max_tokens:
        return text
    kept_length = len(text) * max(max_tokens - _MARKER_TOKENS, 0) // max(size, 1)
    while True:
        start = text[: int(kept_length * _START_SHARE)]
        end = text[len(text) - int(kept_length * _END_SHARE) :]
        clipped = f"{start}\n[... {len(text) - kept_length} characters left out ...]\n{end}"
        if kept_length == 0 or tokens.estimate_text(clipped) <= max_tokens:
            return clipped
        kept_length = int(kept_length * _RETRY_SHARE)


def clip_message(message: Message, max_tokens: int) -> Message | None:
    """Make a copy of a message in about `max_tokens`. Return None if the message is no larger than that.

    Small parts stay whole, and the large ones share the rest equally. Reasoning and the origin are left out, because
    what the provider signed would no longer match.
    """
    if tokens.estimate_message(message) <= max_tokens:
        return None
    parts = [part for part in message.parts if not isinstance(part, Reasoning)]
    sizes = [tokens.estimate_part(part) for part in parts]
    equal_share = max_tokens // max(len(parts), 1)
    small_sizes = [size for size in sizes if size <= equal_share]
    large_count = len(parts) - len(small_sizes)
    max_part_tokens = (max_tokens - _MESSAGE_FRAME_TOKENS - sum(small_sizes)) // max(large_count, 1)
    clipped_parts = [
        part if size <= max_part_tokens else _clip_part(part, max_part_tokens)
        for part, size in zip(parts, sizes, strict=True)
    ]
    return Message(message.role, tuple(clipped_parts))


def _clip_part(part: Part, max_tokens: int) -> Part:
    if isinstance(part, ToolResult):
        return replace(part, content=clip_text(part.text or "[Media left out.]", max_tokens))
    if isinstance(part, ToolCall):
        # One share is left for the names of the tool and of its arguments.
        max_value_tokens = max_tokens // (len(part.arguments) + 1)
        arguments = {name: _clip_argument(value, max_value_tokens) for name, value in part.arguments.items()}
        return ToolCall(part.id, part.name, arguments)
    text = render_for_quoting(Message("user", (part,)))
    return Text(clip_text(text or "[An attachment is left out.]", max_tokens))


def _clip_argument(value: object, max_tokens: int) -> object:
    """Turn a large argument of any type into clipped text. A small one stays as it is."""
    text = str(value)
    if tokens.estimate_text(text) <= max_tokens:
        return value
    return clip_text(text, max_tokens)
