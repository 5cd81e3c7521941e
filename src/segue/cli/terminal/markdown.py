"""Renders Markdown as lines for the terminal. Some of Rich's elements are replaced, so that no text is lost."""

from markdown_it import MarkdownIt
from rich import markdown
from rich.console import Console, ConsoleOptions, RenderResult
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from segue.cli.terminal.text import sanitize

# Rich draws nothing for HTML or for a link's definition, so `List<String>` would lose its type. Both stay text here.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"]).disable("reference")


class _Heading(markdown.Heading):
    """A heading that is only its styled text, without a frame or centring."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield self.text


class _CodeBlock(markdown.CodeBlock):
    """Code without a margin, so that it can be copied. It uses the terminal's colours, which suit any background."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Syntax(str(self.text).rstrip(), self.lexer_name, theme="ansi_dark", word_wrap=True)


class _Table(markdown.TableElement):
    """A table in which a long word goes on in the next line, and is not cut off."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for renderable in super().__rich_console__(console, options):
            if isinstance(renderable, Table):
                for column in renderable.columns:
                    column.overflow = "fold"
            yield renderable


class _Document(markdown.Markdown):
    """Rich's Markdown document, with the parser and the elements above."""

    elements = {
        **markdown.Markdown.elements,
        "heading_open": _Heading,
        "fence": _CodeBlock,
        "code_block": _CodeBlock,
        "table_open": _Table,
    }

    def __init__(self, source: str) -> None:
        # A terminal's hyperlink would hide where it leads.
        super().__init__("", hyperlinks=False)
        self.parsed = _PARSER.parse(source)
        for token in self.parsed:
            for child in token.children or ():
                # Markdown joins the lines of a paragraph. But models mean their line breaks, as in a poem.
                if child.type == "softbreak":
                    child.type = "hardbreak"


def render_markdown(console: Console, source: str, style: str = "") -> list[Text]:
    """Render Markdown as lines that fit the console, without empty lines at the start or the end."""
    lines = []
    for segments in console.render_lines(_Document(sanitize(source)), pad=False):
        # The parser decodes percent escapes in links, which can make new control characters.
        safe_segments = [(sanitize(segment.text), segment.style or "") for segment in segments]
        line = Text.assemble(*safe_segments)
        line.rstrip()
        line.stylize(style)
        lines.append(line)
    return _strip_empty_lines(lines)


def _strip_empty_lines(lines: list[Text]) -> list[Text]:
    with_text = [index for index, line in enumerate(lines) if line.plain]
    if not with_text:
        return []
    return lines[with_text[0] : with_text[-1] + 1]
