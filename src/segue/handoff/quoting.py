"""Messages as text that can be quoted to a model."""

from segue.core.json import dumps
from segue.core.messages import File, Message, Text, ToolCall, ToolResult


def quotable_text(message: Message) -> str:
    """All of a message that can be quoted."""
    lines = []
    for part in message.parts:
        if isinstance(part, Text | ToolResult):
            lines.append(part.text)
        elif isinstance(part, ToolCall):
            lines.append(f"{part.name}({dumps(part.arguments).decode()})")
        elif isinstance(part, File) and part.media_type.startswith("text/"):
            lines.append(part.data.decode("utf-8-sig", "replace"))
    return "\n".join(lines)


def wrap_in_tag(tag: str, note: str, lines: list[str]) -> str:
    """Lines inside a tag that they cannot close."""
    body = "\n".join(lines).replace(f"</{tag}", f"&lt;/{tag}")
    return f"<{tag}>\n{note}\n{body}\n</{tag}>"
