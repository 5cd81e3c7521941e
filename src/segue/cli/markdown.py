"""Markdown that arrives in pieces. A finished block is drawn once; of the open block, only the end is drawn again."""

import re
from typing import Any

from markdown_it import MarkdownIt
from rich import markdown
from rich.console import Console, ConsoleOptions, RenderResult
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from segue.cli.terminal import plain

_MARKER = r"(?:[-*+]|\d{1,9}[.)])\s"
_ITEM = re.compile(_MARKER)
_FENCE = re.compile(rf"\s*(?:{_MARKER}\s*)?(`{{3,}}(?!.*`)|~{{3,}})")

# Rich draws nothing for HTML or a link's definition, so `List<String>` would lose its type. Both stay text.
_parser = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"]).disable("reference")


class _Heading(markdown.Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield self.text


class _Code(markdown.CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        # The terminal's own colours suit any background, and without a margin the code can be copied.
        yield Syntax(str(self.text).rstrip(), self.lexer_name, theme="ansi_dark", word_wrap=True)


class _Table(markdown.TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in table.columns if isinstance(table, Table) else ():
                column.overflow = "fold"
            yield table


class _Markdown(markdown.Markdown):
    _own: dict[str, Any] = {"heading_open": _Heading, "fence": _Code, "code_block": _Code, "table_open": _Table}
    elements = markdown.Markdown.elements | _own

    def __init__(self, source: str) -> None:
        super().__init__("", hyperlinks=False)  # A terminal's hyperlink would hide where it leads.
        self.parsed = _parser.parse(source)
        for token in self.parsed:
            for child in token.children or ():
                if child.type == "softbreak":  # Models mean their line breaks, as in a poem or an address.
                    child.type = "hardbreak"


def draw(console: Console, source: str, style: str = "") -> list[Text]:
    """Markdown as lines that fit the terminal."""
    lines = []
    for segments in console.render_lines(_Markdown(plain(source)), pad=False):
        # The parser decodes percent escapes in links, which can make new control characters.
        line = Text.assemble(*[(plain(segment.text), segment.style or "") for segment in segments])
        line.rstrip()
        line.stylize(style)
        lines.append(line)
    filled = [at for at, line in enumerate(lines) if line.plain]
    return lines[filled[0] : filled[-1] + 1] if filled else []


class Blocks:
    """Cuts a stream of Markdown at the places where what follows cannot change what came before."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._partial: list[str] = []
        self._fence = ""
        self._fence_at = 0

    def feed(self, text: str) -> list[str]:
        """Take more text, and return the blocks that it finishes."""
        *ends, rest = text.split("\n")
        finished = []
        for end in ends:
            line, self._partial = "".join([*self._partial, end]), []
            after_gap = self._lines and not self._lines[-1].strip() and not self._fence
            if after_gap and line[:1].strip() and not _ITEM.match(line):
                finished.append("\n".join(self._lines))
                self._lines = []
            self._follow_fences(line)
            self._lines.append(line)
        if rest:
            self._partial.append(rest)
        return finished

    def _follow_fences(self, line: str) -> None:
        if self._fence:
            if line.strip().startswith(self._fence) and not line.strip().strip(self._fence[0]):
                self._fence = ""
        elif opening := _FENCE.match(line):
            self._fence, self._fence_at = opening[1], len(self._lines)

    def tail(self, rows: int, columns: int) -> str:
        """As much of the open block's end as can fill the screen."""
        start, room = max(len(self._lines) - rows, 0), rows * columns
        whole = "\n".join([*[line[-room:] for line in self._lines[start:]], "".join(self._partial[-room:])])
        if self._fence and (self._fence_at < start or len(whole) > room):
            return f"{self._lines[self._fence_at]}\n{whole[-room:]}"
        return whole[-room:]

    def rest(self) -> str:
        """The whole of the open block."""
        return "\n".join([*self._lines, "".join(self._partial)])
