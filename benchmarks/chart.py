"""Draw docs/benchmarks.svg from the tables in docs/benchmarks.md: `python -m benchmarks.chart`."""

from benchmarks.runner import ROOT

PANELS = {
    "Small call, async": "A small call, CPU µs (less is better)",
    "200 messages as dicts, to openai-chat": "200 messages and 20 tools, CPU µs (less is better)",
    "A chunk, 16 streams at 1 ms a chunk": "A streamed chunk, CPU µs (less is better)",
    "Requests per core-second, small": "Gateway requests per core-second (more is better)",
}


def figures(page: str, title: str) -> dict[str, str]:
    """The cells of the row with a title, by contender."""
    rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in page.splitlines() if line[:1] == "|"]
    at = next(n for n, row in enumerate(rows) if row[0] == title)
    head = next(rows[n - 1] for n in range(at, 0, -1) if rows[n][0] == "---")
    return {name.split()[0]: cell for name, cell in zip(head[1:-1], rows[at][1:-1], strict=True)}


def panel(title: str, cells: dict[str, str], x: int, y: int) -> str:
    values = {name: float(cell.replace(",", "")) for name, cell in cells.items()}
    marks = [f'<text x="{x}" y="{y}" font-weight="600">{title}</text>']
    for n, name in enumerate(sorted(values, key=values.__getitem__, reverse="more" in title), 1):
        width, top = 230 * values[name] / max(values.values()), y + 21 * n
        colour = {"segue": "#4f6bed", "floor": "#d5d9e0"}.get(name, "#98a0ae")
        marks += [
            f'<text x="{x + 98}" y="{top}" text-anchor="end">{name}</text>',
            f'<rect x="{x + 104}" y="{top - 12}" width="{width:.1f}" height="15" fill="{colour}"/>',
            f'<text x="{x + 109 + width:.1f}" y="{top}">{cells[name]}</text>',
        ]
    return "\n".join(marks)


def main() -> None:
    page = (ROOT / "docs/benchmarks.md").read_text("utf-8")
    places = [(16, 26), (430, 26), (16, 216), (430, 216)]
    panels = [panel(PANELS[row], figures(page, row), *place) for row, place in zip(PANELS, places, strict=True)]
    opening = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 840 382" font-family="sans-serif" font-size="12.5">'
    lines = [opening, '<rect width="840" height="382" rx="8" fill="#fff"/>', *panels, "</svg>\n"]
    (ROOT / "docs/benchmarks.svg").write_text("\n".join(lines), "utf-8")


if __name__ == "__main__":
    main()
