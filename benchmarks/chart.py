"""Draws docs/benchmarks.svg from the tables in docs/benchmarks.md."""

import argparse
from pathlib import Path
from typing import NamedTuple

from benchmarks import gateway, library
from benchmarks.contenders.segue import MODELS
from benchmarks.harness.processes import PROJECT_ROOT
from benchmarks.harness.tables import NOT_MEASURED

# Sizes in the drawing's units.
_MARGIN = 16
_PANEL_WIDTH = 450
_LINE_HEIGHT = 21
_LABEL_WIDTH = 212
_LABEL_GAP = 6
_MAX_BAR_WIDTH = 180
_BAR_HEIGHT = 15
_BAR_ABOVE_BASELINE = 12

_COLOURS = {"segue": "#4f6bed", "floor": "#d5d9e0"}
_PEER_COLOUR = "#98a0ae"

Tables = dict[str, dict[str, str]]
"""The cells of all tables, by the title of the row and then by the first word of the column's title."""


class Panel(NamedTuple):
    """One bar chart."""

    heading: str
    row_title: str
    format_preposition: str | None = None
    """`to` or `from`, if Segue has a row for each format, titled as in `ROW TITLE, to gemini`."""
    more_is_better: bool = False


class Bar(NamedTuple):
    label: str
    contender: str
    cell: str

    @property
    def value(self) -> float:
        return float(self.cell.replace(",", ""))


_PANEL_ROWS = [
    [
        Panel("200 messages never seen before, CPU µs", library.HEADLINE.title, "to"),
        Panel("Gateway, new 205 KB requests per core-second", gateway.LONG_TITLE, "from", more_is_better=True),
    ],
    [
        Panel("A small async call, CPU µs", library.SMALL_ASYNC.title),
        Panel("Gateway, small requests per core-second", gateway.SMALL_TITLE, more_is_better=True),
    ],
    [
        Panel("A small sync call, CPU µs", library.SMALL_SYNC.title),
        Panel("A streamed chunk, CPU µs", library.PACED_CHUNK.title),
    ],
]


def _parse_tables(page: str) -> Tables:
    """Read a page's Markdown tables. A row's first cell is its title, and its last, the verdict, is left out."""
    tables: Tables = {}
    columns: list[str] | None = None
    for line in page.splitlines():
        if not line.startswith("|"):
            columns = None
            continue
        title, *cells = [cell.strip() for cell in line.strip().strip("|").split("|")]
        if columns is None:
            columns = [cell.partition(" ")[0] for cell in cells[:-1]]
        else:
            tables[title] = dict(zip(columns, cells, strict=False))
    return tables


def _find_row(tables: Tables, title: str) -> dict[str, str]:
    if title not in tables:
        raise SystemExit(f"The page has no row titled {title!r}. Put the benchmark's latest table in it.")
    return tables[title]


def _list_bars(tables: Tables, panel: Panel) -> list[Bar]:
    """List a panel's bars, the best first."""
    endings = [""]
    if panel.format_preposition:
        endings = [f", {panel.format_preposition} {api}" for api in MODELS]
    rows = {ending: _find_row(tables, panel.row_title + ending) for ending in endings}

    # The other contenders have the same figure in each of these rows.
    bars = [Bar(name, name, cell) for name, cell in rows[endings[0]].items() if name != "segue"]
    bars += [Bar(f"segue{ending}", "segue", row["segue"]) for ending, row in rows.items()]
    measured_bars = [bar for bar in bars if bar.cell != NOT_MEASURED]
    return sorted(measured_bars, key=lambda bar: bar.value, reverse=panel.more_is_better)


def _draw_panel(panel: Panel, bars: list[Bar], left: int, top: int) -> list[str]:
    """Draw a panel as SVG elements. `top` is the baseline of its heading."""
    direction = "more" if panel.more_is_better else "less"
    elements = [f'<text x="{left}" y="{top}" font-weight="600">{panel.heading} ({direction} is better)</text>']
    largest = max(bar.value for bar in bars)
    bar_left = left + _LABEL_WIDTH
    for line, bar in enumerate(bars, start=1):
        baseline = top + line * _LINE_HEIGHT
        bar_top = baseline - _BAR_ABOVE_BASELINE
        width = _MAX_BAR_WIDTH * bar.value / largest
        colour = _COLOURS.get(bar.contender, _PEER_COLOUR)
        elements += [
            f'<text x="{bar_left - _LABEL_GAP}" y="{baseline}" text-anchor="end">{bar.label}</text>',
            f'<rect x="{bar_left}" y="{bar_top}" width="{width:.1f}" height="{_BAR_HEIGHT}" fill="{colour}"/>',
            f'<text x="{bar_left + width + _LABEL_GAP:.1f}" y="{baseline}">{bar.cell}</text>',
        ]
    return elements


def draw_chart(page: str) -> str:
    """Draw the chart for a page of results, as SVG."""
    tables = _parse_tables(page)
    elements = []
    top = _MARGIN + _BAR_ABOVE_BASELINE
    for panels in _PANEL_ROWS:
        most_bars = 0
        for column, panel in enumerate(panels):
            bars = _list_bars(tables, panel)
            elements += _draw_panel(panel, bars, _MARGIN + column * _PANEL_WIDTH, top)
            most_bars = max(most_bars, len(bars))
        lines = most_bars + 2  # The heading and an empty line.
        top += lines * _LINE_HEIGHT

    width = 2 * _MARGIN + len(_PANEL_ROWS[0]) * _PANEL_WIDTH
    height = top - _LINE_HEIGHT
    font = 'font-family="sans-serif" font-size="12.5"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" {font}>'
    background = f'<rect width="{width}" height="{height}" rx="8" fill="#fff"/>'
    return "\n".join([opening, background, *elements, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.chart", description=__doc__)
    default_page = PROJECT_ROOT / "docs/benchmarks.md"
    parser.add_argument("page", nargs="?", type=Path, default=default_page, help="the chart is written beside it")
    page = parser.parse_args().page
    page.with_suffix(".svg").write_text(draw_chart(page.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    main()
