"""Draws how a conversation fills its model's window."""

import shutil

from segue.agent.inspection import ContextUsage
from segue.cli.terminal.quantities import format_count
from segue.cli.terminal.text import sanitize

_SYMBOLS = {"system": "▓", "tools": "▚", "summary": "▒", "recalled": "▞", "messages": "█", "free": "·"}
_MAX_BAR_WIDTH = 60


def print_context_chart(context: ContextUsage) -> None:
    """Print a bar that stands for the window, and below it the tokens of each part."""
    tokens_by_part = {name: tokens for name, tokens in context.parts.items() if tokens}
    used = sum(tokens_by_part.values())
    total = max(context.window or 0, used, 1)

    if context.window:
        heading = f"{context.model}: {used:,} of {context.window:,} tokens ({used / context.window:.0%})"
    else:
        heading = f"{context.model}: {used:,} tokens, window unknown"
    print(sanitize(heading))
    print(_format_bar(tokens_by_part, total))

    if context.window:
        tokens_by_part["free"] = total - used
    for name, tokens in tokens_by_part.items():
        print(f" {_SYMBOLS[name]} {name:<9}{tokens:>10,}")
    print(f"{format_count(context.messages, 'message')} saved, {context.left_out:,} out of view.")


def _format_bar(tokens_by_part: dict[str, int], total: int) -> str:
    """Draw each part's share of the total. Even the smallest part gets one cell."""
    width = min(shutil.get_terminal_size().columns - len("[]"), _MAX_BAR_WIDTH)
    bar = ""
    for name, tokens in tokens_by_part.items():
        cells = max(round(tokens / total * width), 1)
        bar += _SYMBOLS[name] * cells
    return f"[{bar[:width].ljust(width, _SYMBOLS['free'])}]"
