"""Settings: their shape, and how a file or a dict becomes them."""

from segue.config.loading import ConfigSource, expand_variables, load
from segue.config.settings import Config

__all__ = ["Config", "ConfigSource", "expand_variables", "load"]
