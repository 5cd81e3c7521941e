"""Importing the optional dependencies that the package's extras install."""

import importlib
from typing import Any

from segue.core.errors import ConfigError


def require(module: str, extra: str) -> Any:
    """Import a module that an extra installs, or raise a `ConfigError` that says how to get it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as missing:
        raise ConfigError(
            f'This needs the `{extra}` extra ({missing.name} is missing). From the source: pip install ".[{extra}]"'
        ) from None
