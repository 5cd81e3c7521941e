"""The configuration: which settings there are, and how they are read from a file or a dict."""

from segue.config.loading import ConfigSource, load
from segue.config.settings import Config
from segue.config.variables import expand_variables

__all__ = ["Config", "ConfigSource", "expand_variables", "load"]
