"""Finding and reading the configuration."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import platformdirs

from segue.config.checking import VARIABLE, check, expand, expanded
from segue.config.settings import Config
from segue.core.errors import ConfigError

ConfigSource = str | os.PathLike[str] | Mapping[str, Any] | Config | None


def default_path() -> Path:
    """The config file in the user's config folder."""
    return platformdirs.user_config_path("segue") / "segue.yaml"


def load(source: ConfigSource = None) -> Config:
    """The config at a path or in a dict; else the one that `SEGUE_CONFIG` names; else the user's own, if any.

    The working directory is never searched: a cloned repository must not be able to redirect someone's keys.
    """
    if isinstance(source, Config):
        return source
    if source is None:
        source = os.environ.get("SEGUE_CONFIG") or (path if (path := default_path()).exists() else {})
    try:
        if isinstance(source, Mapping):
            data: Any = source
        else:
            from segue.config.yaml import read

            data = read(Path(source).expanduser())
        config: Config = check(expanded(data), Config, "")
    except RecursionError:
        raise ConfigError("The config is nested too deeply, or holds itself.") from None
    return config


def expand_variables(value: str, path: str) -> str:
    """A setting at the moment of its use, when its variables must be set."""
    value = expand(value)
    if unset := VARIABLE.search(value):
        raise ConfigError(f"{path} needs the variable {unset[1]}, which is not set.")
    return value
