"""The table of costs, tokens and latencies that `segue usage` prints."""

import sys

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from segue.cli.terminal.quantities import MILLION, THOUSAND, format_cost, format_count, format_duration
from segue.cli.terminal.text import sanitize
from segue.storage import Total

_FIGURE_HEADINGS = ("TRIES", "ERR", "IN", "CACHED", "OUT", "P50", "P95", "P99")
_PIPE_WIDTH = 250
"""A pipe has no width of its own. This one is wide enough to keep a row on one line."""

_BAR_CELLS = 10
_PARTIAL_CELLS = ("", "▏", "▎", "▍", "▌", "▋", "▊", "▉")
"""A cell of the bar that is filled to 0, 1, 2 and up to 7 eighths."""
_STEPS_PER_CELL = len(_PARTIAL_CELLS)

_SMALLEST_ABBREVIATED_COUNT = 10_000


def print_usage_table(group_by: tuple[str, ...], totals: list[Total]) -> None:
    """Print a row for each group, with a bar for its share of the cost. Then print the sums."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 1, 0, 0), collapse_padding=True)
    table.add_column(" · ".join(group_by).upper(), overflow="fold")
    table.add_column("COST", justify="right", no_wrap=True)
    table.add_column("", no_wrap=True)  # The bar.
    for heading in _FIGURE_HEADINGS:
        table.add_column(heading, justify="right", no_wrap=True)

    overall_cost = sum(total.cost for total in totals)
    for total in totals:
        table.add_row(
            Text(_format_group(total)),
            _format_group_cost(total),
            Text(_format_bar(total.cost, overall_cost), "cyan"),
            _abbreviate(total.attempts),
            f"{total.error_rate:.0%}",
            _abbreviate(total.usage.input),
            f"{total.cache_hit_rate:.0%}",
            _abbreviate(total.usage.output),
            format_duration(total.p50),
            format_duration(total.p95),
            format_duration(total.p99),
        )
    width = None if sys.stdout.isatty() else _PIPE_WIDTH
    Console(width=width, highlight=False).print(table)
    _print_footer(totals, overall_cost)


def _print_footer(totals: list[Total], overall_cost: float) -> None:
    """Print the sums, and explain the marks `?` and `~` if the table has them."""
    attempts = sum(total.attempts for total in totals)
    unpriced = sum(total.unpriced for total in totals)
    estimated = sum(total.estimated for total in totals)
    print(f"In all: {format_cost(overall_cost)} for {format_count(attempts, 'attempt')}.")
    if unpriced:
        print(f"?: {format_count(unpriced, 'attempt')} of unknown price, not in the sums.")
    if estimated:
        print(f"~: {format_count(estimated, 'attempt')} whose tokens had to be estimated.")


def _format_group(total: Total) -> str:
    if not total.group:
        return "all"
    return sanitize(" · ".join(value or "-" for value in total.group.values()))


def _format_group_cost(total: Total) -> str:
    """Format a group's cost, with `?` for unknown prices and `~` for estimated tokens."""
    if total.unpriced == total.attempts:
        cost = "?"
    elif total.unpriced:
        cost = f"{format_cost(total.cost)}+?"
    else:
        cost = format_cost(total.cost)
    return f"~{cost}" if total.estimated else cost


def _format_bar(cost: float, overall_cost: float) -> str:
    if not overall_cost:
        return ""
    steps = round(_STEPS_PER_CELL * _BAR_CELLS * cost / overall_cost)
    full_cells, remaining_steps = divmod(steps, _STEPS_PER_CELL)
    return "█" * full_cells + _PARTIAL_CELLS[remaining_steps]


def _abbreviate(count: int) -> str:
    """Format a count in few characters, as in `9999`, `25k` and `1.2M`."""
    if count >= MILLION:
        return f"{count / MILLION:.1f}M"
    if count >= _SMALLEST_ABBREVIATED_COUNT:
        return f"{count / THOUSAND:.0f}k"
    return str(count)
