"""YAML as people write it."""

import re
from pathlib import Path
from typing import Any

import yaml

from segue.config.checking import VARIABLE
from segue.core.errors import ConfigError

_TAG = "tag:yaml.org,2002:"
_OPEN, _CLOSE = "\ue000", "\ue001"
"""Private-use stand-ins for the braces of `${VAR}`, which YAML would read as its own inside `{...}` or `[...]`."""


class _Loader(yaml.SafeLoader):
    """YAML 1.2's scalars, so that `off`, `16:30` and `007` stay text; and no key may be given twice."""

    yaml_implicit_resolvers: dict[Any, Any] = {}

    def construct_scalar(self, node: Any) -> str:
        return str(super().construct_scalar(node)).replace(_OPEN, "{").replace(_CLOSE, "}")

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


for _name, _pattern in {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "-?(?:0|[1-9][0-9_]*)",
    "float": r"-?[0-9]*\.[0-9]+(?:[eE][-+]?[0-9]+)?",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(_TAG + _name, re.compile(f"(?:{_pattern})$"), None)


def read(path: Path) -> Any:
    """The data in a YAML file. Errors give the line but not its text, which may hold a key."""
    try:
        text = path.read_text("utf-8-sig")
        return yaml.load(VARIABLE.sub(lambda found: f"${_OPEN}{found[0][2:-1]}{_CLOSE}", text), _Loader)
    except OSError as problem:
        message = f"Cannot read the config {path}: {problem.strerror}."
    except UnicodeDecodeError:
        message = f"{path} is not UTF-8. Save it as UTF-8."
    except yaml.MarkedYAMLError as problem:
        line = f", line {problem.problem_mark.line + 1}" if problem.problem_mark else ""
        message = f"{path}{line}: {problem.problem}. Check the colons, and indent with spaces."
    except yaml.YAMLError:
        message = f"{path} holds characters that YAML does not allow. Save it as plain UTF-8 text."
    raise ConfigError(message)
