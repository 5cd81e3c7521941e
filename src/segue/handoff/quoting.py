"""Turning messages into text that can be quoted to a model."""

from segue.core.json import dumps
from segue.core.messages import File, Message, Text, ToolCall, ToolResult


def render_for_quoting(message: Message) -> str:
    """Join a message's text, tool calls, tool results and text files. Reasoning and other media are left out."""
    lines = []
    for part in message.parts:
        if isinstance(part, (Text, ToolResult)):
            lines.append(part.text)
        elif isinstance(part, ToolCall):
            arguments = dumps(part.arguments).decode()
            lines.append(f"{part.name}({arguments})")
        elif isinstance(part, File) and part.media_type.startswith("text/"):
            lines.append(part.data.decode("utf-8-sig", "replace"))
    return "\n".join(lines)


def wrap_in_tag(tag: str, note: str, lines: list[str]) -> str:
    """Put a note and some lines inside an XML tag. The closing tag is escaped in the lines, so they cannot end it."""
    body = "\n".join(lines).replace(f"</{tag}", f"&lt;/{tag}")
    return f"<{tag}>\n{note}\n{body}\n</{tag}>"
