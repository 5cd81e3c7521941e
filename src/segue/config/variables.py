"""Environment variables in the config, written as `${NAME}` or `${NAME:-default}`.

Variables are filled in when the config is loaded. One that is not set stays as it is written. A text setting that
holds it then fails only when it is used, so a config may name keys that the user does not have.
"""

import os
import re
from collections.abc import Mapping
from typing import Any

from segue.core.errors import ConfigError

VARIABLE = re.compile(r"\$\{(?P<name>\w+)(?::-(?P<default>[^}]*))?\}")

_MAX_VALUES = 200_000
"""More values than any real config holds. With YAML's aliases, a small file can stand for billions."""


def expand_variables(value: str, path: str) -> str:
    """Fill in the variables of a setting that is about to be used. `path` names the setting in the error.

    Raises:
        ConfigError: A variable is not set and has no default.
    """
    value = _expand_known_variables(value)
    refuse_unset_variables(value, path)
    return value


def refuse_unset_variables(value: str, path: str) -> None:
    """Raise a `ConfigError` if a variable is still left in a setting whose variables were filled in."""
    if unset := VARIABLE.search(value):
        raise ConfigError(f"{path} needs the variable {unset['name']}, which is not set.")


def copy_with_variables(data: Any) -> Any:
    """Copy a whole config as plain dicts and lists, and fill in the variables that are set. Paths become strings.

    Raises:
        ConfigError: The config holds too many values.
    """
    value_count = 0

    def copy(value: Any) -> Any:
        nonlocal value_count
        value_count += 1
        if value_count > _MAX_VALUES:
            raise ConfigError(f"The config holds more than {_MAX_VALUES:,} values.")
        if isinstance(value, Mapping):
            return {str(key): copy(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [copy(item) for item in value]
        if isinstance(value, str | os.PathLike):
            return _expand_known_variables(os.fspath(value))
        return value

    return copy(data)


def _expand_known_variables(text: str) -> str:
    """Fill in each variable that is set or has a default, and leave the others as they are written."""
    return VARIABLE.sub(_get_replacement, text)


def _get_replacement(variable: re.Match[str]) -> str:
    """Return the text that takes a variable's place. An empty variable counts as not set."""
    if value := os.environ.get(variable["name"]):
        return value
    if variable["default"] is not None:
        return variable["default"]
    return variable.group()
