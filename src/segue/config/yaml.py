"""Reads a config file's YAML, without the surprises that YAML 1.1 has for people who type it."""

import re
from pathlib import Path
from typing import Any

import yaml

from segue.config.variables import VARIABLE
from segue.core.errors import ConfigError

# Inside `{...}` or `[...]`, YAML would read the braces of `${VAR}` as its own syntax. While the file is parsed, these
# two private-use characters take their place.
_HIDDEN_OPEN_BRACE = "\ue000"
_HIDDEN_CLOSE_BRACE = "\ue001"

_SCALAR_PATTERNS = {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "-?(?:0|[1-9][0-9_]*)",
    "float": r"-?[0-9]*\.[0-9]+(?:[eE][-+]?[0-9]+)?",
    "merge": "<<",
}
"""The unquoted values that are not text, by their YAML tag."""


class _ConfigLoader(yaml.SafeLoader):
    """A loader that refuses repeated keys, and reads scalars as YAML 1.2 does: `off`, `16:30` and `007` stay text."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # This drops PyYAML's rules. `_SCALAR_PATTERNS` replaces them.

    def construct_scalar(self, node: Any) -> str:
        """Read a scalar, and put back the braces of its variables."""
        text = str(super().construct_scalar(node))
        return text.replace(_HIDDEN_OPEN_BRACE, "{").replace(_HIDDEN_CLOSE_BRACE, "}")

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Read a mapping. A repeated key is an error, where PyYAML would silently keep the last value."""
        seen_keys = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                continue
            if key.value in seen_keys:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen_keys.add(key.value)
        return super().construct_mapping(node, deep)


for _tag, _pattern in _SCALAR_PATTERNS.items():
    _ConfigLoader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


def read_yaml(path: Path) -> Any:
    """Read the data in a YAML file. Its variables are left as they are written.

    Raises:
        ConfigError: The file cannot be read or parsed. The error gives the number of the line but not its text,
            which may hold a key.
    """
    try:
        text = path.read_text("utf-8-sig")
        return yaml.load(VARIABLE.sub(_hide_braces, text), _ConfigLoader)
    except OSError as error:
        message = f"Cannot read the config {path}: {error.strerror}."
    except UnicodeDecodeError:
        message = f"{path} is not UTF-8. Save it as UTF-8."
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        message = f"{path}{line}: {error.problem}. Check the colons, and indent with spaces."
    except yaml.YAMLError:
        message = f"{path} holds characters that YAML does not allow. Save it as plain UTF-8 text."
    # Raised outside the handlers, so that it does not carry the original error, which holds the file's text.
    raise ConfigError(message)


def _hide_braces(variable: re.Match[str]) -> str:
    content = variable.group().removeprefix("${").removesuffix("}")
    return f"${_HIDDEN_OPEN_BRACE}{content}{_HIDDEN_CLOSE_BRACE}"
