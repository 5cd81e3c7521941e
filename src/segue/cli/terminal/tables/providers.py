"""The table of providers that `segue models --providers` prints."""

from typing import Literal

from msgspec import Struct

from segue.cli.terminal.text import sanitize

KeyStatus = Literal["in config", "set", "not set", "not needed"]


class ProviderRow(Struct, frozen=True, kw_only=True):
    """One provider. `--json` prints these fields."""

    name: str
    title: str
    models: int
    """How many models are listed for it."""
    default_model: str | None
    key_variable: str | None
    """The environment variable that holds its key, or else the one to set."""
    key: KeyStatus

    @property
    def search_text(self) -> str:
        """The text in which a query's words are looked for."""
        return f"{self.name} {self.title}"


def print_provider_table(rows: list[ProviderRow]) -> None:
    """Print each provider with the state of its key."""
    lines = [("PROVIDER", "MODELS", "KEY VARIABLE", "KEY")]
    lines += [(row.name, str(row.models), row.key_variable or "-", row.key) for row in rows]
    name_width = max(len(name) for name, _, _, _ in lines)
    variable_width = max(len(variable) for _, _, variable, _ in lines)
    for name, models, variable, key in lines:
        print(sanitize(f"{name:<{name_width}}  {models:>6}  {variable:<{variable_width}}  {key}"))
