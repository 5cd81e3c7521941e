"""Finds the configuration and reads it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from segue.config.parsing import parse_setting
from segue.config.settings import Config
from segue.config.variables import copy_with_variables
from segue.core.errors import ConfigError

ConfigSource = str | os.PathLike[str] | Mapping[str, Any] | Config | None
"""The path of a YAML file, the same data as a dict, a config that is already loaded, or None for the user's own."""


def load(source: ConfigSource = None) -> Config:
    """Read a config, and check the type of each setting.

    The working directory is never searched, because a cloned repository must not be able to redirect someone's keys.

    Args:
        source: The path of a YAML file, or a dict. If it is None, the file that `SEGUE_CONFIG` names is read, or else
            `segue.yaml` in the user's config folder. If there is neither, every setting has its default.

    Raises:
        ConfigError: The file cannot be read, or a setting is unknown or has a wrong value.

    Example:
        ```python
        config = load({"retry": {"attempts": 3}})
        ```
    """
    if isinstance(source, Config):
        return source
    if source is None:
        source = _find_default_source()
    try:
        data = source if isinstance(source, Mapping) else _read_file(source)
        config: Config = parse_setting(copy_with_variables(data), Config, "")
    except RecursionError:
        raise ConfigError("The config is nested too deeply, or holds itself.") from None
    return config


def get_default_path() -> Path:
    """Return the path of `segue.yaml` in the user's config folder, whether or not the file exists."""
    import platformdirs  # Imported late, so that a program that gives its own config starts sooner.

    return platformdirs.user_config_path("segue") / "segue.yaml"


def _find_default_source() -> str | Path | Mapping[str, Any]:
    """Find the config to use when the caller gives none."""
    if path_from_environment := os.environ.get("SEGUE_CONFIG"):
        return path_from_environment
    path = get_default_path()
    return path if path.exists() else {}


def _read_file(path: str | os.PathLike[str]) -> Any:
    from segue.config.yaml import read_yaml  # Imported late, because PyYAML is slow to import.

    return read_yaml(Path(path).expanduser())
