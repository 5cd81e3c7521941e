"""Results as Markdown."""

from collections.abc import Iterable, Mapping, Sequence


def figure(value: object) -> str:
    """A cell: three digits or so for a float, and a dash for what was not measured."""
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return "–" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def judged(figures: Mapping[str, float], targets: Mapping[str, float], sign: str = "≤") -> str:
    """Each target, a multiple of a contender's figure, beside Segue's measured ratio."""
    said = []
    for name, bound in targets.items():
        ratio = figures["segue"] / figures[name] if name in figures else None
        met = ratio is not None and (ratio <= bound if sign == "≤" else ratio >= bound)
        said.append(f"{sign} {bound}× {name}: {'not measured' if ratio is None else f'{ratio:.3g}, {verdict(met)}'}")
    return "; ".join(said)


def show(head: Sequence[str], rows: Iterable[Sequence[object]], *notes: str) -> None:
    """Print a table, and each note as a paragraph below it."""
    for row in (head, ["---"] * len(head), *rows):
        print(f"| {' | '.join(map(figure, row))} |")
    print("", *(f"{note}\n" for note in notes), sep="\n", flush=True)
