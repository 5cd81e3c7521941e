"""Prints results as Markdown, and judges them against their targets."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

NOT_MEASURED = "–"

Figures = Mapping[str, float]
"""One figure for each contender, by the contender's name."""


class Target(NamedTuple):
    """A limit on Segue's figure, as a multiple of another contender's. Without a limit, the ratio is only shown."""

    contender: str
    at_most: float | None = None
    at_least: float | None = None


def format_cell(value: object) -> str:
    """Format a value for a table. A float gets about three digits."""
    if value is None:
        return NOT_MEASURED
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    if isinstance(value, int):
        return f"{value:,}"
    return str(value)


def format_verdict(is_met: bool) -> str:
    return "met" if is_met else "**missed**"


def judge(figures: Figures, targets: Iterable[Target]) -> str:
    """Write each target beside the ratio that Segue reached."""
    return "; ".join(_judge_target(figures, target) for target in targets)


def _judge_target(figures: Figures, target: Target) -> str:
    if target.contender not in figures:
        return f"{target.contender}: not measured"
    ratio = figures["segue"] / figures[target.contender]
    if target.at_most is not None:
        return f"≤ {target.at_most}× {target.contender}: {ratio:.3g}, {format_verdict(ratio <= target.at_most)}"
    if target.at_least is not None:
        return f"≥ {target.at_least}× {target.contender}: {ratio:.3g}, {format_verdict(ratio >= target.at_least)}"
    return f"{ratio:.3g}× {target.contender}, no target"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], *notes: str) -> None:
    """Print a table, and each note as a paragraph below it."""
    rule = ["---"] * len(header)
    for row in (header, rule, *rows):
        cells = " | ".join(map(format_cell, row))
        print(f"| {cells} |")
    print(flush=True)
    for note in notes:
        print(f"{note}\n", flush=True)
