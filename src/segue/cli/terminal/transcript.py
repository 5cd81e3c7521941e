"""Shows the messages of a conversation as plain text."""

from segue.cli.terminal.text import sanitize, shorten
from segue.core.json import dumps
from segue.core.messages import Media, Message, Text, ToolCall, ToolResult

_TOOL_LINE_WIDTH = 200


def print_message(message: Message) -> None:
    """Print a message under a line that says who wrote it. Reasoning is left out."""
    heading = f"── {message.role}"
    if message.origin:
        heading += f" ({message.origin.provider}/{message.origin.model})"
    lines = [heading]
    for part in message.parts:
        if isinstance(part, Text):
            lines.append(part.text)
        elif isinstance(part, ToolCall | ToolResult):
            lines.append(format_tool_part(part))
        elif isinstance(part, Media):
            lines.append(f"[{part.name or part.url or part.media_type}]")
    print(sanitize("\n".join(lines)), end="\n\n")


def format_tool_part(part: ToolCall | ToolResult) -> str:
    """Describe a tool's call or its result in one short line."""
    if isinstance(part, ToolCall):
        arguments = part.incomplete or dumps(part.arguments).decode()
        line = f"→ {part.name} {arguments}"
    else:
        prefix = "error: " if part.is_error else ""
        line = f"← {prefix}{part.text or '(no text)'}"
    return shorten(line, _TOOL_LINE_WIDTH)
