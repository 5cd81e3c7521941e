"""The table of models that `segue models` prints."""

import shutil
import sys
from typing import NamedTuple

from msgspec import UNSET, Struct, UnsetType

from segue.catalog.prices import Price
from segue.cli.terminal.quantities import MILLION, THOUSAND
from segue.cli.terminal.standard_streams import print_notice
from segue.cli.terminal.text import sanitize, wrap

FEATURE_LETTERS = {"tools": "T", "reasoning": "R", "vision": "V", "pdf": "P", "audio": "A", "structured": "S"}
"""The facts of a model that the table shows, each with its letter in the `CAN` column."""

_WIDTH_AFTER_NAME = 50
"""The columns of a terminal that are kept for the figures and the remarks."""
_MIN_NAME_WIDTH = 10


class ModelRow(Struct, frozen=True, kw_only=True):
    """One model. `--json` prints these fields."""

    name: str
    kind: str
    window: int | None
    max_output: int | None
    price: Price | None
    features: list[str]
    purposes: tuple[str, ...]
    live: bool | UnsetType = UNSET
    """Whether the provider says that it serves the model now. It is unset if no provider was asked."""

    @property
    def remarks(self) -> list[str]:
        """The words in the last column."""
        return [*self.purposes, "(live)"] if self.live is True else list(self.purposes)

    @property
    def search_text(self) -> str:
        """The text in which a query's words are looked for."""
        return " ".join([self.name, *self.features, *self.remarks])


class _Line(NamedTuple):
    """The text of one line of the table."""

    name: str
    figures: str
    remarks: str


def print_model_table(rows: list[ModelRow]) -> None:
    """Print the models, and a legend on stderr. A pipe gets exactly one line for each model, which suits `grep`."""
    heading = _Line("MODEL", _align_figures("WINDOW", "OUTPUT", "$IN", "$OUT", "CAN"), "SUITS")
    lines = [heading, *map(_format_row, rows)]
    name_width = max(len(line.name) for line in lines)
    is_terminal = sys.stdout.isatty()
    if is_terminal:
        available = shutil.get_terminal_size().columns - _WIDTH_AFTER_NAME
        name_width = min(name_width, max(available, _MIN_NAME_WIDTH))

    for name, figures, remarks in lines:
        if len(name) > name_width:
            # A name is never cut, so a long one gets a line of its own.
            print(name)
            name = ""
        before_remarks = f"{name:<{name_width}} {figures} "
        text = (before_remarks + remarks).rstrip()
        print(wrap(text, indent=len(before_remarks)) if is_terminal else text)

    sys.stdout.flush()
    legend = ", ".join(f"{letter} {feature}" for feature, letter in FEATURE_LETTERS.items())
    print_notice(f"{legend}.\nPrices are US dollars for a million tokens; ? is unknown.")


def _format_row(row: ModelRow) -> _Line:
    input_price = f"{row.price.input:.3g}" if row.price else "?"
    output_price = f"{row.price.output:.3g}" if row.price else "?"
    letters = "".join(letter if feature in row.features else "-" for feature, letter in FEATURE_LETTERS.items())
    figures = _align_figures(
        _format_limit(row.window), _format_limit(row.max_output), input_price, output_price, letters
    )
    return _Line(sanitize(row.name), figures, sanitize(" ".join(row.remarks)))


def _align_figures(window: str, max_output: str, input_price: str, output_price: str, features: str) -> str:
    return f"{window:>6} {max_output:>6} {input_price:>6} {output_price:>5} {features:<6}"


def _format_limit(tokens: int | None) -> str:
    """Format a limit of tokens, as in `128k` and `1.05M`."""
    if tokens is None:
        return "?"
    if tokens >= MILLION:
        return f"{tokens / MILLION:.3g}M"
    if tokens >= THOUSAND:
        return f"{tokens // THOUSAND}k"
    return str(tokens)
