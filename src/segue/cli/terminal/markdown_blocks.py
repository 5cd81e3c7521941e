"""Splits streamed Markdown into blocks, so that a finished block needs to be drawn only once."""

import re

_LIST_MARKER = r"(?:[-*+]|\d{1,9}[.)])\s"
_LIST_ITEM = re.compile(_LIST_MARKER)
_OPENING_FENCE = re.compile(rf"\s*(?:{_LIST_MARKER}\s*)?(?P<fence>`{{3,}}(?!.*`)|~{{3,}})")
"""The start of a code block, which may be a list item. With more backticks later in the line, it is inline code."""


class BlockSplitter:
    """Cuts a stream of Markdown at the places where later text cannot change how earlier text looks.

    The text after the last cut is the open block.
    """

    def __init__(self) -> None:
        self._lines: list[str] = []
        """The complete lines of the open block."""
        self._last_line_chunks: list[str] = []
        """What has arrived of the line that has not ended yet."""
        self._open_fence = ""
        """The backticks or tildes that began the current code block. Outside a code block it is empty."""
        self._fence_index = 0
        """The position of that fence in `_lines`."""

    def add_text(self, text: str) -> list[str]:
        """Take more text, and return the blocks that it finishes."""
        *line_ends, remainder = text.split("\n")
        finished_blocks = []
        for line_end in line_ends:
            line = "".join([*self._last_line_chunks, line_end])
            self._last_line_chunks = []
            if self._starts_new_block(line):
                finished_blocks.append("\n".join(self._lines))
                self._lines = []
            self._track_fence(line)
            self._lines.append(line)
        if remainder:
            self._last_line_chunks.append(remainder)
        return finished_blocks

    def get_open_block(self) -> str:
        """Return the whole of the open block."""
        return "\n".join([*self._lines, "".join(self._last_line_chunks)])

    def get_visible_end(self, rows: int, columns: int) -> str:
        """Return as much of the end of the open block as can fill a screen of this size."""
        capacity = rows * columns
        first_index = max(len(self._lines) - rows, 0)
        lines = [line[-capacity:] for line in self._lines[first_index:]]
        lines.append("".join(self._last_line_chunks[-capacity:]))
        text = "\n".join(lines)
        visible = text[-capacity:]

        # Code is drawn as code only after its opening fence, so a fence that may have been cut off is put back.
        may_lack_fence = self._fence_index < first_index or len(text) > capacity
        if self._open_fence and may_lack_fence:
            return f"{self._lines[self._fence_index]}\n{visible}"
        return visible

    def _starts_new_block(self, line: str) -> bool:
        """Tell whether a line follows an empty one, and cannot belong to a code block or a list before it."""
        if self._open_fence or not self._lines:
            return False
        follows_empty_line = not self._lines[-1].strip()
        starts_at_margin = bool(line[:1].strip())
        return follows_empty_line and starts_at_margin and not _LIST_ITEM.match(line)

    def _track_fence(self, line: str) -> None:
        """Note whether a line opens or closes a code block."""
        if self._open_fence:
            content = line.strip()
            has_only_fence_characters = not content.strip(self._open_fence[0])
            if content.startswith(self._open_fence) and has_only_fence_characters:
                self._open_fence = ""
        elif match := _OPENING_FENCE.match(line):
            self._open_fence = match["fence"]
            self._fence_index = len(self._lines)
