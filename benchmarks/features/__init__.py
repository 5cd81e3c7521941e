"""Sessions, stores, the ledger, memory and the command, each beside a baseline that shows what it adds.

Each part is a function that takes a `Setup` and returns its rows as `Comparison`s.
"""

from pathlib import Path
from typing import NamedTuple

_QUICK_DIVISOR = 10


class Setup(NamedTuple):
    """What a part needs to run."""

    upstream_url: str
    folder: Path
    """A temporary folder for its files."""
    quick: bool
    store_urls: list[str]
    """Stores to measure besides memory and SQLite."""
    recording_paths: list[Path]

    def build_sqlite_url(self, name: str) -> str:
        return f"sqlite:///{self.folder}/{name}.db"

    def choose_rounds(self, full_rounds: int) -> int:
        return 1 if self.quick else full_rounds

    def choose_size(self, full_size: int) -> int:
        return full_size // _QUICK_DIVISOR if self.quick else full_size


class Comparison(NamedTuple):
    """A row of the table: Segue's milliseconds beside those of a baseline."""

    title: str
    milliseconds: float
    baseline_title: str
    baseline_milliseconds: float
    max_ratio: float | None = None
    """The target, if the row has one."""
